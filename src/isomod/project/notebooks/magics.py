"""Turns a cell into plain Python, line for line, by the rules of IPython's input transformer."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from isomod.project.notebooks import placeholders
from isomod.project.notebooks.placeholders import SHELL_MAGICS, only_expands, parse_error

_BLOCK_INDENT = "    "
_PROMPTS = (
    re.compile(r"(?:>>>|\.\.\.)(?: |$)"),
    re.compile(r"In \[\d+\]: |\s*\.{3,}: ?"),
)
_CELL_MAGIC = re.compile(r"%%(\w+)(?![\w?])")
_PYTHON_BODY = frozenset({"capture", "debug", "memit", "prun", "snakeviz", "time"})
_AUTOMAGICS = SHELL_MAGICS | frozenset(
    "autoreload config debug env history load load_ext lsmagic matplotlib pdb pinfo pinfo2"
    " precision prun pylab reload_ext reset run set_env store tensorboard time timeit who whos"
    " xdel xmode".split()
)
_ESCAPES = tuple("!%?,;/")
_PIECE = re.compile(
    r"""(?P<comment>\#[^\n]*)
    | \"\"\"(?:\\.|[^\\])*?\"\"\" | '''(?:\\.|[^\\])*?'''
    | "(?:\\.|[^\\"\n])*" | '(?:\\.|[^\\'\n])*'
    | (?P<open>[(\[{]) | (?P<close>[)\]}]) | \\\n | (?P<end>\n)
    | [-+*/%@&|^<>=!:]= | (?P<assign>=[ \t]*)
    | (?P<help>(?<=[\w*\]])\?\??[ \t]*(?=\n))""",
    re.VERBOSE | re.DOTALL,
)


@dataclass
class MaskedCell:
    """`lines` match the cell's own one to one. `originals` maps each placeholder to what it hides.

    To give a line the cell's own indentation, take `added` off it and put `removed` on.
    `problem` says why the cell is not Python. Such a cell, like a `%%bash` one, is not `is_read`.
    """

    lines: list[str]
    originals: dict[str, str] = field(default_factory=dict)
    added: str = ""
    removed: str = ""
    is_read: bool = True
    problem: str | None = None

    def restored(self, line: str) -> str:
        """A new or changed line, as the cell must hold it."""
        line = line.removeprefix(self.added)
        for placeholder, original in self.originals.items():
            line = line.replace(placeholder, original)
        return self.removed + line if line.strip() else line

    def hide(self, number: int, column: int, placeholder: str, length: int | None = None) -> None:
        line = self.lines[number]
        end = len(line) if length is None else column + length
        self.originals[placeholder] = line[column:end]
        self.lines[number] = line[:column] + placeholder + line[end:]


def masked(lines: list[str]) -> MaskedCell:
    """Takes a cell's lines without their ends."""
    code = [line for line in lines if line.strip()]
    is_automagic = len(code) == 1 and _is_automagic(code[0].strip())
    if not is_automagic and not parse_error(_joined(lines)):
        return MaskedCell(list(lines))
    indent = _indent_of(code[0]) if code else ""
    bare = _without_prompts([line.removeprefix(indent) for line in lines])
    cell = MaskedCell(list(bare), removed=indent)
    if is_automagic:
        _hide_command(cell, lines.index(code[0]), 0)
    else:
        _hide_all(cell, 0)
    if problem := parse_error(_joined(cell.lines)):
        cell = MaskedCell(list(bare), problem=problem)
        _hide_unread(cell, 0)
    return cell


def _joined(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _is_automagic(line: str) -> bool:
    """A cell of one line may leave out the `%`. Where that is also Python, only a path tells."""
    word, _, rest = line.partition(" ")
    is_path = word in SHELL_MAGICS and re.match(r"[-/]\w", rest)
    return word in _AUTOMAGICS and not rest.startswith("=") and bool(is_path or parse_error(line))


def _without_prompts(lines: list[str]) -> list[str]:
    opening = [line for line in lines if line.strip()][:2]
    for prompt in _PROMPTS:
        if any(prompt.match(line) and line.strip() != "..." for line in opening):
            return [
                line[found.end() :] if (found := prompt.match(line)) else line for line in lines
            ]
    return lines


def _hide_all(cell: MaskedCell, start: int) -> None:
    # Colab lets comments such as `#@title` stand above a cell magic.
    code = _code_lines(cell, start)
    header = _CELL_MAGIC.match(cell.lines[code[0]]) if code else None
    if header is None:
        for number, column in _commands(list(cell.lines), start):
            _hide_command(cell, number, column)
        return
    first, text = code[0], cell.lines[code[0]]
    is_foreign = header[1] not in _PYTHON_BODY and header[1] != "timeit"
    if header[1] == "timeit" and code[1:]:
        # Its variables end with it, so its body must not look like the notebook's top level.
        cell.hide(first, 0, f"with {placeholders.call_for(text, is_plain_text=False)}:")
        _hide_all(cell, first + 1)
        cell.added += _BLOCK_INDENT
        cell.lines[first + 1 :] = [
            line and _BLOCK_INDENT + line for line in cell.lines[first + 1 :]
        ]
        return
    cell.hide(first, 0, placeholders.statement_for(text, is_plain_text=only_expands(text)))
    if not is_foreign:
        _hide_all(cell, first + 1)
    elif only_expands(text):
        cell.lines[first + 1 :] = [""] * (len(cell.lines) - first - 1)
        cell.is_read = False
    else:
        _hide_unread(cell, first + 1)


def _code_lines(cell: MaskedCell, start: int) -> list[int]:
    numbers = range(start, len(cell.lines))
    return [n for n in numbers if cell.lines[n].strip()[:1] not in ("", "#")]


def _hide_unread(cell: MaskedCell, start: int) -> None:
    """Imports stay in sight, or one slip in their cell would leave every later name unknown."""
    cell.is_read = False
    for number, line in enumerate(cell.lines[start:], start):
        is_import = line.startswith(("import ", "from ")) and not parse_error(f"{line}\n")
        if line and not is_import:
            cell.hide(number, 0, placeholders.statement_for(line))


def _commands(lines: list[str], number: int) -> Iterator[tuple[int, int]]:
    """The line and column at which each shell line, magic or request for help starts."""
    text = _joined(lines)
    position = sum(len(line) + 1 for line in lines[:number])
    while position < len(text):
        start = position + len(_indent_of(lines[number]))
        command, end = (start, start) if text.startswith(_ESCAPES, start) else _scan(text, start)
        if command is not None:
            number += text.count("\n", position, command)
            yield number, command - text.rfind("\n", 0, command) - 1
            position, end = command, text.index("\n", command)
            while text[end - 1] == "\\" and end + 1 < len(text):
                end = text.index("\n", end + 1)
        number += text.count("\n", position, end + 1)
        position = end + 1


def _scan(text: str, start: int) -> tuple[int | None, int]:
    """Where IPython's syntax starts in the logical line at `start`, and where that line ends."""
    depth, may_assign = 0, True
    for piece in _PIECE.finditer(text, start):
        depth = max(0, depth + (piece.lastgroup == "open") - (piece.lastgroup == "close"))
        if depth:
            continue
        if piece.lastgroup == "end":
            return None, piece.start()
        if piece.lastgroup == "help":
            return start, piece.end()
        if piece.lastgroup == "assign" and may_assign:
            if re.match(r"!|%[ \t]*[^\W\d]", text[piece.end() : piece.end() + 8]):
                return piece.end(), piece.end()
            may_assign = False
    return None, len(text)


def _hide_command(cell: MaskedCell, number: int, column: int) -> None:
    line = cell.lines[number]
    indent, command = _indent_of(line), line[column:]
    target, is_plain_text = line[len(indent) : column], only_expands(command)
    if opening := placeholders.opening_for(target, command):
        cell.hide(number, len(indent), opening[0], len(opening[1]))
    elif target:
        cell.hide(number, column, placeholders.call_for(command, is_plain_text=is_plain_text))
    elif not indent and (star_import := placeholders.import_for(command)):
        cell.hide(number, 0, star_import)
    else:
        cell.hide(number, column, placeholders.statement_for(command, is_plain_text=is_plain_text))
    while line.endswith("\\") and number + 1 < len(cell.lines):
        number += 1
        line = cell.lines[number]
        cell.hide(number, 0, indent + placeholders.statement_for(line, is_plain_text=is_plain_text))
