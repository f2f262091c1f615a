"""HTML in which every plain string is text. Only `tag` makes markup."""

import html
import re

from isomod.report.text import printable

_CODE_SPAN = re.compile(r"`([^`]+)`")


class Markup(str):
    """What needs no more escaping."""


def tag(name: str, *children: str, **attributes: str) -> Markup:
    """An attribute's name may end in `_`, as `class_` must."""
    written = "".join(f' {key.rstrip("_")}="{_text(value)}"' for key, value in attributes.items())
    content = "".join(child if isinstance(child, Markup) else _text(child) for child in children)
    return Markup(f"<{name}{written}>{content}</{name}>")


def prose(text: str) -> list[str]:
    """A message, with what it puts in backticks as code."""
    parts = _CODE_SPAN.split(text)
    return [tag("code", part) if number % 2 else part for number, part in enumerate(parts)]


def _text(text: str) -> str:
    return html.escape(printable(text))
