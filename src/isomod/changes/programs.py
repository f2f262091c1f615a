"""Trials for a site. They are found in the old version, and then put in the new one's terms."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher

from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import Def
from isomod.changes.claims import Site
from isomod.changes.fingerprints import Fingerprints
from isomod.changes.pairing import Pairing, parts_in
from isomod.changes.parts import Kind, Part
from isomod.changes.signatures import Signature, signature_change
from isomod.results import Evidence
from isomod.rewrite import Span
from isomod.verify.inputs.entries import Entry
from isomod.verify.inputs.examples import trials_from_examples
from isomod.verify.inputs.generated import trials_from_search
from isomod.verify.inputs.tests import trials_from_tests
from isomod.verify.slicing import obstacle, units
from isomod.verify.trial import Program, Trial


class Programs:
    def __init__(self, pairing: Pairing, prints: Fingerprints) -> None:
        self._pairing, self._prints = pairing, prints

    def trials(self, site: Site, refusals: list[str], *, with_tests: bool) -> Iterator[Trial]:
        old = site.old
        if old.kind is Kind.VARIABLE:
            found = loading_trials(old.module, [old.module.top_statement(old.node)], refusals)
        else:
            entry = Entry(old.module, old.node, makes_function=not isinstance(old.node, Def))
            yield from trials_from_tests(entry) if with_tests else ()
            found = (
                trial
                for source in (trials_from_examples, trials_from_search)
                for trial in source(entry, refusals)
            )
        for trial in found:
            assert isinstance(trial.action, Program)
            program = self._still_valid(trial.action)
            if reason := self._new_obstacle(program):
                refusals.append(f"{trial.label} was not run, because {reason}")
            else:
                yield replace(trial, action=program)

    def in_new_terms(self, trial: Trial) -> Trial:
        program = trial.action
        if not isinstance(program, Program):
            return trial
        called = self._counterpart(program, program.name or "".join(program.names[:1]))
        called = called or (program.entry and self._counterpart(program, program.entry[1]))
        path = program.path
        if called and (not program.statements or not self._pairing.new.exists(path)):
            path = called.module.path
        entry = program.entry and self._counterpart(
            replace(program, path=program.entry[0]), program.entry[1]
        )
        moved = replace(
            program,
            path=path,
            statements=self._statements(program, self._pairing.new.readable(path)),
            snippets=tuple(map(self._renamed, program.snippets)),
            names=tuple(map(self._renamed, program.names)),
            name=self._renamed(program.name),
            entry=(entry.module.path, entry.name) if entry else None,
        )
        return replace(trial, action=moved, folder=path.parent)

    def _counterpart(self, program: Program, name: str) -> Part | None:
        old = parts_in(self._pairing.old, program.path).get((program.path, name, ""))
        return old and self._pairing.counterpart(old)

    def _renamed(self, code: str) -> str:
        words = {old.word: new.word for old, new in self._pairing.moves.items()}
        return re.sub(r"\w+", lambda found: words.get(found[0], found[0]), code)

    def _statements(self, program: Program, new: Module | None) -> tuple[Span, ...]:
        old = self._pairing.old.module(program.path)
        if new is None or not program.statements:
            return ()
        before, after = units(old), units(new)
        tokens = [[self._prints.of(m, unit) for unit in units(m)] for m in (old, new)]
        found: list[ast.stmt] = []
        for tag, i, j, k, m in SequenceMatcher(None, tokens[0], tokens[1], False).get_opcodes():
            for n in (n for n in range(i, j) if old.span(before[n]) in program.statements):
                found += [after[k + n - i]] if tag == "equal" else after[k:m]
        return tuple(map(new.span, dict.fromkeys(found)))

    def _still_valid(self, program: Program) -> Program:
        """Leaves out the calls that the new version is not meant to take."""
        broken = {Signature.BROKEN: set[str](), Signature.RENAMED: set[str]()}
        for part in parts_in(self._pairing.old, program.path).values():
            new = self._pairing.counterpart(part)
            change = signature_change(part, new) if new else Signature.BROKEN
            if part.kind in (Kind.FUNCTION, Kind.CLASS):
                words = broken.get(change, set())
                words.add(part.holder if part.word == "__init__" else part.word)

        def is_valid(code: str) -> bool:
            words = set(re.findall(r"\w+", code))
            has_keywords = bool(re.search(r"\w=", code))
            is_renamed = has_keywords and not words.isdisjoint(broken[Signature.RENAMED])
            return not is_renamed and words.isdisjoint(broken[Signature.BROKEN])

        return replace(
            program,
            snippets=tuple(filter(is_valid, program.snippets)),
            targets=[target for target in program.targets if is_valid(target["name"])],
        )

    def _new_obstacle(self, program: Program) -> str | None:
        if not (program.statements or program.snippets or program.targets):
            return "the functions that it calls have changed their parameters"
        moved = self.in_new_terms(Trial(Evidence.EXAMPLE, "", program, program.path)).action
        assert isinstance(moved, Program)
        if (module := self._pairing.new.readable(moved.path)) is None:
            return f"{program.path.name} is gone"
        return obstacle(module, moved)


def loading_trials(
    module: Module, statements: Sequence[ast.stmt], refusals: list[str]
) -> Iterator[Trial]:
    program = Program(path=module.path, statements=tuple(map(module.span, statements)))
    name = module.path.relative_to(module.codebase.root).as_posix()
    if reason := obstacle(module, program):
        refusals.append(f"{name} was not loaded, because {reason}")
    else:
        yield Trial(Evidence.EXAMPLE, f"loading {name}", program, module.path.parent)
