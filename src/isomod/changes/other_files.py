"""Changed files that are not Python: which are harmless, and what to say of the rest."""

import ast
import re
from pathlib import Path

from isomod.analysis.model.codebase import Codebase
from isomod.analysis.model.syntax import is_docstring
from isomod.changes.outcomes import unverified
from isomod.project.discovery import CUDA_SUFFIXES
from isomod.results import Verification

_PROSE = re.compile(
    r".*\.(md|rst|cff|pyi)|(README|LICEN[CS]E|NOTICE|AUTHORS|CHANGELOG|CHANGES)(\.txt)?"
    r"|CODEOWNERS|isomod\.toml|\.(gitignore|editorconfig|pre-commit-config\.yaml)"
)
# They read the README only to describe the project.
_PACKAGING = ("setup.py", "conf.py")


def is_prose(path: Path, codebase: Codebase) -> bool:
    """Whether it is for people or for other tools, and no string in the code names it."""
    is_for_github = ".github" in path.parts[-3:-1] and path.suffix in (".yml", ".yaml")
    if not _PROSE.fullmatch(path.name) and not is_for_github:
        return False
    name = re.escape(path.name) + (rf"|\*{re.escape(path.suffix)}" if path.suffix else "")
    named = rf"(?:{name})$"
    return not any(
        isinstance(node.value, str)
        and re.search(named, node.value)
        and not re.search(r"\s|://", node.value)
        and not is_docstring(module.statement(node))
        for module in codebase.modules_matching(name)
        if module.path.name not in _PACKAGING
        for node in module.nodes(ast.Constant)
    )


def why_not_compared(path: Path, is_inside: bool) -> Verification:
    if not is_inside:
        reason = "it is outside this project. Run isomod in its own"
    elif path.is_symlink() or path.is_dir():
        reason = "links and submodules are not compared"
    elif path.suffix.lower() in CUDA_SUFFIXES:
        reason = "C++ and CUDA are not compared"
    else:
        reason = "it is not Python, and code may read it"
    return unverified(f"{reason}; --exclude leaves it out")
