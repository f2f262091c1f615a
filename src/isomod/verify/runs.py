"""What one run of a trial left behind."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from isomod.verify.confinement.hints import permission_hint
from isomod.verify.interpreter import last_error
from isomod.verify.process import Ending, Exit
from isomod.verify.runtime.progress import Variation

# As `runtime/snapshot.py` writes it: an array if it has "data", else a "text".
Leaf = dict[str, Any]

_END_OF_OUTPUT = 2_000


@dataclass(frozen=True, kw_only=True)
class Record:
    """The inputs and outputs of one run of a region, or the sums over `tallied` runs.

    A traced record holds the enclosing transformation's result. A replay repeats a command's call.
    """

    key: str
    episode: str
    run: int
    process: int
    inputs: dict[str, Leaf]
    outputs: dict[str, Leaf]
    frozen: dict[str, str] = field(default_factory=dict)
    loop: int = 0
    devices: int = 0
    seconds: float = 0.0
    compilations: int = 0
    traced: bool = False
    tallied: int = 0
    variation: Variation | None = None
    is_replay: bool = False
    witness: str | None = None
    error: str | None = None
    # What probes inside the region had to say of this run.
    marks: list[str] = field(default_factory=list)

    @property
    def identity(self) -> tuple[int, str, str, int]:
        return self.process, self.key, self.episode, self.run

    @property
    def owner(self) -> int | None:
        """The rewrite's number, or None for a call that the driver made on behalf of them all."""
        number, is_region, _ = self.key.partition("/")
        return int(number) if is_region else None

    @property
    def may_be_unpaired(self) -> bool:
        """Whether the other side may lack this record, as when a rewrite traces less often."""
        return self.traced or self.is_replay or bool(self.tallied)

    @property
    def place(self) -> str:
        last = self.run + self.tallied - 1
        runs = f"runs {self.run} to {last}" if self.tallied else f"run {self.run}"
        return ", ".join(filter(None, [self.episode, runs if self.run > 1 else ""])) or runs


@dataclass
class Run:
    exit: Exit
    changed: dict[int, dict[str, str]]
    records: list[Record] = field(default_factory=list)
    facts: set[str] = field(default_factory=set)
    messages: dict[str, dict[str, Any]] = field(default_factory=dict)

    @classmethod
    def load(
        cls, folder: Path, store: Path, exit: Exit, changed: dict[int, dict[str, str]]
    ) -> "Run":
        """Large arrays move to `store`, since the next run clears `folder`."""
        run, process = cls(exit, changed), 0
        store.mkdir(exist_ok=True)
        for file in folder.glob("*.values"):
            file.replace(store / file.name)
        for file in sorted(folder.glob("*.jsonl")):
            earlier = len(run.records)
            # A process that was stopped may have left half a line.
            for line in file.read_text(encoding="utf-8").split("\n")[:-1]:
                entry = json.loads(line)
                kind = entry.pop("kind")
                if kind == "record":
                    run.records.append(_record(entry, process, store))
                elif kind == "fact":
                    run.facts.add(entry["fact"])
                else:
                    run.messages.setdefault(kind, entry)
            process += len(run.records) > earlier
        return run

    @property
    def is_whole(self) -> bool:
        return self.exit.ending is Ending.EXITED and "cut short" not in self.facts

    @property
    def trouble(self) -> str | None:
        """How the run went wrong, in words that follow its name."""
        return trouble_of(self.exit)

    @property
    def failure(self) -> str | None:
        """The first error that the driver caught in an example or a made-up call, quoted."""
        message = self.messages.get("failure", {}).get("message")
        return f"`{message}`{permission_hint(self.exit, message)}" if message else None


def trouble_of(exit: Exit) -> str | None:
    if exit.ending is Ending.TIMED_OUT:
        return "did not finish within the time limit"
    if exit.ending is Ending.OUT_OF_MEMORY:
        return "ran out of memory"
    if exit.ending is Ending.STOPPED or exit.status == 0:
        return None
    if exit.status < 0 or exit.status > 128:
        return f"was killed by signal {abs(exit.status) % 128}"
    hint = permission_hint(exit, exit.output[-_END_OF_OUTPUT:])
    return f"failed with `{last_error(exit.output)}`{hint}"


def error_of(exit: Exit, original: Exit | None = None) -> str | None:
    """Like `trouble_of`, but the time limit is no error unless the original finished within it."""
    had_finished = original and original.ending is Ending.EXITED and not original.status
    return None if exit.ending is Ending.TIMED_OUT and not had_finished else trouble_of(exit)


def _record(entry: dict[str, Any], process: int, store: Path) -> Record:
    for leaf in (*entry["inputs"].values(), *entry["outputs"].values()):
        if "file" in leaf:
            leaf["file"] = str(store / Path(leaf["file"]).name)
    variation = entry.pop("variation", None)
    return Record(process=process, variation=variation and Variation(variation), **entry)


def type_of(leaf: Leaf) -> str:
    return f"{leaf['dtype']}[{','.join(map(str, leaf['shape']))}]"
