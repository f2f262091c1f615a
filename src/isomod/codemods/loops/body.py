"""The function that does one pass, made of the loop's own lines and comments."""

import ast
import re

from isomod.analysis.model.certainty import Certainty
from isomod.analysis.model.dataflow import written_names
from isomod.analysis.model.syntax import last_name, root_name
from isomod.analysis.origins.declared_kinds import Kind
from isomod.analysis.origins.kinds import kind_of
from isomod.analysis.values import entry_level
from isomod.codemods.editing import layout
from isomod.codemods.loops.writer import Writer, packed
from isomod.matchers.loops.columns import Column
from isomod.matchers.loops.plan import Output, Plan, Shape
from isomod.matchers.loops.seen import arrays_seen, is_numpy
from isomod.matchers.loops.sinks import Into, Sink, initial_value
from isomod.project.parsing import parse_expression
from isomod.rewrite import Declined


class Body:
    """`takes_one_input` is for `scan` and `lax.map`, which pass a row as one tuple."""

    def __init__(self, plan: Plan, writer: Writer, *, takes_one_input: bool) -> None:
        self._plan, self._writer, self._takes_one_input = plan, writer, takes_one_input
        self._editor = writer.editor.blank_copy()
        self._inner = writer.indent + writer.unit
        self.parameters = [self._parameter(column) for column in plan.columns]
        self.carry = [carry.name for carry in plan.carries]
        self.carry += plan.temporaries if plan.carries else []
        self._tails = {carry.tail_of: carry.name for carry in plan.carries if carry.tail_of}
        for sink, name in self._tails.items():
            for node in sink.looks_back:
                self._editor.replace(node, name)
        self.first_flag = writer.name("is_first") if plan.first_pass_tests else None
        for test, holds in plan.first_pass_tests.items():
            self._editor.replace(test, f"{'' if holds else 'not '}{self.first_flag}")
        self._wrap_indexed_arrays()
        self._returned = {output: self._code(output) for output in plan.outputs}
        callee = self._plain_callee()
        self.name = callee or self._function_name()
        self.text = "" if callee else self._definition()

    def _function_name(self) -> str:
        if self._plan.carries:
            return self._writer.name("step", "scan_step")
        if self._plan.shape is Shape.SEED_SWEEP:
            return self._writer.name("run_one", "per_key")
        targets = [source.target for source in self._plan.domain.sequences]
        is_telling = len(targets) == 1 and len(targets[0]) > 2
        return self._writer.name(f"per_{targets[0]}" if is_telling else "per_item")

    def _parameter(self, column: Column) -> str:
        if column.name:
            return column.name
        if column.width is not None:
            name = self._writer.name("window", "frame")
        elif column.array is not None:
            stem = last_name(column.array) or "row"
            singular = [stem[:-1]] if re.search("[^s]s$", stem) else []
            name = self._writer.name(*singular, f"{stem}_{self._plan.domain.sources[0].target}")
        elif column.is_key:
            name = self._writer.name("key", "seed_key")
        else:
            is_position = isinstance(self._plan.module.parent(column.replaces[0]), ast.Subscript)
            name = self._writer.name("index" if is_position else "scalar")
        for node in column.replaces:
            self._editor.replace_operand(node, name)
        return name

    def _wrap_indexed_arrays(self) -> None:
        """A tracer cannot index a NumPy array, and only a JAX call proves that it is not one."""
        plan = self._plan
        for node in dict.fromkeys(plan.hazards.indexed):
            if plan.module.contains(plan.loop, node) and not _is_tracer(plan, node):
                is_sure = kind_of(plan.module, node).certainty is Certainty.CERTAIN
                is_jax = arrays_seen(plan.module, node) or (
                    is_sure and not is_numpy(plan.module, node)
                )
                if not is_jax and root_name(node):
                    wrapped = self._writer.as_jax_array(self._editor.code(node), may_rebind=True)
                    self._editor.replace(node, wrapped)

    def _code(self, output: Output) -> str:
        if output.sink is None:
            return ast.unparse(output.node)
        code, jnp = layout.standalone(self._editor.code(output.node)), self._writer.jnp
        if output.stacked_by and output.symbol.kind is not Kind.ARRAY:
            return f"{jnp('asarray')}({code})"
        if output.sink.into is Into.ROW and not self._fills_vector(output.sink):
            return f"{jnp('broadcast_to')}({code}, {output.sink.name}.shape[1:])"
        return code

    def _fills_vector(self, sink: Sink) -> bool:
        module = self._plan.module
        start = sink.container and initial_value(module, self._writer.statement, sink.container)
        size = start.args[0] if isinstance(start, ast.Call) and start.args else None
        is_filled = ast.unparse(getattr(start, "func", start or ast.Pass())).endswith(
            ("zeros", "ones")
        )
        return is_filled and size is not None and kind_of(module, size).kind is Kind.INT

    def _plain_callee(self) -> str | None:
        """`f`, where all that a pass does is `f(x, y)` on its inputs in their order."""
        plan = self._plan
        if plan.body or plan.carries or len(plan.outputs) != 1:
            return None
        if self._takes_one_input and len(self.parameters) > 1:
            return None
        call = parse_expression(self._returned[plan.outputs[0]])
        if isinstance(call, ast.Call) and not call.keywords:
            callee = ast.unparse(call.func)
            is_fixed = (
                re.fullmatch(r"[\w.]+", callee) and callee.split(".")[0] not in self.parameters
            )
            has_comment = "#" in self._whole_loop()
            if (
                is_fixed
                and not has_comment
                and list(map(ast.unparse, call.args)) == self.parameters
            ):
                return callee
        return None

    def _whole_loop(self) -> str:
        start, end = self.span()
        return self._plan.module.source.text[start:end]

    def as_lambda(self) -> str | None:
        """None unless the function only returns, on one line and with no comment."""
        found = re.fullmatch(r"\s*def \w+\(([\w, ]+)\):\s+return ([^#\r\n]+)\s*", self.text)
        if found is None or isinstance(ast.parse(found[2], mode="eval").body, ast.Tuple):
            return None
        return f"lambda {found[1]}: {found[2]}"

    def span(self) -> tuple[int, int]:
        """The text that the function takes the place of."""
        module, loop = self._plan.module, self._plan.loop
        if isinstance(loop, ast.expr):
            return module.span(loop).start, module.span(loop).end
        after = layout.last_commented_line(module, loop) + 1
        return module.source.line_start(loop.lineno), module.source.line_start(after)

    def _definition(self) -> str:
        writer, loop = self._writer, self._plan.loop
        signature, opening = self._signature()
        header = f"{writer.indent}def {self.name}({', '.join(signature)}):"
        if isinstance(loop, ast.expr):
            result = self._result()
            lines = [*opening, *layout.lost_comments(writer.editor.original(loop), result), result]
            return "".join([header, "\n", *(f"{self._inner}{line}\n" for line in lines)])
        if not all(layout.has_own_lines(self._plan.module, statement) for statement in loop.body):
            if self._plan.host or self._plan.drawn:
                raise Declined("its statements do not stand on lines of their own")
            lines = [*opening, *self._one_per_line(loop)]
            return "".join([header, "\n", *(f"{self._inner}{line}\n" for line in lines)])
        remark, comments, first = self._header_comments(loop)
        in_python = [*self._plan.drawn, *(sink.statement for sink in self._plan.host)]
        for statement in loop.body:
            if statement in in_python:
                lines = self._in_place_of(statement, loop)
                self._editor.replace_lines(statement, "".join(f"{self._inner}{s}\n" for s in lines))
            elif statement not in self._plan.body:
                self._editor.replace_statement(statement, self._in_place_of(statement, loop))
        source = self._plan.module.source
        text = self._editor.text(source.line_start(first), self.span()[1]).strip("\n")
        lines = [f"{self._inner}{line}" for line in [*comments, *opening]]
        lines += [text] if text.strip() else []
        if not self._returns_in_place(loop):
            lines.append(self._inner + self._result())
        return "\n".join([header + remark, *lines, ""])

    def _one_per_line(self, loop: ast.For | ast.While) -> list[str]:
        """For a body that shares the header's line, or that uses semicolons."""
        lines = []
        for statement in loop.body:
            is_traced = statement in self._plan.body
            lines += (
                [self._editor.code(statement)] if is_traced else self._in_place_of(statement, loop)
            )
        lines += [] if self._returns_in_place(loop) else [self._result()]
        return [*layout.lost_comments(self._whole_loop(), "\n".join(lines)), *lines]

    def _signature(self) -> tuple[list[str], list[str]]:
        groups = {"carry": self.carry} if self.carry else {}
        if not self._takes_one_input:
            return self.parameters, []
        groups["inputs"] = self.parameters or [self._writer.unused()]
        signature, opening = [], []
        for whole, names in groups.items():
            signature.append(
                names[0] if len(names) == 1 else self._writer.name(whole, f"loop_{whole}")
            )
            opening += [f"{', '.join(names)} = {signature[-1]}"] if len(names) > 1 else []
        return signature + [f"{self.first_flag}=False"] * bool(self.first_flag), opening

    def _result(self) -> str:
        returned = list(self._returned.values())
        if self.carry:
            return f"return {packed(self.carry)}, {packed(returned)}"
        return f"return {packed(returned, brackets=False)}"

    def _header_comments(self, loop: ast.For | ast.While) -> tuple[str, list[str], int]:
        """The comment after the colon, those inside the header, and the line that follows."""
        source = self._plan.module.source
        end = self._plan.module.span(loop.iter if isinstance(loop, ast.For) else loop.test).end
        closing = re.compile(r"(?:[\s)\\]|#.*)*:([^\r\n]*)").match(source.text, end)
        assert closing is not None
        header = source.text[self._plan.module.span(loop).start : closing.start(1)]
        return (
            closing[1].rstrip(),
            layout.lost_comments(header, ""),
            source.position(closing.end())[0] + 1,
        )

    def _returns_in_place(self, loop: ast.For | ast.While) -> bool:
        sinks = (sink for sink in self._plan.sinks if sink.into is not Into.HOST)
        return any(sink.statement is loop.body[-1] for sink in sinks)

    def _in_place_of(self, statement: ast.stmt, loop: ast.For | ast.While) -> list[str]:
        """A statement that collects a result becomes the `return`, or sets a variable for it."""
        plan, lines = self._plan, []
        later = [other for other in loop.body[loop.body.index(statement) :] if other in plan.body]
        for output in plan.outputs:
            if output.sink and output.sink.statement is statement:
                reads = {node.id for node in ast.walk(output.node) if isinstance(node, ast.Name)}
                name = self._tails.get(output.sink)
                if (
                    name
                    or reads & written_names(plan.module, later)
                    or "#" in self._returned[output]
                ):
                    name = name or self._writer.name(
                        f"{output.sink.name or last_name(output.node) or 'shown'}_item"
                    )
                    lines.append(f"{name} = {self._returned[output]}")
                    self._returned[output] = name
        if statement is loop.body[-1] and self._returns_in_place(loop):
            lines.append(self._result())
        return lines


def _is_tracer(plan: Plan, node: ast.expr) -> bool:
    """An argument of a compiled function is. A helper's, or an attribute, may be a NumPy table."""
    bindings = plan.module.bindings(node) if isinstance(node, ast.Name) else []
    return bool(bindings) and all(entry_level(plan.module, found) for found in bindings)
