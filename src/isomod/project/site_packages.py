"""What an environment has installed, as its files tell. Its interpreter is not started."""

import os
import re
import sys
from pathlib import Path

from isomod.project.source import text_or_nothing

_RECORDS = (".dist-info", ".egg-info", ".egg-link", ".pth")


def installed_packages(prefix: Path) -> list[str]:
    """The names of the installer's records, with their versions, in the order of import."""
    return [
        path.name
        for folder in _import_folders(prefix)
        if os.access(folder, os.R_OK)
        for path in sorted(folder.glob("*"))
        if path.name.endswith(_RECORDS)
    ]


def installed_versions(prefix: Path) -> dict[str, str]:
    """By the name that pip knows, with the interpreter's own under `python`."""
    versions: dict[str, str] = {}
    for record in installed_packages(prefix):
        if found := re.match(r"([\w.]+)-(\d+\.\d+(\.\d+)?)", record):
            versions.setdefault(found[1].lower().replace("_", "-"), found[2])
    for site in _sites(prefix):
        if found := re.fullmatch(r"python(3\.\d+)t?", site.parent.name):
            versions["python"] = max(versions.get("python", ""), found[1], key=len)
    return versions


def installed_jax(prefix: Path) -> str | None:
    return installed_versions(prefix).get("jax")


def _import_folders(prefix: Path) -> list[Path]:
    inherited = [Path(name) for name in os.environ.get("PYTHONPATH", "").split(os.pathsep) if name]
    if prefix == Path(sys.prefix):
        return [*inherited, *(Path(name) for name in sys.path if name and Path(name) != Path.cwd())]
    folders = _sites(prefix)
    settings = text_or_nothing(prefix / "pyvenv.cfg")
    if not settings or re.search(r"(?im)^include-system-site-packages\s*=\s*true", settings):
        users = [Path.home() / ".local/lib" / f.parent.name / "site-packages" for f in folders]
        bases = [Path(home).parent for home in re.findall(r"(?m)^home\s*=\s*(.*\S)", settings)]
        shared = [folder for base in bases for folder in _sites(base, like=folders)]
        folders = [*folders, *users, *shared] if settings else [*users, *folders]
    return [*inherited, *(found for folder in folders for found in (folder, *_added_to(folder)))]


def _sites(prefix: Path, like: list[Path] | None = None) -> list[Path]:
    """Debian keeps what pip installs under `local`, and its own under `python3`."""
    versions = {"python3", *(folder.parent.name for folder in like or ())}
    found = [
        *prefix.glob("local/lib/python3*/*-packages"),
        *prefix.glob("lib*/python3*/*-packages"),
    ]
    return [folder for folder in found if like is None or folder.parent.name in versions]


def _added_to(site: Path) -> list[Path]:
    """A `.pth` file lists folders, or calls `addsitedir` for them."""
    added = []
    for file in sorted(site.glob("*.pth")):
        for line in text_or_nothing(file).splitlines():
            if line.startswith("import"):
                added += re.findall(r"""addsitedir\(r?["'](.*?)["']""", line)
            elif line.strip() and not line.startswith("#"):
                added.append(line.strip())
    return [site / name for name in added if "\0" not in name]
