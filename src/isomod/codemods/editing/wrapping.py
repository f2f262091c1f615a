"""New calls, broken over lines as formatters break them."""

from dataclasses import dataclass

from isomod.analysis.model.module import Module
from isomod.codemods.editing import layout


@dataclass(frozen=True)
class Call:
    """`head` is all that comes before the opening bracket."""

    head: str
    arguments: tuple["Code", ...]

    def __str__(self) -> str:
        return f"{self.head}({', '.join(map(str, self.arguments))})"


Code = str | Call


def prefixed(prefix: str, code: Code) -> Code:
    return Call(prefix + code.head, code.arguments) if isinstance(code, Call) else prefix + code


def wrapped(module: Module, code: Code, indent: str, taken: int = 0) -> str:
    """`indent` is that of the line where it starts, and other text has `taken` more columns."""
    flat, limit = str(code), layout.line_limit(module)
    if isinstance(code, str) or _fits(indent + flat, limit - taken):
        return flat
    inner = indent + layout.indent_unit(module)
    packed = inner + ", ".join(map(str, code.arguments))
    if not _fits(packed, limit):
        lines = (f"{inner}{wrapped(module, part, inner, 1)}," for part in code.arguments)
        packed = "\n".join(lines)
    return f"{code.head}(\n{packed}\n{indent})"


def wrapped_in(module: Module, code: Code, start: int, end: int) -> str:
    """For code that takes the place of the text between two offsets."""
    source = module.source
    (first, opening), (last, closing) = source.position(start), source.position(end)
    before, after = source.line(first)[: opening - 1], source.line(last)[closing - 1 :]
    taken = len(before.lstrip()) + len(after.partition("  #")[0].rstrip())
    return wrapped(module, code, layout.leading_space(source.line(first)), taken)


def _fits(line: str, limit: int) -> bool:
    return "\n" not in line and len(line.expandtabs(4)) <= limit
