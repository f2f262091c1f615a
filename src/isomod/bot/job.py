"""What GitHub says of the running job. A change's code cannot alter this for another job."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from isomod.errors import IsomodError
from isomod.report.as_github import annotation
from isomod.report.markdown_text import prose

# GitHub takes 1 MiB from a step. The rest is left for announcements.
MOST_SUMMARY_BYTES = 1_040_000


@dataclass(frozen=True, kw_only=True)
class PullRequest:
    branch: str
    base: str
    is_fork: bool
    is_from_default_branch: bool


@dataclass(frozen=True, kw_only=True)
class Job:
    """`head` is the commit under review: for a pull request its head, not GitHub's trial merge."""

    event: str
    repository: str
    head: str
    pull_request: PullRequest | None

    @classmethod
    def current(cls) -> "Job":
        event, repository = variable("GITHUB_EVENT_NAME"), variable("GITHUB_REPOSITORY")
        payload = json.loads(Path(variable("GITHUB_EVENT_PATH")).read_bytes())
        if (request := payload.get("pull_request")) is None:
            head = variable("GITHUB_SHA")
            return cls(event=event, repository=repository, head=head, pull_request=None)
        # A fork that has been deleted is null.
        source = request["head"]["repo"] or {}
        described = PullRequest(
            branch=request["head"]["ref"],
            base=request["base"]["ref"],
            is_fork=source.get("full_name") != repository,
            is_from_default_branch=request["head"]["ref"] == source.get("default_branch"),
        )
        head = request["head"]["sha"]
        return cls(event=event, repository=repository, head=head, pull_request=described)


def variable(name: str) -> str:
    if not (value := os.environ.get(name)):
        raise IsomodError(f"{name} is not set; this command is a step of the GitHub action")
    return value


def summarise(markdown: str) -> None:
    with Path(variable("GITHUB_STEP_SUMMARY")).open("a", encoding="utf-8") as summary:
        summary.write(markdown + "\n\n")


def announce(message: str) -> None:
    print(annotation("notice", message, title="isomod"))
    summarise(prose(message))
