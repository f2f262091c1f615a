"""The code that hands stacked results back in the form that the loop gave them."""

import ast
import contextlib
import re
from dataclasses import dataclass

from isomod.analysis.model.dataflow import free_reads
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.syntax import last_name, walk_all
from isomod.analysis.origins.declared_kinds import Kind
from isomod.analysis.origins.kinds import kind_of
from isomod.codemods.loops.inputs import Inputs
from isomod.codemods.loops.writer import Writer, plural
from isomod.matchers.boundary.transfers import is_only_fetched
from isomod.matchers.loops.plan import Output, Plan
from isomod.matchers.loops.sinks import Into, Sink, converted, initial_value

_TO_NUMBER = ("builtins.float", "builtins.int", "builtins.bool")
_TO_NUMPY = ("numpy.array", "numpy.asarray", "numpy.stack")
_FILLED = ("jax.numpy.zeros", "jax.numpy.ones")
_IMMUTABLE = (Kind.ARRAY, Kind.INT, Kind.FLOAT)


@dataclass(frozen=True)
class Variables:
    """The variables for an output: its stacked rows, and the row of a peeled first pass."""

    rows: str
    first: str | None


class Results:
    """`collector` is the variable that receives the value of a comprehension."""

    def __init__(self, plan: Plan, writer: Writer, inputs: Inputs, collector: str) -> None:
        self._plan, self._writer, self._inputs, self._collector = plan, writer, inputs, collector
        self.names = {output: self._names(output) for output in plan.outputs}
        self._lines: list[str] = []

    def lines(self) -> list[str]:
        has_bar = self._plan.domain.bar is not None
        rest = [sink for sink in self._plan.sinks if has_bar or not self._collect_at_once(sink)]
        if rest:
            self._collect_in_a_loop(rest)
        self._restore_variables()
        return self._lines

    def _container(self, sink: Sink) -> str:
        return sink.name or self._collector

    def _has_items(self, sink: Sink) -> bool:
        loop = self._writer.statement
        start = sink.container and initial_value(self._plan.module, loop, sink.container)
        return bool(getattr(start, "elts", None)) or self._plan.peels_second_pass

    def _names(self, output: Output) -> Variables:
        sink, name, peels = output.sink, self._writer.name, self._plan.peels_first_pass
        if sink and output.stacked_by and not peels and not self._has_items(sink):
            return Variables(self._container(sink), None)
        stem = self._stem(output)
        if peels:
            ordinal = "second" if self._plan.peels_second_pass else "first"
            return Variables(name(f"later_{plural(stem)}"), name(f"{ordinal}_{stem}"))
        is_term = sink is not None and sink.into is Into.SUM
        return Variables(name(*["terms"] * is_term, plural(stem), f"stacked_{plural(stem)}"), None)

    def _stem(self, output: Output) -> str:
        node = output.node
        if self._plan.host and isinstance(node, ast.Call) and (callee := last_name(node.func)):
            return callee
        return getattr(node, "id", None) or getattr(node, "attr", None) or "value"

    def _collect_at_once(self, sink: Sink) -> bool:
        """Writes one statement for all that the loop appended or added, and says if it could."""
        outputs, name = self._plan.outputs_of(sink), self._container(sink)
        if sink.into is Into.HOST:
            return False
        is_alone = sum(other.name == sink.name for other in self._plan.sinks) == 1
        if is_alone and ast.unparse(sink.statement) == f"{name} += 1":
            self._lines.append(f"{name} += {self._inputs.count}")
            return True
        if len(outputs) != 1 or not is_alone:
            return False
        output, names = outputs[0], self.names[outputs[0]]
        is_whole = output.node is sink.value
        if output.stacked_by:
            self._stack(sink, output)
        elif sink.into is Into.ROW:
            index = getattr(sink.key, "id", None)
            source = next(s for s in self._plan.domain.sources if s.target == index)
            rows = f"{self._writer.jnp('arange')}({self._inputs.count})"
            if source.is_reversed:
                rows = f"{self._writer.jnp('asarray')}({self._inputs.sequence(source)})"
            self._lines.append(f"{name} = {name}.at[{rows}].set({names.rows})")
        elif sink.into is Into.SUM and is_whole and not names.first:
            return self._add_up(sink, names.rows)
        elif sink.into is Into.APPEND and sink.container and self._replaced(output) is sink.value:
            self._lines.append(f"{name}.extend({self._items(output)})")
        else:
            return False
        return True

    def _add_up(self, sink: Sink, terms: str) -> bool:
        """`sum` would widen booleans and narrow integers, and round half precision only once."""
        writer, name, module = self._writer, self._container(sink), self._plan.module
        start = sink.container and initial_value(module, writer.statement, sink.container)
        if start and _is_float32_or_wider(module, start):
            dtype = f"dtype={writer.jnp('result_type')}({name}, {terms})"
            plus = " +=" if isinstance(sink.statement, ast.AugAssign) else f" = {name} +"
            self._lines.append(f"{name}{plus} {terms}.sum(axis=0, {dtype})")
        elif self._plan.is_traced and (
            not sink.container or (start and kind_of(module, start).kind in _IMMUTABLE)
        ):
            first = f"{name if sink.container else 0} + {terms}[0]"
            step, scan = "lambda total, term: (total + term, None)", writer.jax("lax.scan")
            self._lines.append("# In order, so that the total keeps its dtype and its rounding.")
            self._lines.append(f"{name}, {writer.unused()} = {scan}({step}, {first}, {terms}[1:])")
        elif not sink.container:
            self._lines.append(f"{name} = {writer.builtin('sum')}({terms})")
        else:
            return False
        return True

    def _stack(self, sink: Sink, output: Output) -> None:
        name, names, jnp = self._container(sink), self.names[output], self._writer.jnp
        earlier = [f"*{name}"] * self._has_items(sink) + [names.first] * bool(names.first)
        if earlier == [f"*{name}"]:
            head = f"{jnp('stack')}({name})"
        elif earlier == [names.first] and output.is_always_array:
            head = f"{names.first}[None]"
        else:
            ordered = reversed(earlier) if sink.into is Into.PREPEND else earlier
            head = f"{jnp('stack')}([{', '.join(map(str, ordered))}])"
        parts = [head, names.rows] if sink.into is Into.APPEND else [f"{names.rows}[::-1]", head]
        if earlier:
            self._lines.append(f"{name} = {jnp('concatenate')}([{', '.join(parts)}])")
        elif sink.into is Into.PREPEND:
            self._lines.append(f"{name} = {parts[0]}")

    def _conversion(self, output: Output) -> ast.Call | None:
        """The call that makes a Python number of it. One `tolist` spares a transfer per item."""
        module = self._plan.module
        if output.sink and output.sink.into is Into.HOST:
            return None
        call = module.parent(output.node)
        call = module.parent(call) if isinstance(call, ast.Attribute) else call
        if not isinstance(call, ast.Call) or converted(module, call) is not output.node:
            return None
        is_item = getattr(call.func, "attr", None) == "item"
        return call if is_item or qualified_name(module, call.func) in _TO_NUMBER else None

    def _replaced(self, output: Output) -> ast.expr:
        """The expression that one item of the results replaces."""
        call = self._conversion(output)
        return call if call and isinstance(call.func, ast.Attribute) else output.node

    def _items(self, output: Output) -> str:
        names, writer = self.names[output], self._writer
        items, first = names.rows, names.first
        if self._conversion(output):
            items = f"{items}.ravel().tolist()"
            first = first and first + ".item()" * (self._replaced(output) is not output.node)
        elif output.symbol.kind is Kind.ARRAY and self._is_only_fetched(output):
            items = f"{writer.jax('device_get')}({items})"
        elif output.symbol.kind is not Kind.ARRAY:
            leaves, structure = writer.name("leaves"), writer.name("treedef")
            self._lines.append(f"{leaves}, {structure} = {writer.jax('tree.flatten')}({items})")
            rows = f"{writer.builtin('zip')}(*{leaves})"
            items = f"{writer.builtin('map')}({structure}.unflatten, {rows})"
        return f"[{first}, *{items}]" if first else items

    def _is_only_fetched(self, output: Output) -> bool:
        """Then one transfer serves all rows, and NumPy's are much quicker to take apart."""
        module, sink = self._plan.module, output.sink
        if sink and sink.into is Into.APPEND and output.node is sink.value:
            return bool(around_numpy_list(self._plan, sink))
        reads = [output.node, *output.repeats]
        return sink in self._plan.host and all(is_only_fetched(module, read) for read in reads)

    def _collect_in_a_loop(self, sinks: list[Sink]) -> None:
        """Python goes on running the statements that collect, now over finished results."""
        plan, writer, module = self._plan, self._writer, self._plan.module
        editor, results, replaced = writer.editor.blank_copy(), {}, set[ast.AST]()
        taken = {*plan.kept, *plan.domain.targets, *(carry.name for carry in plan.carries)}
        for output in (output for sink in sinks for output in plan.outputs_of(sink)):
            name = getattr(output.node, "id", None)
            if name is None or name in taken or name in results:
                stem = self._stem(output)
                name = writer.name(stem, *[f"{stem}_i"] * bool(plan.host), "item")
            results[name] = self._items(output)
            for node in (self._replaced(output), *output.repeats):
                if getattr(node, "id", None) != name:
                    editor.replace(node, name)
            replaced.update(walk_all([output.node, *output.repeats]))
        parts = [p for s in sinks for p in ([s.statement] if s in plan.host else s.expressions)]
        reads = {read.id for read in free_reads(module, parts) if read not in replaced}
        definitions = self._definitions_behind(reads)
        clause = self._inputs.clause(
            [s for s in plan.domain.sources if s.target in reads], results, bar=True
        )
        if isinstance(plan.loop, ast.stmt):
            statements = definitions + [
                editor.commented(module.statement(sink.statement)).rstrip()
                if sink in plan.host
                else _one_line(editor.code(sink.statement))
                for sink in sinks
            ]
            self._lines += writer.block(f"{clause}:", statements)
            return
        (sink,) = sinks
        item = ": ".join(_one_line(f"({editor.code(part)})") for part in sink.expressions)
        brackets = {Into.DICT: ("{", "}"), Into.SUM: ("sum(", ")")}.get(sink.into, ("[", "]"))
        code = f"{item} {clause}".join(brackets)
        if sink.into is Into.APPEND and list(results) == [item] and len(sink.expressions) == 1:
            items = results[item]
            code = items if items.endswith(".tolist()") else f"{writer.builtin('list')}({items})"
        self._lines.append(f"{self._collector} = {code}")

    def _definitions_behind(self, reads: set[str]) -> list[str]:
        """The Python statements that some variables need. `reads` gains what they read."""
        needed = []
        for name, statement in reversed(self._plan.definitions.items()):
            if name in reads:
                reads |= {read.id for read in free_reads(self._plan.module, [statement])}
                needed.append(ast.unparse(statement))
        return needed[::-1]

    def _restore_variables(self) -> None:
        plan, reads = self._plan, set(self._plan.kept)
        definitions = self._definitions_behind(reads)
        for source in plan.domain.sources:
            if source.target in reads and source.target not in plan.temporaries:
                self._lines.append(f"{source.target} = {self._inputs.last(source)}")
        self._lines += definitions
        if plan.domain.increment and plan.domain.targets <= set(plan.kept):
            (counter,) = plan.domain.sources
            if not definitions:
                self._lines.pop()
            self._lines.append(f"{counter.target} = {ast.unparse(counter.bounds[-1])}")
        for output in plan.outputs:
            if output.sink is None:
                rows = self.names[output].rows
                last = f"{rows}[-1]"
                if output.symbol.kind is not Kind.ARRAY:
                    last = f"{self._writer.jax('tree.map')}(lambda leaf: leaf[-1], {rows})"
                self._lines.append(f"{ast.unparse(output.node)} = {last}")
        for carry in plan.carries:
            final = plan.final[carry.name]
            if final.is_dict and final.keys and final.has_unsorted_keys:
                # `scan` hands a dict back sorted.
                key = self._writer.name("name", "entry")
                entries = f"{key}: {carry.name}[{key}] for {key} in {final.keys!r}"
                self._lines.append(f"{carry.name} = {{{entries}}}")


def around_numpy_list(plan: Plan, sink: Sink) -> list[ast.stmt]:
    """The statements beside the loop that make and use a list which only NumPy ever stacks."""
    module, loop = plan.module, plan.loop
    if sink.into is not Into.APPEND or not isinstance(loop, ast.stmt) or not module.function(loop):
        return []
    start = sink.container and initial_value(module, loop, sink.container)
    reads = [r for r in module.reads(module.frame(loop), sink.name) if r is not sink.container]
    callees = (getattr(module.parent(read), "func", read) for read in reads)
    if not start or not reads or any(qualified_name(module, f) not in _TO_NUMPY for f in callees):
        return []
    statements = [module.statement(node) for node in (start, *reads)]
    return statements if all(found in module.block(loop) for found in statements) else []


def _is_float32_or_wider(module: Module, start: ast.expr) -> bool:
    if not isinstance(start, ast.Call) or qualified_name(module, start.func) not in _FILLED:
        return False
    dtypes = [*start.args[1:], *(keyword.value for keyword in start.keywords)]
    return all(re.fullmatch(r"(\w+\.)*'?float(32|64)?'?", ast.unparse(d)) for d in dtypes)


def _one_line(code: str) -> str:
    """Without comments, which stay in the body function. Brackets go where they can."""
    if "\n" in code:
        return ast.unparse(ast.parse(code))
    bare = code[1:-1] if code.startswith("(") and code.endswith(")") else code
    with contextlib.suppress(SyntaxError):
        return bare if ast.dump(ast.parse(bare)) == ast.dump(ast.parse(code)) else code
    return code
