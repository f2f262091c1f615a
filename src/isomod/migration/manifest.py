"""The repositories of a batch, from paths, URLs and TOML manifests."""

import os
import re
import tomllib
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import structs

from isomod.engine.rules import selected_rules
from isomod.errors import IsomodError, unknown_name
from isomod.migration.records import Outcome
from isomod.migration.storage import FORMAT_VERSION, check_version
from isomod.project.git import GitError, git, without_credentials
from isomod.project.settings import Settings, validated

DEFAULT_BRANCH = "isomod"
# As git has it: a scheme, or the short form for ssh, whose colon comes before any slash.
_URL = re.compile(r"[a-z][a-z0-9+.-]*://|[^/:]+:", re.IGNORECASE)

_Text = Annotated[str, msgspec.Meta(min_length=1, pattern=r"^[^\x00]*$")]


class _Entry(msgspec.Struct, kw_only=True):
    """The keys of a manifest's entry that are not settings."""

    source: _Text
    ref: _Text = "HEAD"
    branch: _Text = DEFAULT_BRANCH
    paths: list[_Text] = []


class Repository(msgspec.Struct, frozen=True, kw_only=True):
    """`address` is an absolute path or a URL, and may hold credentials. `source` never does."""

    position: int = 0
    name: str
    source: str
    address: str
    is_url: bool
    ref: str
    branch: str
    paths: list[str]
    overrides: dict[str, Any]

    def outcome(self, **fields: Any) -> Outcome:
        return Outcome(
            position=self.position, name=self.name, source=self.source, branch=self.branch, **fields
        )


def read_batch(arguments: Sequence[str], flags: Mapping[str, object]) -> list[Repository]:
    """`flags` holds `branch` and settings, by their keys. They outrank those of a manifest."""
    flags = _anchored(flags, Path.cwd())
    _repository({**flags, "source": "."}, Path.cwd(), "")
    listed: list[Repository] = []
    for argument in arguments:
        path = Path(argument)
        if path.suffix.lower() == ".toml" and not path.is_dir() and "://" not in argument:
            listed += _read_manifest(path, flags)
        else:
            listed.append(_repository({**flags, "source": argument}, Path.cwd(), ""))
    distinct = [found for number, found in enumerate(listed) if found not in listed[:number]]
    uses = Counter(found.name for found in distinct)
    return [
        structs.replace(
            found, position=position, name=found.name if uses[found.name] == 1 else found.source
        )
        for position, found in enumerate(distinct)
    ]


def short_name(address: str) -> str:
    return re.split("[/:]", address.rstrip("/").removesuffix(".git").rstrip("/"))[-1] or "root"


def _read_manifest(file: Path, flags: Mapping[str, object]) -> list[Repository]:
    try:
        document = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError, tomllib.TOMLDecodeError) as error:
        raise IsomodError(f"{file}: cannot read the manifest: {error}") from error
    check_version(file, document.pop("version", FORMAT_VERSION))
    defaults, entries = document.pop("defaults", {}), document.pop("repository", [])
    if document:
        valid = ("version", "defaults", "repository")
        raise IsomodError(f"{file}: {unknown_name('key', next(iter(document)), valid)}")
    if not isinstance(defaults, dict):
        raise IsomodError(f"{file}: `defaults` must be a table")
    if not (entries and isinstance(entries, list) and all(isinstance(e, dict) for e in entries)):
        raise IsomodError(f"{file}: a manifest needs a `[[repository]]` table for each repository")
    folder = file.absolute().parent
    return [
        _repository(
            {**_anchored(defaults | entry, folder), **flags},
            folder,
            f"{file}: repository {number}: ",
        )
        for number, entry in enumerate(entries, 1)
    ]


def _repository(table: Mapping[str, object], folder: Path, prefix: str) -> Repository:
    keys = {field.encode_name: field.name for field in structs.fields(Settings)}
    # A migration starts from a commit, so there are no changed lines to keep to.
    del keys["since"]
    valid = [*_Entry.__struct_fields__, *keys]
    for key in table:
        if key not in valid:
            raise IsomodError(prefix + unknown_name("key", key, valid))
    settings = {key: value for key, value in table.items() if key in keys}
    try:
        entry = msgspec.convert(table, _Entry)
        selected_rules(validated(settings, ""))
        _check_branch(entry.branch)
    except (msgspec.ValidationError, IsomodError) as error:
        raise IsomodError(f"{prefix}{error}".replace("`$.", "`")) from error
    # Not resolved, so that the name stays the one that the user knows.
    path = os.path.abspath(folder / os.path.expanduser(entry.source))  # noqa: PTH100, PTH111
    is_url = bool(_URL.match(entry.source)) and not os.path.lexists(path)
    source = without_credentials(entry.source)
    return Repository(
        name=short_name(source if is_url else path),
        source=source,
        address=entry.source if is_url else path,
        is_url=is_url,
        ref=entry.ref,
        branch=entry.branch,
        paths=entry.paths,
        overrides={keys[key]: value for key, value in settings.items()},
    )


def _check_branch(name: str) -> None:
    try:
        git(Path("/"), "check-ref-format", "--branch", name)
    except GitError as error:
        if "cannot run git" in str(error):
            raise
        raise IsomodError(f"`{name}` is not a valid branch name") from error


def _anchored(table: Mapping[str, object], folder: Path) -> dict[str, object]:
    """Paths in full, since each repository is fixed in another working folder."""
    anchored = dict(table)
    for key in ("python", "before-python"):
        if isinstance(name := table.get(key), str):
            path = folder / os.path.expanduser(name)  # noqa: PTH111
            if "/" in name or (path / "bin").is_dir():
                anchored[key] = str(path)
    if isinstance(opened := table.get("allow-write"), list | tuple):
        anchored["allow-write"] = [
            str(folder / Path(name).expanduser()) if isinstance(name, str) else name
            for name in opened
        ]
    return anchored
