"""Files that are read back: written whole or not at all, and marked with their format."""

import hashlib
import json
from pathlib import Path
from typing import TypeVar

import msgspec

from isomod.errors import IsomodError
from isomod.project.writes import write_whole

FORMAT_VERSION = 1

T = TypeVar("T")


class Damaged(IsomodError):
    """The file is not what isomod wrote."""


def to_json(value: object, *, indent: int | None = None) -> str:
    """Through the standard library, since msgspec refuses the surrogates of undecodable names."""
    return json.dumps(msgspec.to_builtins(value), indent=indent)


def digest(value: object) -> str:
    return hashlib.sha256(to_json(value).encode()).hexdigest()[:16]


def versioned(record: msgspec.Struct, **derived: object) -> str:
    fields = {"version": FORMAT_VERSION, **derived, **msgspec.structs.asdict(record)}
    return to_json(fields, indent=2) + "\n"


def read_versioned(file: Path, kind: type[T]) -> T:
    try:
        document = json.loads(file.read_bytes())
        check_version(file, document.get("version") if isinstance(document, dict) else None)
        return msgspec.convert(document, kind)
    except OSError as error:
        raise IsomodError(f"cannot read {file}: {error.strerror}") from error
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise Damaged(f"{file} is not what `isomod migrate` writes: {error}") from error


def check_version(file: Path, version: object) -> None:
    if type(version) is not int:
        raise Damaged(f"{file}: `version` must be a whole number, such as {FORMAT_VERSION}")
    if version != FORMAT_VERSION:
        raise IsomodError(
            f"{file}: version {version} is not one that this isomod reads ({FORMAT_VERSION}); "
            "upgrade isomod"
        )


def store(file: Path, text: str) -> None:
    try:
        write_whole(file, text.encode())
    except OSError as error:
        raise IsomodError(f"cannot write {file}: {error.strerror}") from error
