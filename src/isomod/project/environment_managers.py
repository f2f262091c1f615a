"""Where venv, uv, conda, pixi and Poetry keep a project's environment. None of them is run."""

import base64
import hashlib
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from isomod.project.git import git_root
from isomod.project.source import text_or_nothing

_LOCAL_NAMES = (".venv", "venv", ".pixi/envs/default", "env", ".conda")


def default_environments(root: Path) -> list[Path]:
    """The active environment, then the project's own. A workspace keeps one above its members."""
    found = [Path(name) for name in _variables("VIRTUAL_ENV", "CONDA_PREFIX")]
    top = git_root(root) or root
    for folder in (root, *(above for above in root.parents if above.is_relative_to(top))):
        found += [folder / name for name in (*_variables("UV_PROJECT_ENVIRONMENT"), *_LOCAL_NAMES)]
        found += sorted(folder.glob(".pixi/envs/*"))
        found += [*_of_poetry(folder), *_of_conda(folder)]
    return [folder for folder in dict.fromkeys(found) if os.access(folder / "lib", os.R_OK)]


def _of_poetry(root: Path) -> list[Path]:
    """Poetry names an environment after the hash of the project's path."""
    if sys.platform == "darwin":
        caches, settings = "~/Library/Caches", "~/Library/Application Support"
    else:
        caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
        settings = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
    configured = text_or_nothing(root / "poetry.toml") + text_or_nothing(
        Path(settings, "pypoetry/config.toml")
    )
    folders = [*_variables("POETRY_CACHE_DIR"), *_values("cache-dir", configured)]
    cache = next(iter(folders), f"{caches}/pypoetry")
    homes = [*_variables("POETRY_VIRTUALENVS_PATH"), *_values("path", configured)]
    home = next(iter(homes), "{cache-dir}/virtualenvs").replace("{cache-dir}", cache)
    mark = base64.urlsafe_b64encode(hashlib.sha256(os.fsencode(root.resolve())).digest())[:8]
    found = Path(home).expanduser().glob(f"*-{mark.decode()}-py*")
    return sorted(found, key=os.path.getmtime, reverse=True)


def _of_conda(root: Path) -> Iterator[Path]:
    declared = text_or_nothing(root / "environment.yml") + text_or_nothing(
        root / "environment.yaml"
    )
    for name in _values("name", declared)[:1]:
        registered = map(Path, text_or_nothing(Path("~/.conda/environments.txt")).splitlines())
        yield from (folder for folder in registered if folder.name == name)
        yield from (Path(prefix, "envs", name) for prefix in _variables("MAMBA_ROOT_PREFIX"))


def _values(key: str, text: str) -> list[str]:
    """Of a plain key in TOML or YAML."""
    return re.findall(rf"""(?m)^{key}\s*[:=]\s*["']?([^"'#\n]*[^"'#\s])""", text)


def _variables(*names: str) -> list[str]:
    return [os.environ[name] for name in names if os.environ.get(name)]
