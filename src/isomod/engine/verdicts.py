"""Reuses the verdicts on a batch of rewrites."""

import time
from collections.abc import Sequence
from dataclasses import replace

from isomod.engine.memory import Entry, Memory
from isomod.engine.rounds import BatchVerifier
from isomod.results import Verdict, Verification


class RememberingVerifier:
    """`key` stands for the rewrites, and for the code that they are made in."""

    def __init__(self, verifier: BatchVerifier, memory: Memory, key: object) -> None:
        self._verifier, self._memory, self._key = verifier, memory, key
        self._reused: dict[int, Verification] = {}

    def verify_each(self) -> list[Verification]:
        if known := self._memory.get(self._key):
            self._reused = known.verdicts
            when = time.strftime("%Y-%m-%d %H:%M", time.localtime(known.made))
            note = f"nothing that the run of {when} read has changed, so its verdict was reused"
            return [replace(v, notes=(*v.notes, note)) for v in known.verdicts.values()]
        verdicts = self._verifier.verify_each()
        self._memory.put(self._key, Entry(verdicts=dict(enumerate(verdicts))))
        return verdicts

    def verify_together(self, chosen: Sequence[int]) -> dict[int, Verification]:
        key = self._key, list(chosen)
        failed = {}
        if self._reused:
            if known := self._memory.get(key):
                return known.verdicts
            # Another choice must be run as a set, which needs each rewrite's own run first.
            again = self._verifier.verify_each()
            failed = {n: again[n] for n in chosen if _is_worse(again[n], self._reused[n])}
            self._reused = {}
        dropped = failed | self._verifier.verify_together([n for n in chosen if n not in failed])
        self._memory.put(key, Entry(verdicts=dropped))
        return dropped


def _is_worse(new: Verification, old: Verification) -> bool:
    return new.verdict is Verdict.DIFFERS or (old.passed and not new.passed)
