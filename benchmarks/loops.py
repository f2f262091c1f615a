"""Times each workload as written, as `isomod fix` rewrites it, and as tuned by hand.

Usage: python benchmarks/loops.py [WORKLOAD...]

Every measurement is a fresh process. Times are CPU time, and the least of several rounds, since
other work on the machine only ever adds to them.
"""

import json
import resource
import runpy
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WORKLOADS = Path(__file__).with_name("loop_workloads")
ROUNDS = 3
REPEATS = 15


def measure(path: str, function: str) -> dict[str, float]:
    import jax
    import numpy as np

    workload, generator = runpy.run_path(path), np.random.default_rng(0)
    arguments = workload["arguments"](
        lambda *shape: jax.device_put(generator.normal(size=shape).astype("float32"))
    )
    # Starts the compiler, which every variant would otherwise pay for in its first call.
    jax.jit(lambda x: x + 1)(1.0).block_until_ready()
    peak_before, times = peak_megabytes(), []
    for _ in range(1 + REPEATS):
        start = time.process_time()
        jax.block_until_ready(workload[function](*arguments))
        times.append((time.process_time() - start) * 1000)
    return {
        "first": times[0],
        "repeat": statistics.median(times[1:]),
        "memory": peak_megabytes() - peak_before,
    }


def peak_megabytes() -> float:
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


def rewritten(original: Path, folder: Path) -> Path:
    copy = Path(shutil.copy(original, folder))
    command = ["fix", "--select", "loops", "--allow-slower", "--run", f"python {copy.name}", "."]
    subprocess.run([sys.executable, "-m", "isomod", *command], cwd=folder, stdout=sys.stderr)
    if copy.read_text() == original.read_text():
        raise SystemExit(f"isomod left {original.name} as it was")
    return copy


def best_of_rounds(path: Path, function: str) -> dict[str, float]:
    command = [sys.executable, __file__, "--measure", str(path), function]
    rounds = [json.loads(subprocess.check_output(command)) for _ in range(ROUNDS)]
    return {name: min(found[name] for found in rounds) for name in rounds[0]}


def main(names: list[str]) -> None:
    print("| Workload | Form | First call (ms) | Repeat (ms) | Peak memory (+MB) |")
    print("|---|---|---|---|---|")
    for path in [WORKLOADS / f"{name}.py" for name in names] or sorted(WORKLOADS.glob("*.py")):
        with tempfile.TemporaryDirectory() as folder:
            forms = {
                "loop": (path, "loop"),
                "isomod": (rewritten(path, Path(folder)), "loop"),
                "tuned": (path, "tuned"),
            }
            for form, target in forms.items():
                cost = best_of_rounds(*target)
                cells = f"{cost['first']:.0f} | {cost['repeat']:.2f} | {cost['memory']:.0f}"
                print(f"| `{path.stem}` | {form} | {cells} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print(json.dumps(measure(*sys.argv[2:])))
    else:
        main(sys.argv[1:])
