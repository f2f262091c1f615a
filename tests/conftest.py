import os
from pathlib import Path

import jax
import pytest

# Compiling is most of the tests' time, and this release does it far faster with its older emitters.
if jax.__version__.startswith("0.10."):
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")
# Its threads spin while each child starts, and the other core has tests of its own.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ["PYTHONPATH"] = str(Path(__file__).with_name("quick_start"))
# Through the config and not the environment, which the verifier's children would inherit.
jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_platforms", "cpu")
pytest.register_assert_rewrite("support", "cuda_support", "confinement_support")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """An empty project as the working folder, verified by the interpreter that runs the tests."""
    root = tmp_path.resolve() / "project"
    root.mkdir()
    (root / "pyproject.toml").touch()
    monkeypatch.chdir(root)
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("JAX_PLATFORMS", os.environ.get("JAX_PLATFORMS", "cpu"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return root


@pytest.fixture(autouse=True)
def _without_stored_verdicts(request, monkeypatch):
    """Listing what a run reads is a third of a short run's time, so only some tests pay for it."""
    if not request.node.get_closest_marker("stores_verdicts"):
        monkeypatch.setattr("isomod.engine.fixing.Fixer._memory", None)
