"""Puts the body function, the call and the handing back of results in a loop's place."""

import ast
from dataclasses import replace

from isomod.analysis.model.dataflow import free_reads
from isomod.analysis.model.names import qualified_name
from isomod.analysis.observed.questions import passes_of
from isomod.codemods.editing import layout, style
from isomod.codemods.editing.editor import Editor
from isomod.codemods.loops import explanations
from isomod.codemods.loops.body import Body
from isomod.codemods.loops.home import Home
from isomod.codemods.loops.inputs import Inputs
from isomod.codemods.loops.results import Results, around_numpy_list
from isomod.codemods.loops.transform_call import TransformCall, uses_vmap
from isomod.codemods.loops.writer import Writer
from isomod.matchers import Match
from isomod.matchers.loops.domain import Form
from isomod.matchers.loops.plan import Output, Plan
from isomod.matchers.loops.screening import is_always_evaluated
from isomod.matchers.loops.sinks import Into, initial_value
from isomod.rewrite import Declined, Rewrite

_BATCH_SIZE = 32
_EMPTY = {Into.DICT: "{}", Into.SUM: "0", Into.APPEND: "[]"}


def rewrite_loop(plan: Plan, editor: Editor) -> Rewrite:
    if plan.hazards.refusals:
        raise Declined(plan.hazards.refusals[0])
    home = Home(plan, editor)
    assembly = _Assembly(plan, editor, home)
    if isinstance(plan.loop, ast.stmt):
        touched = assembly.replace_statement(plan.loop)
    else:
        touched = assembly.replace_comprehension(plan.loop)
    touched.sort(key=lambda statement: statement.lineno)
    return Rewrite(
        edits=editor.edits,
        regions=(editor.region(touched[0], touched[-1]),),
        loops=(plan.module.span(plan.loop),),
        is_recurrence=bool(plan.carries),
        assumptions=(*explanations.assumptions(plan), *home.assumptions),
        unsafe=explanations.why_unsafe(plan),
        explanation=explanations.explanation(plan),
        measure_next=explanations.measure_next(plan),
    )


def rewrite_in_batches(match: Match[Plan], editor: Editor) -> Rewrite:
    """Compiled, and a few passes at a time: on a CPU that often beats one large batch."""
    plan, seen = match.subject, passes_of(match.module, match.subject.loop)
    if not uses_vmap(plan) or plan.spares_numpy or seen is None or seen.mean < 2 * _BATCH_SIZE:
        raise Declined("no run has shown enough passes for several batches")
    return rewrite_loop(replace(plan, batch_size=_BATCH_SIZE), editor)


def _works_when_empty(plan: Plan) -> bool:
    """A run has shown the body's inputs to be arrays, and all that follows is a plain loop."""
    is_stacked = any(output.stacked_by for output in plan.outputs) or any(
        column.is_drawn or (column.expression and not column.is_key) for column in plan.columns
    )
    has_run = bool(passes_of(plan.module, plan.loop))
    is_counted = (
        all(source.form is not Form.HOST for source in plan.domain.sources)
        and not plan.hazards.needs_weak_index
    )
    is_keyed = all(plan.domain.sources[0].counts_from_zero for c in plan.columns if c.expression)
    return (
        has_run
        and is_counted
        and is_keyed
        and not (is_stacked or plan.peels_first_pass or plan.kept)
    )


class _Assembly:
    def __init__(self, plan: Plan, editor: Editor, home: Home) -> None:
        self._plan, self._editor, self._module, self._home = plan, editor, plan.module, home
        self._writer = writer = Writer(editor, plan.loop)
        layout.require_own_lines(plan.module, writer.statement)
        self._body = Body(plan, writer, takes_one_input=not uses_vmap(plan))
        self._inputs = Inputs(plan, writer)
        self._call = TransformCall(
            plan, writer, self._inputs, self._body, names_columns=home.is_compiled
        )
        # Stacking an empty list raised, so nobody relies on such a loop making no pass.
        may_be_empty = any(map(self._is_stacked_at_once, plan.outputs))
        self._needs_guard = plan.peels_second_pass or not (may_be_empty or _works_when_empty(plan))

    def replace_statement(self, loop: ast.For | ast.While) -> list[ast.stmt]:
        module, plan, touched = self._module, self._plan, list[ast.stmt]([loop])
        is_guarded = (self._needs_guard and self._inputs.guard) or plan.peels_second_pass
        for output in plan.outputs:
            if output.stacked_by:
                start = self._start_of(output)
                assert start is not None
                made = module.statement(start)
                touched += [made, *(self._in_block(call) for call in output.stacked_by)]
                if not is_guarded:
                    self._drop_stacking(output)
                    if not start.elts and getattr(made, "value", None) is start:
                        self._drop_if_possible(made)
        touched += [found for sink in plan.sinks for found in around_numpy_list(plan, sink)]
        counter = plan.domain.start
        if counter and len(counter.targets) == 1 and isinstance(counter.targets[0], ast.Name):
            reads = module.reads(module.frame(loop), counter.targets[0].id)
            if not plan.domain.targets & set(plan.kept):
                if all(module.contains(loop, read) for read in reads):
                    self._drop_if_possible(counter)
                    touched.append(counter)
        start_offset, end = self._body.span()
        lines = self._lines("")
        if not is_guarded and (call := self._returned_next(loop, lines[-1])):
            value = lines.pop().partition(" = ")[2]
            self._editor.replace(call, value)
        text = self._gap_above() + self._code(lines)
        self._editor.splice(start_offset, end, text)
        return touched

    def replace_comprehension(self, loop: ast.expr) -> list[ast.stmt]:
        module, statement, (sink,) = self._module, self._writer.statement, self._plan.sinks
        whole = module.parent(loop) if sink.into is Into.SUM else loop
        assert isinstance(whole, ast.expr)
        output = self._plan.outputs[0]
        is_guarded = self._needs_guard and self._inputs.guard is not None
        is_inline = not self._home.is_compiled
        if is_guarded and is_inline and (compact := self._as_one_expression(loop, output)):
            if above := [*self._writer.conversions, *self._inputs.prelude]:
                self._editor.insert_above(statement, "\n".join([*above, ""]))
            self._editor.replace(loop, compact)
            return [statement]
        is_inline = is_inline and bool(output.stacked_by) and not is_guarded
        if is_inline and self._is_plain_stack(output.stacked_by[0]):
            if output.stacked_by[0].args[0] is loop:
                whole = output.stacked_by[0]
        if is_inline:
            lines, value = [*self._inputs.prelude, *self._call.setup], self._call.mapped()
            is_whole = getattr(statement, "value", None) is whole
            if self._call.is_choice and not is_whole:
                value = f"({value})"
        else:
            value = self._assigned_name(whole) or self._writer.name("results", "collected")
            lines = [f"{value} = {_EMPTY[sink.into]}"] * is_guarded + self._lines(value)
        old = self._editor.original(whole)
        lines = [*layout.lost_comments(old, self._body.text + "".join(lines)), *lines]
        offset = module.source.line_start(layout.first_commented_line(module, statement))
        if text := self._code(lines):
            self._editor.splice(offset, offset, self._gap_above() + text)
        if value == self._assigned_name(whole):
            self._editor.replace_statement(statement, [], keeps_inner_comments=False)
        else:
            self._editor.replace(whole, value)
        return [statement]

    def _as_one_expression(self, loop: ast.expr, output: Output) -> str | None:
        """For `jnp.array([...])` on one line, where a `def` and an `if` would bury the formula."""
        writer, call = self._writer, self._module.parent(loop)
        is_alone = isinstance(call, ast.Call) and call.args == [loop] and not call.keywords
        if not is_alone or call not in output.stacked_by or self._call.setup:
            return None
        function = self._body.as_lambda()
        if not function or writer.statement.lineno != writer.statement.end_lineno:
            return None
        code = f"{self._call.mapped(function)} if {self._inputs.guard} else []"
        return code if style.fits(self._module, writer.indent + writer.unit + code) else None

    def _drop_if_possible(self, statement: ast.stmt) -> None:
        """For a statement that is no longer needed, and does no harm."""
        if layout.has_own_lines(self._module, statement):
            self._editor.replace_statement(statement, [])

    def _returned_next(self, loop: ast.stmt, line: str) -> ast.Call | None:
        """The stacking in `return jnp.stack(out)`, where `line` would set `out` just for that."""
        block = self._module.block(loop)
        match block[block.index(loop) + 1 :]:
            case [ast.Return(ast.Call(args=[ast.Name(id=name), *_]) as call), *_]:
                is_stacking = any(call in output.stacked_by for output in self._plan.outputs)
                is_plain = self._is_plain_stack(call) and "#" not in self._editor.original(call)
                return call if is_stacking and is_plain and line.startswith(f"{name} = ") else None
        return None

    def _lines(self, collector: str) -> list[str]:
        results = Results(self._plan, self._writer, self._inputs, collector)
        names = list(results.names.values())
        if self._home.is_compiled:
            lines = [
                self._home.call(self._writer, self._body, self._call, names, self._inputs.count)
            ]
        else:
            lines = self._call.lines(names)
        lines += results.lines()
        if self._plan.peels_second_pass:
            rest = self._writer.block(f"if {self._inputs.count} > 1:", lines)
            lines = [*self._call.opening_pass(), *rest]
        lines = [*self._call.setup, *lines]
        if self._inputs.chunking:
            header, *opening = self._inputs.chunking
            lines = self._writer.block(header, [*opening, *lines])
        if self._needs_guard and (guard := self._inputs.guard):
            lines = self._writer.block(f"if {guard}:", lines)
        return [*self._inputs.prelude, *lines]

    def _code(self, lines: list[str]) -> str:
        indent, definition = self._writer.indent, self._definition
        lines = [*self._writer.conversions, *lines]
        text = "".join(
            f"{indent * bool(line)}{line}\n" for piece in lines for line in piece.split("\n")
        )
        return definition + self._gap * bool(definition) + text

    @property
    def _definition(self) -> str:
        return "" if self._home.is_compiled else self._body.text

    @property
    def _gap(self) -> str:
        return "\n" if self._writer.indent else "\n\n"

    def _gap_above(self) -> str:
        """A blank line above the `def`, unless it opens its block or follows a comment."""
        module, statement = self._module, self._writer.statement
        block = module.block(statement)
        removed = [e.span for e in self._editor.edits if not e.text.strip()]
        above = [s for s in block[: block.index(statement)] if module.span(s) not in removed]
        is_inserted = isinstance(self._plan.loop, ast.expr)
        line = layout.first_commented_line(module, statement) if is_inserted else statement.lineno
        previous = module.source.line(line - 1).strip() if line > 1 else ""
        is_apart = not above or not previous or previous.startswith("#")
        return "" if is_apart or not self._definition else self._gap

    def _assigned_name(self, value: ast.expr) -> str | None:
        """`x` in `x = value`, if it can be set before the value has been computed."""
        match self._writer.statement:
            case ast.Assign([ast.Name(id=name)], assigned) if assigned is value:
                is_read = any(read.id == name for read in free_reads(self._module, [value]))
                frame = self._module.frame(value)
                reads = self._module.reads(frame, name)
                is_shared = any(self._module.frame(read) is not frame for read in reads)
                return None if is_read or is_shared or name in frame.declared else name
        return None

    def _start_of(self, output: Output) -> ast.List | None:
        container = output.sink and output.sink.container
        start = container and initial_value(self._module, self._writer.statement, container)
        return start if isinstance(start, ast.List) else None

    def _in_block(self, node: ast.AST) -> ast.stmt:
        block = self._module.block(self._writer.statement)
        return next(statement for statement in block if self._module.contains(statement, node))

    def _is_stacked_at_once(self, output: Output) -> bool:
        module, start = self._module, self._start_of(output)
        if not output.stacked_by or (start and start.elts):
            return False
        call, block = output.stacked_by[0], module.block(self._writer.statement)
        until = block[block.index(self._writer.statement) + 1 : block.index(self._in_block(call))]
        return (
            qualified_name(module, call.func) == "jax.numpy.stack"
            and isinstance(module.statement(call), ast.Assign | ast.Return | ast.Expr)
            and module.statement(call) in block
            and is_always_evaluated(module, call)
            and all(isinstance(statement, ast.Assign) for statement in until)
        )

    def _is_plain_stack(self, call: ast.Call) -> bool:
        is_stack = qualified_name(self._module, call.func) == "jax.numpy.stack"
        options = [*call.args[1:], *call.keywords]
        return is_stack and all(ast.unparse(option) in ("0", "axis=0") for option in options)

    def _drop_stacking(self, output: Output) -> None:
        for call in output.stacked_by:
            statement, items = self._module.statement(call), self._editor.original(call.args[0])
            if "#" in self._editor.original(call) or not self._is_plain_stack(call):
                continue
            is_rebinding = ast.unparse(statement) == f"{items} = {ast.unparse(call)}"
            if is_rebinding and statement is self._in_block(call):
                self._editor.replace_statement(statement, [])
            else:
                self._editor.replace(call, items)
