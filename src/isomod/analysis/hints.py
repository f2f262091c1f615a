"""Every guess that the analysis makes from a name, a label or a comment.

Such a guess is often wrong. It may lower a severity, which drops a warning or a note, or withhold a
fix. It never hides an error: that becomes a note, through `Match.excuse`.
"""

import ast
import re
from enum import Enum

from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Module


class Hint(Enum):
    """Each is searched for in a text, whatever its case."""

    # Keys
    SHARES_KEY_ON_PURPOSE = (
        r"common random|antithetic|^\s*correlated\b|(deliberately|intentionally) (re-?use|share)|"
        r"(same|shared?|identical|fixed) (\w+ )?(key|rng|seed|noise|mask)s?\b"
        r"[^.]*\b(so|to|for|as|since|because|on purpose)\b"
    )
    ADMITS_A_BUG = r"\b(bug|fixme|todo|xxx|wrong|incorrect|mistake|avoid|never|not|\w+n't)\b"
    FIXES_SEED_ON_PURPOSE = r"deterministic|arbitrary|dummy|on purpose|deliberate|intentional"
    OWNS_THE_SEED = r"^(main$|test_)"
    INITIALISES = r"(^|_)init(iali[sz]e)?(_|$)"
    CHECKS_OR_MEASURES = (
        r"(^|/)(tests?|testing|benchmarks?)/|(^|[_/])(test|bench|benchmark)(_[^/]*)?$"
    )
    SHOWS_OR_TESTS = (
        r"(^|/)(examples?|demos?|tutorials?|docs?(_\w+)?|tests?|testing)/|(^|/)test_|_test\.\w+$"
        r"|(^|/)(example|demo)(\.\w+)?$"
    )

    # Timing
    BENCHMARK = r"bench"
    MEASURES_TIME = (
        r"(^|_)(time[dr]?|runtimes?|timeit|timing|measure|profile|throughput|latency|speed(up)?"
        r"|flops|(milli|micro)?seconds?|secs?|ms|elapsed|stopwatch)(_|$)"
    )
    PREPARES = r"init|set_?up|warm|prepare|compile"
    TRAINS = r"train|epoch|(^|_)fit(_|$)"
    WHOLE_PROGRAM = r"(^|_)(main|train|fit)(_|$)(?!step)"
    TIMES_COMPILATION = r"compil(e(?!d)|ation|ing)|first|cold|warm.?up|(jit|trac(e|ing))[ _]time"
    TIMES_DISPATCH = r"dispatch|enqueu|overhead|compil(e(?!d)|ation)|trac(e|ing)[ _]time"

    # Loops and steps
    COUNTS_LAYERS = r"(\b|_)(layers?|blocks|depth|ndim)\b"
    COUNTS_STEPS = r"step|iter|epoch|sample|seed|trial|restart|episode|horizon|draw|^t$|time"
    SHORT_OF_MEMORY = r"#.*\b(OOM|memory)\b"
    RUNS_ONCE = (
        r"(^|_)(init|initiali[sz]e[dr]?|initial|setup|create|make|build|load|restore|main|test"
        r"|bench|benchmark|warmup|compile|export)(_|$)"
    )
    CACHES = r"cache|memoi[sz]e"
    LOGS = r"^(print|pprint|debug|info|warning|set_description\w*|set_postfix\w*)$"
    WAITS = r"^(block_until_ready|(im)?(save|show)|restore|sleep|input$)"

    # What a variable holds
    CONTAINER = r"(deque|queue|list|dict|tree|state|cache|config|params|args|stats)$"
    LARGE = r"(^|_)(params|weights|model|cache|buffer|(opt|train)\w*)(_|$)"
    STATE = r"(^|_)(state|variables|carry)$"
    MAXIMUM = r"(^|_)(max\w*|shift\w*|lse|log_?z|log_?norm\w*)(_|$)|max$"
    DESCRIBES_NUMBERS = r"\b(list|sequence|tuple|iterable)s? of (python )?(float|int|number|scalar)"
    DESCRIBES_CONTAINER = (
        r"\b(list|sequence of|tuple|iterable|dict|pytree|ragged|varying|different)"
    )
    DESCRIBES_NUMPY = r"\b(numpy|np\.|float64|int64)"
    DESCRIBES_ARRAY = r"\b(arrays?|tensors?|matrix|shaped?)\b|^\W*(\w+ ?)?[\[(][\w ,+*.-]+[\])]"

    # Device code
    FLAG = r"flag|ready|done|signal|sem(?!e)|arriv|finish|complete"
    REPORTS_A_CONDITION = r"err|overflow|nan\b|inf\b|found|change|abort"
    SHARED_MEMORY = r"shared|smem|shmem|\blds"
    WARP_OR_LANE = r"warp|lane(?<!plane)|wave|^[wl]id$"
    WARP_SIZE = r"((warp|wave|wavefront)_?size|(threads|lanes)_?per_?(warp|wave))$"
    ONE_OF_SEVERAL_SIZES = r"max|min|logical|virtual|nv|cuda|amd"
    VERSION = r"_?v?\d+"
    NAMES_A_GPU = r"(?<![a-z])(sm_?\d{2,3}|(ampere|ada|hopper|blackwell|g?[abhl]\d+s?)(?![a-z]))"

    # What a C++ macro stands for, where its definition is not at hand
    DECORATES = r"^(?-i:([A-Z0-9]+_)+(INLINE|FORCEINLINE|API|EXPORT|DEVICE|HOST|UNROLL|API_CPP))$"
    MARKS_DEVICE_CODE = r"^(?-i:[A-Z_0-9]*(DEVICE|INLINE|KERNEL))"
    MARKS_SHARED_MEMORY = r"(?-i:\b([A-Z]+_)*(SHARED|SMEM)(_[A-Z]+)*)\s+\w+[\s*]+\w"

    def fits(self, *texts: str | None) -> bool:
        return any(re.search(self.value, text, re.IGNORECASE) for text in texts if text)


@remembered
def is_test_or_benchmark(module: Module) -> bool:
    """Such a file wants the same numbers every time, and may be slow on purpose."""
    return module.is_test or Hint.CHECKS_OR_MEASURES.fits(path_in_project(module))


@remembered
def is_demonstration(module: Module) -> bool:
    """A notebook or an example is written to be read, and takes harmless shortcuts."""
    return bool(module.source.notebook) or Hint.SHOWS_OR_TESTS.fits(path_in_project(module))


def path_in_project(module: Module) -> str:
    """Without its suffix, and without the folders above the project, which say nothing of it."""
    root, path = module.codebase.root, module.path.with_suffix("")
    return path.relative_to(root).as_posix() if path.is_relative_to(root) else path.name


def comments_near(module: Module, node: ast.AST, lines_above: int = 8) -> str:
    """The comments in the paragraph that leads up to a node, and on its own lines."""
    statement = module.statement(node)
    first = last = getattr(node, "end_lineno", None) or statement.lineno
    while first > max(1, statement.lineno - lines_above) and module.source.line(first - 1).strip():
        first -= 1
    return " ".join(module.source.line(n).partition("#")[2] for n in range(first, last + 1))
