"""`# isomod: ignore[rule]` comments."""

import io
import re
import tokenize

from isomod.project.source import Source

_COMMENT = re.compile(r"#\s*isomod:\s*ignore(?:\s*\[(?P<names>[^\]]*)\]|(?![\w\[-]))")


def suppressions(source: Source) -> dict[int, frozenset[str] | None]:
    """The rules or categories silenced on each line. None silences them all."""
    if "isomod:" not in source.text:
        return {}
    silenced: dict[int, frozenset[str] | None] = {}
    for token in tokenize.generate_tokens(io.StringIO(source.text, newline=None).readline):
        if token.type == tokenize.COMMENT and (comment := _COMMENT.search(token.string)):
            names = comment["names"]
            silenced[token.start[0]] = (
                None if names is None else frozenset(name.strip() for name in names.split(","))
            )
    return silenced
