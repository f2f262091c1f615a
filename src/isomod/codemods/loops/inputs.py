"""The code for what a loop ran over: how many passes there are, and each column of inputs."""

import ast
from functools import cached_property

from isomod.analysis.model.dataflow import free_reads, written_names
from isomod.analysis.model.syntax import last_name
from isomod.analysis.origins.declared_kinds import Kind
from isomod.analysis.origins.kinds import Basis, Known
from isomod.codemods.editing import layout
from isomod.codemods.loops.writer import Writer, packed, plural
from isomod.matchers.loops.chunks import Chunks
from isomod.matchers.loops.columns import Column
from isomod.matchers.loops.domain import Form, Source, literal_count
from isomod.matchers.loops.judgement import takes_strong_numbers
from isomod.matchers.loops.plan import Plan


class Inputs:
    """`prelude` gains the statements that evaluate each sequence once, as the loop's header did."""

    def __init__(self, plan: Plan, writer: Writer) -> None:
        self._plan, self._writer = plan, writer
        self._written = written_names(plan.module, [plan.loop])
        self.prelude: list[str] = []
        # The lines that open each round of a loop that runs in chunks.
        self.chunking: list[str] = []
        drawn = (column.name or "" for column in plan.columns if column.is_drawn)
        self._draws: dict[str | None, str] = {
            name: writer.name(plural(name), f"drawn_{name}") for name in drawn
        }
        sequences = plan.domain.sequences
        self._whole = {source.target: self._evaluated(source) for source in sequences}
        self._is_cut = len(sequences) > 1
        if plan.chunks:
            self._take_chunks(plan.chunks, sequences[0])
        if self._is_cut:
            lengths = dict.fromkeys(self._length(source) for source in sequences)
            self._count = writer.name("length", "n_items")
            # A strict `zip` raises ValueError for unequal lengths, and so does this unpacking.
            self.prelude.append(
                f"({self._count},) = {{{', '.join(lengths)}}}"
                if plan.domain.is_strict
                else f"{self._count} = {writer.builtin('min')}({', '.join(lengths)})"
                if len(lengths) > 1
                else f"{self._count} = {next(iter(lengths))}"
            )

    def _take_chunks(self, chunks: Chunks, source: Source) -> None:
        writer, whole, size = self._writer, self._whole[source.target], ast.unparse(chunks.size)
        start, chunk = writer.name("start", "chunk_start"), writer.name("chunk", "steps_chunk")
        first, lower = "0", start
        if chunks.starts_short:
            first = str(1 - int(size)) if size.isdigit() else f"1 - {size}"
            lower = f"{writer.builtin('max')}({start}, 0)"
        self.chunking = [
            f"for {start} in {writer.builtin('range')}({first}, {self._length(source)}, {size}):",
            f"{chunk} = {whole}[{lower} : {start} + {size}]",
        ]
        self._whole[source.target] = chunk

    @cached_property
    def count(self) -> str:
        """Right only where `guard` holds."""
        source = self._plan.domain.sequences[0]
        if self._is_cut:
            return self._count
        if self._is_spelled_out(source):
            start, stop = source.bounds[0], source.bounds[-1]
            if length := _length_past_start(source):
                return ast.unparse(length)
            return ast.unparse(
                stop if source.counts_from_zero else ast.BinOp(stop, ast.Sub(), start)
            )
        return self._length(source)

    def count_less(self, number: int) -> str:
        try:
            return str(int(self.count) - number)
        except ValueError:
            count = ast.parse(self.count, mode="eval").body
            return ast.unparse(ast.BinOp(count, ast.Sub(), ast.Constant(number)))

    @property
    def guard(self) -> str | None:
        """Holds where the loop makes a pass. None if it always does."""
        source = self._plan.domain.sequences[0]
        if self.chunking or literal_count(self._plan.module, self._plan.domain):
            return None
        if not self._is_cut and self._is_spelled_out(source):
            if _length_past_start(source):
                return f"{self.count} > 0"
            start = ast.Constant(0) if source.counts_from_zero else source.bounds[0]
            return ast.unparse(ast.Compare(source.bounds[-1], [ast.Gt()], [start]))
        return f"{self.count} > 0"

    def sequence(self, source: Source) -> str:
        """The very items that the loop saw, in its order."""
        if source.form is Form.POSITION:
            return f"{self._writer.builtin('range')}({self._positions(source)})"
        return self._arranged(source, self._whole[source.target])

    def last(self, source: Source) -> str:
        if source.counts_from_zero and not source.is_reversed:
            return self.count_less(1)
        return f"{self.sequence(source)}[-1]"

    def rows(self, column: Column) -> str:
        writer, source = self._writer, column.source
        if column.is_drawn:
            return (
                f"{writer.jnp('stack' if column.is_key else 'asarray')}({self._draws[column.name]})"
            )
        if column.is_key and (keys := self._keys_of_counter(column.expression)):
            return keys
        if column.expression is not None:
            names = {node.id for node in ast.walk(column.expression) if isinstance(node, ast.Name)}
            clause = self.clause([s for s in self._plan.domain.sources if s.target in names], {})
            is_strong = not column.is_key and takes_strong_numbers(self._plan)
            join = writer.jnp("asarray" if is_strong else "stack")
            return f"{join}([{ast.unparse(column.expression)} {clause}])"
        if source is None:
            assert column.array is not None
            rows = self._as_array(ast.unparse(column.array), column.known)
            if column.width is not None:
                starts = self._indices(self._plan.domain.sources[0])
                offsets = f"{writer.jnp('arange')}({ast.unparse(column.width)})"
                return f"{rows}[{starts}[:, None] + {offsets}]"
            return f"{rows}[::-1]" if self._plan.domain.sources[0].is_reversed else rows
        if source.form is Form.ARRAY or source.known.kind is Kind.NUMPY:
            return self._arranged(source, self._as_array(self._whole[source.target], source.known))
        # `stack` keeps Python numbers weakly typed, where `arange` and `asarray` do not.
        if source.form is Form.HOST or self._plan.hazards.needs_weak_index:
            return f"{writer.jnp('stack')}({self.sequence(source)})"
        if source.form is Form.POSITION:
            return f"{writer.jnp('arange')}({self._positions(source)})"
        return self._indices(source)

    def drawn_rows(self, column: Column) -> str:
        return self._draws[column.name]

    def draws(self) -> list[str]:
        """A loop that makes the host's draws for all passes, in their order."""
        plan, writer = self._plan, self._writer
        if not plan.drawn:
            return []
        reads = {read.id for read in free_reads(plan.module, plan.drawn)}
        clause = self.clause([s for s in plan.domain.sources if s.target in reads], {})
        body = [writer.editor.commented(statement).rstrip() for statement in plan.drawn]
        body += [f"{rows}.append({name})" for name, rows in self._draws.items()]
        return [
            *(f"{rows} = []" for rows in self._draws.values()),
            *writer.block(f"{clause}:", body),
        ]

    def _keys_of_counter(self, key: ast.expr | None) -> str | None:
        """Seeds that count up from zero fit into 32 bits, so one call can make all their keys."""
        match key:
            case ast.Call(maker, [ast.Name(id=seed)], []):
                source = next(s for s in self._plan.domain.sources if s.target == seed)
                if source.counts_from_zero:
                    return (
                        f"{self._writer.jax('vmap')}({ast.unparse(maker)})({self._indices(source)})"
                    )
        return None

    def _indices(self, source: Source) -> str:
        writer, whole = self._writer, self._whole[source.target]
        bounds = ", ".join(map(ast.unparse, source.bounds))
        if self.chunking:
            bounds = f"{whole}.start, {whole}.stop"
        elif not all(map(self._is_repeatable, source.bounds)):
            bounds = f"{whole}.start, {whole}.stop, {whole}.step"
        return self._arranged(source, f"{writer.jnp('arange')}({bounds})")

    def clause(self, sources: list[Source], results: dict[str, str], *, bar: bool = False) -> str:
        """`for a, b in zip(...)`, over some of the loop's sequences and over named results."""
        items = {source.target: self.sequence(source) for source in sources}
        if bar and (call := self._plan.domain.bar):
            items = {self._plan.domain.sources[0].target: self._writer.editor.original(call)}
        items |= results
        if not items:
            return f"for {self._writer.unused()} in {self._writer.builtin('range')}({self.count})"
        over = packed(list(items.values()))
        zipped = f"{self._writer.builtin('zip')}{over}" if len(items) > 1 else over
        return f"for {', '.join(items)} in {zipped}"

    def _positions(self, source: Source) -> str:
        if not source.bounds:
            return self.count
        count = ast.parse(self.count, mode="eval").body
        stop = ast.BinOp(source.bounds[0], ast.Add(), count)
        return f"{ast.unparse(source.bounds[0])}, {ast.unparse(stop)}"

    def _arranged(self, source: Source, whole: str) -> str:
        return whole + "[::-1]" * source.is_reversed + (f"[:{self._count}]" if self._is_cut else "")

    def _as_array(self, code: str, known: Known) -> str:
        """JAX would take a list for a pytree, and map over the wrong axis."""
        is_sure = known.kind is Kind.ARRAY and known.basis not in (Basis.CALLERS, Basis.DESCRIBED)
        if is_sure or self._plan.spares_numpy:
            return code
        return self._writer.as_jax_array(code, known.kind is Kind.ARRAY)

    def _length(self, source: Source) -> str:
        if source.counts_from_zero and self._is_spelled_out(source) and self._plan.chunks:
            return ast.unparse(source.bounds[0])
        return f"{self._writer.builtin('len')}({self._whole[source.target]})"

    def _is_spelled_out(self, source: Source) -> bool:
        is_plain = source.form is Form.RANGE and len(source.bounds) < 3
        is_short = source.counts_from_zero or not any(
            isinstance(bound, ast.BinOp) for bound in source.bounds[:1]
        )
        is_plain = is_plain and not self.chunking
        return is_plain and is_short and all(map(self._is_repeatable, source.bounds))

    def _is_repeatable(self, node: ast.expr) -> bool:
        """Cheap to evaluate again, and with the same value after the loop as before it."""
        parts = list(ast.walk(node))
        return not any(isinstance(p, ast.Name) and p.id in self._written for p in parts) and all(
            ast.unparse(part.func) == "len" for part in parts if isinstance(part, ast.Call)
        )

    def _evaluated(self, source: Source) -> str:
        writer = self._writer
        if source.node is None:
            code = f"{writer.builtin('range')}({', '.join(map(ast.unparse, source.bounds))})"
            if self._is_spelled_out(source):
                return code
            return self._bind(code, plural(source.target), f"{source.target}_range")
        code, known = layout.standalone(writer.editor.original(source.node)), source.known
        is_sequence = known.kind in (Kind.ARRAY, Kind.NUMPY) or (
            literal_count(self._plan.module, self._plan.domain) is not None
        )
        if not is_sequence:
            # It may be a generator, which can be read only once.
            stem = last_name(source.node) or source.target
            return self._bind(f"{writer.builtin('list')}({code})", f"{stem}_list")
        is_short = isinstance(source.node, ast.Name | ast.Attribute | ast.Subscript)
        if is_short and self._is_repeatable(source.node):
            return code
        return self._bind(code, plural(source.target), f"{source.target}_values")

    def _bind(self, code: str, *names: str) -> str:
        name = self._writer.name(*names)
        self.prelude.append(f"{name} = {code}")
        return name


def _length_past_start(source: Source) -> ast.expr | None:
    """`n` in `range(a, a + n)` and `range(a, n + a)`."""
    match source.bounds:
        case (start, ast.BinOp(left, ast.Add(), right)):
            for same, other in ((left, right), (right, left)):
                if ast.dump(same) == ast.dump(start) and isinstance(other, ast.Name):
                    return other
    return None
