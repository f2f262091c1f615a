"""One C++ file as text: its code, comments and directives."""

from __future__ import annotations

import re
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from isomod.cuda_rewrites.reading.directives import (
    Branch,
    Directive,
    Macro,
    branch_tree,
    directives_of,
    macro_of,
    readings,
)
from isomod.cuda_rewrites.reading.text import blanked, comments_and_literals
from isomod.cuda_rewrites.reading.unit import Unit
from isomod.project.source import Source

if TYPE_CHECKING:
    from isomod.cuda_rewrites.reading.project import CppProject


class CppFile:
    """`with_literals` is the text without comments, and `code` is that without strings too."""

    def __init__(self, source: Source, project: CppProject) -> None:
        self.source = source
        self.project = project
        self.comments, self.literals = comments_and_literals(source.text)
        # To the preprocessor a comment is one space, however many lines it has.
        self.with_literals = blanked(source.text, self.comments, keep_lines=False)
        self.code = blanked(self.with_literals, self.literals, keep_lines=False)

    @property
    def path(self) -> Path:
        return self.source.path

    @cached_property
    def directives(self) -> list[Directive]:
        return directives_of(self.code, self.with_literals)

    @cached_property
    def without_directives(self) -> str:
        """The code of every `#if` arm."""
        return blanked(self.code, ((found.start, found.end) for found in self.directives))

    @cached_property
    def branches(self) -> Branch:
        return branch_tree(self.directives, len(self.code))

    def branches_at(self, offset: int) -> list[Branch]:
        """The `#if` arms around an offset, outermost first."""
        found, branch = [], self.branches
        while inner := [a for group in branch.groups for a in group if a.start <= offset < a.end]:
            found.append(branch := inner[0])
        return found

    @cached_property
    def included(self) -> dict[Directive, CppFile]:
        """The files of the project and the include folders that it includes, under any `#if`."""
        found = {}
        for directive in self.directives:
            name = re.match(r'["<](.+?)[">]', directive.argument)
            path = (
                self.project.locate(self.path, name[1])
                if directive.name == "include" and name
                else None
            )
            if path and (file := self.project.readable(path)):
                found[directive] = file
        return found

    @cached_property
    def closure(self) -> list[CppFile]:
        """The file itself, and all that it includes at any depth."""
        found = [self]
        for file in found:
            found += [
                other for other in dict.fromkeys(file.included.values()) if other not in found
            ]
        return found

    @cached_property
    def own_macros(self) -> list[Macro]:
        return [macro for directive in self.directives if (macro := macro_of(directive))]

    @cached_property
    def macros(self) -> dict[str, list[Macro]]:
        """Every definition of each macro that the file can see."""
        found: dict[str, list[Macro]] = {}
        for file in self.closure:
            for macro in file.own_macros:
                found.setdefault(macro.name, []).append(macro)
        return found

    @cached_property
    def units(self) -> list[Unit]:
        return [Unit(self, hidden) for hidden in readings(self.branches)]

    def line_of(self, offset: int) -> int:
        return self.source.position(offset)[0]
