"""Removes a local copy in favour of the header's helper."""

import re

from isomod.cuda_rewrites.analysis.copies import Copy, overloads_not_copied
from isomod.cuda_rewrites.analysis.header import NAMESPACE
from isomod.cuda_rewrites.analysis.types import portable_name
from isomod.cuda_rewrites.analysis.variables import variables
from isomod.cuda_rewrites.editing.editor import CppEditor
from isomod.cuda_rewrites.matchers import CppMatch
from isomod.cuda_rewrites.reading.text import Range
from isomod.cuda_rewrites.reading.unit import range_of
from isomod.cuda_rewrites.rewrite import Canary, CppRewrite, Sign
from isomod.rewrite import Declined

# Before the others, since it removes the code that they would edit.
STAGE = 0


def rewrite(match: CppMatch[Copy | Range]) -> CppRewrite:
    editor, site = CppEditor(match.unit), match.subject
    return (
        _remove_functions(editor, site) if isinstance(site, Copy) else _remove_alias(editor, site)
    )


def _remove_alias(editor: CppEditor, place: Range) -> CppRewrite:
    file = editor.unit.file
    arms = set(file.branches_at(place[0]))
    groups = [group for outer in (file.branches, *arms) for group in outer.groups]
    if any(len(group) > 1 and arms.intersection(group) for group in groups):
        raise Declined("it is one arm of an `#if`; replace the whole `#if` with the header")
    editor.remove(*place, with_gap=True)
    raw = re.compile(rf"\b({'|'.join(editor.header.aliases)})\b").search(file.code, *place)
    assert raw is not None
    return editor.finish("the header declares the same alias", [Canary(Sign.TYPE, (raw.span(),))])


def _remove_functions(editor: CppEditor, copy: Copy) -> CppRewrite:
    editor.require(copy.helper)
    first, file = copy.definitions[0], editor.unit.file
    if len({found.namespace for found in copy.definitions}) > 1:
        raise Declined(f"`{first.name}` is defined in several namespaces")
    _refuse_other_overloads(editor, copy)
    for found in copy.definitions:
        place = (found.start, found.node.end_byte)
        if found is first and first.name == copy.helper and first.namespace != NAMESPACE:
            editor.replace(*place, f"using {NAMESPACE}::{copy.helper};")
        else:
            editor.remove(*place, with_gap=True)
        above = file.source.line(max(1, file.line_of(found.start) - 1)).strip()
        if file.line_of(found.start) > 1 and above.startswith(("//", "/*", "*")):
            raise Declined("the comment above the copy would lose its subject")
    if first.name != copy.helper:
        _rename_calls(editor, copy)
    bodies = tuple(range_of(found.body) for found in copy.definitions)
    explanation = f"`{NAMESPACE}::{copy.helper}` does the same, and only the device can call either"
    return editor.finish(explanation, [Canary(Sign.BODY, bodies)])


def _refuse_other_overloads(editor: CppEditor, copy: Copy) -> None:
    """The header's `clip` of a half, say, is not its `clip` of any type."""
    header, file = editor.header, editor.unit.file
    others = [] if copy.helper == "bit_cast" else overloads_not_copied(copy, header)
    taken = {v.type_name for f in others for v in variables(f) if v.scope == f.node}
    for user in file.project.includers(file.path) if taken else ():
        for word in set(re.findall(r"\w+", user.code)):
            if portable_name(word, header) in taken:
                raise Declined(f"for `{word}`, the header's `{copy.helper}` does something else")


def _rename_calls(editor: CppEditor, copy: Copy) -> None:
    (definition,), file = copy.definitions, editor.unit.file
    word = re.compile(rf"\b{definition.name}\b")
    if any(
        word.search(user.code) for user in file.project.includers(file.path) if user is not file
    ):
        raise Declined(f"other files use `{definition.name}` too")
    for use in word.finditer(file.code):
        if not definition.start <= use.start() < definition.node.end_byte:
            is_qualified = file.code[: use.start()].rstrip().endswith(("::", ".", "->"))
            if is_qualified or not file.code[use.end() :].lstrip().startswith("<"):
                raise Declined(f"`{definition.name}` is named other than in a plain call")
            editor.replace(*use.span(), f"{NAMESPACE}::{copy.helper}")
