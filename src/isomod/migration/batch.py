"""Runs a batch of repositories, each in a worker of its own."""

import contextlib
import json
import re
import subprocess
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Protocol

import msgspec

from isomod.errors import IsomodError
from isomod.migration import scratch
from isomod.migration.home import Home
from isomod.migration.manifest import Repository, short_name
from isomod.migration.records import BatchReport, Outcome, Shard
from isomod.migration.repository import Job
from isomod.migration.storage import digest, to_json

# -P keeps the working folder, which may be someone else's project, off the import path.
_WORKER = (sys.executable, "-P", "-m", "isomod.migration.worker")
_LONGEST_NAME = 40


class Listener(Protocol):
    """Called from several threads."""

    def progress(self, repository: Repository, message: str) -> None: ...

    def finished(self, outcome: Outcome) -> None: ...


def share_of(repositories: Sequence[Repository], shard: Shard | None) -> list[Repository]:
    return [found for found in repositories if shard is None or shard.holds(found.position)]


class Batch:
    def __init__(
        self, repositories: Sequence[Repository], output: Path, listener: Listener
    ) -> None:
        self._repositories = repositories
        self._output = output
        self._listener = listener
        self._identities = [_identity(repository) for repository in repositories]
        self._guard = threading.Lock()
        self._workers: list[subprocess.Popen[bytes]] = []
        self._is_stopping = False

    def run(self, shard: Shard | None, jobs: int) -> BatchReport:
        with ThreadPoolExecutor(jobs) as pool:
            try:
                outcomes = list(pool.map(self._migrate, share_of(self._repositories, shard)))
            finally:
                self._stop()
        # As written, since each shard may have the repositories in another place.
        listed = [(r.source, r.ref, r.branch, r.paths) for r in self._repositories]
        return BatchReport(batch=digest(listed), shard=shard, repositories=outcomes)

    def _migrate(self, repository: Repository) -> Outcome:
        try:
            self._refuse_second_claim(repository)
            outcome = self._in_worker(self._job(repository))
        except (IsomodError, OSError) as error:
            outcome = repository.outcome(failures=[str(error)])
        if not self._is_stopping:
            self._listener.finished(outcome)
        return outcome

    def _refuse_second_claim(self, repository: Repository) -> None:
        claim = self._identities[repository.position], repository.branch
        for earlier in self._repositories[: repository.position]:
            if (self._identities[earlier.position], earlier.branch) == claim:
                raise IsomodError(
                    f"`{earlier.source}` is the same repository and has the same branch; "
                    "give one another `branch`, or list both under `paths`, in a manifest"
                )

    def _job(self, repository: Repository) -> Job:
        identity = self._identities[repository.position]
        name = re.sub(r"[^\w-]", "_", short_name(identity), flags=re.ASCII)[:_LONGEST_NAME]
        key = f"{name}-{digest(identity)[:8]}"
        return Job(
            repository=repository,
            state=str(self._output / "state" / key),
            clone=str(self._output / "clones" / f"{key}.git"),
            scratch=str(scratch.new_scratch()),
        )

    def _in_worker(self, job: Job) -> Outcome:
        log = Path(job.state) / "log"
        outcome = None
        try:
            with self._start(log) as worker:
                assert worker.stdin and worker.stdout
                self._listener.progress(job.repository, "starting")
                # A worker that died at once, or was told to stop, is reported below.
                with contextlib.suppress(OSError, ValueError):
                    worker.stdin.write(to_json(job).encode() + b"\n")
                    worker.stdin.flush()
                for line in worker.stdout:
                    if line.startswith(b"{") and line.endswith(b"\n"):
                        outcome = msgspec.convert(json.loads(line), Outcome)
                    elif line.startswith(b'"') and line.endswith(b"\n"):
                        self._listener.progress(job.repository, json.loads(line))
        finally:
            scratch.clear(Path(job.scratch))
        if outcome is None:
            status = worker.returncode
            ending = f"was killed by signal {-status}" if status < 0 else f"exited with {status}"
            raise IsomodError(f"its process {ending}; see {log}")
        return outcome

    def _start(self, log: Path) -> subprocess.Popen[bytes]:
        with self._guard:
            if self._is_stopping:
                raise IsomodError("the migration was stopped")
            log.parent.mkdir(parents=True, exist_ok=True)
            with log.open("ab") as errors:
                # In its own session, so that it lives to clean up if this group is killed.
                worker = subprocess.Popen(
                    _WORKER,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    start_new_session=True,
                )
            self._workers.append(worker)
            return worker

    def _stop(self) -> None:
        with self._guard:
            self._is_stopping = True
            for worker in self._workers:
                worker.terminate()


def _identity(repository: Repository) -> str:
    """The same for each name of one repository: its links, its folders and its worktrees."""
    if repository.is_url:
        return repository.source
    try:
        return str(Home.of(Path(repository.address)).data)
    except (IsomodError, OSError):
        return repository.address
