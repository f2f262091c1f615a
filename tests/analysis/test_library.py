"""The table of library calls, held against the installed JAX and NumPy."""

import inspect
import pkgutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from isomod.analysis.library import USUAL_NAME, about, about_member, actions, arguments, results
from isomod.analysis.library.actions import Action, KeyUse
from isomod.analysis.library.notation import Column, parameters
from isomod.analysis.library.results import Result

pytestmark = pytest.mark.filterwarnings("ignore")

COLUMNS = [
    USUAL_NAME,
    *(c for m in (actions, arguments, results) for c in vars(m).values() if isinstance(c, Column)),
]
# Older programs still use these.
REMOVED = (
    "jax.tree_map",
    "jax.tree_leaves",
    "jax.random.shuffle",
    "jax.experimental.host_callback.",
    "jax.experimental.pjit.",
    "jax.experimental.shard_map.",
    "jax.ad_checkpoint.checkpoint",
    "jax.lax.pvary",
)
MATRIX = np.array([[2.0, 1.0], [1.0, 3.0]], np.float32)


def installed(names):
    return [n for n in names if n.startswith(("jax.", "numpy.")) and not n.startswith(REMOVED)]


def having(column, fact=True):
    return installed(name for name, found in column.facts.items() if found == fact)


def traced(name, operand=MATRIX):
    """The abstract result for one operand or two, or None where it needs other arguments."""
    for count in (1, 2):
        try:
            function = pkgutil.resolve_name(name)
            return jax.eval_shape(lambda *given, f=function: f(*given), *[operand] * count)
        except Exception:
            continue
    return None


def test_notation():
    column = Column(0, {1: "a {b c}.{d\n e}_f", 2: "a.b .g"})
    asked = ("a.x", "a.b.c", "ab", "c.e_f", "c.e", ".g", ".h")
    assert [column[name] for name in asked] == [1, 2, 0, 1, 0, 2, 0]
    assert parameters("{f g}(_, axis, *, size)")["g"] == ((1, "axis"), (None, "size"))


def test_spellings_share_an_entry_and_packages_give_defaults():
    assert about("jax.tree_util.tree_map") == about("jax.tree.map")
    assert about("numpy.random.default_rng").action is Action.RANDOM
    assert about("jax.numpy.some_new_function").result is Result.ARRAY
    assert about(None).action is about_member("unheard_of").action is Action.UNKNOWN


def test_names_exist():
    missing = []
    for name in installed({name for column in COLUMNS for name in column.facts}):
        try:
            pkgutil.resolve_name(name)
        except (AttributeError, ImportError):
            missing.append(name)
    assert sorted(missing) == []


def test_members_exist():
    array = jnp.asarray(MATRIX)
    for name in (name for name in results.RESULT.facts if name.startswith(".")):
        owner, _, member = name.rpartition(".")
        assert hasattr(array.at[0] if owner else array, member) or member == "mul", name


def test_parameters_are_where_the_table_says():
    wrong = []
    for column in (column for column in COLUMNS if column[""] == ()):
        for name in (name for name in installed(column.facts) if name.startswith("jax.")):
            real = list(inspect.signature(pkgutil.resolve_name(name)).parameters)
            for position, keyword in column[name]:
                if keyword not in (real if position is None else real[position : position + 1]):
                    wrong.append((name, keyword, real))
    assert wrong == []


def test_samplers_take_a_key_first():
    for name in having(actions.KEY_USE, KeyUse.DRAW):
        assert next(iter(inspect.signature(pkgutil.resolve_name(name)).parameters)) == "key"


def test_results():
    assert {traced(name).dtype for name in having(results.RESULT, Result.MASK)} == {np.dtype(bool)}
    sequences = [traced(name) for name in having(results.RESULT, Result.SEQUENCE)]
    assert {type(found) for found in sequences} - {type(None)} == {list, tuple}
    for name in having(results.KEEPS_FLOAT_DTYPE):
        found = traced(name, MATRIX.astype(np.float16))
        assert name == "jax.numpy.reshape" or found.dtype == np.float16, name


def test_integers_become_floats():
    found = {name: traced(name, MATRIX.astype(np.int32)) for name in having(results.GIVES_FLOATS)}
    dtypes = {name: result.dtype for name, result in found.items() if result is not None}
    assert len(dtypes) > 20
    assert [name for name, dtype in dtypes.items() if dtype.kind != "f"] == []


@pytest.mark.parametrize(
    "name",
    "numpy.sum numpy.shape numpy.transpose numpy.exp numpy.asarray numpy.sort math.sqrt".split(),
)
def test_what_fetches_fails_on_a_tracer(name):
    assert about(name).fetches == (traced(name) is None)


def test_shapes_that_depend_on_values_cannot_be_traced():
    for name in installed(arguments.SIZED_BY.facts):
        assert traced(name, np.arange(3)) is None, name


def test_concrete_arguments_cannot_be_traced():
    second = [
        name
        for name in installed(arguments.CONCRETE.facts)
        if about(name).concrete[0].position == 1 and not name.startswith("jax.random.")
    ]
    assert len(second) > 40
    for name in second:
        with pytest.raises((TypeError, ValueError, IndexError)):
            function = pkgutil.resolve_name(name)
            jax.eval_shape(lambda n, f=function: f(MATRIX, n), 1)
            pytest.fail(f"{name} accepts a tracer")
