"""What one job hands to the next. The project's code ran beside it, and may have forged it."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from isomod.bot.job import variable
from isomod.errors import IsomodError
from isomod.report.as_markdown import MOST_BYTES, markdown_report
from isomod.results import Evidence, Report

FORMAT_VERSION = 1
PATCH_NAME = "fixes.patch"
_MANIFEST_NAME = "manifest.json"
_REPORT_NAME = "report.md"
_LARGEST_FILE = 5_000_000


class Fixed(msgspec.Struct, frozen=True):
    """No free text, since it goes into a commit message, where GitHub obeys some phrases."""

    rule: Annotated[str, msgspec.Meta(pattern=r"\A[\w.:-]{1,80}\Z")]
    verdict: Literal["identical", "close", "pattern-only", "keys-only"]
    evidence: Evidence


class _Header(msgspec.Struct):
    version: int


class _Manifest(_Header):
    head: str
    fixes: list[Fixed]


@dataclass(frozen=True, kw_only=True)
class Bundle:
    patch: bytes
    fixes: list[Fixed]
    markdown: str

    def commit_message(self, subject: str) -> str:
        lines = "".join(
            f"- {fix.rule}: {number} {fix.verdict}, on {fix.evidence} evidence\n"
            for fix, number in Counter(self.fixes).items()
        )
        return f"{subject}\n\nEach rewrite was checked against the code before it:\n\n{lines}"


def write_bundle(head: str, report: Report) -> None:
    fixes = [
        {
            "rule": found.rule,
            "verdict": found.fix.verification.verdict,
            "evidence": found.fix.verification.evidence,
        }
        for found in report.findings
        if found.fix and found.fix.accepted
    ]
    manifest = {"version": FORMAT_VERSION, "head": head, "fixes": fixes}
    (folder := _folder()).mkdir(exist_ok=True)
    (folder / _MANIFEST_NAME).write_bytes(msgspec.json.encode(manifest))
    (folder / PATCH_NAME).write_bytes(report.patch)
    (folder / _REPORT_NAME).write_bytes(markdown_report(report).encode())


def read_bundle(head: str) -> Bundle:
    content = _read(_MANIFEST_NAME, _LARGEST_FILE)
    try:
        if (version := msgspec.json.decode(content, type=_Header).version) != FORMAT_VERSION:
            raise IsomodError(
                f"the fixes have format {version}, and this isomod reads {FORMAT_VERSION}; "
                "give both jobs the same version of the action"
            )
        manifest = msgspec.json.decode(content, type=_Manifest)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise IsomodError(f"refused the fixes, which are not a verified set: {error}") from error
    if manifest.head != head:
        raise IsomodError(f"refused the fixes, which were not made for {head}")
    patch = _read(PATCH_NAME, _LARGEST_FILE)
    if patch and not manifest.fixes:
        raise IsomodError("refused the patch, which comes with no verdict")
    markdown = _read(_REPORT_NAME, MOST_BYTES).decode(errors="ignore")
    return Bundle(patch=patch, fixes=manifest.fixes, markdown=markdown)


def _folder() -> Path:
    return Path(variable("RUNNER_TEMP")) / "isomod-fixes"


def _read(name: str, limit: int) -> bytes:
    file = _folder() / name
    if file.is_symlink() or not file.is_file():
        raise IsomodError(f"the fixes have no {name}; a job with `command: fix` must come first")
    if file.stat().st_size > limit:
        raise IsomodError(f"refused the fixes, since {name} is larger than {limit:,} bytes")
    return file.read_bytes()
