"""Breaks a statement that is too long as Black would, and keeps aligned arguments aligned.

Only spaces, trailing commas and the brackets around a whole value are ever added.
"""

import itertools
import keyword
import re
from collections.abc import Callable

from isomod.analysis.model.module import Module
from isomod.codemods.editing import style
from isomod.codemods.editing.tokens import CLOSING, Token

# From the loosest to the tightest. A line breaks after a comma, and before the others.
_DELIMITERS = ("for", ",", "if else", "or", "and", "< > <= >= == !=", "|", "&", "+ -", "* / // @ %")
_NOT_OPERANDS = set(keyword.kwlist) - {"None", "True", "False"}


class Statement:
    """`were_aligned` says whether two tokens stood in one column before the edits."""

    def __init__(
        self, module: Module, tokens: list[Token], were_aligned: Callable[[Token, Token], bool]
    ) -> None:
        self._module, self.tokens = module, tokens
        # The first token in a bracket, and the first one that starts a further line of it.
        self._aligned: dict[Token, tuple[Token, Token]] = {}
        for bracket in tokens:
            if (pair := self._first_two_lines(bracket)) and not pair[0].starts_line:
                if len(set(map(self._column, pair))) == 1 or were_aligned(*pair):
                    self._aligned[bracket] = pair

    def wrap(self, may_stay: Callable[[str], bool]) -> None:
        """`may_stay` is asked about each line that is too long."""
        done = {line[0] for line in self._long_lines() if may_stay(_text(line))}
        self._realign()
        while line := next((line for line in self._long_lines() if line[0] not in done), None):
            if not (self._break_items(line) or self._bracket_value(line) or self._open_one(line)):
                done.add(line[0])
            self._realign()

    def _break_items(self, line: list[Token]) -> bool:
        """For a line inside brackets, which go from the outermost to the innermost."""
        brackets: list[Token] = []
        while bracket := (brackets[0] if brackets else line[0]).bracket:
            brackets.insert(0, bracket)
        for bracket in brackets:
            items = self._items(bracket)
            kind, breaks = _weakest_breaks(items, line[1:])
            if (breaks or bracket is brackets[-1]) and not items[0].starts_line:
                return self._open(bracket)
            for token in breaks:
                token.gap = f"\n{self._indent(items[0])}"
            if breaks and kind == "," and items[-1].text != ",":
                if bracket.closer and bracket.closer.starts_line:
                    self.tokens.insert(self.tokens.index(bracket.closer), Token(",", "", bracket))
            if breaks:
                return True
        return False

    def _bracket_value(self, line: list[Token]) -> bool:
        """Puts new brackets around what is assigned, returned or imported."""
        top = self._items(None)
        words = list(itertools.takewhile("lambda".__ne__, (token.text for token in top)))
        signs = [n for n, word in enumerate(words) if re.fullmatch(r"[-+*/]?=|return|import", word)]
        if line != self.tokens or not signs or any(token.text == ";" for token in top):
            return False
        if keyword.iskeyword(words[0]) and words[0] not in ("return", "from"):
            return False
        value = top[signs[-1] + 1 :]
        is_chain = len(_weakest_breaks(value, value)[1]) > 1
        if len(line[line.index(top[signs[-1]]) :]) < 3 or (self._openable(line) and not is_chain):
            return False
        if words[0] != "from" and value[0].text == "(" and value[0].closer is line[-1]:
            return False
        opener = Token("(", " ", closer=Token(")"))
        for token in value:
            token.bracket = opener
        assert opener.closer
        self.tokens.insert(self.tokens.index(value[0]), opener)
        self.tokens.append(opener.closer)
        return self._open(opener)

    def _open_one(self, line: list[Token]) -> bool:
        def width(bracket: Token) -> int:
            return sum(len(token.text) for token in self._inside(bracket))

        brackets = self._openable(line) or self._openable(line, must_fit=False)
        return bool(brackets) and self._open(max(reversed(brackets), key=width))

    def _openable(self, line: list[Token], *, must_fit: bool = True) -> list[Token]:
        """The outermost brackets of a line, unless they are empty or hold a plain index."""
        return [
            token
            for position, token in enumerate(line[:-1])
            if token.closer and token.bracket not in line
            if len(self._inside(token)) > (token.text == "[")
            if not must_fit or style.fits(self._module, _text(line[: position + 1]))
        ]

    def _open(self, bracket: Token) -> bool:
        """Moves the contents to lines of their own."""
        assert bracket.closer
        indent, inside = self._indent(bracket), self._inside(bracket)
        inner = indent + style.hanging_indent(self._module)
        if pair := self._first_two_lines(bracket):
            self._aligned[bracket] = pair
        _shift(inside[: inside.index(pair[1])] if pair else inside, indent, inner)
        inside[0].gap = f"\n{inner}"
        bracket.closer.gap = bracket.closer.gap.rpartition("\n")[0] + f"\n{indent}"
        return True

    def _realign(self) -> None:
        for bracket in filter(self._aligned.__contains__, self.tokens):
            first, second = self._aligned[bracket]
            inside = self._inside(bracket)
            _shift(inside[inside.index(second) :], self._indent(second), self._column(first))

    def _first_two_lines(self, bracket: Token) -> tuple[Token, Token] | None:
        items = self._items(bracket) if bracket.closer else []
        later = (token for token in items[1:] if token.starts_line and token.text not in CLOSING)
        return next(((items[0], token) for token in later), None)

    def _items(self, bracket: Token | None) -> list[Token]:
        """The tokens directly in a bracket, or in none."""
        return [token for token in self.tokens if token.bracket is bracket]

    def _inside(self, bracket: Token) -> list[Token]:
        assert bracket.closer
        return self.tokens[self.tokens.index(bracket) + 1 : self.tokens.index(bracket.closer)]

    def _long_lines(self) -> list[list[Token]]:
        return [line for line in _lines(self.tokens) if not style.fits(self._module, _text(line))]

    def _indent(self, token: Token) -> str:
        return _lines(self.tokens[: self.tokens.index(token) + 1])[-1][0].gap.rpartition("\n")[2]

    def _column(self, token: Token) -> str:
        """The space that reaches to a token."""
        text = _text(_lines(self.tokens[: self.tokens.index(token) + 1])[-1])
        return re.sub(r"\S", " ", text.removesuffix(token.text))


def _lines(tokens: list[Token]) -> list[list[Token]]:
    starts = [position for position, token in enumerate(tokens) if token.starts_line]
    return [tokens[start:end] for start, end in itertools.pairwise([*starts, len(tokens)])]


def _text(line: list[Token]) -> str:
    return "".join(token.gap.rpartition("\n")[2] + token.text for token in line)


def _shift(tokens: list[Token], old: str, new: str) -> None:
    for token in tokens:
        token.gap = re.sub(rf"\n{old}(?!\n)", f"\n{new}", token.gap)


def _weakest_breaks(items: list[Token], allowed: list[Token]) -> tuple[str, list[Token]]:
    """The loosest kind of delimiter among some tokens, and the tokens that would start lines."""
    found, in_parameters, in_clauses = [], False, False
    for previous, token in itertools.pairwise(items):
        in_parameters = previous.text == "lambda" or (in_parameters and previous.text != ":")
        in_clauses |= token.text == "for"
        is_binary = re.search(r"""[\w)\]}'"]$""", previous.text)
        if token not in allowed or in_parameters:
            continue
        if in_clauses and token.text in ("for", "if"):
            found.append(("for", token))
        elif previous.text == "," and not in_clauses:
            found.append((",", token))
        elif is_binary and token.text != "," and previous.text not in _NOT_OPERANDS:
            found += [(kind, token) for kind in _DELIMITERS if token.text in kind.split()]
    weakest = min((kind for kind, _ in found), key=_DELIMITERS.index, default="")
    return weakest, [token for kind, token in found if kind == weakest]
