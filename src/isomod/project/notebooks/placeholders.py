"""The Python that stands in for one piece of IPython's own syntax.

A placeholder calls `__magic__` with the text that it hides and with each variable that this text
may read. The analysis thus sees those uses, and an effect outside the program.
"""

import keyword
import re
from collections.abc import Iterable

from isomod.project.parsing import parse

MAGIC = "__magic__"

_NAME = r"[^\W\d]\w*"
_DOTTED = re.compile(rf"(?<!\w)(\.?){_NAME}(?:\.{_NAME})*")
_EXPANSION = re.compile(r"\{.*\}|\$[\w.]+")
_BINDING = re.compile(
    r"\b(?:def|class|as)\s+(\w+)|\b(?:for|global|del)\s+([\w, ()]+?)(?:\s+in\b|$)|(\w+)\s*:="
    r"|^\s*([\w, ()*]+?)\s*(?::[^=]+|[-+*/%@&|^<>]*)=(?!=)|\s(?:-o|--out|--err)[ =]([\w,]+)"
    r"|^%(?:%capture|store\s+-r|xdel)\s(.*)"
)
_TIMED = re.compile(
    r"%?(?P<name>time|timeit|prun)[ \t]+(?:-[nrpvlsTD][ \t]*\S+[ \t]+|-[tcqor]+[ \t]+)*(?=[^\s-])"
)
_RUN = re.compile(rf"%run\s+(?:-i\s+)?[\"']?(?:\./)?((?:{_NAME}/)*{_NAME})\.(?:py|ipynb)\b")
SHELL_MAGICS = frozenset(
    "cat cd conda cp ll ls mamba micromamba mkdir mv pip pwd rm rmdir sx system uv".split()
)
# These see a variable only as `$name` or `{name}`.
_EXPANDING = SHELL_MAGICS | frozenset(
    "aimport autoreload bash capture env file html HTML javascript js latex load_ext markdown"
    " matplotlib perl python python3 reload_ext ruby script set_env sh shell svg tensorboard"
    " tensorflow_version writefile".split()
)


def parse_error(code: str) -> str | None:
    try:
        parse(code)
    except SyntaxError as error:
        return f"syntax error{f' on line {error.lineno}' if error.lineno else ''}: {error.msg}"
    except (ValueError, RecursionError, MemoryError) as error:
        return f"cannot be parsed: {error}"
    return None


def only_expands(command: str) -> bool:
    """Whether a shell line or magic takes plain text, in which a word is no variable."""
    return command.startswith("!") or re.split(r"\s", command.lstrip("%"))[0] in _EXPANDING


def call_for(text: str, *, is_plain_text: bool) -> str:
    code = " ".join(_EXPANSION.findall(text)) if is_plain_text else text
    reads = dict.fromkeys(filter(None, map(_as_read, _DOTTED.finditer(code))))
    # In a list, so that no rule takes a key among them to be consumed.
    return f"{MAGIC}({text!r}, [{', '.join(reads)}])" if reads else f"{MAGIC}({text!r})"


def statement_for(text: str, *, is_plain_text: bool = False) -> str:
    """Names that the text may bind are bound under a condition that nothing can decide."""
    call = call_for(text, is_plain_text=is_plain_text)
    if is_plain_text and not text.startswith("%%"):
        return call
    targets = (group for found in _BINDING.finditer(text) for group in found.groups() if group)
    bound = dict.fromkeys(_variables(re.findall(r"(?<![\w-])\w+", " ".join(targets))))
    return f"if {call}: {' = '.join(bound)} = {MAGIC}" if bound else call


def import_for(command: str) -> str | None:
    """`%run` of a script or notebook brings in its names, as a star import does."""
    found = _RUN.match(command)
    if found is None or parse_error(line := f"from {found[1].replace('/', '.')} import *"):
        return None
    return f"{line}  # {call_for(command, is_plain_text=True)}"


def opening_for(target: str, command: str) -> tuple[str, str] | None:
    """What goes before the Python of `%time code`, and what it replaces.

    `target` is the `name =` in front of the magic, if there is one.
    """
    if (timed := _TIMED.match(command)) is None:
        return None
    call = call_for(target + timed[0], is_plain_text=True)
    if target and timed["name"] != "time":
        opening = f"with {call} as {target.rstrip().removesuffix('=').rstrip()}: "
    else:
        opening = f"with {call}: {target}"
    return None if parse_error(opening + command[timed.end() :]) else (opening, target + timed[0])


def _as_read(dotted: re.Match[str]) -> str:
    """An attribute of something unknown is still a use of a method of that name."""
    parts = _variables(dotted[0].split("."))
    return ".".join([MAGIC, *parts] if dotted[1] and parts else parts)


def _variables(words: Iterable[str]) -> list[str]:
    return [w for w in words if w.isidentifier() and not keyword.iskeyword(w) and w != "__debug__"]
