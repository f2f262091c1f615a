"""Times `isomod check` against `ast.parse`, and other linters if they are on PATH.

Usage: python benchmarks/speed.py FOLDER... [--rounds N] [--scale] [--others TOOL...]

The folders are copied, and never changed. Each figure is the median wall time of fresh processes,
as a ratio to a baseline from the same run. `--scale` adds the slow runs on ten times the input.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from isomod.project.discovery import PYTHON_SUFFIXES, source_files

ISOMOD = [sys.executable, "-m", "isomod"]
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
SITE = """
def total_{0}(rows, key):
    result = jax.random.normal(key) + jax.random.uniform(key)
    for row in rows:
        result += jax.jit(lambda v: v.sum() * {0})(row)
    return result
"""
OTHERS = {"ruff": ["check", "--no-cache", "--isolated"], "jaxlint": ["check"], "fixit": ["lint"]}


class Bench:
    def __init__(self, folder: Path, rounds: int) -> None:
        self.folder, self.rounds = folder, rounds
        self.megabytes = 0.0

    def seconds(
        self,
        command: Sequence[object],
        before: Callable[[], object] = lambda: None,
        rounds: int | None = None,
    ) -> float:
        times = []
        for _ in range(rounds or self.rounds):
            before()
            complaints = (self.folder / "stderr").open("wb")
            start = time.perf_counter()
            child = subprocess.Popen(
                list(map(str, command)),
                cwd=self.folder,
                env={**os.environ, "XDG_CACHE_HOME": str(self.folder / "cache")},
                stdout=subprocess.DEVNULL,
                stderr=complaints,
            )
            _, status, usage = os.wait4(child.pid, 0)
            times.append(time.perf_counter() - start)
            complaints.close()
            child.returncode = os.waitstatus_to_exitcode(status)
            if command[0] == sys.executable and child.returncode not in (0, 1):
                sys.exit(f"{command} ended with status {child.returncode}")
            self.megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        return statistics.median(times)

    def copy(self, given: Sequence[Path], name: str) -> dict[Path, list[Path]]:
        projects = {}
        for number, folder in enumerate(given):
            copy = self.folder / name / str(number) / folder.name
            (copy / ".git").mkdir(parents=True)
            files = [
                file for file in source_files(folder, folder, PYTHON_SUFFIXES) if file.is_file()
            ]
            projects[copy] = [copy / file.relative_to(folder) for file in files]
            for file, target in zip(files, projects[copy], strict=True):
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, target)
        return projects


def show(measure: str, seconds: float, baseline: float, name: str) -> None:
    print(f"| {measure} | {seconds:.2f} s | {seconds / baseline:.2f} x {name} |", flush=True)


def edit(file: Path) -> None:
    file.write_bytes(file.read_bytes() + b"\npass\n")


def whole_projects(bench: Bench, projects: dict[Path, list[Path]], others: list[str]) -> None:
    listing = bench.folder / "files.txt"
    listing.write_text("\n".join(str(file) for files in projects.values() for file in files))
    parse = bench.seconds([sys.executable, "-W", "ignore", "-c", PARSE, listing])
    show("`ast.parse`, one process", parse, parse, "parse")
    check = [*ISOMOD, "check", *projects]
    cold = bench.seconds([*check, "--no-cache"])
    show(f"Cold `check`; largest process {bench.megabytes:.0f} MB", cold, parse, "parse")
    bench.seconds(check, rounds=1)
    show("Warm, nothing changed", bench.seconds(check), parse, "parse")
    by_size = sorted(projects.values(), key=len)
    for size, files in {"median": by_size[len(by_size) // 2], "largest": by_size[-1]}.items():
        for file in [file for file in files if file.suffix == ".py"][-1:]:
            changed = bench.seconds(check, lambda file=file: edit(file))
            show(f"Warm, one file changed in the {size} project", changed, parse, "parse")
    for tool in filter(shutil.which, others):
        seconds = bench.seconds([tool, *OTHERS[tool], *projects], rounds=1)
        has_crashed = b"Traceback" in (bench.folder / "stderr").read_bytes()
        show(tool + ", which printed a traceback" * has_crashed, seconds, parse, "parse")


def start_up(bench: Bench) -> None:
    rounds = bench.rounds * 5
    imports = bench.seconds([sys.executable, "-c", "import typer, rich.console"], rounds=rounds)
    show("`import typer, rich.console`", imports, imports, "imports")
    show("`--help`", bench.seconds([*ISOMOD, "--help"], rounds=rounds), imports, "imports")
    check = [*ISOMOD, "check", sites(bench, 1)]
    cold = bench.seconds([*check, "--no-cache"], rounds=rounds)
    show("One file, cold", cold, imports, "imports")
    show("One file, warm", bench.seconds(check, rounds=rounds), imports, "imports")


def sites(bench: Bench, count: int) -> Path:
    file = bench.folder / f"sites_{count}" / "module.py"
    (file.parent / ".git").mkdir(parents=True)
    file.write_text("import jax\n" + "".join(map(SITE.format, range(count))))
    return file


def ten_times(bench: Bench, given: Sequence[Path]) -> None:
    few, many = (
        bench.seconds([*ISOMOD, "check", "--no-cache", sites(bench, n)]) for n in (200, 2000)
    )
    show("One file, 4,000 sites", many, few, "400 sites")
    copies = [project for number in range(10) for project in bench.copy(given, f"copy_{number}")]
    # On both sides of the long run, since a shared machine's speed drifts.
    one = [*ISOMOD, "check", "--no-cache", *copies[: len(given)]]
    before = bench.seconds(one, rounds=1)
    seconds = bench.seconds([*ISOMOD, "check", "--no-cache", *copies], rounds=1)
    measure = f"Ten copies; largest process {bench.megabytes:.0f} MB"
    show(measure, seconds, (before + bench.seconds(one, rounds=1)) / 2, "one copy")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=lambda name: Path(name).resolve(strict=True))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", action="store_true")
    parser.add_argument("--others", nargs="*", choices=OTHERS, default=list(OTHERS))
    options = parser.parse_args()
    print("| Measure | Time | Ratio |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), options.rounds)
        whole_projects(bench, bench.copy(options.folders, "projects"), options.others)
        start_up(bench)
        if options.scale:
            ten_times(bench, options.folders)


if __name__ == "__main__":
    main()
