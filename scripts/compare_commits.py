"""Shows how the findings and proposed diffs on some folders differ between two commits of isomod.

Usage: python scripts/compare_commits.py FOLDER... --old COMMIT [--new COMMIT] [--select RULES]

Without `--new`, the working tree is the new side. None of the folders' code runs. Exits with 1 if
anything differs.
"""

import argparse
import difflib
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
Listing = dict[str, str]


def exported(commit: str, folder: Path) -> Path:
    folder.mkdir()
    archive = subprocess.check_output(["git", "-C", CHECKOUT, "archive", commit, "src", "scripts"])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


def listing(isomod: Path, folder: Path, rules: str) -> Listing:
    command = [sys.executable, isomod / "scripts/list_proposals.py", folder, version("jax"), rules]
    environment = {**os.environ, "PYTHONPATH": str(isomod / "src")}
    return json.loads(subprocess.check_output(command, cwd=folder, env=environment))


def print_differences(folder: Path, old: Listing, new: Listing) -> Counter[str]:
    counts: Counter[str] = Counter()
    for name in sorted(old.keys() | new.keys()):
        if old.get(name) == new.get(name):
            continue
        change = "gained" if name not in old else "lost" if name not in new else "changed"
        rule, _, place = name.partition(" ")
        counts[f"{rule} {change}"] += 1
        print(f"{change}: {rule} {folder / place}")
        sides = (side.get(name, "").splitlines() for side in (old, new))
        for line in list(difflib.unified_diff(*sides, n=2, lineterm=""))[3:]:
            print(f"    {line}")
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=lambda name: Path(name).resolve(strict=True))
    parser.add_argument("--old", required=True)
    parser.add_argument("--new")
    parser.add_argument("--select", default="all", help="rules or categories, with commas")
    options = parser.parse_args()
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:
        old = exported(options.old, Path(scratch, "old"))
        new = exported(options.new, Path(scratch, "new")) if options.new else CHECKOUT
        for folder in options.folders:
            sides = [pool.submit(listing, side, folder, options.select) for side in (old, new)]
            counts += print_differences(folder, *(side.result() for side in sides))
    for kind, count in sorted(counts.items()):
        print(f"{count:5} {kind}")
    print(f"{counts.total():5} differences")
    sys.exit(bool(counts))


if __name__ == "__main__":
    main()
