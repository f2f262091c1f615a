"""The project's Python environment, as far as it can be known without running anything."""

import os
import re
import shutil
import sys
from pathlib import Path

from isomod.errors import IsomodError
from isomod.project.settings import Settings

Version = tuple[int, int, int]


def parse_version(text: str) -> Version:
    major, minor, patch, *_ = [*map(int, re.findall(r"\d+", text)), 0, 0, 0]
    return major, minor, patch


def default_environments(root: Path) -> list[Path]:
    """The active environment, then the project's own."""
    active = [Path(os.environ[n]) for n in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(n)]
    return [*active, root / ".venv", root / "venv"]


def locate_python(name: str) -> Path:
    """Takes an executable, a command's name or an environment's folder."""
    given = Path(name).expanduser()
    found = shutil.which(given / "bin" / "python" if given.is_dir() else given)
    if found is None:
        raise IsomodError(f"no Python interpreter at `{name}`")
    # Not resolved: a virtual environment's `python` is a link out of that environment.
    return Path(found).absolute()


def target_jax(root: Path, settings: Settings) -> Version:
    """The setting, else the version installed where the code will be verified."""
    if settings.target_jax:
        return parse_version(settings.target_jax)
    named = [locate_python(settings.python).parent.parent] if settings.python else []
    for environment in named or default_environments(root):
        for record in sorted(environment.glob("lib*/python*/*-packages/jax-*.dist-info")):
            return parse_version(record.name)
    if named and named[0] != Path(sys.executable).parent.parent:
        raise IsomodError(f"cannot tell which JAX `{settings.python}` has; pass --target-jax")
    # Imported here, since it is slow to load and seldom needed.
    from importlib.metadata import version

    return parse_version(version("jax"))
