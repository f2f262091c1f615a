"""The steps that hold the write token. They neither check out nor run the project's code."""

import hashlib

import msgspec

from isomod.bot.bundle import PATCH_NAME, Bundle, read_bundle
from isomod.bot.commits import commit_patch, is_by_bot
from isomod.bot.job import Job, announce, summarise, variable
from isomod.bot.remote import Remote, connected
from isomod.errors import IsomodError
from isomod.project import git
from isomod.report.markdown_text import fenced
from isomod.report.text import count

_PUSHED = "Apply isomod's verified fixes to this branch's changes"
_PROPOSED = "Apply isomod's verified fixes"
_MOVED = "The branch has moved since these fixes were verified, so nothing was pushed."


class _Request(msgspec.Struct, rename="camel"):
    """A pull request, as `gh` lists it."""

    number: int
    state: str
    body: str
    base_ref_name: str
    head_ref_oid: str
    is_cross_repository: bool


def push(job: Job) -> None:
    """Adds the fixes to a pull request's branch."""
    if job.event != "pull_request" or job.pull_request is None:
        raise IsomodError(f"`push` is for the `pull_request` event, not for `{job.event}`")
    request, bundle = job.pull_request, read_bundle(job.head)
    if not bundle.patch:
        announce("There are no verified fixes to push.")
    elif request.is_fork:
        _offer(job, "A workflow cannot push to a fork.")
    elif request.is_from_default_branch:
        _offer(job, "isomod does not push to the default branch.")
    else:
        with connected(job.repository) as remote:
            announce(_pushed(remote, request.branch, job.head, bundle))


def _offer(job: Job, reason: str) -> None:
    announce(f"{reason} The fixes are in this run's artifact `isomod-fixes`.")
    download = f"gh run download {variable('GITHUB_RUN_ID')} --repo {job.repository}"
    commands = f"{download} --name isomod-fixes --dir /tmp/isomod-fixes\n"
    summarise(fenced(f"{commands}git apply /tmp/isomod-fixes/{PATCH_NAME}", "sh"))


def _pushed(remote: Remote, branch: str, head: str, bundle: Bundle) -> str:
    if remote.tip(branch) != head:
        return _MOVED
    remote.fetch(head)
    # The first job stops here too, but its word is not taken.
    if is_by_bot(remote.folder, head):
        return "The last commit holds isomod's own fixes, so nothing was pushed."
    commit = commit_patch(remote.folder, head, bundle.patch, bundle.commit_message(_PUSHED))
    if not remote.move(branch, head, commit):
        return _MOVED
    return f"Pushed {count(len(bundle.fixes), 'verified rewrite')} to `{branch}`."


def pull_request(job: Job) -> None:
    """Keeps one pull request, on one branch, up to date with the fixes."""
    if job.event not in ("schedule", "workflow_dispatch", "push"):
        raise IsomodError(
            f"`pull-request` is for `schedule`, `workflow_dispatch` and `push`, not `{job.event}`"
        )
    branch, ref = variable("ISOMOD_BRANCH"), variable("GITHUB_REF")
    base = ref.removeprefix("refs/heads/")
    if base in (ref, branch):
        announce(f"A pull request from `{branch}` cannot go into `{ref}`.")
        return
    bundle = read_bundle(job.head)
    with connected(job.repository) as remote:
        announce(_proposed(remote, branch, base, job.head, bundle))


def _proposed(remote: Remote, branch: str, base: str, head: str, bundle: Bundle) -> str:
    git.git(remote.folder, "check-ref-format", f"refs/heads/{branch}")
    requests = _requests(remote, branch)
    current = next((request for request in requests if request.state == "OPEN"), None)
    if current and current.base_ref_name != base:
        return f"`{branch}` is in use for `{current.base_ref_name}`; give this run another branch."
    if tip := remote.tip(branch):
        remote.fetch(tip)
        is_merged = any(r.state == "MERGED" and r.head_ref_oid == tip for r in requests)
        if not is_merged and not _is_proposal(remote, tip):
            return f"`{branch}` holds someone's commits, so it stays. Delete it to start afresh."
    if not bundle.patch:
        return _closed(remote, current) if current else "There are no verified fixes to propose."
    remote.fetch(head)
    commit = commit_patch(remote.folder, head, bundle.patch, bundle.commit_message(_PROPOSED))
    mark = _mark(bundle.patch)
    # Merged ones count too: the fixes were reverted since, or this is an old run started again.
    if past := [r for r in requests if r.state != "OPEN" and mark in r.body and not current]:
        return f"Pull request {past[0].number} had these fixes, so they are not proposed again."
    is_current = tip and _content(remote, tip) == _content(remote, commit)
    if not is_current and not remote.move(branch, tip, commit):
        return _MOVED
    body = f"{bundle.markdown}\n\n{mark}"
    if current:
        remote.gh("pr", "edit", str(current.number), "--body-file=-", stdin=body)
        return f"Pull request {current.number} is up to date."
    options = (f"--head={branch}", f"--base={base}", f"--title={_PROPOSED}", "--body-file=-")
    return f"Opened {remote.gh('pr', 'create', *options, stdin=body).strip()}"


def _is_proposal(remote: Remote, commit: str) -> bool:
    """The committer alone does not tell, since `push` puts its commit on top of people's."""
    subject = git.git_line(remote.folder, "log", "-1", "--format=%s", commit, "--")
    return subject == _PROPOSED and is_by_bot(remote.folder, commit)


def _requests(remote: Remote, branch: str) -> list[_Request]:
    """Anyone can open a pull request from a fork's branch of the same name."""
    fields = ",".join(field.encode_name for field in msgspec.structs.fields(_Request))
    options = (f"--head={branch}", "--state=all", "--limit=1000", f"--json={fields}")
    listed = msgspec.json.decode(remote.gh("pr", "list", *options), type=list[_Request])
    return [request for request in listed if not request.is_cross_repository]


def _closed(remote: Remote, request: _Request) -> str:
    # Without its mark, it does not count as fixes that someone turned down.
    body = "isomod has no verified fixes left to propose."
    remote.gh("pr", "edit", str(request.number), "--body-file=-", stdin=body)
    remote.gh("pr", "close", str(request.number))
    return f"Closed pull request {request.number}, since no verified fixes are left."


def _mark(patch: bytes) -> str:
    """Names the changed lines alone, so it holds when the code around them moves."""
    lines = [line for line in patch.splitlines() if line.startswith((b"+", b"-"))]
    return f"<!-- isomod-fixes {hashlib.sha256(b''.join(lines)).hexdigest()} -->"


def _content(remote: Remote, commit: str) -> list[bytes]:
    """The tree and the parent. From the raw commit, since a shallow fetch hides its parent."""
    return git.git(remote.folder, "cat-file", "commit", commit).split(b"\n")[:2]
