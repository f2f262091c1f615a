"""Measures how many planted bugs `isomod verify` passes, and how many harmless edits it refuses.

    python benchmarks/mutants.py --python PYTHON FOLDER:TESTS...

Each FOLDER is a clean git checkout, and TESTS are pytest's arguments there. See docs/figures.md.
"""

import argparse
import json
import os
import random
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mutation.edits import edits_in

PASSING = ("identical", "close")


def observed(folder, tests, python, edits):
    """Runs the tests once, with each edited function called beside its original."""
    with tempfile.TemporaryDirectory() as scratch:
        plan = Path(scratch, "plan.json")
        plan.write_text(json.dumps(edits))
        copy = shutil.copytree(folder, Path(scratch, folder.name))
        variables = {
            "MUTATION_PLAN": str(plan),
            "PYTHONPATH": os.pathsep.join([str(copy), str(Path(__file__).parent)]),
        }
        command = [
            python,
            "-m",
            "pytest",
            "-q",
            "-p",
            "mutation.oracle",
            "--continue-on-collection-errors",
            *shlex.split(tests),
        ]
        subprocess.run(command, cwd=copy, env=os.environ | variables, stdout=subprocess.DEVNULL)
        return json.loads(plan.read_text())


def verdict(folder, python, edit):
    """With the very tests in whose calls the edit was observed."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(folder, Path(scratch, folder.name))
        file = copy / edit["path"]
        file.write_text(file.read_text().replace(edit["old"], edit["new"]))
        run = shlex.join(["pytest", "-q", *edit["tests"]])
        options = ["--python", python, "--run", run, "--output-format", "json"]
        command = [sys.executable, "-m", "isomod", "verify", *options]
        done = subprocess.run(command, cwd=copy, capture_output=True, text=True)
    changes = json.loads(done.stdout)["changes"]
    worst = next((change for change in changes if change["verdict"] not in PASSING), changes[0])
    print(edit["kind"], worst["verdict"], edit["path"], edit["what"], worst["reason"], flush=True)
    return worst["verdict"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="+")
    parser.add_argument("--python", required=True)
    parser.add_argument("--mutants", type=int, default=50, help="for each project")
    parser.add_argument("--harmless", type=int, default=14, help="for each project")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    totals = Counter()
    for project in arguments.projects:
        name, _, tests = project.partition(":")
        folder, chance = Path(name).resolve(), random.Random(arguments.seed)
        edits = observed(folder, tests, arguments.python, list(edits_in(folder, chance)))
        chance.shuffle(edits)
        mutants = [e for e in edits if e["kind"] == "mutant" and e["tests"]][: arguments.mutants]
        bugs = [edit for edit in mutants if edit["changes"]]
        harmless = [e for e in edits if e["kind"] == "harmless" and e["tests"] and not e["changes"]]
        chosen = bugs + harmless[: arguments.harmless]
        print(
            f"{folder.name}: {len(mutants)} functions mutated, {len(bugs)} change something",
            flush=True,
        )
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            verdicts = list(pool.map(lambda e, at=folder: verdict(at, arguments.python, e), chosen))
        totals["functions"] += len(mutants)
        totals.update(f"{e['kind']} {found}" for e, found in zip(chosen, verdicts, strict=True))
    print(*(f"{count} {name}" for name, count in sorted(totals.items())), sep="\n")


if __name__ == "__main__":
    main()
