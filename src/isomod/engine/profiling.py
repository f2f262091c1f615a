"""Runs each command once, and says where it lost time: at findings, and at other lines."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from isomod.analysis.model.codebase import Codebase
from isomod.analysis.observed.charges import Charge, charges
from isomod.analysis.observed.costs import Place, by_expense, loss_of, measurements
from isomod.analysis.observed.questions import statement_at
from isomod.analysis.observed.records import Line, Measurement
from isomod.engine.checking import finding, matches
from isomod.engine.commands import launcher_of, settle_target
from isomod.engine.rules import Rule, expenses_of
from isomod.engine.whole_runs import WholeRuns
from isomod.project.scratch import scratch_folder
from isomod.project.suppression import is_silenced, suppressions
from isomod.results import Expense, FileError, Finding, Profile, Severity
from isomod.verify.interpreter import find_interpreter

# In the place of a rule's name, on a finding that no rule has made.
COSTLY_LINE = "costly-line"
_LEAST_SHARE, _LEAST_SECONDS = 0.05, 0.05
# People profile a shortened run, where start-up makes all that repeats look small.
_LEAST_SHARE_OF_FINDING = 0.01
# What each expense means at a line, and what to do about it.
_REMARKS = {
    Expense.RECOMPILATION: (
        "this line compiles the same code again and again",
        "Make the function once, and keep its shapes and static arguments the same.",
    ),
    Expense.EAGER_DISPATCH: (
        "this line sends operations to the device one at a time",
        "Put the work that repeats under `jax.jit`, or do it for a whole array at once.",
    ),
    Expense.WAITS: (
        "this line keeps fetching values from the device",
        "Fetch them together with `jax.device_get`, or compute with them on the device.",
    ),
    Expense.UNROLLING: (
        "this line is traced and compiled once for each pass of a Python loop",
        "Write the loop with `jax.lax.scan` or `jax.vmap`.",
    ),
    Expense.PYTHON: (
        "this line spends its time outside JAX",
        "Do the work once, or with array operations, if it repeats.",
    ),
}


def observed_projects(
    projects: Sequence[Codebase], progress: Callable[[str], None] = lambda _: None
) -> list[Codebase]:
    runs, observed = WholeRuns(progress), []
    with scratch_folder() as folder:
        for project in projects:
            python = find_interpreter(project.root, project.settings)
            settle_target(project, python)
            launcher = launcher_of(project, python, folder)
            commands = project.settings.run
            observed.append(project.observed([runs.observation(launcher, c, {}) for c in commands]))
    return observed


def profiles(codebase: Codebase) -> Iterator[Profile]:
    for run in measurements(codebase):
        yield Profile(
            command=run.command,
            error=run.error,
            is_whole=run.is_whole,
            seconds=run.seconds,
            device=run.device,
            compilations=sum(found.count for found in run.compilations),
            peak_bytes=run.peak_device_bytes or run.peak_bytes,
            expenses=by_expense(charges(codebase, run.command)),
        )


def costly_findings(
    codebase: Codebase, rules: Sequence[Rule], errors: list[FileError]
) -> list[Finding]:
    """Those of the rules that a run can charge, and the lines that none of them explains."""
    findings, places = [], []
    charged = [rule for rule in rules if expenses_of(rule)]
    for rule, match in matches(codebase, charged, errors, _LEAST_SHARE_OF_FINDING):
        module = match.module
        findings.append(finding(rule, match, module.source, module.span(match.node).start))
        places.append((Place(module, match.node, *match.costly), expenses_of(rule)))
    lines: dict[Line, Finding] = {}
    for run in measurements(codebase):
        left = [
            charge
            for charge in charges(codebase, run.command)
            if charge.expense in _REMARKS
            and not any(charge.expense in kinds and place.bears(charge) for place, kinds in places)
        ]
        for line, parts in _costly_lines(codebase, run, left):
            if line not in lines and (found := _finding_at(codebase, run, line, parts)):
                lines[line] = found
    return [*findings, *lines.values()]


def _costly_lines(
    codebase: Codebase, run: Measurement, left: list[Charge]
) -> Iterator[tuple[Line, list[Charge]]]:
    """Innermost first. What is spread thinly over a function falls to the line that calls it."""
    least = max(_LEAST_SHARE * sum(sample.seconds for sample in run.samples), _LEAST_SECONDS)
    checked = set(codebase.checked)
    while True:
        seconds: dict[tuple[Line, bool], float] = defaultdict(float)
        depths: dict[Line, int] = defaultdict(int)
        for charge in left:
            # Any program's Python adds up to something, so that counts only at its own line.
            lines = charge.lines if charge.expense.is_loss else charge.lines[-1:]
            for line in dict.fromkeys(lines):
                seconds[line, charge.expense.is_loss] += charge.seconds
                depths[line] = max(depths[line], charge.lines.index(line))
        heavy = [key for key, spent in seconds.items() if spent >= least and key[0].path in checked]
        if not heavy:
            return
        line, _ = max(heavy, key=lambda key: (depths[key[0]], seconds[key]))
        yield line, [charge for charge in left if line in charge.lines]
        left = [charge for charge in left if line not in charge.lines]


def _finding_at(
    codebase: Codebase, run: Measurement, line: Line, parts: Sequence[Charge]
) -> Finding | None:
    module, cost = codebase.readable(line.path), loss_of(run, parts)
    if not (module and cost and statement_at(module, line.number)):
        return None
    if is_silenced(suppressions(module.source), {line.number}, COSTLY_LINE, COSTLY_LINE):
        return None
    place = module.source.place(module.source.code_start(line.number))
    message, advice = _REMARKS[next(iter(cost.expenses))]
    return Finding(
        rule=COSTLY_LINE,
        path=line.path,
        line=place.line,
        column=place.column,
        message=message,
        source_line=place.source_line,
        severity=Severity.NOTE,
        advice=advice,
        cost=cost,
    )
