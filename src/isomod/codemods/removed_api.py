"""Replaces a removed or deprecated API with its exact successor."""

import ast

from isomod.analysis.model.codebase import Codebase, remembered
from isomod.codemods.editing.editor import Editor
from isomod.codemods.legacy.patterns import pattern_for, spans_devices
from isomod.codemods.legacy.sites import modernise
from isomod.matchers import Match
from isomod.matchers.legacy.references import Import
from isomod.matchers.legacy.sites import Site
from isomod.matchers.legacy.stack import Stack, target_of
from isomod.matchers.legacy.table import Change
from isomod.project.environment import environment_of, parse_version
from isomod.rewrite import Rewrite

STAGE = -1


def rewrite(match: Match[Site], editor: Editor) -> Rewrite:
    site = match.subject
    codebase = site.module.codebase
    modernise(site, editor)
    entries = [*site.apis, *(found.api for found in site.imports)]
    verifying = _verifying_jax(codebase)
    return Rewrite(
        edits=editor.edits,
        regions=tuple(map(editor.region, _observed(site))),
        explanation=_explanation(site),
        measure_next="Run the project's tests with `-W error::DeprecationWarning` on the new JAX.",
        spans_devices=any(map(spans_devices, site.apis)),
        needs_old_jax=any(api.is_removed(verifying) for api in entries),
        pattern=pattern_for(site.apis, target_of(codebase), is_imported=bool(site.imports)),
    )


@remembered
def _verifying_jax(codebase: Codebase) -> Stack:
    """The JAX that will run the code, which neither `--target-jax` nor a pin changes."""
    installed = environment_of(codebase.root, codebase.settings).jax
    if not installed or parse_version(installed) == codebase.target_jax:
        return target_of(codebase)
    return Stack(parse_version(installed))


def _observed(site: Site) -> list[ast.stmt]:
    """An import or a dead statement may vanish, so its uses or the code after it are observed."""
    module = site.module
    if site.uses and all(use.api.change is not Change.DEAD for use in site.uses):
        return list(dict.fromkeys(module.statement(use.node) for use in site.uses))
    statement = module.statement(site.node)
    block = module.block(statement)
    position = block.index(statement)
    others = [*block[position + 1 :], *block[:position]]
    return sorted(others, key=lambda other: isinstance(other, Import))[:1] or [statement]


def _explanation(site: Site) -> str:
    target = target_of(site.module.codebase)
    sentences = []
    for api in site.apis:
        remedy = api.remedy(target) if api.replacements(target) else "nothing uses the import"
        fate = api.describe(target)
        sentences.append(f"{fate[0].upper()}{fate[1:]}: {remedy}.")
    if any(api.name.startswith("jax.device_put_") for api in site.apis):
        sentences.append("The helper briefly holds all rows of one leaf on the first device.")
    return " ".join(sentences)
