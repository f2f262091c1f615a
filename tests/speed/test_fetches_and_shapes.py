import jax.numpy as jnp
import pytest
from speed_support import Observed
from support import findings, named

FETCHES = """
    import jax
    import jax.numpy as jnp


    def positives(scores):
        found = []
        for i in range(len(scores)):
            if scores[i] > 0:
                found.append(i)
        return found


    def kept_on_device(scores):
        found = []
        for score in scores:
            if score > 0:
                found.append(score)
        return found


    def as_numbers(metrics):
        return {name: float(value) for name, value in metrics.items()}


    def report(loss, parts):
        print(f"{loss:.2f}", float(parts[0]))
        return parts[1].item(), loss


    total = jax.jit(jnp.sum)
    mean = jax.jit(lambda values: values.mean())


    def ragged(rows):
        return [mean(row) for row in rows]


    if __name__ == "__main__":
        x = jnp.linspace(-1, 1, 8)
        positives(x), kept_on_device(x), ragged([jnp.ones(n) for n in range(1, 9)])
        for _ in range(6):
            as_numbers({"z": x[0], "a": x[1]}), report(x[0], x)
"""
SHAPES = """
import jax
import jax.numpy as jnp

total = jax.jit(lambda v: v.sum())


def run(xs, n):
    seen = jnp.zeros(1)
    for i in range(n):
        seen = {}
        print(total({}))
"""
X = jnp.array([0.5, -1.0, 2.0, 0.0])
pytestmark = pytest.mark.xdist_group("fetches")


@pytest.fixture(scope="module")
def fetches(tmp_path_factory):
    return Observed(FETCHES, tmp_path_factory.mktemp("fetches"), "host-sync", "varying-shape")


@named(
    element=("positives", lambda m: m.positives(X)),
    entries=("as_numbers", lambda m: list(m.as_numbers({"z": X[0], "a": X[1]}).items())),
    neighbours=("report", lambda m: m.report(X[2], X)),
)
def test_one_transfer_gives_the_same_values(fetches, case):
    home, call = case
    assert fetches.after("host-sync", home).count("jax.device_get(") == 1
    fetches.assert_same("host-sync", home, call)


def test_an_item_that_is_kept_stays_a_jax_array(fetches):
    assert "on the device" in fetches.sites["host-sync", "kept_on_device"].declined


def test_a_run_shows_shapes_that_the_source_does_not(fetches):
    assert "7 new shapes" in fetches.sites["varying-shape", "ragged"].message


@named(
    prefix=("seen", "xs[:i]"),
    mask=("seen", "xs[xs > i]"),
    growing=("jnp.append(seen, i)", "seen"),
    unique=("jnp.unique(xs // (i + 1))", "seen * 2"),
)
def test_a_new_length_on_each_pass_is_reported(case):
    assert len(findings(SHAPES.format(*case), "varying-shape")) == 1


@named(
    window=("seen", "xs[i : i + 4]"),
    fixed_mask=("seen", "xs[xs > 0]"),
    sized=("jnp.unique(xs // (i + 1), size=4)", "seen"),
)
def test_a_steady_length_is_not(case):
    assert not findings(SHAPES.format(*case), "varying-shape")
