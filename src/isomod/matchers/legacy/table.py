"""The table in `apis.toml`, and what its entries mean for one version of JAX."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Any

from isomod.project.environment import Version, parse_version


class Change(StrEnum):
    """What a use needs in order to become its replacement."""

    RENAME = "rename"  # of a name, a module or a keyword
    TYPE = "type"  # a rename that is exact in annotations only
    SHARD_MAP = "shard-map"  # a rename, and options passed by keyword
    PJIT = "pjit"  # a rename that is exact only without a mesh context
    BACKEND = "backend"  # a rename, or a shorter public call for the platform's name
    INDEX = "index"  # a rename, or the bare index inside `.at[...]`
    SUBMODULE = "submodule"  # the attribute stays, but cannot be imported as a module
    INDEXED_UPDATE = "indexed-update"  # the call becomes a method of `.at[...]`
    NEGATED = "negated"
    HELPER = "helper"  # a function is written into the module
    POSITIONAL = "positional"
    SYM_POS = "sym-pos"


@dataclass(frozen=True, kw_only=True)
class Api:
    """A dotted name, or with `keyword` one keyword of the function of that name."""

    name: str
    keyword: str | None = None
    deprecated: Version | None = None
    removed: Version | None = None
    use: tuple[str, ...] = ()
    since: Version | None = None
    change: Change = Change.RENAME
    advice: str | None = None
    gone_from: str | None = None

    @property
    def key(self) -> str:
        return f"{self.name}({self.keyword})" if self.keyword else self.name

    def replacements(self, target: Version) -> tuple[str, ...]:
        return self.use[1:] if self.since and target < self.since else self.use

    def is_removed(self, target: Version) -> bool:
        return self.removed is not None and self.removed <= target

    def affects(self, target: Version) -> bool:
        """A deprecation counts only once there is something to do about it."""
        warns = self.deprecated is not None and self.deprecated <= target
        return self.is_removed(target) or (warns and bool(self.replacements(target) or self.advice))

    def describe(self, target: Version) -> str:
        subject = f"`{self.name}`"
        if self.keyword:
            subject = f"the keyword `{self.keyword}` of {subject}"
        elif self.change is Change.SUBMODULE:
            subject = f"the module {subject}"
        if self.removed and self.is_removed(target):
            fate = f"was removed in {self.gone_from or f'JAX {version_text(self.removed)}'}"
        else:
            fate = f"has been deprecated since JAX {version_text(self.deprecated or target)}"
        return f"{subject} {fate}"

    def remedy(self, target: Version) -> str:
        if self.advice:
            return self.advice
        if not (found := self.replacements(target)):
            return f"`{self.use[0]}` replaces it from JAX {version_text(self.since or target)}"
        wording = {
            Change.INDEXED_UPDATE: "use `x.at[index].{}(y)`",
            Change.PJIT: "use `{}`, with shardings that name their mesh",
            Change.NEGATED: "use `-{}`",
            Change.HELPER: "stack the values and use `{}`",
            Change.SUBMODULE: "`{}` needs only `import jax`",
            Change.POSITIONAL: "pass it by position",
        }
        return wording.get(self.change, "use `{}`").format(found[0])


def version_text(version: Version) -> str:
    return ".".join(map(str, version))


@cache
def all_apis() -> Mapping[str, Api]:
    """The entries by their `key`."""
    table = tomllib.loads(Path(__file__).with_name("apis.toml").read_text(encoding="utf-8"))
    apis = [_api(name, None, entry) for name, entry in table["names"].items()]
    for key, entry in table["keywords"].items():
        name, _, keyword = key.removesuffix(")").partition("(")
        apis.append(_api(name, keyword, entry))
    for group in table["groups"]:
        for name in group["names"].split():
            moved = {"use": f"{group['to']}.{name}"} if "to" in group else {}
            apis.append(_api(f"{group['module']}.{name}", None, group | moved))
    return {api.key: api for api in apis}


@cache
def telltale_words() -> frozenset[str]:
    """The keywords and last names of all entries. Other words need not be resolved."""
    return frozenset(api.keyword or api.name.rpartition(".")[2] for api in all_apis().values())


def outdated(key: str, target: Version) -> Api | None:
    api = all_apis().get(key)
    return api if api and api.affects(target) else None


def _api(name: str, keyword: str | None, entry: Mapping[str, Any]) -> Api:
    def version(field: str) -> Version | None:
        return parse_version(entry[field]) if field in entry else None

    use = entry.get("use", ())
    return Api(
        name=name,
        keyword=keyword,
        deprecated=version("deprecated"),
        removed=version("removed"),
        use=(use,) if isinstance(use, str) else tuple(use),
        since=version("since"),
        change=Change(entry.get("change", Change.RENAME)),
        advice=entry.get("advice"),
        gone_from=entry.get("gone_from"),
    )
