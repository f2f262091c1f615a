"""Runs a whole project on abstract values, and keeps what each expression was seen to hold."""

import ast
from collections import Counter, defaultdict, deque
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import reduce

from isomod.analysis.interpret import Condition
from isomod.analysis.model.codebase import Codebase, remembered
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.syntax import FunctionNode, body_of
from isomod.analysis.values import calls, classes, expressions
from isomod.analysis.values.domain import (
    ANY_ARGUMENTS,
    NONE,
    OUTER,
    UNKNOWN,
    Arguments,
    Bound,
    Callable,
    Closure,
    Cls,
    Data,
    Object,
    Transformed,
    Value,
    bounded,
    join,
    parts,
)
from isomod.analysis.values.doubts import Doubt
from isomod.analysis.values.frames import Edge, Frame, Trace, merged
from isomod.analysis.values.signatures import parameter_values, signature_of
from isomod.analysis.values.statements import Statements

# The fields of a `Fact`, which is too slow to build for each expression that is run.
Record = tuple[Value, Trace | None, Frame, tuple[Condition, ...]]

# How often one function is run with different arguments, under a trace and outside one.
_MAX_RUNS = 12
_MAX_STACK = 24


@dataclass(frozen=True)
class Outcome:
    """`receiver` is the first parameter as the function leaves it."""

    result: Value = UNKNOWN
    receiver: Value | None = None


class Program:
    """Code is run from its callers where they are in sight, and otherwise on unknown arguments."""

    evaluate = staticmethod(expressions.evaluate)
    call = staticmethod(calls.call)
    statements = Statements

    def __init__(self) -> None:
        self.seen: dict[ast.AST, list[Record]] = defaultdict(list)
        self.traced: set[ast.AST] = set()
        self.imports: dict[ast.alias, Value] = {}
        self.callees: dict[ast.AST, list[Edge]] = defaultdict(list)
        self.callers: dict[ast.AST, list[Edge]] = defaultdict(list)
        self._assumed_call: ast.AST | None = None
        self._tops: dict[Module, Frame] = {}
        self._outcomes: dict[Hashable, Outcome] = {}
        self._doubted: set[Hashable] = set()
        self._runs: Counter[tuple[ast.AST, bool]] = Counter()
        self._stack: list[ast.AST] = []
        self.covered: set[Module] = set()
        self._closures: dict[Module, deque[Closure]] = defaultdict(deque)
        self._wrappers: dict[Module, deque[tuple[Transformed, Cls | None]]] = defaultdict(deque)
        self._called: set[Hashable] = set()

    def cover(self, modules: list[Module]) -> None:
        """Runs all the code of these modules. A wrapper that nothing calls is called last."""
        modules = [module for module in modules if module not in self.covered]
        self.covered.update(modules)
        for module in modules:
            self.top_frame(module)
        while any(self._closures[module] or self._wrappers[module] for module in modules):
            for module in modules:
                while self._closures[module]:
                    self._run_unseen(self._closures[module].popleft())
            for module in modules:
                # The last one made is the outermost, and its call may be the others' too.
                while self._wrappers[module]:
                    self._call_unseen(*self._wrappers[module].pop())

    def top_frame(self, module: Module) -> Frame:
        if module not in self._tops:
            self._tops[module] = Frame(self, module, module.scopes.top, None, None)
            self._execute(self._tops[module], module.tree)
        return self._tops[module]

    def shared(self, module: Module) -> frozenset[str]:
        return _declared_names(module)

    def defined(self, closure: Closure) -> None:
        self._closures[closure.function.module].append(closure)

    def defined_class(self, cls: Cls) -> None:
        """A compiled method of a base class traces the methods that a subclass supplies."""
        for ancestor in cls.ancestors:
            for (_, name), value in ancestor.frame.variables.items():
                if isinstance(value, Transformed) and classes.member(cls.lineage, name) is value:
                    self._wrappers[cls.frame.module].append((value, cls))

    def wrapped(self, wrapper: Transformed) -> None:
        self._wrappers[wrapper.module].append((wrapper, None))

    def was_called(self, wrapper: Transformed) -> None:
        self._called.add(_identity(wrapper))

    def note_call(self, caller: Frame, site: ast.expr, function: Function) -> None:
        if site is not self._assumed_call:
            edge = Edge(caller.module, site, function, caller.trace)
            self.callees[site].append(edge)
            self.callers[function.node].append(edge)

    def run(self, caller: Frame | None, closure: Closure, given: Arguments) -> Outcome:
        function, trace = closure.function, caller.trace if caller else None
        # How a test calls a function says nothing of how the product does.
        is_from_test = caller and caller.module.is_test and not function.module.is_test
        if is_from_test:
            trace, given = None, _any_call(closure)
        elif trace is None and not _is_worth_following(closure, given):
            given = _any_call(closure)
        depth = len(trace.chain) if trace else 0
        doubts = caller.doubts() if caller and trace else ()
        key = (closure, given, trace and (trace.level, depth, trace.chain[-1].by))
        # A run that is only possible is repeated once a certain route to it turns up.
        if key not in self._outcomes or (key in self._doubted and not doubts):
            count = (function.node, trace is None)
            is_spent = self._runs[count] >= _MAX_RUNS and (trace or given != _any_call(closure))
            if is_spent or function.node in self._stack or len(self._stack) > _MAX_STACK:
                return self._outcomes.get(key, Outcome())
            self._runs[count] += key not in self._outcomes
            (self._doubted.add if doubts else self._doubted.discard)(key)
            self._outcomes[key] = self._enter(closure, given, trace, doubts)
        return self._outcomes[key]

    def _enter(
        self, closure: Closure, given: Arguments, trace: Trace | None, doubts: tuple[Doubt, ...]
    ) -> Outcome:
        function, scope = closure.function, closure.function.scope
        trace = trace and replace(trace, path=(*trace.path, function))
        frame = Frame(self, function.module, scope, closure.frame, trace, inherited_doubts=doubts)
        depth = frame.depth
        for parameter, value in parameter_values(closure, given, depth).items():
            value = classes.as_annotated(closure.frame, value, parameter.annotation, depth)
            frame.variables[scope, parameter.arg] = frame.note(parameter, value)
        self._execute(frame, function.node)
        if not frame.exits:
            return Outcome()
        frame.variables = merged([variables for _, variables in frame.exits])
        result = bounded(reduce(join, (value for value, _ in frame.exits)))
        frame.exits.clear()
        is_stub = result == NONE and closure.frame.cls is not None
        return Outcome(UNKNOWN if is_stub else result, next(iter(frame.variables.values()), None))

    def _execute(self, frame: Frame, node: ast.Module | FunctionNode) -> None:
        self._stack.append(node)
        try:
            if frame.statements.run(node.body if isinstance(node, ast.Module) else body_of(node)):
                frame.statements.leave(None)
        except RecursionError:
            frame.exits.clear()  # Generated code can nest deeper than Python's stack.
        finally:
            self._stack.pop()

    def _run_unseen(self, closure: Closure) -> None:
        node = closure.function.node
        is_local = closure.function.module.function(node) is not None and not closure.frame.cls
        if not (is_local and (self._runs[node, True] or self._runs[node, False])):
            if not self._runs[node, True] or closure.frame.parent is None or closure.frame.cls:
                self.run(None, closure, _any_call(closure))

    def _call_unseen(self, wrapper: Transformed, subclass: Cls | None) -> None:
        signature = signature_of(wrapper)
        if subclass is None and _identity(wrapper) in self._called:
            return
        callee: Value = wrapper
        if signature and signature.function.receiver and signature.closure.frame.cls:
            if signature.positional[:1] == (signature.function.receiver.arg,):
                receiver = Object(subclass or signature.closure.frame.cls)
                callee = Bound(wrapper, Arguments((receiver,)))
        frame = Frame(self, wrapper.module, wrapper.module.scopes.top, None, None)
        self._assumed_call = wrapper.site
        self.call(frame, callee, ANY_ARGUMENTS, wrapper.site)
        self._assumed_call = None


@remembered
def program_of(codebase: Codebase) -> Program:
    program, modules = Program(), filter(None, map(codebase.readable, codebase.checked))
    program.cover([module for module in modules if not module.is_test])
    return program


def program_for(module: Module) -> Program:
    program = program_of(module.codebase)
    if module not in program.covered:
        program.cover([module])
    return program


def _identity(wrapper: Transformed) -> Hashable:
    signature = signature_of(wrapper)
    return wrapper.site, signature and signature.function


def _any_call(closure: Closure) -> Arguments:
    function, cls = closure.function, closure.frame.cls
    if cls is None or function.receiver is None:
        return ANY_ARGUMENTS
    return Arguments((cls if function.receiver.arg == "cls" else Object(cls),), (), OUTER, True)


def _is_worth_following(closure: Closure, given: Arguments) -> bool:
    """Outside a trace, only functions, objects and JAX data tell more than any call would."""
    values = given.values
    if closure.frame.cls and values and values[0] == Object(closure.frame.cls):
        values = values[1:]
    while values:
        value = values.pop()
        if isinstance(value, Callable | Data | Object | Cls):
            return True
        values += parts(value)
    return False


@remembered
def _declared_names(module: Module) -> frozenset[str]:
    """Variables that some function declares `global` or `nonlocal`."""
    return frozenset(name for s in module.scopes.opened_by.values() for name in s.declared)
