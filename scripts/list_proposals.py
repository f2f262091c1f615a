"""Prints, as JSON, each Python finding in a folder and the diff that its codemod proposes.

Usage: python scripts/list_proposals.py FOLDER JAX_VERSION RULES

Nothing is verified, so none of the folder's code runs. `compare_commits.py` calls each commit's own
copy of this script, which may therefore use isomod's internals.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from isomod import FileError, Settings
from isomod.engine.checking import finding, matches
from isomod.engine.proposals import propose
from isomod.engine.rules import rules_by_language
from isomod.engine.targets import targets
from isomod.results import Fixes
from isomod.rewrite import Declined


def entries(folder: Path, settings: Settings) -> Iterator[tuple[str, str]]:
    errors: list[FileError] = []
    rules, _ = rules_by_language(settings)
    for project in targets([folder], settings, errors).python:
        for rule, match in matches(project, rules, errors):
            start = match.module.span(match.node).start
            found = finding(rule, match, match.module.source, start)
            text = f"{found.severity}: {found.message}\n"
            if rule.fixes != Fixes.NEVER:
                try:
                    text += propose(project, rule, match, found, {}).diff
                except Declined as reason:
                    text += f"declined: {reason}\n"
            cell = f"cell {found.cell}:" if found.cell else ""
            place = f"{found.path.relative_to(folder)}:{cell}{found.line}:{found.column}"
            yield f"{rule.name} {place}", text
    for error in errors:
        yield f"error {error.path.relative_to(folder)}", f"{error.message}\n"


if __name__ == "__main__":
    folder, jax_version, rules = sys.argv[1:]
    settings = Settings(select=tuple(rules.split(",")), target_jax=jax_version, cache=False)
    listed: dict[str, str] = {}
    for name, text in entries(Path(folder).resolve(), settings):
        listed[name] = listed.get(name, "") + text
    json.dump(listed, sys.stdout)
