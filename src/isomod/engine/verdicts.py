"""Reuses the verdicts on a batch of rewrites, also those of a search that was cut short."""

import time
from collections.abc import Sequence
from dataclasses import replace

from isomod.engine.memory import Entry, Memory
from isomod.results import Verification
from isomod.verify.verifier import Verifier


class RememberingVerifier:
    """`key` stands for the rewrites, and for the code that they are made in."""

    def __init__(self, verifier: Verifier, memory: Memory, key: object) -> None:
        self._verifier, self._memory, self._key = verifier, memory, key
        self._is_reused = False

    def verify_each(self) -> list[Verification]:
        notes = {}
        if (known := self._memory.get(self._key)) and (reached := known.checkpoint):
            self._verifier.resume(reached)
            self._is_reused = reached.has_tried_patterns
            when = time.strftime("%Y-%m-%d %H:%M", time.localtime(known.made))
            note = f"nothing that the run of {when} read has changed, so its verdict was reused"
            settled = [number for number, found in reached.results.items() if found]
            notes = dict.fromkeys([*settled, *reached.searched], (note,))
        verdicts = self._verifier.verify_each(
            lambda now: self._memory.put(self._key, Entry(checkpoint=now))
        )
        return [replace(v, notes=(*v.notes, *notes.get(n, ()))) for n, v in enumerate(verdicts)]

    def verify_together(self, chosen: Sequence[int]) -> dict[int, Verification]:
        key = self._key, list(chosen)
        if self._is_reused and (known := self._memory.get(key)):
            return known.verdicts
        dropped = self._verifier.verify_together(chosen)
        self._memory.put(key, Entry(verdicts=dropped))
        return dropped
