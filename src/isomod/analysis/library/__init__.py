"""What a call into a library does: `about("jax.lax.scan")`, or `about_member("reshape")`.

The table has a column for each field of `Entry`. To teach isomod a function, add its name to the
columns in which its package's default is wrong. `notation.py` says how they are written.
"""

from dataclasses import dataclass
from functools import cache

from isomod.analysis.library import actions, arguments, results
from isomod.analysis.library.notation import Column, Parameter

USUAL_NAME = Column(
    "",
    {
        **{
            f"jax.tree.{name}": f"jax.tree_util.tree_{name} jax.tree_{name}"
            for name in ("map", "leaves")
        },
        "jax.tree.map_with_path": "jax.tree_util.tree_map_with_path",
        "jax.jit": "jax.experimental.pjit.pjit",
        "jax.shard_map": "jax.experimental.shard_map.shard_map",
        "jax.checkpoint": "jax.remat jax.ad_checkpoint.checkpoint",
        "tqdm.tqdm": "tqdm.auto.tqdm",
    },
)


@dataclass(frozen=True, slots=True)
class Entry:
    name: str  # The usual one, of a function that has several.
    result: results.Result
    is_metadata: bool  # It tells of shapes, types or placement, and never of values.
    returns_argument: bool  # Its first, or a pytree like it. A method's first is its receiver.
    gives_floats: bool  # Whatever its inputs are, unless it is given a dtype.
    keeps_float_dtype: bool
    action: actions.Action
    work: actions.Work
    fetches: bool  # It certainly brings an array's value to the host, or waits for it.
    calls_host: bool  # From compiled code, each time that it runs.
    tells_time: bool
    key_use: actions.KeyUse | None
    concrete: tuple[Parameter, ...]  # Shapes, axes and counts, which cannot be tracers.
    sized_by: tuple[Parameter, ...]  # Arrays whose values decide the shape of the result,
    size_option: tuple[Parameter, ...]  # unless this is given.
    dtype: tuple[Parameter, ...]
    axis_name: tuple[Parameter, ...]  # That of a collective.
    calls: tuple[Parameter, ...]  # The functions that it calls or traces before it returns.
    is_loop: bool  # The last of `calls` is its body,
    carry: int | None  # and this is the position of the carry among the body's parameters.
    initial_carry: tuple[Parameter, ...]
    transformation: str  # Such as "jit", for Flax's and Equinox's too.
    tracing: arguments.Tracing | None  # What the function that it returns does to its arguments.

    @property
    def gives_arrays(self) -> bool:
        return self.result in results.OF_ARRAYS


@cache
def about(name: str | None) -> Entry:
    """`name` is dotted, as `qualified_name` gives it. Of None, nothing is known."""
    name = USUAL_NAME.facts.get(name or "", name or "")
    return Entry(
        name,
        results.RESULT[name],
        results.IS_METADATA[name],
        results.RETURNS_ARGUMENT[name],
        results.GIVES_FLOATS[name],
        results.KEEPS_FLOAT_DTYPE[name],
        actions.ACTION[name],
        actions.WORK[name],
        actions.FETCHES[name],
        actions.CALLS_HOST[name],
        actions.TELLS_TIME[name],
        actions.KEY_USE[name],
        arguments.CONCRETE[name],
        arguments.SIZED_BY[name],
        arguments.SIZE_OPTION[name],
        arguments.DTYPE[name],
        arguments.AXIS_NAME[name],
        arguments.CALLS[name],
        arguments.IS_LOOP[name],
        arguments.CARRY[name],
        arguments.INITIAL_CARRY[name],
        arguments.TRANSFORMATION[name],
        arguments.TRACING[name],
    )


def about_member(name: str | None) -> Entry:
    """A method or an attribute of an array or a container. `x.at[i].set` is "at[].set"."""
    return about(f".{name}")
