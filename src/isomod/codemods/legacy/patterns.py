"""Evidence for a site whose original cannot run: its APIs' samples, put through the same fix."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from isomod.analysis.model.codebase import Codebase
from isomod.codemods.editing.editor import Editor
from isomod.codemods.legacy.samples import all_samples, cases_function, program, recording
from isomod.codemods.legacy.sites import modernise
from isomod.matchers.legacy.sites import legacy_sites
from isomod.matchers.legacy.table import Api, version_text
from isomod.project.environment import Version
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


def spans_devices(api: Api) -> bool:
    return api.key in all_samples() and all_samples()[api.key].spans_devices


@cache
def pattern_for(apis: tuple[Api, ...], target: Version, *, is_imported: bool) -> Pattern | None:
    """Entries that have no replacement are unused imports, which leave nothing to run."""
    samples = [all_samples()[api.key] for api in apis if api.replacements(target)]
    recordings = [found for sample in samples if (found := recording(sample))]
    if not samples or len(recordings) < len(samples):
        return None
    try:
        after = _modernised(program(samples, is_imported=is_imported), target)
    except Declined:
        return None
    values = [_expression(value) for found in recordings for value in found["values"]]
    label = "; ".join(
        f"{sample.checks} of `{sample.api.key}`, against values recorded from JAX {found['jax']}"
        for sample, found in zip(samples, recordings, strict=True)
    )
    return Pattern(label=label, before=_REPLAY + cases_function(values), after=after)


def _modernised(code: str, target: Version) -> str:
    # The folder does not exist, so that nothing on disk can affect the result.
    path = Path(__file__).with_name("in-memory") / "sample.py"
    settings = Settings(target_jax=version_text(target))
    codebase = Codebase(path.parent, [path], settings, {path: Source(path, code)})
    codebase.files = [path]
    module = codebase.module(path)
    edits: list[Edit] = []
    for site in legacy_sites(module):
        editor = Editor(module, {})
        modernise(site, editor)
        edits += editor.edits
    return Revision().edited(edits, codebase.source).sources.get(path, module.source).text


def _expression(value: Mapping[str, Any]) -> str:
    """Python source for a value as `scripts/record_legacy.py` stores it."""
    if "items" in value:
        return f"[{', '.join(map(_expression, value['items']))}]"
    if "literal" in value:
        return repr(value["literal"])
    fields = ("values", "dtype", "shape", "devices")
    return f"array({', '.join(repr(value[field]) for field in fields)})"
