"""Whether the preprocessor keeps a piece of code for a given GPU: yes, no, or None for unknown."""

import re

from tree_sitter import Node

from isomod.cuda_rewrites.analysis.device.caches import remembered
from isomod.cuda_rewrites.analysis.device.frames import parsed
from isomod.cuda_rewrites.analysis.device.syntax import (
    bare,
    called_name,
    integer,
    operator,
    part,
    text,
)
from isomod.cuda_rewrites.analysis.device.terms import ARITHMETIC, COMPARISONS
from isomod.cuda_rewrites.analysis.variables import arguments_of
from isomod.cuda_rewrites.reading.directives import Branch, Macro, macro_of
from isomod.cuda_rewrites.reading.file import CppFile

AMD_MACROS = (
    r"__HIP_PLATFORM_(AMD|HCC)__|__HIP(CC)?__|__HIP_DEVICE_COMPILE__|__AMDGCN__|USE_(ROCM|HIP)"
)
_NVIDIA_MACROS = r"__NVCC__|__CUDACC__|__HIP_PLATFORM_(NVIDIA|NVCC)__"
# The toolkit is taken to be recent: a test of its version says nothing of the GPU.
_TOOLKIT = {
    "CUDA_VERSION": 13000,
    "CUDART_VERSION": 13000,
    "__CUDACC_VER_MAJOR__": 13,
    "__CUDACC_VER_MINOR__": 0,
}
_DEEPEST_MACRO = 8


def is_amd(target: str) -> bool:
    return target.startswith("gfx")


def number_of(target: str) -> int:
    """90 for sm_90a."""
    return int(re.sub(r"\D", "", target))


class Preprocessor:
    """Reads the conditions of `file` and of what it includes, as compiled for `target`."""

    def __init__(self, file: CppFile, target: str) -> None:
        self._file = file
        self._target = target
        self._macros: dict[str, tuple[bool | None, Macro | None]] = {}

    def keeps(self, file: CppFile, offset: int) -> bool | None:
        verdicts = [self._takes(file, branch) for branch in file.branches_at(offset)]
        return False if False in verdicts else None if None in verdicts else True

    def macro(self, name: str) -> Macro | None:
        """The definition that is certainly in force."""
        return self._definition(name)[1]

    def _takes(self, file: CppFile, branch: Branch) -> bool | None:
        guarded = re.fullmatch(r"!\s*defined\s*\(?\s*(\w+)\s*\)?", branch.condition)
        first = next((d for d in file.directives if d.start >= branch.start), None)
        if guarded and first and (macro := macro_of(first)) and macro.name == guarded[1]:
            if not re.fullmatch(f"{AMD_MACROS}|{_NVIDIA_MACROS}", macro.name):
                return True
        tests = [*(f"!({condition})" for condition in branch.passed_over), f"({branch.condition})"]
        found = self._evaluate("&&".join(tests), _DEEPEST_MACRO)
        return None if found is None else bool(found)

    def _evaluate(self, code: str, depth: int) -> int | None:
        # Brackets keep `A < 9 && B > 8` from reading as a template.
        code = re.sub(r"\bdefined\s*(?:\(\s*(\w+)\s*\)|(\w+))", r"defined(\1\2)", code)
        tree = parsed(self._file, re.sub(r"(\w+)\s*<(?![<=])", r"0 + (\1) <", code))
        return self._number(tree, depth) if depth else None

    def _number(self, node: Node | None, depth: int) -> int | None:
        if node is None:
            return None
        node = bare(node)
        symbol = operator(node)
        if node.type == "call_expression" and called_name(node) == "defined" and arguments_of(node):
            return self._definition(text(arguments_of(node)[0]))[0]
        if node.type == "identifier":
            is_defined, macro = self._definition(text(node))
            return (
                self._evaluate(macro.body, depth - 1)
                if macro
                else 0
                if is_defined is False
                else None
            )
        if node.type == "unary_expression" and symbol == "!":
            inner = self._number(part(node, "argument"), depth)
            return None if inner is None else not inner
        if node.type != "binary_expression":
            return integer(text(node))
        left, right = (self._number(part(node, side), depth) for side in ("left", "right"))
        if symbol in ("&&", "||"):
            known = [bool(side) for side in (left, right) if side is not None]
            decisive = symbol == "||"
            return decisive if decisive in known else (not decisive) if len(known) == 2 else None
        function = ARITHMETIC.get(symbol) or COMPARISONS.get(symbol)
        if function is None or left is None or right is None or (symbol in "/%" and not right):
            return None
        return function(left, right)

    def _definition(self, name: str) -> tuple[bool | None, Macro | None]:
        if name not in self._macros:
            # Stands in while the conditions around its own definitions are read.
            self._macros[name] = (None, None)
            self._macros[name] = self._predefined(name) or self._defined_in_code(name)
        return self._macros[name]

    def _predefined(self, name: str) -> tuple[bool, Macro | None] | None:
        on_amd, body = is_amd(self._target), None
        given = dict(define.partition("=")[::2] for define in self._file.project.settings.defines)
        if re.fullmatch(AMD_MACROS, name):
            body = "1" if on_amd else None
        elif re.fullmatch(_NVIDIA_MACROS, name):
            body = None if on_amd else "1"
        elif name == "__CUDA_ARCH__":
            body = None if on_amd else str(10 * number_of(self._target))
        elif name in _TOOLKIT:
            body = None if on_amd else str(_TOOLKIT[name])
        elif name in given or name == "__cplusplus":
            body = given.get(name, "201703") or "1"
        else:
            return None
        return (True, Macro(name, None, body)) if body else (False, None)

    def _defined_in_code(self, name: str) -> tuple[bool | None, Macro | None]:
        """A name that the code never defines may come from the build or from a system header."""
        found = [
            (self.keeps(file, offset), macro)
            for file in (self._file.closure if name in self._file.macros else ())
            for offset, macro in definitions(file, name)
        ]
        possible = [(is_kept, macro) for is_kept, macro in found if is_kept is not False]
        if any(is_kept for is_kept, _ in possible):
            return True, possible[0][1] if len({macro for _, macro in possible}) == 1 else None
        return False if found and not possible else None, None


@remembered
def preprocessor(file: CppFile, target: str) -> Preprocessor:
    return Preprocessor(file, target)


def definitions(file: CppFile, name: str) -> list[tuple[int, Macro]]:
    """Each `#define` of a name in the file itself, with its offset."""
    named = (d for d in file.directives if d.argument.startswith(name))
    return [(d.start, macro) for d in named if (macro := macro_of(d)) and macro.name == name]
