"""The terminal, annotations and Markdown, on reports that are made by hand."""

import html
import io
import random
import re
from dataclasses import replace
from pathlib import Path

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options
from rich.console import Console
from support import named

from isomod import Evidence, FileError, Finding, Fix, Report, Severity, Verdict, Verification
from isomod.report.as_github import github_report
from isomod.report.as_markdown import markdown_report
from isomod.report.markdown_text import escaped, fenced, prose, table
from isomod.report.terminal import print_finding

COMPILED = Verification(
    verdict=Verdict.IDENTICAL, evidence=Evidence.MACHINE_CODE, source="a.cu, compiled for sm_90"
)
FIX = Fix(diff="-a\n+b\n", explanation="", measure_next="", assumptions=(), verification=COMPILED)


def finding(name="a.py", **fields):
    place = {"path": Path.cwd() / name, "line": 12, "column": 8, "source_line": "    if x > 0:"}
    return Finding(**{"rule": "some-rule", "message": "It fails", **place, **fields})


def report_of(*findings, **fields):
    return Report(**{"findings": findings, "errors": (), "files_checked": 1, **fields})


def shown(found, width=None):
    file = io.StringIO()
    console = Console(file=file, force_terminal=bool(width), width=width, color_system=None)
    print_finding(console, found, with_diff=True)
    return file.getvalue().rstrip().split("\n")


def rendered(markdown):
    return cmarkgfm.github_flavored_markdown_to_html(markdown, Options.CMARK_OPT_UNSAFE)


def test_a_finding_says_where_what_when_and_what_to_do():
    found = finding(
        "a.ipynb",
        cell=3,
        severity=Severity.ERROR,
        trigger="x is traced",
        traced_by="`step` calls it",
        advice="Use [bold]where",
    )
    assert shown(found) == [
        "a.ipynb:cell 3:12:8: some-rule [error] It fails",
        "  12 | if x > 0:",
        "     |    ^",
        "  When          x is traced",
        "  Traced by     `step` calls it",
        "  What to do    Use [bold]where",
    ]


@named(tabs=("\ta =\t", "", 4), wide=("名前 = ", "", 7), long=("a + " * 50, " + b" * 50, None))
def test_the_mark_stands_under_the_place(case):
    before, after, cells = case
    found = finding(source_line=f"{before}X{after}", column=len(before) + 1)
    _, source, mark = shown(found, width=60)
    assert len(source) <= 60
    assert mark.index("^") == (source.index("X") if cells is None else len("  12 | ") + cells)


def test_machine_code_is_not_said_to_have_run():
    assert shown(finding("a.cu", fix=FIX))[1:] == [
        "-a",
        "+b",
        "  Verdict       identical",
        "  Evidence      machine-code: a.cu, compiled for sm_90",
    ]


def test_a_files_escape_sequences_do_not_reach_the_terminal():
    found = finding("\x1b[2J.py", source_line="\x1b[2J", message="\x1b[2J", advice="\x1b[2J")
    assert "\x1b" not in "".join(shown(found))


def test_an_annotation_is_one_escaped_line():
    odd = finding("a,b:\n::error::.py", message="100%\r\n::stop-commands::x")
    in_cell = finding("a.ipynb", cell=2, json_line=40, severity=Severity.NOTE)
    error = FileError(path=Path.cwd() / "b.py", message="broken")
    assert github_report(report_of(odd, in_cell, errors=(error,))).split("\n") == [
        "::warning file=a%2Cb%3A%0A%3A%3Aerror%3A%3A.py,line=12,col=8,title=isomod (some-rule)"
        "::100%25%0D%0A::stop-commands::x",
        "::notice file=a.ipynb,line=40,title=isomod (some-rule)::Cell 2, line 12: It fails",
        "::error file=b.py,title=isomod::broken",
        "2 findings in 1 file, 1 error.",
    ]


def test_text_stays_text_in_markdown():
    pieces = (
        "` `` * _ [ ] ( ) <b> <!-- &amp; | ~ \\ # ! - 1. 12) @lab #1 www.a.com a@b.com x".split()
    )
    chance = random.Random(0)
    for _ in range(2000):
        text = "".join(chance.choices([*pieces, " ", "\n"], k=chance.randint(1, 8))) + "x"
        for markdown in (escaped(text), prose(text), fenced(text), table([""], [[prose(text)]])):
            page = re.sub(r"(?s)<table>.*<tbody>|</?t[rd]>", "", rendered(markdown))
            assert set(re.findall(r"<([^/\s>]+)", page)) <= {"p", "code", "pre"}, text
            visible = html.unescape(re.sub(r"<[^>]*>", "", page))
            assert re.sub(r"[\s`]", "", visible) == re.sub(r"[\s`]", "", text)
            assert not re.search(r"@\w|#\d", re.sub(r"(?s)<code>.*?</code>", " ", page)), text


@pytest.mark.parametrize(
    ("number", "ending"), [(1, "</details>"), (50, "details did not fit"), (1500, "more items")]
)
def test_markdown_keeps_within_githubs_limit(number, ending):
    found = finding(fix=replace(FIX, diff="+🙂```\n" * 1100))
    error = FileError(path=Path.cwd() / "b.py", message="broken")
    markdown = markdown_report(report_of(*[found] * number, errors=(error,)))
    page = rendered(markdown)
    assert len(markdown.encode()) < 65_536
    assert ending in markdown.split("\n")[-1]
    assert "<code>b.py</code>: broken" in page
    assert page.count("<details>") == page.count("</details>")
    left_out = re.search(r"(\d+) more items", markdown)
    assert page.count("some-rule") + int(left_out[1] if left_out else 0) == number
