"""The tables of outdated APIs, and what an entry means for one target."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Any

from isomod.matchers.legacy.stack import Stack, library_of, release_words
from isomod.project.environment import Version, parse_version

_TABLES = ("apis.toml", "libraries.toml", "behaviour.toml")


class Change(StrEnum):
    """What a use needs in order to become its replacement."""

    RENAME = "rename"  # of a name, a module or a keyword
    TYPE = "type"  # a rename that is exact in annotations only
    ARRAY_TYPE = "array-type"  # the same, but a test at run time can be made exact too
    SHARD_MAP = "shard-map"  # a rename, and options passed by keyword
    PJIT = "pjit"  # a rename that is exact only without a mesh context
    BACKEND = "backend"  # a rename, or a shorter public call for the platform's name
    AXIS_FRAME = "axis-frame"  # a rename, where only the frame's size or existence is wanted
    INDEX = "index"  # a rename, or the bare index inside `.at[...]`
    SUBMODULE = "submodule"  # the attribute stays, but cannot be imported as a module
    INDEXED_UPDATE = "indexed-update"  # the call becomes a method of `.at[...]`
    TEMPLATE = "template"  # `use` is code, with library names and parts of the old use in braces
    DEAD = "dead"  # the statement asked for what now always holds, and is deleted
    HELPER = "helper"  # a function is written into the module
    SUCCESSOR = "successor"  # a rename, to a module that is written into the project
    POSITIONAL = "positional"
    SYM_POS = "sym-pos"
    IS_LEAF = "is-leaf"
    OLD_KEYS = "old-keys"  # the module sets the option that `use` names
    IMPORT = "import"  # of the module that `use` names


@dataclass(frozen=True, kw_only=True)
class Api:
    """A dotted name, one keyword of the function of that name, or a behaviour that `says` so.

    Versions are those of `library`. A `complaint` is the target interpreter's own word that the
    name is missing. An entry that `is_compared` comes from comparing some of the releases.
    """

    name: str
    library: str
    keyword: str | None = None
    deprecated: Version | None = None
    removed: Version | None = None
    use: tuple[str, ...] = ()
    takes: tuple[str, ...] | None = None
    since: Version | None = None
    change: Change = Change.RENAME
    advice: str | None = None
    says: str | None = None
    complaint: str | None = None
    is_compared: bool = False

    @property
    def key(self) -> str:
        return f"{self.name}({self.keyword})" if self.keyword else self.name

    def replacements(self, target: Stack) -> tuple[str, ...]:
        return self.use[1:] if self.since and target[self.library] < self.since else self.use

    def is_removed(self, target: Stack) -> bool:
        is_due = self.removed is not None and self.removed <= target[self.library]
        return is_due or self.complaint is not None

    def affects(self, target: Stack) -> bool:
        """A deprecation counts only once there is something to do about it."""
        warns = self.deprecated is not None and self.deprecated <= target[self.library]
        return self.is_removed(target) or (warns and bool(self.replacements(target) or self.advice))

    def describe(self, target: Stack) -> str:
        subject = f"`{self.name}`"
        if self.name == "jax.config" and self.keyword:
            subject = f"the option `{self.keyword}`"
        elif self.keyword:
            subject = f"the keyword `{self.keyword}` of {subject}"
        elif self.change is Change.SUBMODULE:
            subject = f"the module {subject}"
        if self.says:
            return self.says
        if self.complaint is not None:
            return f"{subject} does not exist in the target environment"
        if not (self.removed and self.is_removed(target)):
            since = self.deprecated or target[self.library]
            return f"{subject} has been deprecated since {release_words(self.library, since)}"
        release = release_words(self.library, self.removed)
        return f"{subject} " + (
            f"is gone from {release} on" if self.is_compared else f"was removed in {release}"
        )

    def remedy(self, target: Stack) -> str:
        if self.advice:
            return self.advice
        if not self.use:
            return "isomod knows no replacement"
        found = self.replacements(target)
        code = re.sub(r"[{}]|builtins\.", "", (found or self.use)[0].replace("{self}", "x"))
        if not found:
            since = release_words(self.library, self.since or target[self.library])
            return f"`{code}` replaces it from {since}"
        wording = {
            Change.INDEXED_UPDATE: "use `x.at[index].{}(y)`",
            Change.PJIT: "use `{}`, with shardings that name their mesh",
            Change.DEAD: "delete the statement, since what it asked for now always holds",
            Change.HELPER: "use a short helper, which `isomod fix` writes",
            Change.IS_LEAF: "pass `{}=lambda x: x is None`, and hand `None` through",
            Change.OLD_KEYS: "turn `{}` off, or record new expected values",
            Change.IMPORT: "add `import {}`",
            Change.SUCCESSOR: "use `{}`, which `isomod fix` writes into the project",
            Change.SUBMODULE: "`{}` needs only `import jax`",
            Change.POSITIONAL: "pass it by position",
        }
        return wording.get(self.change, "use `{}`").format(code)


@cache
def all_apis() -> Mapping[str, Api]:
    """The entries that were written one by one, by their `key`."""
    return {api.key: api for name in _TABLES for api in _entries(read_table(name))}


@cache
def read_table(name: str) -> Mapping[str, Any]:
    return tomllib.loads(Path(__file__).with_name(name).read_text(encoding="utf-8"))


def _entries(table: Mapping[str, Any]) -> Iterator[Api]:
    for section in ("names", "keywords", "options", "members", "behaviour"):
        for key, entry in table.get(section, {}).items():
            yield api_of(key, entry)
    for group in table.get("groups", ()):
        for name in group["names"].split():
            moved = {"use": f"{group['to']}.{name}"} if "to" in group else {}
            yield api_of(f"{group['module']}.{name}", group | moved)


def api_of(key: str, entry: Mapping[str, Any]) -> Api:
    def version(field: str) -> Version | None:
        return parse_version(entry[field]) if field in entry else None

    name, _, keyword = key.removesuffix(")").partition("(")
    use = entry.get("use", ())
    return Api(
        name=name,
        library=entry.get("library") or library_of(name),
        keyword=keyword or None,
        deprecated=version("deprecated"),
        removed=version("removed"),
        use=(use,) if isinstance(use, str) else tuple(use),
        takes=tuple(entry["takes"].split()) if "takes" in entry else None,
        since=version("since"),
        change=Change(entry.get("change", Change.TEMPLATE if "{" in str(use) else Change.RENAME)),
        advice=entry.get("advice"),
        says=entry.get("says"),
    )
