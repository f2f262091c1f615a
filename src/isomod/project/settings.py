"""Settings from `isomod.toml` or `[tool.isomod]`, and the project root that they belong to."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from isomod.errors import IsomodError, unknown_name

FORMAT_VERSION = 1
# What someone else's project must not choose for itself.
GRANTS = ("pass_env", "allow_network", "allow_write", "unconfined")
_ROOT_MARKERS = ("isomod.toml", "pyproject.toml", "setup.py", "setup.cfg", ".git")


class Settings(msgspec.Struct, frozen=True, kw_only=True, rename="kebab"):
    """Each field is a key of the settings file, with `-` for `_`. See docs/settings.md."""

    select: tuple[str, ...] | None = None
    ignore: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    since: str | None = None
    baseline: str | None = None
    run: tuple[str, ...] = ()
    python: str | None = None
    before_python: str | None = None
    target_jax: str | None = None
    batch_size: Annotated[int, msgspec.Meta(gt=0)] | None = None
    device: Literal["cpu", "gpu", "tpu"] | None = None
    timeout: Annotated[float, msgspec.Meta(gt=0)] = 300.0
    stub_imports: tuple[str, ...] = ()
    pass_env: tuple[str, ...] = ()
    allow_network: bool = False
    allow_write: tuple[str, ...] = ()
    unconfined: bool = False
    unsafe_fixes: bool = False
    allow_unverified: bool = False
    allow_slower: bool = False
    cache: bool = True
    include_dirs: tuple[str, ...] = ()
    defines: tuple[str, ...] = ()
    arch: tuple[str, ...] = ()
    compile_commands: str | None = None


def find_root(path: Path) -> Path:
    """The nearest folder that looks like a project, else the working folder, else the path's."""
    folder = path if path.is_dir() else path.parent
    for candidate in (folder, *folder.parents):
        # A repository of dotfiles does not make the home folder a project.
        if candidate == Path.home() != folder:
            break
        if any((candidate / marker).exists() for marker in _ROOT_MARKERS):
            return candidate
    working = Path.cwd()
    if folder.is_relative_to(working) and working not in (Path.home(), Path(working.anchor)):
        folder = working
    while (folder / "__init__.py").is_file() and folder != folder.parent:
        folder = folder.parent
    return folder


def load_settings(path: str | Path = ".", **overrides: object) -> Settings:
    """The settings that apply to `path`. Overrides that are not None take the place of keys."""
    root = find_root(Path(path).resolve())
    file, table = _nearest_table(root)
    version = table.pop("version", FORMAT_VERSION)
    if type(version) is not int:
        raise IsomodError(f"{file}: `version` must be a whole number, such as {FORMAT_VERSION}")
    if version != FORMAT_VERSION:
        raise IsomodError(
            f"{file}: settings version {version!r} is not one that this isomod reads "
            f"({FORMAT_VERSION}); upgrade isomod"
        )
    for key in ("python", "before-python"):
        if isinstance(python := table.get(key), str) and "/" in python:
            table[key] = str(file.parent / Path(python).expanduser())
    stored = validated(table, f"{file}: ")
    table["include-dirs"] = [str(file.parent / folder) for folder in stored.include_dirs]
    table["allow-write"] = [str(file.parent / Path(n).expanduser()) for n in stored.allow_write]
    if stored.compile_commands:
        table["compile-commands"] = str(file.parent / stored.compile_commands)
    if stored.baseline:
        table["baseline"] = str(file.parent / stored.baseline)
    given = {key.replace("_", "-"): value for key, value in overrides.items() if value is not None}
    return validated(table | given, "")


def validated(table: Mapping[str, object], prefix: str) -> Settings:
    valid = [field.encode_name for field in msgspec.structs.fields(Settings)]
    for key in table:
        if key not in valid:
            raise IsomodError(prefix + unknown_name("setting", key, valid))
    device = table.get("device")
    if isinstance(device, str) and device not in ("cpu", "gpu", "tpu"):
        raise IsomodError(prefix + unknown_name("device", device, ("cpu", "gpu", "tpu")))
    target = table.get("target-jax")
    if isinstance(target, str) and not re.fullmatch(r"\d+\.\d+(\.\d+)?", target):
        raise IsomodError(f"{prefix}target-jax must be a version such as 0.7.1, not `{target}`")
    try:
        settings = msgspec.convert(table, Settings)
    except msgspec.ValidationError as error:
        raise IsomodError(f"{prefix}bad setting: {error}".replace("`$.", "`")) from error
    for name in settings.stub_imports:
        if not name.isidentifier():
            raise IsomodError(f"{prefix}a stub replaces a whole package, and `{name}` is not one")
    for arch in settings.arch:
        if not re.fullmatch(r"sm_\d{2,3}[af]?|gfx[0-9a-f]{3,4}", arch):
            raise IsomodError(f"{prefix}an arch is a name such as sm_90 or gfx942, not `{arch}`")
    for define in settings.defines:
        if not re.fullmatch(r"[A-Za-z_]\w*(=.*)?", define):
            raise IsomodError(f"{prefix}a define is NAME or NAME=VALUE, not `{define}`")
    return settings


def _nearest_table(root: Path) -> tuple[Path, dict[str, Any]]:
    for folder in (root, *root.parents):
        if (file := folder / "isomod.toml").is_file():
            return file, _read_toml(file)
        if (file := folder / "pyproject.toml").is_file():
            tools = _read_toml(file).get("tool")
            table = tools.get("isomod") if isinstance(tools, dict) else None
            if isinstance(table, dict):
                return file, table
            if table is not None:
                raise IsomodError(f"{file}: `tool.isomod` must be a table")
        if (folder / ".git").exists():
            break
    return root, {}


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError, tomllib.TOMLDecodeError) as error:
        raise IsomodError(f"{file}: cannot read the settings: {error}") from error
