"""Example blocks of threads that a function's launch allows, to try its conditions on."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import product
from typing import TypeVar

from isomod.cuda_rewrites.analysis.device import terms
from isomod.cuda_rewrites.analysis.device.caches import nodes_in
from isomod.cuda_rewrites.analysis.device.calls import space_of
from isomod.cuda_rewrites.analysis.device.control import guards, refusals
from isomod.cuda_rewrites.analysis.device.frames import Frame, parsed
from isomod.cuda_rewrites.analysis.device.launches import dynamic_size, launch_sizes
from isomod.cuda_rewrites.analysis.device.syntax import LOOPS, called_name
from isomod.cuda_rewrites.analysis.device.terms import Term, Thread, Triple, Varies
from isomod.cuda_rewrites.analysis.device.values import extents, truth, value
from isomod.cuda_rewrites.analysis.functions import Space
from isomod.cuda_rewrites.analysis.variables import arguments_of

_Found = TypeVar("_Found")
_ENOUGH_SEEDS = 64
# Most give a launch that is impossible, or that the host rules out.
_MOST_SEEDS = 800
_MOST_THREADS = 1024
_RANKS = (0, 1, 2, 3, 7, 8, 16, 33, 64, 100, 128, 256)
_ARGUMENT = r"((?:[^(),]|\([^()]*\))+)"
_ASSERTION = re.compile(r"\w*(assert|ASSERT)\w*|TORCH_CHECK")


class Launch:
    """The sizes under which a frame runs. `block` and `grid` are None where no launch says."""

    def __init__(self, frame: Frame) -> None:
        self.frames = list(frame.chain())
        self.grid: list[Term] | None = None
        self.block: list[Term] | None = None
        self.limit: int | None = None
        self.least_blocks: int | None = None
        self.dynamic_bytes: Term | None = None
        for found in self.frames:
            if found.function and space_of(found.function) == Space.KERNEL:
                head = found.function.unit.code[
                    found.function.start : found.function.body.start_byte
                ]
                if bound := re.search(rf"__launch_bounds__\s*\({_ARGUMENT}(?:,{_ARGUMENT})?", head):
                    trees = (parsed(found.file, code) if code else None for code in bound.groups())
                    self.limit, self.least_blocks = (value(found, tree).constant for tree in trees)
                if found.caller and found.call:
                    sizes = launch_sizes(found.call)
                    self.grid, self.block = (extents(found.caller, size) for size in sizes)
                    given = dynamic_size(found.call)
                    self.dynamic_bytes = value(found.caller, given) if given else terms.constant(0)
                break

    @property
    def is_one_block(self) -> bool:
        return self.grid is not None and all(size.constant == 1 for size in self.grid)

    @property
    def is_open(self) -> bool:
        """Whether the size of a block has to be made up."""
        return self.block is None or any(size.constant is None for size in self.block)

    @property
    def can_happen(self) -> bool:
        return all(promise.constant != 0 for promise in self._promises())

    def allows(self, example: Thread) -> bool:
        """Whether the values meet the assertions and the host's conditions that bear on sizes."""
        sizes = terms.all_of([*(self.block or ()), *(self.grid or ())]).inputs.keys()
        return all(
            promise.at(example)
            for promise in self._promises()
            if not promise.varies & (Varies.THREAD | Varies.OPAQUE)
            if promise.inputs.keys() & sizes or not promise.varies & Varies.INPUT
        )

    def example(
        self, seed: int, samples: tuple[int, ...], count: int, *, has_rows: bool
    ) -> Thread | None:
        """The first thread of the last block along x. None if these values give no valid launch.

        `count` and `has_rows` give the size of a block where no launch does.
        """
        probe = Thread(seed, samples=samples)
        with suppress(*terms.UNDEFINED):
            size = (count, 1, 1) if not has_rows else (32, count // 32, 1)
            size = _sizes(self.block, probe) if self.block else size
            grid = _sizes(self.grid, probe) if self.grid else (1, 1, 1)
            example = Thread(seed, (0, 0, 0), (grid[0] - 1, 0, 0), size, grid, samples)
            is_valid = min(*size, *grid) > 0 and math.prod(size) <= (self.limit or _MOST_THREADS)
            is_whole = not self.is_open or math.prod(size) % 32 == 0
            return example if is_valid and is_whole and self.allows(example) else None
        return None

    def search(
        self,
        tried: Sequence[Term],
        test: Callable[[list[Thread]], _Found | None],
        given: Sequence[Term] = (),
    ) -> _Found | None:
        """The first result of `test` on some threads of one block, which evaluates `tried`.

        `given` are conditions that the block must meet, where they bear on the same values.
        """
        whole = terms.all_of([*tried, *(self.block or ()), *(self.grid or ())])
        promises = [
            term
            for term in (*given, *self._promises())
            if term.inputs.keys() & whole.inputs.keys() and not term.is_per_thread
        ]
        is_open = whole.varies & (Varies.INPUT | Varies.OPAQUE | Varies.DATA)
        inputs = terms.all_of([whole, *promises]).inputs.values()
        tried_seeds: set[int] = set()
        for seed in range(_MOST_SEEDS if is_open else 1):
            if len(tried_seeds) == _ENOUGH_SEEDS:
                break
            with suppress(*terms.UNDEFINED):
                for threads in self._blocks(seed, whole.varies):
                    # Two values that agree only by both being zero make no convincing example.
                    if sum(not at(threads[0]) for at in inputs) > 1:
                        continue
                    if all(promise.at(threads[0]) for promise in promises):
                        tried_seeds.add(seed)
                        if (found := test(threads)) is not None:
                            return found
        return None

    def _promises(self) -> Iterator[Term]:
        """Assertions on the way here, and the conditions under which the host launches."""
        for frame in self.frames:
            for call in nodes_in(frame.function, "call_expression") if frame.function else ():
                if (
                    _ASSERTION.fullmatch(called_name(call))
                    and arguments_of(call)
                    and not guards(call)
                ):
                    yield value(frame, arguments_of(call)[0])
            if frame.caller and frame.call and launch_sizes(frame.call):
                around = (g for g in guards(frame.call) if g.statement.type not in LOOPS)
                yield from (truth(frame.caller, guard) for guard in around)
                yield from (terms.negated(value(frame.caller, c)) for c in refusals(frame.call))

    def _blocks(self, seed: int, varies: Varies) -> Iterator[list[Thread]]:
        size = _sizes(self.block, Thread(seed)) if self.block else self._likely_size(varies)
        grid = _sizes(self.grid, Thread(seed)) if self.grid else (4, 2, 2)
        count = math.prod(size)
        if min(*size, *grid) < 1 or count > (self.limit or _MOST_THREADS):
            return
        # Nobody who chooses a block's size at run time means to get a part of a warp.
        if count % 32 and any(extent.constant is None for extent in self.block or ()):
            return
        # A warp's first and last lanes are those that get elected to act for it.
        some = [rank for rank in (*_RANKS, count // 2, count - 1) if rank < count]
        ranks = sorted({min(r, count - 1) for rank in some for r in (rank, rank & ~31, rank | 31)})
        places = [(r % size[0], r // size[0] % size[1], r // size[0] // size[1]) for r in ranks]
        ends = [sorted({0, extent - 1}) if varies & Varies.BLOCK else [0] for extent in grid]
        for x, y, z in product(*ends):
            yield [Thread(seed, place, (x, y, z), size, grid) for place in places]

    def _likely_size(self, varies: Varies) -> Triple:
        count = self.limit or 256
        if varies & Varies.Z and count % 64 == 0:
            return count // 16, 4, 4
        return (count // 8, 8, 1) if varies & Varies.Y and count % 8 == 0 else (count, 1, 1)


def _sizes(extents: Sequence[Term], thread: Thread) -> Triple:
    x, y, z = (extent.at(thread) for extent in extents)
    return x, y, z


def circumstances(thread: Thread, *tried: Term) -> str:
    """As in "with 256 threads a block and `n` = 7"."""
    size = " x ".join(map(str, thread.block_size)).removesuffix(" x 1").removesuffix(" x 1")
    inputs = terms.all_of(tried).inputs
    values = [f"`{name}` = {at(thread)}" for name, at in inputs.items() if 0 < len(name) < 40]
    listed = ", ".join(values) if len(values) == len(inputs) <= 4 else "suitable inputs"
    return f"with {size} threads a block" + (f" and {listed}" if inputs else "")
