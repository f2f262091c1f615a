"""Whether a name is outdated: by the tables, by the compared releases, or by the interpreter."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from isomod.analysis.model.codebase import Codebase, remembered
from isomod.matchers.legacy import compared
from isomod.matchers.legacy.stack import target_of
from isomod.matchers.legacy.table import Api, Change, all_apis, api_of

# All that a library's error says when it has no advice of its own.
_BARE_COMPLAINT = re.compile(
    r"(module \S+ has no attribute|got an unexpected keyword argument) \S+"
)


def outdated(codebase: Codebase, key: str) -> Api | None:
    """`key` is `a.b.name`, `a.f(keyword)` or `jax.config(option)`."""
    complaint = codebase.faults.missing.get(key)
    if key not in all_apis() and key not in compared.gone() and complaint is None:
        return None
    target, api = target_of(codebase), all_apis().get(key)
    if api is None:
        holders = [h for h in _holders(key) if h.affects(target) and h.change != Change.SUBMODULE]
        # A module that moved takes its members along.
        if any(holder.use for holder in holders) and "(" not in key:
            return None
        api = compared_api(key) if key in compared.gone() else api_of(key, {})
        if not api.use and holders:
            api = replace(api, advice=holders[0].advice)
    if complaint is not None and not api.is_removed(target):
        said = (
            None if api.use or _BARE_COMPLAINT.fullmatch(complaint) else " ".join(complaint.split())
        )
        api = replace(api, complaint=complaint, advice=api.advice or (said and f'it says "{said}"'))
    return api if api.affects(target) else None


def compared_api(key: str) -> Api:
    entry = {"removed": compared.gone()[key], "use": compared.other_name(key) or ()}
    return replace(api_of(key, entry), is_compared=True)


@remembered
def telltale_words(codebase: Codebase) -> frozenset[str]:
    """The keywords and last names of all entries. Other words need not be resolved."""
    return _listed_words() | set(map(_last_word, codebase.faults.missing))


@cache
def _listed_words() -> frozenset[str]:
    return frozenset(map(_last_word, (*all_apis(), *compared.gone())))


def _last_word(key: str) -> str:
    return key.removesuffix(")").rpartition("(" if "(" in key else ".")[2]


def _holders(key: str) -> Iterator[Api]:
    """The entries for the modules around a name, nearest first."""
    while key := key.rpartition(".")[0]:
        if key in all_apis():
            yield all_apis()[key]
