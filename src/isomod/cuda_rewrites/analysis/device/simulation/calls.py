"""Runs calls and assembly: the project's own functions, barriers, atomics and copies."""

from __future__ import annotations

import re
from collections import ChainMap
from dataclasses import replace

import numpy as np
from tree_sitter import Node

from isomod.cuda_rewrites.analysis.device.barriers import Sync, sync_of
from isomod.cuda_rewrites.analysis.device.calls import callees
from isomod.cuda_rewrites.analysis.device.declarations import declared
from isomod.cuda_rewrites.analysis.device.frames import group_of
from isomod.cuda_rewrites.analysis.device.simulation.lanes import (
    Lanes,
    Pointer,
    Unknown,
    combined,
    spread,
)
from isomod.cuda_rewrites.analysis.device.simulation.ledger import WARP, Use
from isomod.cuda_rewrites.analysis.device.simulation.machine import Memory, Place, Variable
from isomod.cuda_rewrites.analysis.device.simulation.statements import Statements
from isomod.cuda_rewrites.analysis.device.syntax import called_name, part, receiver, text
from isomod.cuda_rewrites.analysis.functions import Function
from isomod.cuda_rewrites.analysis.variables import arguments_of
from isomod.cuda_rewrites.reading.unit import walk

_DEEPEST_CALL = 4
_CAST = re.compile(
    r"(?:(?:static|reinterpret|const)_cast ?<(.*)>"
    r"|\(?((?:std::)?(?:u?int\d*(?:_t)?|size_t|unsigned|long|bool|float|double|half))\)?)"
)
# These compute a value from their arguments, and do nothing else.
_COMPUTING = re.compile(
    r"__(?!syncthreads|pipeline|builtin_amdgcn_s_barrier)\w+|make_\w+|printf|\w*assert|is(nan|inf|finite)"
    r"|(f?abs|f?min|f?max|r?sqrt|exp|log|pow|fma|a?(sin|cos|tan)h?|erf|floor|ceil|round|rint)\w{0,3}"
    r"|[A-Z]\w?|\w+_t|lowest|infinity|quiet_NaN|epsilon"
)
_UNORDERED_LOAD = re.compile(r"Block(Load|Store)\b(?![^;]*TRANSPOSE)")


class Block(Statements):
    depth = 0

    def call(self, node: Node) -> Lanes:
        function, name, given = self.frame.function, called_name(node), arguments_of(node)
        assert function
        if (cast := _CAST.fullmatch(text(part(node, "function")))) and len(given) == 1:
            if cast[1] and cast[1].rstrip().endswith("&"):
                return self.load(self.place(node), node)
            return self.cast(self.evaluate(given[0]), cast[1] or cast[2])
        if (found := self._built_in(node, name, given)) is not None:
            return found
        if self._is_collective(node) or self._is_copy_step(node, name, given):
            return Unknown.DATA
        if (found := self._own(function, node, name, given)) is not None:
            return found
        return self._unseen(function, node, name, given)

    def assembly(self, node: Node) -> None:
        assert self.frame.function
        code = text(node)
        inputs = (n for n in walk(node) if n.type == "gnu_asm_input_operand")
        given = [self.evaluate(part(operand, "value")) for operand in inputs]
        for output in (n for n in walk(node) if n.type == "gnu_asm_output_operand"):
            held = self.ranks % WARP if "%laneid" in code else Unknown.OPAQUE
            self.store(self.place(part(output, "value")), held, output)
        if found := re.search(r"cp\.async\.(c[ag]\.shared|commit_group|wait_group|wait_all)", code):
            written = re.search(r"(?:\], ?|wait_group )(%?)(\d+)", code)
            amounts = given[int(written[2]) :] if written and written[1] else []
            amount = next(iter(amounts), int(written[2]) if written else Unknown.OPAQUE)
            step = {"co": "commit", "ca": "copy", "cg": "copy"}.get(found[1][:2], found[1])
            is_plain = "@" not in code
            self._copy_step(node, step, next(iter(given), 0) if is_plain else 0, amount)
        elif sync_of(self.frame.function, node) is Sync.BLOCK:
            self.ledger.barrier()
        elif sync_of(self.frame.function, node) is Sync.SOME or "async" in code:
            self.ledger.lose_track()

    def _built_in(self, node: Node, name: str, given: list[Node]) -> Lanes | None:
        assert self.frame.function
        if (group := receiver(node)) and not self.is_in_macro and name != "sync":
            is_query = re.search(r"rank|size|num_threads", name)
            return self.fixed(node) if is_query and group_of(self.frame.function, group) else None
        if name in ("min", "max", "umin", "umax") and len(given) == 2:
            return combined(name[-3:], *map(self.evaluate, given))
        if name == "__cvta_generic_to_shared" and given:
            return self.cast(self.evaluate(given[0]), "char*")
        if re.fullmatch(r"atomic[A-Z]\w*", name) and given:
            target, *_ = map(self.evaluate, given)
            if isinstance(target, Pointer):
                self.touch(target, given[0], Use.ATOMIC)
            return Unknown.OPAQUE
        if re.fullmatch(r"__(all|any)(_sync)?|__syncthreads_(and|or)", name):
            spread(*map(self.evaluate, given))
            if name.startswith("__syncthreads"):
                self.ledger.barrier()
            # Every warp may well vote alike.
            return Unknown.UNIFORM
        if name in ("__shfl_sync", "__shfl") and 2 <= len(given) <= 3:
            *_, held, lane = map(self.evaluate, given)
            if isinstance(held, np.ndarray) and type(lane) is int and not len(held) % WARP:
                return held[self.ranks // WARP * WARP + lane % WARP]
            return held if isinstance(held, Unknown) else spread(held)
        return self.ranks % WARP if name in ("__lane_id", "LaneId") else None

    def _is_collective(self, node: Node) -> bool:
        """Such as `BlockScan(storage).InclusiveSum(...)` of CUB."""
        made = receiver(node)
        if made is None or made.type != "call_expression" or len(arguments_of(made)) != 1:
            return False
        alias, code = re.escape(called_name(made)), self.frame.file.code
        defined = re.findall(rf"using {alias} *=([^;]*);|typedef([^;]*)\b{alias} *;", code)
        kinds = ["".join(found) for found in defined] or [text(made)]
        if not all(re.search(r"\bBlock[A-Z]", kind) for kind in kinds):
            return False
        storage = self.place(arguments_of(made)[0])
        self._hand_over(arguments_of(node), may_change=True)
        is_sure = self.active.all() and not self.is_unsure
        if isinstance(storage, Memory) and is_sure and not any(map(_UNORDERED_LOAD.search, kinds)):
            self.ledger.collective(storage.address, self.entry or node)
        else:
            self.ledger.lose_track()
        return True

    def _is_copy_step(self, node: Node, name: str, given: list[Node]) -> bool:
        if name == "__pipeline_memcpy_async" and given[2:]:
            self._copy_step(node, "copy", self.evaluate(given[0]), self.evaluate(given[2]))
        elif name == "memcpy_async" and given[3:]:
            held = list(map(self.evaluate, given))
            shared = [n for n, h in enumerate(held[:2]) if isinstance(h, Pointer)]
            if shared and len(held) > shared[0] + 2:
                self._copy_step(node, "copy", held[shared[0]], held[shared[0] + 2])
        elif name in ("__pipeline_commit", "producer_commit"):
            self._copy_step(node, "commit")
        elif name == "__pipeline_wait_prior" and given:
            self._copy_step(node, "wait_group", amount=self.evaluate(given[0]))
        elif name in ("consumer_wait", "consumer_release", "producer_acquire"):
            self._copy_step(node, name)
        else:
            return False
        return True

    def _copy_step(self, node: Node, step: str, target: Lanes = 0, amount: Lanes = 0) -> None:
        ledger, at = self.ledger, self.entry or node
        if step == "copy":
            if isinstance(target, Pointer) and type(amount) is int and not self.is_unsure:
                if target.buffer.is_shared:
                    ledger.start_copy(replace(target, size=min(amount, 16)), self.active, at)
        elif step == "commit":
            ledger.commit()
        elif self.is_unsure or type(amount) is not int:
            ledger.lose_track()
        elif step == "consumer_wait":
            ledger.wait_for_stage()
        elif step == "consumer_release":
            ledger.release_stage(at)
        elif step.startswith("wait"):
            ledger.wait(amount if step == "wait_group" else None)

    def _own(self, function: Function, node: Node, name: str, given: list[Node]) -> Lanes | None:
        """A lambda, a macro or a function of the project."""
        if receiver(node) or self.depth >= _DEEPEST_CALL:
            return None
        if isinstance(held := self.names.get(name), Variable) and held.closure:
            head = part(part(held.closure, "declarator"), "parameters")
            names = self.names.new_child(self._passed(head.named_children if head else [], given))
            return self._enter(part(held.closure, "body"), names)
        macros = {m for m in self.frame.file.macros.get(name, ()) if m.parameters is not None}
        if len(macros) == 1 and not re.search(r"[;{#]", (macro := macros.pop()).body):
            places = dict(zip(macro.parameters or (), map(self.place, given), strict=False))
            self.depth += 1
            found = self.expanded(node, macro.body, places)
            self.depth -= 1
            return None if found is None else self.load(found, node)
        found_callees = [] if self.is_in_macro or name in self.names else callees(function, node)
        if len(found_callees) != 1 or (callee := found_callees[0]).body.has_error:
            return None
        if (
            callee.is_member
            and "static" not in callee.unit.code[callee.start : callee.body.start_byte]
        ):
            return None
        names, before = ChainMap(self._passed(callee.parameters, given)), (self.frame, self.entry)
        self.frame = self.frame.entering(callee, node)
        if callee.unit.file is not function.unit.file:
            self.entry = self.entry or node
        result = self._enter(callee.body, names)
        self.frame, self.entry = before
        return result

    def _passed(self, parameters: list[Node], given: list[Node]) -> dict[str, Place]:
        pairs = zip(parameters, [*given, *[None] * len(parameters)], strict=False)
        return {
            declaration.name: self.bound(declaration, argument or declaration.initial)
            for parameter, argument in pairs
            for declaration in declared(parameter)
        }

    def _enter(self, body: Node | None, names: ChainMap[str, Place]) -> Lanes:
        before, returned = (self.names, self.exits, self.active), self.new_exit()
        self.names, self.exits = names, {"return": returned}
        self.depth += 1
        self.run(body)
        self.depth -= 1
        self.names, self.exits, self.active = before
        return Unknown.OPAQUE if returned.value is None else returned.value

    def _unseen(self, function: Function, node: Node, name: str, given: list[Node]) -> Lanes:
        sync = sync_of(function, node) if not self.is_in_macro else None
        sync = Sync.BLOCK if name == "__syncthreads" else sync
        is_computing = bool(_COMPUTING.fullmatch(name)) and not receiver(node)
        macros = self.frame.file.macros.get(name, ())
        known = [] if self.is_in_macro else callees(function, node)
        bodies = " ".join([*(text(found.body) for found in known), *(m.body for m in macros)])
        by_reference = any("&" in text(p) for found in known for p in found.parameters)
        may_change = not is_computing and (by_reference or not known)
        held = self._hand_over(given, may_change=may_change and sync is None)
        if sync is Sync.BLOCK and not known:
            self.ledger.barrier()
        elif (
            sync in (Sync.BLOCK, Sync.SOME)
            or re.search(r"wait|commit|async", bodies)
            or not (sync or is_computing or known or macros or self._is_plain(node))
        ):
            self.ledger.lose_track()
        if receiver(node) or name.startswith(("__ballot", "__match", "__activemask")):
            return Unknown.OPAQUE
        is_pure = is_computing or (
            bool(known) and "threadIdx" not in bodies and "asm" not in bodies
        )
        return held if is_pure or held is Unknown.DATA else Unknown.OPAQUE

    def _is_plain(self, node: Node) -> bool:
        """A value from values, such as a conversion. A collective would be given storage."""
        given, statement = arguments_of(node), node.parent
        is_value = statement is not None and statement.type != "expression_statement"
        is_collective = re.search(
            r"(?i)block|reduce|scan|sync|sum|wait", text(part(node, "function"))
        )
        return is_value and len(given) == 1 and not is_collective

    def _hand_over(self, given: list[Node], *, may_change: bool) -> Unknown:
        held = []
        for argument in given:
            place = self.place(argument)
            # A reference to shared memory need not be a read of it.
            is_lent = may_change and isinstance(place, Memory)
            held.append(Unknown.DATA if is_lent else self.load(place, argument))
            if may_change and isinstance(place, Variable) and place.is_floating:
                place.value = Unknown.DATA
            elif may_change and isinstance(place, Variable) and self._is_changeable(argument):
                place.value = Unknown.OPAQUE
        return spread(*held)

    def _is_changeable(self, argument: Node) -> bool:
        variable = None if self.is_in_macro else self.frame.variable(argument)
        return variable is not None and not variable.says(r"\bconst(expr)?\b|\*|\[")
