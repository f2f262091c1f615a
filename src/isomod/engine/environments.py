"""Says which interpreter and JAX each project is taken to have, and what an old pin hides."""

from collections.abc import Iterator, Sequence

from msgspec import structs

from isomod.analysis.model.codebase import Codebase
from isomod.engine.findings import findings_by_project
from isomod.engine.rules import selected_rules
from isomod.engine.targets import Targets
from isomod.project.environment import environment_of, parse_version
from isomod.project.patch import display_path
from isomod.results import Environment

_UPGRADES = "removed-api"


def environments(projects: Sequence[Codebase]) -> tuple[Environment, ...]:
    return tuple(dict.fromkeys(environment_of(one.root, one.settings) for one in projects))


def upgrade_notices(projects: Sequence[Codebase]) -> Iterator[str]:
    for project in projects:
        found = environment_of(project.root, project.settings)
        if not (found.pinned_in and found.jax and found.target):
            continue
        is_wanted = any(rule.name == _UPGRADES for rule in selected_rules(project.settings))
        if is_wanted and parse_version(found.target) < parse_version(found.jax):
            newer = structs.replace(project.settings, target_jax=found.jax, select=(_UPGRADES,))
            made = findings_by_project(
                Targets([Codebase(project.root, project.checked, newer)], []), newer
            )
            if number := sum(len(checked.findings) for checked in made):
                yield (
                    f"{display_path(found.pinned_in)} pins JAX {found.target}; --target-jax "
                    f"{found.jax} would find {number} {'uses' if number > 1 else 'use'} of removed "
                    "or deprecated APIs"
                )
