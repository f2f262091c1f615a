"""Evidence for a site whose original cannot run: its APIs' samples, put through the same fix."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from isomod.analysis.model.codebase import Codebase
from isomod.analysis.observed.records import Faults
from isomod.codemods.editing.editor import Editor
from isomod.codemods.legacy.samples import all_samples, cases_function, program, recording
from isomod.codemods.legacy.sites import modernise
from isomod.matchers.legacy.sites import legacy_sites
from isomod.matchers.legacy.stack import Stack, version_text
from isomod.matchers.legacy.table import Api, Change
from isomod.project.revision import Revision
from isomod.project.settings import Settings
from isomod.project.source import Source
from isomod.rewrite import Declined, Edit, Pattern

_REPLAY = """\
import jax
import jax.numpy as jnp


def array(values, dtype, shape, devices):
    result = jnp.array(values, dtype).reshape(shape)
    if devices > 1 and shape[:1] == [devices]:
        mesh = jax.sharding.Mesh(jax.devices()[:devices], ("rows",))
        sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("rows"))
        result = jax.device_put(result, sharding)
    return result


"""
_EXISTS = """

def exists(name):
    import pkgutil

    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return False
    return True

"""


def spans_devices(api: Api) -> bool:
    return api.key in all_samples() and all_samples()[api.key].spans_devices


@cache
def pattern_for(apis: tuple[Api, ...], target: Stack, *, is_imported: bool) -> Pattern | None:
    """An entry without a sample only moved, or is imported and never used."""
    samples = [
        all_samples()[a.key] for a in apis if a.key in all_samples() and a.replacements(target)
    ]
    recordings = [found for sample in samples if (found := recording(sample))]
    others = [api for api in apis if all(sample.api.key != api.key for sample in samples)]
    looked_up = [_look_up(api, target) for api in others]
    if len(recordings) < len(samples) or None in looked_up:
        return None
    try:
        code = program(samples, is_imported=is_imported, is_fixed=True)
        after, *files = _modernised(code, apis, target)
    except Declined:
        return None
    values = [_expression(value) for found in recordings for value in found["values"]]
    labels = [
        f"{sample.checks} of `{sample.api.key}`, against values recorded from JAX {found['jax']}"
        for sample, found in zip(samples, recordings, strict=True)
    ]
    if questions := [found for found in looked_up if found]:
        answers = ", ".join(f"lambda: jnp.array([{code}])" for _, code in questions)
        after = after[0], f"{after[1]}{_EXISTS}\ncases = lambda old=cases: [*old(), {answers}]\n"
    return Pattern(
        label="; ".join([*labels, *(label for label, _ in questions)]),
        before=_REPLAY + cases_function([*values, *["jnp.array([True])"] * len(questions)]),
        after=after[1],
        files=tuple(files),
    )


def _look_up(api: Api, target: Stack) -> tuple[str, str] | None:
    """What can be checked of an entry without a sample, and code that is true if it holds."""
    if not (found := api.replacements(target)):
        label = f"that `{api.name}` cannot be imported"
        return (label, f"not exists({api.name!r})") if api.is_removed(target) else None
    if api.change is Change.IMPORT:
        return f"that `{found[0]}` can be imported", f"exists({found[0]!r})"
    label = f"that `{found[0]}` exists, which was the same object as `{api.name}` in old releases"
    return (label, f"exists({found[0]!r})") if api.is_compared else None


def _modernised(code: str, apis: tuple[Api, ...], target: Stack) -> list[tuple[str, str]]:
    """The name and text of the program, and then those of the files that its fixes add."""
    # The folder does not exist, so that nothing on disk can affect the result.
    path = Path(__file__).with_name("in-memory") / "sample.py"
    settings = Settings(target_jax=version_text(target.jax))
    codebase = Codebase(path.parent, [path], settings, {path: Source(path, code)})
    codebase.files = [path]
    codebase.faults = Faults(missing=dict.fromkeys((api.key for api in apis), ""))
    module = codebase.module(path)
    edits: list[Edit] = []
    for site in legacy_sites(module):
        editor = Editor(module, {})
        modernise(site, editor)
        edits += editor.edits
    sources = {path: module.source, **Revision().edited(edits, codebase.source_or_empty).sources}
    return [(found.name, source.text) for found, source in sources.items()]


def _expression(value: Mapping[str, Any]) -> str:
    """Python source for a value as `scripts/record_legacy.py` stores it."""
    if "items" in value:
        return f"[{', '.join(map(_expression, value['items']))}]"
    if "literal" in value:
        return repr(value["literal"])
    fields = ("values", "dtype", "shape", "devices")
    return f"array({', '.join(repr(value[field]) for field in fields)})"
