"""Puns to `mscclpp::bit_cast`."""

import re

from tree_sitter import Node

from isomod.cuda_rewrites.analysis.puns import CastPun, CopyPun, IntrinsicPun, Pun, UnionPun
from isomod.cuda_rewrites.analysis.types import portable_name
from isomod.cuda_rewrites.analysis.variables import is_only_read, variable_of
from isomod.cuda_rewrites.editing.editor import CppEditor
from isomod.cuda_rewrites.matchers import CppMatch
from isomod.cuda_rewrites.reading.unit import ancestors, range_of
from isomod.cuda_rewrites.rewrite import Canary, CppRewrite, Probe, Sign
from isomod.rewrite import Declined

_EXPLANATION = "`bit_cast` reads the same bits, the sizes agree, and only the device runs this code"
_SIMPLE_STATEMENTS = ("return_statement", "declaration", "expression_statement")


def rewrite(match: CppMatch[Pun]) -> CppRewrite:
    editor, pun = CppEditor(match.unit), match.subject
    if isinstance(pun, UnionPun):
        return _union(editor, pun)
    cast = editor.bit_cast(pun.target, pun.source)
    opening, closing = editor.brackets_for(pun.node)
    canary = Canary(Sign.VALUE, (range_of(pun.node),))
    if isinstance(pun, IntrinsicPun):
        start, end = range_of(pun.node)
        editor.replace(start, start + len(pun.name), opening + cast)
        editor.replace(end - 1, end, f"){closing}")
        old = f"return {pun.name}(x);"
    elif isinstance(pun, CastPun):
        editor.replace_node(pun.node, f"{opening}{cast}({editor.unit.text(pun.operand)}){closing}")
        old = f"return *reinterpret_cast<const {pun.target}*>(&x);"
    else:
        assert isinstance(pun, CopyPun)
        canary = _copy(editor, pun, cast)
        old = f"{pun.target} y; memcpy(&y, &x, sizeof(y)); return y;"
    probe = Probe(pun.source, pun.target, old, f"return {cast}(x);")
    return editor.finish(_EXPLANATION, [canary], probe)


def _copy(editor: CppEditor, pun: CopyPun, cast: str) -> Canary:
    destination, statement = pun.destination, pun.node.parent
    assert statement is not None
    value = f"{cast}({editor.unit.text(pun.operand)})"
    is_fresh = destination.is_declared_alone and destination.initialiser is None
    gap = editor.unit.file.source.text[destination.declaration.end_byte : statement.start_byte]
    if is_fresh and not gap.strip():
        editor.replace(destination.identifier.end_byte, pun.node.end_byte, f" = {value}")
    else:
        editor.replace_node(pun.node, f"{destination.name} = {value}")
    return Canary(Sign.VARIABLE, (range_of(pun.node),), destination.name)


def _union(editor: CppEditor, pun: UnionPun) -> CppRewrite:
    variable, unit = pun.variable, editor.unit
    if any(member.endswith("[]") for member in pun.members.values()):
        raise Declined(
            "the union holds an array, which `bit_cast` cannot take, and a vector in its place "
            "changes how the memory is accessed"
        )
    if not variable.is_declared_alone or not variable.is_own_value or variable.may_have_hidden_uses:
        raise Declined(
            f"`{variable.name}` is not a plain local, or not all of its uses can be seen"
        )
    store, written, value = _only_write(editor, pun)
    (read,) = pun.members.keys() - {written}
    uses = [use.parent for use in variable.uses if use.parent and store not in ancestors(use)]
    if not uses or any(unit.text(use.child_by_field_name("field")) != read for use in uses):
        raise Declined(
            f"after `{written}` is written, `{variable.name}` is used other than by `{read}`"
        )
    target, source = pun.members[read], pun.members[written]
    cast = editor.bit_cast(target, source)
    result = f"{cast}({unit.text(value)})"
    if store != variable.declaration:
        editor.remove(*range_of(variable.declaration), with_gap=True)
    if len(uses) == 1 and _can_move(pun, value, store, uses[0]):
        editor.remove(*range_of(store))
        opening, closing = editor.brackets_for(uses[0])
        editor.replace_node(uses[0], opening + result + closing)
    else:
        declared = "const " * ("const" in variable.specifiers) + portable_name(
            target, editor.header
        )
        editor.replace_node(store, f"{declared} {variable.name} = {result};")
        for use in uses:
            editor.replace_node(use, variable.name)
    canaries = [
        Canary(Sign.VALUE if is_only_read(pun.function, use) else Sign.EXPRESSION, (range_of(use),))
        for use in uses
    ]
    old = f"union {{ {source} a; {target} b; }} u = {{x}}; return u.b;"
    return editor.finish(_EXPLANATION, canaries, Probe(source, target, old, f"return {cast}(x);"))


def _only_write(editor: CppEditor, pun: UnionPun) -> tuple[Node, str, Node]:
    """The statement that first fills the union, the member that it fills, and the value."""
    variable, unit = pun.variable, editor.unit
    if (braces := variable.initialiser) is not None:
        if braces.type == "initializer_list" and braces.named_child_count == 1:
            (value,), member = braces.named_children, next(iter(pun.members))
            if value.type == "initializer_pair":
                member = unit.text(value.child_by_field_name("designator")).lstrip(". ")
                value = value.child_by_field_name("value") or braces
            if member in pun.members and value.type != "initializer_list":
                return variable.declaration, member, value
    elif variable.uses and len(around := list(ancestors(variable.uses[0]))) > 3:
        field, assignment, statement, block = around[:4]
        right = assignment.child_by_field_name("right")
        is_store = (
            assignment.child_by_field_name("left") == field
            and unit.text(assignment.child_by_field_name("operator")) == "="
            and (statement.type, block) == ("expression_statement", variable.scope)
            and sum(statement in ancestors(use) for use in variable.uses) == 1
        )
        member = unit.text(field.child_by_field_name("field"))
        if is_store and member in pun.members and right and right.type != "initializer_list":
            return statement, member, right
    raise Declined(f"`{variable.name}` does not begin with one write of a whole member")


def _can_move(pun: UnionPun, value: Node, store: Node, use: Node) -> bool:
    """Whether the value may be computed in the next statement, where it is used."""
    unit, following = pun.function.unit, store.next_named_sibling
    if following is None or following.type not in _SIMPLE_STATEMENTS:
        return False
    around = list(ancestors(use))
    if following not in around or not is_only_read(pun.function, use):
        return False
    if unit.file.source.text[store.end_byte : following.start_byte].strip():
        return False
    if around[0] == following:
        return True
    source = variable_of(pun.function, value)
    is_deferred = any(outer.type == "lambda_expression" for outer in around)
    is_named = re.search(rf"\b{re.escape(unit.text(value))}\b", unit.text(following)) is not None
    return source is not None and source.is_own_value and not is_deferred and not is_named
