"""The paths that a command works on, and the settings that go with them."""

import functools
from pathlib import Path

import typer
from pathspec import GitIgnoreSpec

from isomod.cli.settings import settings_from
from isomod.errors import IsomodError
from isomod.project.settings import Settings, find_root


def paths_and_settings(
    context: typer.Context, given: list[Path] | None, *, force_exclude: bool
) -> tuple[list[Path], Settings]:
    paths = given or [Path()]
    if force_exclude:
        paths = _without_excluded(context, paths)
    return paths, settings_from(context, paths[0] if paths else Path())


def _without_excluded(context: typer.Context, paths: list[Path]) -> list[Path]:
    @functools.cache
    def patterns(root: Path) -> GitIgnoreSpec:
        try:
            return GitIgnoreSpec.from_lines(settings_from(context, root).exclude)
        except ValueError as error:
            raise IsomodError(f"bad exclude pattern: {error}") from error

    def is_excluded(path: Path) -> bool:
        # The working folder's project too, since what it excludes may be a project of its own.
        return any(
            patterns(root).match_file(path.relative_to(root).as_posix() + "/" * path.is_dir())
            for root in (find_root(Path.cwd()), find_root(path))
            if root in path.parents
        )

    return [path for path in paths if not is_excluded(path.resolve())]
