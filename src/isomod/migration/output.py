"""The folder that holds a migration's reports, its state and its clones."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from isomod.errors import IsomodError
from isomod.migration import summary
from isomod.migration.as_html import html_report
from isomod.migration.as_markdown import markdown_report
from isomod.migration.home import Home
from isomod.migration.manifest import Repository
from isomod.migration.records import BatchReport, Shard
from isomod.migration.shards import report_name
from isomod.migration.storage import store, versioned

_DEFAULT_NAME = "isomod-migration"
_SUFFIXES = (".json", ".md", ".html")


def default_folder(repositories: Sequence[Repository]) -> Path:
    """In the working folder, unless that would add to a checkout that is being migrated."""
    here = Path.cwd()
    for repository in repositories:
        with contextlib.suppress(IsomodError, OSError):
            home = None if repository.is_url else Home.of(Path(repository.address))
            if home and home.checkout and here.is_relative_to(home.checkout):
                return home.data / _DEFAULT_NAME
    return here / _DEFAULT_NAME


def prepare(folder: Path, shard: Shard | None) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not any(folder.iterdir()):
            (folder / ".gitignore").write_text("*\n")
        # If this run is killed, an earlier one's report must not be merged in its place.
        for suffix in _SUFFIXES if shard else ():
            (folder / (report_name(shard) + suffix)).unlink(missing_ok=True)
    except OSError as error:
        raise IsomodError(f"cannot write to {folder}: {error.strerror}") from error


def write_reports(report: BatchReport, folder: Path) -> Path:
    """Returns the page."""
    outcomes = report.repositories
    derived = {"totals": summary.totals(outcomes), "next_steps": summary.next_steps(outcomes)}
    texts = versioned(report, **derived), markdown_report(report), html_report(report)
    files = [folder / (report_name(report.shard) + suffix) for suffix in _SUFFIXES]
    for file, text in zip(files, texts, strict=True):
        store(file, text)
    return files[-1]
