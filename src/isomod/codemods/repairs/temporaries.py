"""The variables that hold the parts of a formula, which a fix must see through and tidy up."""

import ast
import copy
from collections.abc import Iterable, Sequence

from isomod.analysis.model.dataflow import live_after
from isomod.analysis.model.module import Module
from isomod.analysis.model.reaching import reaching_bindings
from isomod.analysis.model.syntax import brief
from isomod.analysis.origins.steps import temporary_value
from isomod.analysis.origins.terms import Term
from isomod.codemods.editing import layout
from isomod.codemods.editing.editor import Editor
from isomod.codemods.repairs.motion import keeps_its_value
from isomod.rewrite import Declined

_CHEAP = ast.Name | ast.Constant | ast.BinOp | ast.UnaryOp | ast.operator | ast.unaryop | ast.Load


class Expansion:
    """A formula with its temporaries written out, as a function of its operands."""

    def __init__(self, module: Module, node: ast.expr, operands: Sequence[Term]) -> None:
        self.steps: list[ast.Assign] = []
        self.uses: list[ast.expr] = []
        self._module, self._site, self._operands = module, node, operands
        self._names = [f"isomod_operand_{n}_" for n in range(len(operands))]
        body = self._expanded(node)
        if not all(operand.node in self.uses for operand in operands):
            raise Declined("part of the formula is in another function")
        self.function = f"lambda {', '.join(self._names)}: {ast.unparse(body)}"

    def _expanded(self, node: ast.AST) -> ast.AST:
        module = self._module
        if isinstance(node, ast.expr):
            term = Term(module, node)
            for name, operand in zip(self._names, self._operands, strict=True):
                is_first = node is operand.node
                is_other = any(node is other.node for other in self._operands)
                if is_first or (not is_other and term.is_written_as(operand)):
                    self.uses.append(node)
                    return ast.Name(name)
        if isinstance(node, ast.Subscript) and self._leads_to_operand(node):
            return self._expanded(node.value)
        if isinstance(node, ast.Name) and (value := temporary_value(module, node)):
            if self._leads_to_operand(value):
                self._step_through(value)
                return self._expanded(value)
        twin = copy.copy(node)
        for field, child in ast.iter_fields(node):
            if isinstance(child, ast.AST):
                setattr(twin, field, self._expanded(child))
            elif isinstance(child, list):
                setattr(twin, field, [self._expanded(item) for item in child])
        return twin

    def _leads_to_operand(self, value: ast.expr) -> bool:
        parts = Term(self._module, value).parts()
        return any(part.is_same(operand) for part in parts for operand in self._operands)

    def _step_through(self, value: ast.expr) -> None:
        module, step = self._module, self._module.parent(value)
        if not isinstance(step, ast.Assign) or len(step.targets) > 1:
            raise Declined(f"{brief(value)} is not in a plain assignment of its own")
        is_above = any(module.contains(later, self._site) for later in module.block(step))
        if not is_above or module.frame(step) is not module.frame(self._site):
            raise Declined(f"{brief(value)} is computed in another block or function")
        if step not in self.steps:
            self.steps.append(step)


class Temporaries:
    """A step that only the replaced formulas read is removed. Its comments stay."""

    def __init__(
        self, editor: Editor, steps: Iterable[ast.Assign], replaced: Sequence[ast.expr]
    ) -> None:
        self._editor, self._module = editor, editor.module
        self.steps = sorted(set(steps), key=lambda step: step.lineno)
        self._replaced = replaced
        self._named: dict[ast.expr, str] = {}
        self._removed: list[ast.stmt] = []

    def find_unused(self, kept: Sequence[ast.expr]) -> None:
        """`kept` are the parts of the formulas and steps that the new code has too."""
        module = self._module
        for step in reversed(self.steps):
            target = step.targets[0]
            owner = module.owner(target) if isinstance(target, ast.Name) else None
            if not isinstance(target, ast.Name) or owner is None or not module.function(step):
                continue
            gone: list[ast.AST] = [*self._replaced, *self._removed]
            if target.id not in live_after(module, step) or all(
                any(module.contains(part, read) for part in gone)
                and not any(module.contains(part, read) for part in kept)
                for read in module.reads(owner, target.id)
                if target in reaching_bindings(module, read)
            ):
                self._removed.append(step)

    def operand_at(self, site: ast.expr, operand: ast.expr, wanted_name: str) -> str:
        """An operand that costs anything is computed where it was, once, and named."""
        if self._module.contains(site, operand):
            return self._editor.original(operand)
        is_cheap = all(isinstance(part, _CHEAP) for part in ast.walk(operand))
        is_cheap &= not any(isinstance(part, ast.MatMult) for part in ast.walk(operand))
        if is_cheap and keeps_its_value(self._module, operand, site, self._removed):
            return self._editor.original(operand)
        if operand not in self._named:
            self._named[operand] = self._editor.fresh_name(wanted_name, local_to=operand)
        return self._named[operand]

    def option_at(self, site: ast.expr, option: ast.expr) -> str:
        module = self._module
        if not module.contains(site, option):
            if not keeps_its_value(module, option, site, self._removed):
                raise Declined(f"{brief(option)} may change before the formula is complete")
        return self._editor.original(option)

    def tidy(self) -> None:
        editor, module = self._editor, self._module
        for step in self.steps:
            named = {n: name for n, name in self._named.items() if module.contains(step, n)}
            lines = [f"{new} = {layout.standalone(editor.original(n))}" for n, new in named.items()]
            if step in self._removed:
                editor.replace_statement(step, lines)
            elif named:
                layout.require_own_lines(module, step)
                start, indent = module.span(step).start, layout.indentation(module, step)
                editor.splice(start, start, "".join(f"{line}\n{indent}" for line in lines))
                for node, name in named.items():
                    editor.replace(node, name)
