"""The call of `vmap`, `lax.map` or `scan` itself."""

import ast

from isomod.codemods.loops.body import Body
from isomod.codemods.loops.inputs import Inputs
from isomod.codemods.loops.results import Variables
from isomod.codemods.loops.writer import Writer, packed, plural
from isomod.matchers.loops.columns import Column
from isomod.matchers.loops.key_types import DEFAULT_KEY
from isomod.matchers.loops.plan import Plan
from isomod.matchers.loops.sinks import Into
from isomod.rewrite import Declined

_FIRST_WITH_BATCH_SIZE = (0, 4, 31)


def batch_size(plan: Plan) -> int | None:
    """Batches are `vmap` inside, so a loop that must stay sequential gets none."""
    codebase = plan.module.codebase
    size = plan.batch_size or codebase.settings.batch_size
    if plan.carries or plan.sequential_because or size is None:
        return None
    if codebase.target_jax < _FIRST_WITH_BATCH_SIZE:
        raise Declined(
            "the `batch-size` setting needs JAX 0.4.31 or newer", "Move to JAX 0.4.31 or later"
        )
    return size


def uses_vmap(plan: Plan) -> bool:
    return not (plan.carries or plan.sequential_because or batch_size(plan))


class TransformCall:
    """`setup` holds the statements that build the columns which deserve a name."""

    def __init__(
        self, plan: Plan, writer: Writer, inputs: Inputs, body: Body, *, names_columns: bool
    ) -> None:
        self._plan, self._writer, self._inputs, self._body = plan, writer, inputs, body
        self.setup = [f"{c.name} = {c.tail_of.name}[-1]" for c in plan.carries if c.tail_of]
        self.setup += inputs.draws()
        self.columns = []
        for column, parameter in zip(plan.columns, body.parameters, strict=True):
            code = inputs.rows(column)
            if column.is_drawn:
                self.setup.append(f"{inputs.drawn_rows(column)} = {code}")
                code = inputs.drawn_rows(column)
            elif (
                column.expression
                or column.width
                or (
                    (plan.peels_first_pass or plan.deciding_key or names_columns)
                    and not code.isidentifier()
                )
            ):
                name = writer.name(plural(parameter), f"{parameter}_rows")
                self.setup.append(f"{name} = {code}")
                code = name
            self.columns.append(code)
        self.may_batch = self._test_of_keys()
        if plan.spares_numpy:
            self.setup.append("# NumPy's rows keep their 64 bits only outside vmap.")

    def _test_of_keys(self) -> str | None:
        """Adds the test to `setup`, and returns the variable that holds its result."""
        writer, key = self._writer, self._plan.deciding_key
        if key is None:
            return None
        if isinstance(key, Column):
            code = self.columns[self._plan.columns.index(key)]
        else:
            code = f"{writer.jax('random.key')}(0)" if key is DEFAULT_KEY else ast.unparse(key)
        name = writer.name("can_batch", "keys_can_batch")
        self.setup.append("# Under vmap, `rbg` keys (of four words) would draw other numbers.")
        self.setup.append(f"{name} = {writer.jax('random.key_data')}({code}).shape[-1] == 2")
        return name

    @property
    def is_choice(self) -> bool:
        """Whether `mapped` is a conditional expression, which binds loosely."""
        return self._plan.spares_numpy or bool(self.may_batch and uses_vmap(self._plan))

    def mapped(self, function: str | None = None) -> str:
        writer, function = self._writer, function or self._body.name
        if self._plan.spares_numpy:
            (rows,), (row,) = self.columns, self._body.parameters
            is_jax = f"{writer.builtin('isinstance')}({rows}, {writer.jax('Array')})"
            in_turn = f"{writer.jnp('stack')}([{function}({row}) for {row} in {rows}])"
            return f"{writer.jax('vmap')}({function})({rows}) if {is_jax} else {in_turn}"
        if not uses_vmap(self._plan):
            size = batch_size(self._plan)
            limit = f"{size} if {self.may_batch} else None" if self.may_batch else size
            option = f", batch_size={limit}" if size else ""
            return f"{writer.jax('lax.map')}({function}, {packed(self.columns)}{option})"
        batched = f"{writer.jax('vmap')}({function})({', '.join(self.columns)})"
        if not self.may_batch:
            return batched
        one = function if len(self.columns) == 1 else f"lambda row: {function}(*row)"
        in_turn = f"{writer.jax('lax.map')}({one}, {packed(self.columns)})"
        return f"{batched} if {self.may_batch} else {in_turn}"

    def lines(self, names: list[Variables], length: str | None = None) -> list[str]:
        """`length` is a variable that holds the number of passes."""
        if not self._plan.carries:
            return [f"{packed([found.rows for found in names], brackets=False)} = {self.mapped()}"]
        writer, carry, lines = self._writer, packed(self._body.carry), []
        columns, count = self.columns, length or self._inputs.count
        if self._plan.peels_first_pass:
            done = 1 + self._plan.peels_second_pass
            lines.append("# One step in Python settles the shape and dtype that scan must keep.")
            lines.append(self._one_step(done - 1, [str(found.first) for found in names]))
            columns = [f"{column}[{done}:]" for column in columns]
            count = f"{length} - {done}" if length else self._inputs.count_less(done)
        rows = packed([found.rows for found in names] or [writer.unused()])
        over = packed(columns) if columns else f"length={count}"
        scan, step = writer.jax("lax.scan"), self._body.name
        call = [f"{carry}, {rows} = {scan}({step}, {carry}, {over})"]
        for name in (found.name for found in self._plan.carries):
            if self._plan.final[name].is_dict and not self._plan.final[name].keys:
                order, key = writer.name("order", f"{name}_order"), writer.name("name", "entry")
                saved = f"# scan sorts a dict's keys.\n{order} = {writer.builtin('list')}({name})"
                call = [saved, *call, f"{name} = {{{key}: {name}[{key}] for {key} in {order}}}"]
        return [*lines, *call]

    def opening_pass(self) -> list[str]:
        """A whole first pass, for a carry that only the second gives its type."""
        plan, outputs = self._plan, self._plan.outputs
        appended = [o.sink for o in outputs if o.sink and o.node is o.sink.value]
        if (
            plan.kept != plan.temporaries
            or appended != plan.sinks
            or any(s.into is not Into.APPEND for s in appended)
        ):
            raise Declined(
                "its carry takes two steps to settle, and it leaves more than plain lists"
            )
        names = [self._writer.name(f"first_{getattr(o.node, 'id', 'value')}") for o in outputs]
        appends = [f"{s.name}.append({name})" for s, name in zip(appended, names, strict=True)]
        return [self._one_step(0, names), *appends]

    def _one_step(self, position: int, outputs: list[str]) -> str:
        carry, flag = self._body.carry, self._body.first_flag
        unset = self._plan.temporaries + [c.name for c in self._plan.carries if c.starts_unset]
        unset = [] if position else unset
        options = [f"{flag}=True"] if flag and not position else []
        start = packed(["None" if name in unset else name for name in carry])
        row = packed([f"{column}[{position}]" for column in self.columns])
        lead = f"{packed(carry)}, {packed(outputs or [self._writer.unused()])} = "
        return f"{lead}{self._body.name}({', '.join([start, row, *options])})"
