"""The first two tests let the CPU pose as a GPU. The last needs a real one."""

import os

import pytest
from planting import interpreter, plant, verify
from support import write

import isomod
from isomod.verify import accelerators, search

# Its sum varies from process to process, unless XLA is told to be deterministic.
VARYING = """
    import os

    import jax.numpy as jnp


    def total(xs):
        is_steady = "deterministic_ops" in os.environ.get("XLA_FLAGS", "")
        noise = 0 if is_steady else int.from_bytes(os.urandom(2))
        return xs * 2 + noise


    if __name__ == "__main__":
        total(jnp.arange(1.0, 5.0))
    """


@pytest.fixture
def posing_as_gpu(monkeypatch):
    for module in (accelerators, search):
        monkeypatch.setattr(module, "ran_on_gpu", lambda _: True)


def test_results_that_vary_on_a_gpu_are_compared_with_deterministic_kernels(posing_as_gpu):
    write(VARYING)
    result = verify(plant("xs * 2", "2 * xs"), run=("python module.py",))
    assert result.verdict == "identical"
    assert any("xla_gpu_deterministic_ops" in note for note in result.notes)


def test_a_difference_of_the_size_of_tf32_still_differs_and_names_it(posing_as_gpu):
    write(VARYING.replace("int.from_bytes(os.urandom(2))", "0"))
    result = verify(plant("xs * 2", "xs * 2.04"), run=("python module.py",))
    assert result.verdict == "differs" and "TF32" in result.reason


@pytest.mark.skipif("cuda" not in os.environ.get("JAX_PLATFORMS", ""), reason="JAX is on the CPU")
def test_a_batched_product_is_held_back_unless_tf32_is_off(monkeypatch):
    assert interpreter().accelerators
    write(
        """
        import jax
        import jax.numpy as jnp


        def project(w: jax.Array, xs: jax.Array):
            return jnp.stack([jnp.tanh(jnp.dot(w, x)) for x in xs])


        if __name__ == "__main__":
            a, b = jax.random.split(jax.random.key(0))
            project(jax.random.normal(a, (512, 512)) / 22, jax.random.normal(b, (128, 512)))
        """
    )

    def verification():
        (found,) = isomod.fix(["."], isomod.Settings(select=("loops",)), write=False).findings
        return found.fix.verification

    assert "TF32" in verification().reason
    monkeypatch.setenv("JAX_DEFAULT_MATMUL_PRECISION", "highest")
    assert verification().passed
