"""Where a `scan` or `lax.map` goes. Outside `jit` it would compile again on each call."""

import ast

from isomod.analysis.model.dataflow import free_reads, written_names
from isomod.analysis.model.syntax import brief
from isomod.analysis.origins.declared_kinds import Kind
from isomod.analysis.origins.kinds import kind_of
from isomod.codemods.compiling.decorator import decorator
from isomod.codemods.compiling.state import state_assumptions
from isomod.codemods.editing import layout
from isomod.codemods.editing.editor import Editor
from isomod.codemods.hoisting.placement import top_level_definition
from isomod.codemods.loops.body import Body
from isomod.codemods.loops.results import Variables
from isomod.codemods.loops.transform_call import TransformCall, uses_vmap
from isomod.codemods.loops.writer import Writer
from isomod.matchers.boundary.steps import may_compile_for_each_call
from isomod.matchers.loops import LookAlike
from isomod.matchers.loops.arguments import Argument
from isomod.matchers.loops.passes import captured_arguments
from isomod.matchers.loops.plan import Plan
from isomod.matchers.loops.sinks import Into
from isomod.rewrite import Declined

_IMMUTABLE = (Kind.ARRAY, Kind.INT, Kind.FLOAT)


class Home:
    """One that `is_compiled` is a jitted function of the module, which takes what it captured."""

    def __init__(self, plan: Plan, editor: Editor) -> None:
        self._plan, self._editor = plan, editor
        self._captured: list[Argument] = []
        self.assumptions, self.is_compiled = self._left_alone_by_the_host(), False
        if plan.is_traced or uses_vmap(plan) or plan.module.function(plan.loop) is None:
            return
        try:
            self._move_to_the_module()
        except (LookAlike, Declined) as reason:
            is_once = may_compile_for_each_call(plan.module, plan.loop) and not plan.module.loops(
                plan.loop
            )
            if not is_once and not plan.module.codebase.settings.allow_slower:
                raise Declined(
                    f"outside `jit` it would compile on each call, and {reason}",
                    "Jit the function around the loop, give a command with `--run`, or pass "
                    "`--allow-slower`",
                ) from reason

    def _left_alone_by_the_host(self) -> list[str]:
        """Its statements now run after all the passes, or before them."""
        plan, module = self._plan, self._plan.module
        if not plan.host and not plan.drawn:
            return []
        reads = free_reads(module, plan.traced)
        fixed = [read for read in reads if kind_of(module, read).kind in _IMMUTABLE]
        found = state_assumptions(module, plan.traced, [*self._own_reads(), *fixed], plan.loop)
        if plan.chunks and not isinstance(plan.chunks.size, ast.Constant):
            found.append(f"{brief(plan.chunks.size)} is positive")
        return found

    def _own_reads(self) -> list[ast.AST]:
        plan = self._plan
        own = (
            written_names(plan.module, [plan.loop])
            | plan.domain.targets
            | {s.name for s in plan.sinks}
        )
        reads = [read for read in free_reads(plan.module, plan.traced) if read.id in own]
        return [*reads, *(node for column in plan.columns for node in column.replaces)]

    def _move_to_the_module(self) -> None:
        plan, module = self._plan, self._plan.module
        finals = (plan.final[carry.name] for carry in plan.carries)
        if plan.peels_second_pass:
            raise LookAlike("its carries take two steps to settle")
        if any(final.is_dict and not final.keys for final in finals):
            raise LookAlike("`jit` would sort the keys of a dict")
        for carry in (
            c for c in plan.carries if c.start in (Kind.UNKNOWN, Kind.CONTAINER) and not c.tail_of
        ):
            if not plan.final[carry.name].holds_only_arrays:
                raise LookAlike(f"`{carry.name}` is not known to hold arrays")
        self._anchor = top_level_definition(module, plan.loop)
        self._captured = captured_arguments(plan)
        passed = [*self._own_reads(), *(node for one in self._captured for node in one.nodes)]
        self.assumptions += state_assumptions(module, plan.traced, passed)
        self.is_compiled = True

    def call(
        self, writer: Writer, body: Body, call: TransformCall, names: list[Variables], count: str
    ) -> str:
        """Defines the function, and returns the statement that calls it."""
        plan, editor = self._plan, self._editor
        filled = [
            sink.name
            for sink in plan.sinks
            if sink.into is Into.ROW and f"{sink.name}.shape" in body.text
        ]
        starts = [carry.name for carry in plan.carries if not carry.starts_unset]
        given = list(
            dict.fromkeys(
                [*starts, *call.columns, *filled, *(one.name or "" for one in self._captured)]
            )
        )
        static = [one.name or "" for one in self._captured if not one.symbol]
        length = None if plan.columns else writer.name("length", "n_steps")
        results = [
            *body.carry,
            *(name for found in names for name in (found.first, found.rows) if name),
        ]
        lines = [*call.lines(names, length), f"return {', '.join(results)}"]
        inner = (
            layout.reindent(body.text, writer.indent, "")
            + "\n" * bool(body.text)
            + "\n".join(lines)
            + "\n"
        )
        function = plan.module.function(plan.loop)
        name = editor.fresh_name(
            f"_{function.name.strip('_') if function else ''}_{'steps' if plan.carries else 'rows'}"
        )
        extra = list(filter(None, [call.may_batch, length]))
        jit = decorator(editor, self._anchor, self._captured, [*static, *extra])
        head = f"{jit}\ndef {name}({', '.join([*given, *extra])}):\n"
        editor.insert_definition(self._anchor, head + layout.reindent(inner, "", writer.unit))
        given += [*extra[: bool(call.may_batch)], *[count] * bool(length)]
        return f"{', '.join(results)} = {name}({', '.join(given)})"
