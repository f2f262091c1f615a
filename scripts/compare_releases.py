"""Lists what the releases of JAX and its libraries have removed, for the rule `removed-api`.

    python scripts/compare_releases.py FOLDER PYTHON...

FOLDER holds releases as `pip install --no-deps --target FOLDER/NAME-VERSION NAME==VERSION` leaves
them. They are read, and never imported. Each PYTHON is then asked for every entry, and one that it
contradicts is left out. Run this with a Python that can parse the newest release.
"""

import itertools
import json
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from read_release import Release

from isomod.matchers.legacy.compared import FILE, FORMAT
from isomod.project.environment import parse_version, prefix_of
from isomod.project.site_packages import installed_versions

LOOKUPS = Path(__file__).parents[1] / "src/isomod/verify/runtime/lookups.py"
PACKAGES = {"jax": "jax", "flax": "flax", "optax": "optax", "chex": "chex", "dm-haiku": "haiku"}


def removals(releases: list[Release]) -> dict[str, tuple[str, str | None]]:
    """For each name, keyword and option: the first release without it, and its other name."""
    newest, found, last_seen = releases[-1], {}, {}
    for old, new in itertools.pairwise(releases):
        last_seen |= dict.fromkeys(old.names, old)
        for name, last in list(last_seen.items()):
            if new.lacks(name) and newest.lacks(name):
                found[name] = new.version, other_name(name, last, newest)
                del last_seen[name]
            elif name in new.names:
                for keyword in old.keywords(name) or ():
                    if new.refuses(name, keyword) and (
                        newest.refuses(name, keyword) or newest.lacks(name)
                    ):
                        found[f"{name}({keyword})"] = new.version, None
        for option in old.options - new.options - newest.options:
            found[f"jax.config({option})"] = new.version, None
    # A module stands for those of its members that went with it.
    return {
        key: (version, use)
        for key, (version, use) in found.items()
        if use or "(" in key or found.get(key.rpartition(".")[0], [None])[0] != version
    }


def other_name(name: str, last: Release, newest: Release) -> str | None:
    """A name that led to the same definition in the last release with both, and is still good."""
    origin, short = last.origin(name), name.rpartition(".")[2]
    if origin.partition(".")[0] in sys.stdlib_module_names:
        return origin
    candidates = [
        other
        for other in last.names_of(origin)
        if other in newest.exports and (other in last.modules) == (origin in last.modules)
        if other.rpartition(".")[2] in (short, origin.rpartition(".")[2])
    ]
    return min(
        candidates,
        key=lambda other: (not other.endswith(f".{short}"), other.count("."), other),
        default=None,
    )


def contradicted(found: dict[str, tuple[str, str | None]], library: str, python: str) -> set[str]:
    """Entries that the interpreter still has, and other names that it lacks."""
    version = installed_versions(prefix_of(Path(python))).get(library)
    due = {
        key: use
        for key, (removed, use) in found.items()
        if version and parse_version(removed) <= parse_version(version)
    }
    names = [key for key in due if "(" not in key]
    with tempfile.TemporaryDirectory() as folder:
        questions, answers = Path(folder, "questions"), Path(folder, "answers")
        questions.write_text(json.dumps([*names, *filter(None, due.values())]))
        subprocess.run([python, "-I", LOOKUPS, questions, answers], check=True)
        missing = {json.loads(line)[0] for line in answers.read_text().splitlines()}

    def is_missing(name: str) -> bool:
        return not missing.isdisjoint(itertools.accumulate(name.split("."), "{}.{}".format))

    return {key for key in names if not is_missing(key)} | {
        use for use in due.values() if use and is_missing(use)
    }


def floors(releases: dict[str, list[Release]]) -> dict[str, dict[str, str]]:
    """By library and release of JAX, the oldest release that an environment is taken to have."""
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for jax in releases["jax"]:
        for library in ("python", "numpy", "scipy"):
            if (floor := jax.floor(library)) and floor not in found[library].values():
                found[library][jax.version] = floor
    # The first release that asks for a JAX came out no later than that JAX was common.
    for library in releases.keys() - {"jax"}:
        for release in releases[library]:
            found[library].setdefault(release.floor("jax") or "0", release.version)
    return found


def main(folder: str, *pythons: str) -> None:
    releases = {
        library: sorted(
            (Release(path, package) for path in Path(folder).glob(f"{library}-[0-9]*")),
            key=lambda release: parse_version(release.version),
        )
        for library, package in PACKAGES.items()
    }
    gone: dict[str, dict[str, str]] = defaultdict(dict)
    moved = {}
    for library, each in releases.items():
        found = removals(each)
        wrong = {name for python in pythons for name in contradicted(found, library, python)}
        print(f"{library}: {len(each)} releases, {len(found)} entries, {len(wrong)} contradicted")
        for key, (version, use) in sorted(found.items()):
            if key not in wrong:
                holder, member = re.fullmatch(r"(.*[.(])(\w+)\)?", key).groups()
                gone[holder][version] = f"{gone[holder].get(version, '')} {member}".strip()
                moved |= {key: use} if use and use not in wrong else {}
    compared = {library: [r.version for r in each] for library, each in releases.items()}
    parts = {"compared": compared, "floors": floors(releases), "gone": gone, "moved": moved}
    tables = (
        f'"{part}": {{\n'
        + ",\n".join(f"{json.dumps(key)}: {json.dumps(table[key])}" for key in sorted(table))
        + "\n}"
        for part, table in parts.items()
    )
    FILE.write_text(f'{{"format": {FORMAT},\n' + ",\n".join(tables) + "}\n")


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
