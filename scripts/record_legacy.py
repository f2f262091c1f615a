"""Records what the samples of removed APIs give on old releases of JAX.

    python scripts/record_legacy.py OLD_PYTHON...

Each sample runs in the newest of the interpreters whose JAX still has its API. A recording from a
newer JAX than that is kept while its sample is unchanged.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from isomod.codemods.legacy.samples import FORMAT, RECORDINGS, all_samples, program, recording
from isomod.matchers.legacy.stack import Stack
from isomod.project.environment import parse_version, prefix_of
from isomod.project.site_packages import installed_versions

# Runs in the old interpreter, which has no isomod.
RECORDER = """
import json, sys, warnings
import jax
import numpy as np

def encoded(value):
    if isinstance(value, list):
        return {"items": [encoded(item) for item in value]}
    if value is None or isinstance(value, (bool, int, str)):
        return {"literal": value}
    if isinstance(value, (np.ndarray, np.generic)) or value.aval.weak_type:
        raise TypeError("a case must give strongly typed JAX arrays")
    return {
        "values": np.asarray(value).ravel().tolist(),
        "dtype": value.dtype.name,
        "shape": list(value.shape),
        "devices": len(value.sharding.device_set) if hasattr(value, "sharding") else 1,
    }

warnings.simplefilter("ignore")
results = {}
for key, (imported, dotted) in json.load(sys.stdin).items():
    try:
        names = {}
        try:
            exec(imported, names)
        except ImportError:
            # In some releases, what looks like a submodule is only an attribute.
            exec(dotted, names)
        results[key] = {"values": [encoded(case()) for case in names["cases"]()]}
    except Exception as error:
        results[key] = {"error": repr(error)[:200]}
print(json.dumps(results, allow_nan=False))
"""


def run(python: str, code: str, given: str = "") -> str:
    variables = {
        **{name: value for name, value in os.environ.items() if not name.startswith("JAX_")},
        "JAX_PLATFORMS": "cpu",
        "XLA_FLAGS": "--xla_force_host_platform_device_count=2",
    }
    command = [python, "-I", "-c", code]
    return subprocess.check_output(command, input=given, text=True, env=variables).strip()


def main(pythons: list[str]) -> int:
    versions = {run(python, "import jax; print(jax.__version__)"): python for python in pythons}
    recorded, errors = {}, {}
    for version in sorted(versions, key=parse_version, reverse=True):
        installed = installed_versions(prefix_of(Path(versions[version])))
        known = tuple((name, parse_version(found)) for name, found in installed.items())
        stack = Stack(parse_version(version), known)
        due = {
            key: [program([sample], is_imported=form) for form in (True, False)]
            for key, sample in all_samples().items()
            if key not in recorded and (sample.fixed or not sample.api.is_removed(stack))
        }
        for key, result in json.loads(run(versions[version], RECORDER, json.dumps(due))).items():
            if "error" in result:
                errors.setdefault(key, f"on JAX {version}, {result['error']}")
            else:
                recorded[key] = {"jax": version, "digest": all_samples()[key].digest, **result}
    for key, sample in all_samples().items():
        candidates = [found for found in (recorded.get(key), recording(sample)) if found]
        if candidates:
            recorded[key] = max(candidates, key=lambda found: parse_version(found["jax"]))
    lines = ",\n".join(
        f"{json.dumps(key)}: {json.dumps(recorded[key])}" for key in sorted(recorded)
    )
    RECORDINGS.write_text(f'{{"format": {FORMAT}, "samples": {{\n{lines}\n}}}}\n')
    missing = sorted(set(all_samples()) - set(recorded))
    for key in missing:
        print(f"{key}: {errors.get(key, 'no interpreter is old enough')}", file=sys.stderr)
    return bool(missing)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
