"""The project's Python environment, as far as it can be known without running anything."""

import re
import shutil
import sys
from dataclasses import replace
from pathlib import Path

from isomod.errors import IsomodError
from isomod.project.environment_managers import default_environments
from isomod.project.settings import Settings
from isomod.project.site_packages import installed_jax, installed_versions
from isomod.results import Environment

Version = tuple[int, int, int]
# Those whose removals isomod knows, besides JAX.
LIBRARIES = ("flax", "optax", "chex", "dm-haiku", "numpy", "scipy", "matplotlib", "python")


def parse_version(text: str) -> Version:
    major, minor, patch, *_ = [*map(int, re.findall(r"\d+", text)), 0, 0, 0]
    return major, minor, patch


def locate_python(name: str) -> Path:
    """Takes an executable, a command's name or an environment's folder."""
    given = Path(name).expanduser()
    found = shutil.which(given / "bin" / "python" if given.is_dir() else given)
    if found is None:
        raise IsomodError(f"no Python interpreter at `{name}`")
    # Not resolved: a virtual environment's `python` is a link out of that environment.
    return Path(found).absolute()


def prefix_of(python: Path) -> Path:
    return python.parent.parent


def environment_of(root: Path, settings: Settings) -> Environment:
    """The target is the setting, else what the project has installed, else what it pins."""
    found = _installed(root, settings) or _pinned(root)
    return (
        replace(found, target=settings.target_jax, pinned_in=None) if settings.target_jax else found
    )


def target_jax(root: Path, settings: Settings) -> Version:
    if target := settings.target_jax or environment_of(root, settings).target:
        return parse_version(target)
    python = settings.python or sys.executable
    raise IsomodError(f"cannot tell which JAX `{python}` has; pass --target-jax")


def target_libraries(root: Path, settings: Settings) -> dict[str, Version]:
    """Those that are installed beside the target JAX, or else pinned beside it."""
    found = environment_of(root, settings)
    versions = {}
    if found.jax and found.target and parse_version(found.jax) == parse_version(found.target):
        versions = installed_versions(prefix_of(found.python))
    if found.pinned_in:
        from isomod.project.pins import pins

        for library in LIBRARIES:
            exact = (pin.newest([]) for pin in pins(root, library) if pin.is_exact)
            if version := next(exact, None):
                versions[library] = version
    return {name: parse_version(versions[name]) for name in LIBRARIES if name in versions}


def _installed(root: Path, settings: Settings) -> Environment | None:
    if settings.python:
        python = locate_python(settings.python)
        jax = installed_jax(prefix_of(python))
        return Environment(python=python, jax=jax, target=jax)
    for prefix in default_environments(root):
        if jax := installed_jax(prefix):
            return Environment(python=prefix / "bin" / "python", jax=jax, target=jax)
    return None


def _pinned(root: Path) -> Environment:
    # Imported here, since `packaging` is slow to load.
    from isomod.project.pins import pinned_jax

    own = installed_jax(Path(sys.prefix))
    target, file = pinned_jax(root, own or "0") or (own, None)
    python = Path(sys.executable)
    return Environment(python=python, jax=own, target=target, pinned_in=file, is_isomods_own=True)
