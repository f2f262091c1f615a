"""Runs the user's own command on both builds, where their machine code differs."""

import itertools
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from isomod.cuda_rewrites.reading.project import CppProject
from isomod.cuda_rewrites.rewrite import CppRewrite, Sign
from isomod.cuda_rewrites.verify.canaries import marked_sources
from isomod.cuda_rewrites.verify.compiler import Compiler, Sources
from isomod.cuda_rewrites.verify.variants import with_lines_kept
from isomod.results import Evidence, Verdict, Verification
from isomod.verify.confinement.hints import permission_hint
from isomod.verify.next_steps import Step
from isomod.verify.outcome.finished import Finished, finished
from isomod.verify.process import Ending, Limits
from isomod.verify.workspace import Files, Workspace

_TIMING = re.compile(r"\b\d+(\.\d+)? ?([nuµm]?s|sec|seconds|[KMGT]i?B/s)\b")
# One low and one high bit, so that neither rounding nor a short printout hides the change.
_FLIP = 0x41


class _Inconclusive(Exception):
    pass


def verify_by_commands(
    project: CppProject, rewrite: CppRewrite, compiler: Compiler, progress: Callable[[str], None]
) -> Verification:
    reasons = []
    for command in project.settings.run:
        progress(f"running `{command}` on both builds")
        try:
            return _compare(command, project, rewrite, compiler)
        except _Inconclusive as doubt:
            reasons.append(f"`{command}` {doubt}")
    advice = "--run with a command that builds the code and prints its results would compare them"
    reason, step = ("; ".join(reasons), None) if reasons else (advice, Step.COMMAND)
    return Verification(verdict=Verdict.UNVERIFIED, reason=reason, next_step=step)


def _compare(
    command: str, project: CppProject, rewrite: CppRewrite, compiler: Compiler
) -> Verification:
    def printed(sources: Sources) -> list[str]:
        return _printed(command, {**project.overlay, **sources}, compiler)

    values = [found for found in rewrite.canaries if found.sign in (Sign.VALUE, Sign.VARIABLE)]
    if not values:
        raise _Inconclusive("cannot be shown to depend on the site, which has no value to flip")
    placed = {number: (rewrite.path, canary) for number, canary in enumerate(values)}
    before = printed({})
    if before[-1] != "exit status 0":
        raise _Inconclusive(f"fails on the original, with `{'`, `'.join(before[-2:])}`")
    # The canary at rest is a second run of the original, and shows that it builds with a canary.
    if change := _first_change(before, printed(marked_sources(project, placed))):
        raise _Inconclusive(f"does not repeat itself: {change}")
    change = _first_change(before, printed(with_lines_kept(project, rewrite.edits)))
    if not change and printed(marked_sources(project, placed, flip=_FLIP)) == before:
        raise _Inconclusive(
            "prints the same when the site's bits are flipped, so it does not reach the site, or "
            "does not build from the folder that it runs in"
        )
    flipped = "flipping the site's bits changes the output, of which timings were left out"
    return Verification(
        verdict=Verdict.DIFFERS if change else Verdict.IDENTICAL,
        evidence=Evidence.COMMAND,
        reason=change,
        source=f"`{command}`",
        records=len(before),
        notes=() if change else (flipped, "only the command's own build and inputs ran"),
    )


def run_whole(command: str, files: Files, compiler: Compiler) -> Finished:
    """Timings are left out by their units, since a compiled program's clock cannot be changed."""
    workspace = Workspace(compiler.confinement, Path.cwd(), compiler.folder)
    workspace.prepare(files)
    exit = workspace.run(command, compiler.environment, Limits(compiler.settings.timeout))
    done = finished(workspace, exit, compiler.folder)
    return replace(done, printed=_TIMING.sub("(time)", done.printed))


def _printed(command: str, sources: Sources, compiler: Compiler) -> list[str]:
    """The output's lines, and last the exit status."""
    done = run_whole(command, {path: source.encode() for path, source in sources.items()}, compiler)
    if done.exit.ending is not Ending.EXITED:
        raise _Inconclusive(f"did not end: {compiler.failure(done.exit)}")
    hint = permission_hint(done.exit, done.exit.output) if done.exit.status else ""
    return [*done.printed.splitlines(), f"exit status {done.exit.status}{hint}"]


def _first_change(before: list[str], after: list[str]) -> str | None:
    for number, (was, now) in enumerate(itertools.zip_longest(before, after, fillvalue=""), 1):
        if was != now:
            return f"line {number} of the output was `{was[:200]}` and is now `{now[:200]}`"
    return None
