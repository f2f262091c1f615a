"""Sets aside what a right refactoring is free to change, before two runs are judged."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from isomod.verify.compare import compare
from isomod.verify.runs import Leaf, Record, Run
from isomod.verify.runtime.held_code import NESTED, UNSEEN
from isomod.verify.runtime.progress import EXCEPTION

Identity = tuple[str, str, int]

_NESTED_CALL = " nested"
_FROM_CHANGED_CODE = ", called from changed code"
_HELD = "the held "
# In epsilons: inputs that differ by no more than this still make it the same call.
_SAME_INPUTS = 16
_SAYS_NOTHING = ("None", "False", "0", "''", "b''")


@dataclass
class Alignment:
    """The calls, and the outputs of calls, that are left out. `variables` are sites' numbers."""

    variables: Collection[int]
    calls: set[Identity] = field(default_factory=set)
    outputs: set[tuple[Identity, str]] = field(default_factory=set)
    notes: dict[int | None, set[str]] = field(default_factory=dict)

    def applied(self, run: Run) -> Run:
        records = []
        for record in _records(run):
            if (name := identity(record)) not in self.calls:
                is_variable = record.owner in self.variables
                outputs = {
                    path: {**leaf, "is_telling": True} if _tells(path, leaf, is_variable) else leaf
                    for path, leaf in record.outputs.items()
                    if (name, path) not in self.outputs
                }
                # A report shows the first few, and an object's many attributes say the least.
                inputs = sorted(record.inputs.items(), key=lambda item: item[0].startswith("self."))
                records.append(replace(record, inputs=dict(inputs), outputs=outputs))
        return replace(run, records=records)

    def note(self, record: Record, text: str) -> None:
        self.notes.setdefault(record.owner, set()).add(text)


def align(
    before: Run,
    after: Run,
    *,
    variables: Collection[int],
    own_attributes: Collection[str],
    callers_may_differ: bool,
    with_driver: bool,
) -> Alignment:
    """Changed code may always call a site differently, and any code may if `callers_may_differ`.

    `own_attributes` are those that only one of the versions knows. The driver's own records belong
    to no one site.
    """
    found = Alignment(variables)
    olds, news = ({identity(r): r for r in _records(run)} for run in (before, after))
    invalid = {r.episode for r in olds.values() if r.key == "call" and _is_library_error(r)}
    for name, record in {**news, **olds}.items():
        old, new = olds.get(name), news.get(name)
        is_free = callers_may_differ or record.episode.endswith(_FROM_CHANGED_CODE)
        if record.episode.removesuffix(_FROM_CHANGED_CODE) in invalid:
            found.calls.add(name)
            found.note(record, "made-up calls on which the old code fails were left out")
        elif record.owner is None and not with_driver:
            found.calls.add(name)
        elif is_free and not (old and new and _is_same_call(old, new, before)):
            found.calls.add(name)
            found.note(record, "calls that other changes gave other inputs were left out")
        elif old and new:
            found.outputs |= {(name, path) for path in _incidental(old, new, own_attributes)}
    return found


def identity(record: Record) -> Identity:
    return record.key, record.episode, record.run


def lines_by_call(run: Run) -> dict[Identity, set[int]]:
    found: dict[Identity, set[int]] = {}
    for fact in run.facts:
        if fact.startswith("ran "):
            key, episode, number, line = json.loads(fact.removeprefix("ran "))
            found.setdefault((*_filed(key, episode), number), set()).add(line)
    return found


def unseen_object(record: Record) -> str | None:
    paths = (path for path, leaf in record.outputs.items() if leaf.get("text") == repr(UNSEEN))
    return next((path.removeprefix(_HELD) for path in paths), None)


def _filed(key: str, episode: str) -> tuple[str, str]:
    is_nested = key.endswith(_NESTED_CALL)
    return key.removesuffix(_NESTED_CALL), episode + _FROM_CHANGED_CODE * is_nested


def _records(run: Run) -> Iterator[Record]:
    for record in run.records:
        key, episode = _filed(record.key, record.episode)
        yield replace(record, key=key, episode=episode)


def _is_library_error(record: Record) -> bool:
    """The runtime keeps the message only of an exception that the project's own code raised."""
    return bool(record.error) and "(" not in record.outputs[EXCEPTION]["text"]


def _is_same_call(old: Record, new: Record, run: Run) -> bool:
    bare = (replace(r, outputs={}, process=0, traced=False, error=None) for r in (old, new))
    sides = (replace(run, records=[record]) for record in bare)
    differences = compare(next(sides), next(sides), [old.owner or 0]).differences
    return old.traced == new.traced and all(d.is_within(_SAME_INPUTS) for d in differences)


def _incidental(old: Record, new: Record, own_attributes: Collection[str]) -> Iterator[str]:
    """A nested function shows in its calls, and a new attribute in the code that reads it."""
    nested = [
        path
        for record in (old, new)
        for path, leaf in record.outputs.items()
        if leaf.get("text") == repr(NESTED)
    ]
    for path in {**old.outputs, **new.outputs}:
        is_one_sided = (path in old.outputs) != (path in new.outputs)
        is_attribute = not set(re.findall(r"\.(\w+)", path)).isdisjoint(own_attributes)
        if path in nested or (is_one_sided and (is_attribute or path.startswith(tuple(nested)))):
            yield path


def _tells(path: str, leaf: Leaf, is_variable: bool) -> bool:
    """Any value says all about a variable. A function may give text or a flag, and no number."""
    is_result = "literal" in leaf and not path.startswith(_HELD) and not path.endswith(".keys()")
    return is_variable or (is_result and leaf["text"] not in _SAYS_NOTHING)
