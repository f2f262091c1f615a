"""Raw types to the header's aliases and vectors."""

import re

from isomod.cuda_rewrites.analysis.conversions import conversion_at
from isomod.cuda_rewrites.analysis.functions import function_at, functions
from isomod.cuda_rewrites.analysis.header import INCLUDE_NAME
from isomod.cuda_rewrites.analysis.leftovers import Leftovers
from isomod.cuda_rewrites.analysis.raw_types import PackedVariable, RawName, lane_index
from isomod.cuda_rewrites.analysis.variables import callee_name, is_only_read
from isomod.cuda_rewrites.editing.editor import CppEditor
from isomod.cuda_rewrites.matchers import CppMatch
from isomod.cuda_rewrites.reading.unit import ancestors, range_of
from isomod.cuda_rewrites.rewrite import Canary, CppRewrite, Sign
from isomod.rewrite import Declined, Edit, Span

# After the others, whose sites its own may cover.
STAGE = 2


def rewrite(match: CppMatch[RawName | PackedVariable | Leftovers]) -> CppRewrite:
    editor, site = CppEditor(match.unit), match.subject
    if isinstance(site, Leftovers):
        return _tidy(editor, site)
    return _rename(editor, site) if isinstance(site, RawName) else _to_vector(editor, site)


def _tidy(editor: CppEditor, spare: Leftovers) -> CppRewrite:
    file, edits, above = editor.unit.file, list[Edit](), 0
    for start, end in spare.ranges:
        first, last = file.source.line_start(file.line_of(start)), file.line_of(end - 1)
        following = file.source.line_start(last + 1)
        if (file.source.text[first:start] + file.source.text[end:following]).strip():
            raise Declined("its line holds a comment or other code too")
        if any(start <= at < end for at, _ in file.comments):
            raise Declined("the fix would lose a comment")
        above = above if edits and edits[-1].span.end == first else first
        is_apart = above == 0 or not file.source.line(file.line_of(above) - 1).strip()
        if (
            is_apart
            and following < len(file.source.text)
            and not file.source.line(last + 1).strip()
        ):
            following = file.source.line_start(last + 2)
        edits.append(Edit(Span(file.path, first, following), ""))
    explanation = f"<{INCLUDE_NAME}> includes the same headers, and no name of theirs is left"
    return CppRewrite(path=file.path, edits=tuple(edits), canaries=(), explanation=explanation)


def _rename(editor: CppEditor, name: RawName) -> CppRewrite:
    unit, place = name.unit, (name.start, name.start + len(name.raw))
    editor.replace(*place, name.alias)
    canaries = [Canary(Sign.TYPE, (place,))]
    node = unit.root.descendant_for_byte_range(*place) or unit.root
    templates = [
        outer
        for outer in ancestors(node)
        if outer.type == "template_declaration" and not outer.has_error
        if not re.fullmatch(r"<\s*>", unit.text(outer.child_by_field_name("parameters")))
    ]
    function = function_at(unit, name.start)
    if function and not function.node.has_error:
        is_constant = re.search(r"\bconst(expr|eval)\b", unit.code[function.start : name.start])
        # A constant expression leaves no code, and needs none unless it is a template.
        if templates or not is_constant or is_constant.start() > function.body.start_byte:
            canaries.append(Canary(Sign.BODY, (range_of(function.body),)))
    elif templates:
        members = [f for f in functions(unit) if templates[0] in ancestors(f.node)]
        canaries.append(Canary(Sign.BODY, tuple(range_of(found.body) for found in members)))
    return editor.finish(f"`{name.alias}` is an alias of `{name.raw}`", canaries)


def _to_vector(editor: CppEditor, packed: PackedVariable) -> CppRewrite:
    variable, vector, unit = packed.variable, packed.vector, editor.unit
    if vector.storage is None:
        raise Declined(editor.header.advice_to_add(f"`storage` in `{vector.name}`"))
    declared, value = variable.declaration.child_by_field_name("type"), variable.initialiser
    assert declared is not None
    editor.replace_node(declared, vector.qualified)
    if value and value.type == "initializer_list":
        opening = f" = make_{variable.type_name}("
        editor.replace(variable.identifier.end_byte, value.start_byte + 1, opening)
        closing = value.named_children[-1].end_byte
        editor.replace(closing, value.end_byte, ")")
    elif value and conversion_at(variable.function, value, editor.header):
        # An edit that changes nothing, so that this fix waits for that of the conversion.
        editor.replace_node(value, unit.text(value))
    elif value and (inner := value.child_by_field_name("argument")):
        is_unwrapped = unit.text(value.child_by_field_name("field")) == "storage"
        if is_unwrapped and callee_name(unit, inner).startswith(f"mscclpp::to<{vector.qualified},"):
            editor.replace(inner.end_byte, value.end_byte, "")
    canaries = []
    for lane in packed.lanes:
        editor.replace_node(lane, f"{variable.name}.data[{lane_index(unit, lane)}]")
        sign = Sign.VALUE if is_only_read(variable.function, lane) else Sign.EXPRESSION
        canaries.append(Canary(sign, (range_of(lane),)))
    for use in packed.copies:
        if use.parent is None or use.parent.child_by_field_name("left") != use:
            editor.replace_node(use, f"{variable.name}.storage")
        elif use.parent.parent and use.parent.parent.type != "expression_statement":
            raise Declined(f"the result of an assignment to `{variable.name}` is used")
        canaries.append(Canary(Sign.EXPRESSION, (range_of(use),)))
    explanation = (
        f"`{vector.qualified}` holds the same `{variable.type_name}`, and only its lanes and its "
        "storage are used, never its operators"
    )
    return editor.finish(explanation, canaries, style_of=variable.function)
