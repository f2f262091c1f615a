"""One logical line as tokens, whose spacing can be changed and then turned into edits."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Module
from isomod.codemods.editing.layout import with_plain_newlines
from isomod.rewrite import Edit, Span

OPENING, CLOSING = ("(", "[", "{"), (")", "]", "}")

_GAP = re.compile(r"(?:[ \t\f]|\\(?:\r\n?|\n))*")
_GAP_IN_BRACKETS = re.compile(r"(?:[\s\\]|#[^\r\n]*)*")
_TOKEN = re.compile(r"\d[\w.]*(?:(?<=[eE])[-+]\d+)?|\w+|->|(?:\*\*|//|<<|>>|[-+*/%@&|^<>=!:])=?|\S")


@dataclass(eq=False)
class Token:
    """`gap` holds the space and the comments before it, and `bracket` is the one that it is in.

    A token that was added has no `span`. An opening bracket has its `closer`.
    """

    text: str
    gap: str = ""
    bracket: "Token | None" = None
    span: Span | None = None
    closer: "Token | None" = None

    @property
    def starts_line(self) -> bool:
        return "\n" in self.gap


def read_tokens(module: Module, line: int) -> list[Token]:
    """The first token's gap is a line end and its indent. Empty if a string spans lines."""
    text, offset = module.source.text, module.source.line_start(line)
    tokens: list[Token] = []
    bracket = None
    while True:
        gap = (_GAP_IN_BRACKETS if bracket else _GAP).match(text, offset)
        assert gap
        start, found = gap.end(), _TOKEN.match(text, gap.end())
        if found is None or found[0] == "#":
            return tokens
        offset = _string_ends(module).get(start, found.end())
        space = "\n" * (not tokens) + with_plain_newlines(gap[0])
        token = Token(text[start:offset], space, bracket, Span(module.path, start, offset))
        if token.text in ("'", '"') or "\n" in with_plain_newlines(token.text):
            return []
        if token.text in OPENING:
            bracket = token
        elif token.text in CLOSING and bracket:
            bracket.closer, token.bracket, bracket = token, bracket.bracket, bracket.bracket
        tokens.append(token)


def changes(module: Module, tokens: list[Token]) -> Iterator[Edit]:
    """The edits that give the module the spacing and the added tokens."""
    source, previous, new = module.source, tokens[0], ""
    for token in [*tokens[1:], None]:
        if token and not token.span:
            new += token.gap + token.text
            continue
        assert previous.span
        start = end = previous.span.end
        if token and token.span:
            end, new = token.span.start, new + token.gap
        if new != with_plain_newlines(source.text[start:end]):
            # The span of an expression would take in an insertion at its edge.
            if token and start == end and previous.text in (*OPENING, ",", "=", "return"):
                start, new = previous.span.start, previous.text + new
            elif token and start == end:
                end, new = end + len(token.text), new + token.text
            yield Edit(Span(module.path, start, end), new.replace("\n", source.newline), True)
        previous, new = token or previous, ""


@remembered
def _string_ends(module: Module) -> dict[int, int]:
    """By their starts. `tokenize` reads f-strings differently from one Python to the next."""
    strings = [node for node in module.nodes(ast.Constant) if isinstance(node.value, str | bytes)]
    spans = (
        module.span(node)
        for node in (*strings, *module.nodes(ast.JoinedStr))
        if not any(isinstance(outer, ast.JoinedStr) for outer in module.ancestors(node))
    )
    return {span.start: span.end for span in spans}
