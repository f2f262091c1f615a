"""What an observed run leaves behind. It holds no syntax nodes, so that it can be stored."""

from collections.abc import Callable
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from msgspec import Struct, structs

RecordT = TypeVar("RecordT")


class Line(Struct, frozen=True, array_like=True):
    path: Path
    number: int


class Form(StrEnum):
    JAX_ARRAY = "jax array"  # Or a tracer, or a typed key.
    NUMPY_ARRAY = "numpy array"  # Or a NumPy scalar.
    BOOL = "bool"
    INT = "int"
    FLOAT = "float"
    NONE = "none"
    TEXT = "text"
    NUMBERS = "numbers"  # A list, tuple or range of Python numbers.
    TREE = "tree"  # Any pytree whose leaves are all JAX arrays.
    CONTAINER = "container"  # Any other list, tuple or dict.
    FUNCTION = "function"  # Any other callable.
    OBJECT = "object"


class Held(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What an expression held on one of its runs."""

    form: Form
    type: str
    # Of an array. For numbers, the `dtype` is "float" if any is one, and else "int".
    shape: tuple[int, ...] | None = None
    dtype: str | None = None
    is_weak: bool = False
    is_tracer: bool = False
    # Of a container. Only a short tuple has `parts`.
    length: int | None = None
    parts: "tuple[Held, ...]" = ()
    # False for a dict whose keys JAX would put in another order.
    is_sorted: bool = True
    # Of a pytree: the forms of all its leaves, and the first arrays, such as "float32[3,4]".
    leaf_forms: frozenset[Form] = frozenset()
    leaves: tuple[str, ...] = ()
    # Which of flax.nnx, flax, equinox, optax and haiku made it, or one of its nodes.
    libraries: frozenset[str] = frozenset()
    # It has a hash, and nothing in it can be assigned.
    is_frozen: bool = False
    equals_only_itself: bool = False
    # Of a Python number.
    number: str | None = None
    # Of a callable: the innermost function's dotted name, and where the project defines it.
    name: str | None = None
    line: Line | None = None
    is_compiled: bool = False
    is_wrapped: bool = False


class Runs(Struct, frozen=True):
    """How often some code ran. The rest is known only of the runs that were looked at.

    `traced_from` holds the project's lines that led to each `jit` or `scan` that traced it.
    """

    count: int
    was_eager: bool = False
    traced_from: tuple[tuple[Line, ...], ...] = ()


class Facts(Struct, frozen=True):
    """Those of one node. `body` is of a loop or a function.

    `obstacle` says why a call cannot be traced. It is empty if it can, and None if none was tried.
    """

    held: tuple[Held, ...] = ()
    runs: Runs | None = None
    body: Runs | None = None
    obstacle: str | None = None


class NodeKey(Struct, frozen=True, array_like=True):
    """Of a node with a body, only the start counts, so that it outlives an edit inside it."""

    path: Path
    kind: str
    start: int
    end: int


class Activity(StrEnum):
    IMPORT = "import"
    COMPILE = "compile"
    TRACE = "trace"
    WAIT = "wait"
    DISPATCH = "dispatch"
    PYTHON = "python"  # Or a call of a compiled function, which leaves no frame.


class Sample(Struct, frozen=True):
    """The time spent under some of the project's lines, of which the first are `untraced`."""

    lines: tuple[Line, ...]
    untraced: int
    activity: Activity
    seconds: float
    cpu_seconds: float


class Cause(StrEnum):
    FIRST = "first"
    CLOSURE = "closure"
    SHAPE = "shape"
    STATIC_VALUE = "static value"


class Compilations(Struct, frozen=True):
    """Those of one function under some lines. `function` is None for one of JAX's operations."""

    lines: tuple[Line, ...]
    name: str
    function: Line | None
    causes: dict[Cause, int]
    seconds: float

    @property
    def count(self) -> int:
        return sum(self.causes.values())


class Failure(Struct, frozen=True):
    """An error that ended a process, or a `test`. `line` is the innermost of the project's own.

    `end` is the line and column at which the failing expression ends, from Python 3.11 on.
    """

    error: str
    line: Line | None = None
    end: tuple[int, int] | None = None
    test: str | None = None
    outermost: Line | None = None


class Faults(Struct, frozen=True):
    """Of each `a.b.name` and `a.f(keyword)` that was `asked` for, `missing` holds the complaint."""

    asked: frozenset[str] = frozenset()
    missing: dict[str, str] = {}
    failures: tuple[Failure, ...] = ()
    # The failing tests that pass with the random numbers of JAX 0.4.
    need_old_keys: frozenset[str] = frozenset()


class Measurement(Struct, frozen=True, kw_only=True):
    """Where one run of a command spent its time. It `is_whole` if it ended, and without error."""

    command: str
    is_whole: bool
    error: str | None = None
    seconds: float
    cpu_seconds: float
    peak_bytes: int = 0
    peak_device_bytes: int = 0
    device: str | None = None
    samples: tuple[Sample, ...] = ()
    compilations: tuple[Compilations, ...] = ()
    failures: tuple[Failure, ...] = ()
    passed_tests: frozenset[str] = frozenset()

    def busy_seconds(self, *samples: Sample) -> float:
        """A busy machine lengthens the wall time, and several threads the processor time.

        The work of an accelerator shows only in the first.
        """
        seconds = sum(sample.seconds for sample in samples)
        is_on_host = "cpu" in (self.device or "cpu")
        return min(seconds, sum(s.cpu_seconds for s in samples)) if is_on_host else seconds


class Observation(Struct, frozen=True):
    """One command's run. The `measurement` is of the present text, and the `facts` follow it."""

    measurement: Measurement
    facts: tuple[tuple[NodeKey, Facts], ...] = ()


def merged(one: Facts, other: Facts) -> Facts:
    """Of two processes or commands. An obstacle in either is an obstacle."""
    obstacles = [found for found in (one.obstacle, other.obstacle) if found is not None]
    return Facts(
        held=tuple(dict.fromkeys([*one.held, *other.held])),
        runs=_added(one.runs, other.runs),
        body=_added(one.body, other.body),
        obstacle=max(obstacles, default=None),
    )


def _added(one: Runs | None, other: Runs | None) -> Runs | None:
    if one is None or other is None:
        return one or other
    traced_from = tuple(dict.fromkeys([*one.traced_from, *other.traced_from]))
    return Runs(one.count + other.count, one.was_eager or other.was_eager, traced_from)


def with_lines(record: RecordT, change: Callable[[Line], Line]) -> RecordT:
    """The same record, with every line in it changed."""
    remembered_change = cache(change)

    def changed(part: Any) -> Any:
        if isinstance(part, Line):
            return remembered_change(part)
        if isinstance(part, tuple):
            return tuple(map(changed, part))
        if isinstance(part, Struct) and not isinstance(part, NodeKey):
            return type(part)(**{name: changed(v) for name, v in structs.asdict(part).items()})
        return part

    return cast("RecordT", changed(record))
