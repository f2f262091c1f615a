"""Times `isomod check` on one project, against `ast.parse` of the same files and against Ruff.

Usage: python benchmarks/speed.py FOLDER [--rounds N] [--edits N] [--scale]

The folder is copied, and never changed. Each figure is the median of fresh processes. A shared
machine's speed drifts, so each run is divided by a run of its baseline just before it.
`--scale` adds the slow runs on ten times the input.
"""

import argparse
import ast
import contextlib
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

from isomod.project.discovery import PYTHON_SUFFIXES, source_files

Command = Sequence[object]

ISOMOD = [sys.executable, "-m", "isomod"]
COLD = [*ISOMOD, "check", "--no-cache"]
# A notebook is decoded to get at its code, as `check` must do. Cells with magics do not parse.
PARSE = """
import ast, contextlib, json, pathlib, sys
for name in pathlib.Path(sys.argv[1]).read_text().splitlines():
    with contextlib.suppress(ValueError, KeyError):
        texts = [pathlib.Path(name).read_bytes()]
        if name.endswith(".ipynb"):
            cells = json.loads(texts[0])["cells"]
            texts = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
        for text in texts:
            with contextlib.suppress(SyntaxError):
                ast.parse(text)
"""
SITES = {
    "removed-api": "    return jax.tree_map(lambda v: v * {0}, rows)",
    "jit-in-loop": "    return [jax.jit(lambda v: v * {0})(row) for row in rows]",
}


class Cost(NamedTuple):
    """Of a command with all its workers."""

    wall: float
    cpu: float


def cost_of(command: Command, folder: Path, watch: Callable[[int], None] | None = None) -> Cost:
    start = time.perf_counter()
    child = subprocess.Popen(
        list(map(str, command)), cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    if watch:
        threading.Thread(target=watch, args=(child.pid,), daemon=True).start()
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode not in (0, 1):
        sys.exit(f"{command} ended with status {child.returncode}")
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime)


def show(measure: str, pairs: Iterable[tuple[Cost, Cost]]) -> None:
    """Each pair is a baseline and the run after it."""
    rows = [(run.wall, run.wall / base.wall, run.cpu / base.cpu) for base, run in pairs]
    seconds, wall, cpu = map(statistics.median, zip(*rows, strict=True))
    print(f"| {measure} | {seconds:.2f} s | {wall:.1f} | {cpu:.1f} |", flush=True)


def copy(folder: Path, target: Path) -> list[Path]:
    files = [file for file in source_files(folder, folder, PYTHON_SUFFIXES) if file.is_file()]
    copies = [target / file.relative_to(folder) for file in files]
    for file, copied in zip(files, copies, strict=True):
        copied.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copied)
    return copies


def project_at(folder: Path) -> Path:
    (folder / ".git").mkdir(parents=True)
    return folder


def edit_a_function(files: list[Path], chosen: random.Random) -> None:
    while True:
        file = chosen.choice([file for file in files if file.suffix == ".py"])
        nodes = ast.walk(ast.parse(file.read_bytes()))
        ends = [node.body[-1] for node in nodes if isinstance(node, ast.FunctionDef)]
        lines = file.read_bytes().splitlines(keepends=True)
        if simple := [end for end in ends if lines[end.lineno - 1].lstrip().startswith(b"return")]:
            end = chosen.choice(simple)
            lines.insert(end.lineno - 1, lines[end.lineno - 1][: end.col_offset] + b"added = 1\n")
            file.write_bytes(b"".join(lines))
            return


def one_project(folder: Path, scratch: Path, rounds: int, edits: int) -> None:
    project = project_at(scratch / "project")
    files, listing, chosen = copy(folder, project), scratch / "files.txt", random.Random(0)
    listing.write_text("\n".join(map(str, files)))
    parse, check = [sys.executable, "-W", "ignore", "-c", PARSE, listing], [*ISOMOD, "check"]

    def against_parse(command: Command) -> tuple[Cost, Cost]:
        return cost_of(parse, project), cost_of(command, project)

    def after_an_edit() -> tuple[Cost, Cost]:
        edit_a_function(files, chosen)
        return against_parse(check)

    show("`ast.parse`, in one process", (against_parse(parse) for _ in range(rounds)))
    ruff = [sys.executable, "-m", "ruff", "check", "--no-cache", "--isolated"]
    show("Ruff, with its default rules", (against_parse(ruff) for _ in range(rounds)))
    show("Cold `check`", (against_parse(COLD) for _ in range(rounds)))
    cost_of(check, project)
    show("Nothing changed", (against_parse(check) for _ in range(rounds)))
    show("After an edit to one function", (after_an_edit() for _ in range(edits)))


def multiplied(folder: Path, project: Path, times: int) -> Path:
    """Each copy has its own names for the packages, and one module imports them all."""
    packages = [found.parent.name for found in folder.glob("*/__init__.py")]
    named, imports = re.compile(rf"\b({'|'.join(packages)})\b".encode()), []
    for number in range(times):
        own = project / f"copy_{number}"
        for file in copy(folder, own):
            file.write_bytes(named.sub(rb"\1_%d" % number, file.read_bytes()))
        for name in packages:
            (own / name).rename(project / f"{name}_{number}")
            imports.append(f"import {name}_{number}\n")
    (project / "everything.py").write_text("".join(imports))
    return project_at(project)


def ten_times_the_project(folder: Path, scratch: Path) -> None:
    one, ten = (multiplied(folder, scratch / f"times_{times}", times) for times in (1, 10))
    totals = [0]

    def watch_memory(pid: int) -> None:
        while psutil.pid_exists(pid):
            with contextlib.suppress(psutil.Error):
                family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
                # Forked workers share pages, which this counts once. Only Linux has it.
                totals.append(sum(process.memory_full_info().pss for process in family))
            time.sleep(1)

    before, large, after = cost_of(COLD, one), cost_of(COLD, ten, watch_memory), cost_of(COLD, one)
    measure = f"Ten times the project, with {max(totals) / 2**20:.0f} MB in all processes"
    show(measure, [(before, large), (after, large)])


def fix_of(rule: str, sites: int, scratch: Path) -> Cost:
    project = project_at(scratch / f"{rule}_{sites}")
    site = f"\n\ndef scaled_{{0}}(rows):\n{SITES[rule]}\n\n\nscaled_{{0}}(ROWS)\n"
    code = "import jax\n\nROWS = jax.numpy.arange(6.0).reshape(2, 3)\n"
    (project / "module.py").write_text(code + "".join(map(site.format, range(1, sites + 1))))
    command = ["fix", "--no-cache", "--select", rule, "--allow-slower", "--run", "python module.py"]
    cost = cost_of([*ISOMOD, *command], project)
    if subprocess.run([*COLD, "--select", rule], cwd=project, capture_output=True).returncode:
        sys.exit(f"`fix` left some of {sites} sites of {rule}")
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda name: Path(name).resolve(strict=True))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--edits", type=int, default=9)
    parser.add_argument("--scale", action="store_true")
    options = parser.parse_args()
    print("| Measure | Time | Ratio, wall | Ratio, CPU |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ["XDG_CACHE_HOME"] = str(scratch / "cache")
        one_project(options.folder, scratch, options.rounds, options.edits)
        if options.scale:
            ten_times_the_project(options.folder, scratch)
            for rule, sites in {"removed-api": 100, "jit-in-loop": 20}.items():
                pair = fix_of(rule, sites, scratch), fix_of(rule, 10 * sites, scratch)
                show(f"`fix` of {10 * sites} sites of `{rule}`, against {sites}", [pair])


if __name__ == "__main__":
    main()
