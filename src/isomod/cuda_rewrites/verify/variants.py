"""The rewritten files as they are compiled for comparison."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from isomod.cuda_rewrites.reading.project import CppProject
from isomod.project.revision import Revision
from isomod.project.source import Source
from isomod.rewrite import Edit


def with_lines_kept(project: CppProject, edits: Iterable[Edit]) -> dict[Path, Source]:
    """Every line keeps its number, since `assert` and `__LINE__` put that into the machine code."""
    padded = (_padded(edit, project.source(edit.span.path)) for edit in edits)
    return dict(Revision().edited(padded, project.source).sources)


def _padded(edit: Edit, source: Source) -> Edit:
    first, last = (source.position(offset)[0] for offset in (edit.span.start, edit.span.end))
    missing = last - first - len(re.findall(r"\r\n|\r|\n", edit.text))
    padding = "\n" * missing if missing >= 0 else f"\n#line {last}\n"
    return replace(edit, text=edit.text + padding)
