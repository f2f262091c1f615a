"""The steps that have the project's code in front of them."""

import os
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from isomod import api
from isomod.bot.bundle import write_bundle
from isomod.bot.commits import is_by_bot
from isomod.bot.job import MOST_SUMMARY_BYTES, Job, announce, summarise
from isomod.errors import IsomodError
from isomod.project import git
from isomod.project.patch import display_path, patch_of
from isomod.project.settings import Settings, load_settings
from isomod.report.as_github import github_report
from isomod.report.as_markdown import markdown_report
from isomod.report.text import printable
from isomod.results import Change, Finding, Report

# Any other key loosens the gate, hands on secrets or picks a program, so it is the workflow's.
_PROJECT_KEYS = frozenset(
    "select ignore exclude baseline target_jax batch_size run device timeout cache "
    "include_dirs defines arch compile_commands".split()
)
# These hold secrets and a write token while they handle what a stranger sent.
_PRIVILEGED_EVENTS = ("pull_request_target", "workflow_run", "issue_comment")


def check(job: Job) -> int:
    report = api.check(*_request(job))
    print(github_report(report))
    summarise(markdown_report(report, with_scorecard=True, most_bytes=MOST_SUMMARY_BYTES))
    return 0 if report.clean else 1


def fix(job: Job) -> int:
    """Leaves the checkout as it is, and the fixes in a bundle."""
    if job.event in _PRIVILEGED_EVENTS:
        raise IsomodError(f"`fix` runs the change's code, which is not safe on `{job.event}`")
    if git.find_commit(Path(), "HEAD") != job.head:
        raise IsomodError(f"the checkout is not at {job.head}; give that as the checkout's `ref`")
    if job.pull_request and is_by_bot(Path(), job.head):
        announce("The last commit holds isomod's own fixes, so it stops here.")
        write_bundle(job.head, Report(findings=(), errors=(), files_checked=0))
        return 0
    paths, settings = _request(job)
    # The job that applies the patch refuses hidden files, such as those under .github.
    settings = structs.replace(settings, exclude=(*settings.exclude, ".*"))
    report = api.fix(paths, settings, write=False, progress=_progress, confirm=_confirm)
    patch = patch_of(_as_committed(change, job.head) for change in report.changes)
    write_bundle(job.head, replace(report, patch=patch))
    print(github_report(report, is_preview=True))
    summarise(markdown_report(report, is_preview=True, most_bytes=MOST_SUMMARY_BYTES))
    return 0


def _confirm(found: Finding) -> bool | str:
    """One file that the commit does not have would cost the whole patch."""
    root = Path.cwd()
    for path in {found.path, *(new.path for new in (found.fix.replacements if found.fix else ()))}:
        if path.exists() and git.file_at(root, "HEAD", path) is None:
            return f"{display_path(path)} is in a submodule, or is not committed"
    return True


def _as_committed(change: Change, head: str) -> Change:
    """A checkout's bytes may differ from the commit's, in their line ends above all."""
    root = Path.cwd()
    stored = git.file_at(root, head, change.path)
    if stored is not None and stored == change.before:
        return change
    before = change.before and git.as_committed(root, change.path, change.before)
    return Change(change.path, before, git.as_committed(root, change.path, change.after))


def _request(job: Job) -> tuple[list[Path], Settings]:
    lines = os.environ.get("ISOMOD_PATHS", "").splitlines()
    paths = [Path(line.strip()) for line in lines if line.strip()] or [Path()]
    for path in paths:
        if not Path(os.path.realpath(path)).is_relative_to(Path.cwd()):
            raise IsomodError(f"`{path}` leads out of the checkout")
    return paths, _settings(job, paths[0])


def _settings(job: Job, path: Path) -> Settings:
    try:
        table = tomllib.loads(os.environ.get("ISOMOD_SETTINGS", ""))
    except tomllib.TOMLDecodeError as error:
        raise IsomodError(f"the `settings` input is not TOML: {error}") from error
    given = {key.replace("-", "_"): value for key, value in table.items()}
    if given.get("allow_unverified"):
        raise IsomodError("the action makes verified fixes only, so it takes no `allow-unverified`")
    if "path" in given:
        raise IsomodError("`path` is no setting; use the `paths` input")
    if job.pull_request:
        given.setdefault("since", f"origin/{job.pull_request.base}")
    loaded = load_settings(path, **given)
    kept = Settings(**{key: getattr(loaded, key) for key in {*_PROJECT_KEYS, *given}})
    fields = structs.fields(Settings)
    if dropped := [f for f in fields if getattr(loaded, f.name) != getattr(kept, f.name)]:
        names = ", ".join(f"`{field.encode_name}`" for field in dropped)
        announce(f"Ignored in the project's settings, since a change could set them: {names}.")
    return kept


def _progress(message: str) -> None:
    print("isomod:", " ".join(printable(message).split()), file=sys.stderr)
