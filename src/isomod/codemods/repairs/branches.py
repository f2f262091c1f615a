"""Rewrites a whole `if` statement: as one expression where it can, and else as two functions."""

import ast
from collections.abc import Sequence

from isomod.analysis.model.dataflow import is_bound_before, live_after, live_before, written_names
from isomod.analysis.model.syntax import blocks_of, walk_all, walk_executed
from isomod.codemods.editing import layout, style
from isomod.codemods.editing.editor import Editor
from isomod.codemods.repairs import arms
from isomod.codemods.repairs.choices import Choices, arms_of
from isomod.matchers.repairs.decisions import always_returns
from isomod.rewrite import Declined

# Moving more than this into a nested function is a redesign, which is the author's to make.
_MAX_LINES_MOVED = 15


def absorbed_statements(node: ast.If, following: Sequence[ast.stmt]) -> list[ast.stmt]:
    """The statements after an `if` that become a part of it."""
    has_return = any(isinstance(part, ast.Return) for part in walk_executed([node]))
    return list(following) if has_return and not always_returns([node]) else []


class Branches:
    """Writes the new code without indentation, which `replace` adds at the end."""

    def __init__(self, choices: Choices) -> None:
        self._choices, self._editor, self._module = choices, choices.editor, choices.module
        self._unit = style.indent_unit(self._module)

    def replace(self, editor: Editor, node: ast.If, rest: Sequence[ast.stmt]) -> None:
        """Comments that lose their line are kept above the new code."""
        module, last = self._module, [node, *rest][-1]
        indent, start = layout.indentation(module, node), module.span(node).start
        line = layout.last_line(last)
        end = module.source.line_start(line) + len(module.source.line(line).rstrip())
        text = self._statement(node, rest)
        old = layout.with_plain_newlines(module.source.text[start:end])
        text = "".join(f"{comment}\n" for comment in layout.lost_comments(old, text)) + text
        editor.splice(start, end, layout.reindent(text, "", indent).removeprefix(indent))

    def _statement(self, node: ast.If, rest: Sequence[ast.stmt]) -> str:
        module, blocks = self._module, arms_of(node, rest)
        self._choices.check(node.test, *blocks)
        has_return = any(isinstance(part, ast.Return) for part in walk_executed([node]))
        if has_return and not (all(map(always_returns, blocks)) and _returns_early(node)):
            raise Declined("it returns on only some of its paths")
        written = written_names(module, [*blocks[0], *blocks[1]])
        self._require_uncaptured(written, [node, *rest])
        outputs = [] if has_return else self._in_order(written & live_after(module, node), node)
        if not has_return and not outputs:
            raise Declined("neither side gives a value that is used")
        needed = written & set().union(*(live_before(module, arm, outputs) for arm in blocks))
        operands = self._in_order(needed, node, rest)
        self._require_bound(operands, node, rest)
        lead = "return " if has_return else f"{', '.join(outputs)} = "
        if len(outputs) < 2:
            if side := self._choices.block_value([node, *rest], next(iter(outputs), None)):
                return lead + side.code
        if rest and layout.last_line(rest[-1]) - rest[0].lineno >= _MAX_LINES_MOVED:
            raise Declined("the rest of the function would have to move into a branch")
        predicate, is_swapped = self._choices.predicate(node.test)
        definitions, functions = [], []
        for arm, wanted in zip(
            blocks[:: -1 if is_swapped else 1], ("on_true", "on_false"), strict=True
        ):
            header, results = ", ".join(operands), ", ".join(outputs)
            if not arm:
                functions.append(f"lambda {header}: {f'({results})' if outputs[1:] else results}")
                continue
            if has_return and not operands and len(arm) == 1 and isinstance(arm[0], ast.Return):
                functions.append(f"lambda: {self._choices.value(arm[0].value).code}")
                continue
            functions.append(self._editor.fresh_name(wanted, local_to=node))
            body = self._block(arm) + (f"\nreturn {results}" * bool(outputs))
            body = layout.reindent(body, "", self._unit)
            definitions.append(f"def {functions[-1]}({header}):\n{body}\n\n")
        cond = self._editor.spell("jax.lax.cond", node)
        arguments = ", ".join([predicate, *functions, *operands])
        return f"{''.join(definitions)}{lead}{cond}({arguments})"

    def _block(self, block: Sequence[ast.stmt]) -> str:
        module, source, lines = self._module, self._module.source, []
        remaining, previous = list(block), None
        while remaining:
            node, *remaining = remaining
            if previous is not None and previous in module.block(node):
                top = layout.last_line(previous) + 1
            else:
                is_own_line = source.line(node.lineno)[: node.col_offset].isspace()
                is_elif = source.line(node.lineno).lstrip().startswith("elif")
                top = (
                    node.lineno
                    if is_elif or not is_own_line
                    else layout.first_commented_line(module, node)
                )
            lines += [source.line(n).strip() for n in range(top, layout.first_line(module, node))]
            previous = node
            if isinstance(node, ast.If) and node in self._choices.decisions:
                rest = absorbed_statements(node, remaining)
                lines.append(self._statement(node, rest))
                remaining = remaining[len(rest) :]
            else:
                lines.append(self._moved(node))
        return "\n".join(lines)

    def _moved(self, node: ast.stmt) -> str:
        """A statement that is no traced decision, with those inside it rewritten."""
        module, scratch = self._module, self._editor.blank_copy()
        if isinstance(node, ast.Return | ast.Assign):
            arms.require_data(node.value)
        self._rewrite_inside(scratch, node)
        layout.require_own_lines(module, node)
        start, end = (
            module.source.line_start(n)
            for n in (layout.first_line(module, node), layout.last_line(node) + 1)
        )
        text = scratch.text(start, end).removesuffix("\n")
        return layout.reindent(text, layout.indentation(module, node), "")

    def _rewrite_inside(self, scratch: Editor, node: ast.stmt) -> None:
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.stmt):
                self._choices.apply(scratch, child)
        for block in blocks_of(node) if not isinstance(node, ast.FunctionDef) else ():
            for position, inner in enumerate(block):
                if not isinstance(inner, ast.If) or inner not in self._choices.decisions:
                    self._rewrite_inside(scratch, inner)
                    continue
                rest = absorbed_statements(inner, block[position + 1 :])
                self.replace(scratch, inner, rest)
                if rest:
                    break

    def _in_order(self, names: set[str], node: ast.If, rest: Sequence[ast.stmt] = ()) -> list[str]:
        found = [n for n in walk_all([node, *rest]) if isinstance(n, ast.Name) and n.id in names]
        stored = sorted(
            (name for name in found if isinstance(name.ctx, ast.Store)),
            key=lambda name: (name.lineno, name.col_offset),
        )
        if names - {name.id for name in stored}:
            raise Declined("one side defines a function or imports a name that is used later")
        return list(dict.fromkeys(name.id for name in stored))

    def _require_uncaptured(self, names: set[str], code: Sequence[ast.stmt]) -> None:
        """In a function of its own, an assignment is hidden from the closures made before."""
        module, frame = self._module, self._module.frame(code[0])
        if sum(isinstance(node, ast.stmt) for node in walk_all(code)) <= 2:
            return
        for read in (read for name in sorted(names) for read in module.reads(frame, name)):
            if module.frame(read) is not frame and read.lineno < code[0].lineno:
                raise Declined(f"a nested function reads `{read.id}`, which one side assigns")

    def _require_bound(self, names: list[str], node: ast.If, rest: Sequence[ast.stmt]) -> None:
        for name in walk_all([node, *rest]):
            if isinstance(name, ast.Name) and name.id in names and isinstance(name.ctx, ast.Store):
                if not is_bound_before(self._module, name, node):
                    raise Declined(f"`{name.id}` has no value on one side")


def _returns_early(node: ast.If) -> bool:
    """Otherwise the rest of the block would be written twice."""
    return always_returns(node.body) or always_returns(node.orelse)
