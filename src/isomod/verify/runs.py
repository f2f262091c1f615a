"""What one run of a trial left behind."""

import base64
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isomod.verify.confinement.hints import permission_hint
from isomod.verify.interpreter import last_error
from isomod.verify.process import Ending, Exit

# As `runtime/snapshot.py` writes it: an array if it has "data", else a "text".
Leaf = dict[str, Any]

_END_OF_OUTPUT = 2_000


@dataclass(frozen=True, kw_only=True)
class Record:
    """One run of one region. A traced record holds the enclosing transformation's result."""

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
    def place(self) -> str:
        return (
            ", ".join(filter(None, [self.episode, f"run {self.run}" if self.run > 1 else ""]))
            or "run 1"
        )


@dataclass
class Run:
    exit: Exit
    changed: dict[int, dict[str, str]]
    records: list[Record] = field(default_factory=list)
    facts: set[str] = field(default_factory=set)
    messages: dict[str, dict[str, Any]] = field(default_factory=dict)

    @classmethod
    def load(cls, folder: Path, exit: Exit, changed: dict[int, dict[str, str]]) -> "Run":
        run, process = cls(exit, changed), 0
        for file in sorted(folder.glob("*.jsonl")):
            earlier = len(run.records)
            # A process that was stopped may have left half a line.
            for line in file.read_text(encoding="utf-8").split("\n")[:-1]:
                entry = json.loads(line)
                kind = entry.pop("kind")
                if kind == "record":
                    run.records.append(Record(process=process, **entry))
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
        if self.exit.ending is Ending.TIMED_OUT:
            return "did not finish within the time limit"
        if self.exit.ending is Ending.OUT_OF_MEMORY:
            return "ran out of memory"
        if self.exit.ending is Ending.STOPPED or self.exit.status == 0:
            return None
        if self.exit.status < 0 or self.exit.status > 128:
            return f"was killed by signal {abs(self.exit.status) % 128}"
        hint = permission_hint(self.exit, self.exit.output[-_END_OF_OUTPUT:])
        return f"failed with `{last_error(self.exit.output)}`{hint}"

    @property
    def failure(self) -> str | None:
        """The first error that the driver caught in an example or a made-up call, quoted."""
        message = self.messages.get("failure", {}).get("message")
        return f"`{message}`{permission_hint(self.exit, message)}" if message else None


def values_of(leaf: Leaf) -> NDArray[Any]:
    return np.frombuffer(base64.b64decode(leaf["data"]), dtype=np.dtype(leaf["stored_as"]))


def type_of(leaf: Leaf) -> str:
    return f"{leaf['dtype']}[{','.join(map(str, leaf['shape']))}]"
