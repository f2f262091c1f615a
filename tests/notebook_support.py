"""Notebooks for tests. A cell that starts with `md:` is Markdown."""

import json
from pathlib import Path

from support import rewrite_project

import isomod

PATH = Path("lab.ipynb")


def notebook_of(*sources, minor=5, **metadata):
    cells = []
    for number, source in enumerate(sources, 1):
        cell = {"cell_type": "markdown" if source.startswith("md:") else "code"}
        if cell["cell_type"] == "code":
            cell["execution_count"] = number
        if minor >= 5:
            cell["id"] = f"cell-{number}"
        cell["metadata"] = {"tags": ["kept"]}
        if cell["cell_type"] == "code":
            cell["outputs"] = [{"name": "stdout", "output_type": "stream", "text": ["é <b>\n"]}]
        cells.append({**cell, "source": source.splitlines(keepends=True)})
    return {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": minor}


def write_notebook(*sources, path=PATH, **options):
    notebook = notebook_of(*sources, **options)
    path.write_bytes(json.dumps(notebook, indent=1, ensure_ascii=False).encode() + b"\n")
    return path


def sources_in(path=PATH):
    return ["".join(cell["source"]) for cell in json.loads(path.read_bytes())["cells"]]


def checked(rule, *sources):
    write_notebook(*sources)
    return isomod.check(["."], isomod.Settings(select=(rule,)))


def places(rule, *sources):
    report = checked(rule, *sources)
    assert not report.errors
    return [(found.cell, found.line) for found in report.findings]


def fixed(rule, *sources):
    """The cells after a rule's fixes, without the verifier."""
    write_notebook(*sources)
    made, reasons = rewrite_project(rule)
    assert made, reasons or "no finding"
    return sources_in()


def refusal(rule, *sources):
    """Why a finding that stands in the way is declined, with the file left as it was."""
    before = write_notebook(*sources).read_bytes()
    report = isomod.fix(["."], isomod.Settings(select=(rule,), unsafe_fixes=True))
    assert PATH.read_bytes() == before
    assert not any(found.fix for found in report.findings)
    return report.findings[0].declined


def run_cells(sources):
    """The variables after a run from top to bottom, without Markdown and magics."""
    variables = {}
    for source in sources:
        lines = [] if source.startswith("md:") else source.split("\n")
        exec("\n".join(line for line in lines if not line.startswith(("!", "%"))), variables)
    return variables
