"""What annotations, docstrings and comments say that a parameter holds."""

import ast
import re
from collections.abc import Iterator
from enum import Enum

from isomod.analysis.hints import Hint
from isomod.analysis.model.module import Function
from isomod.analysis.model.syntax import Def


class Kind(Enum):
    UNKNOWN = "unknown"
    INT = "Python integer"
    FLOAT = "Python float"
    NONE = "None"
    ARRAY = "JAX array"
    NUMPY = "NumPy array"
    TREE = "pytree of JAX arrays, or one such array"
    NUMBERS = "sequence of Python numbers"
    CONTAINER = "list, tuple, dict or record"
    FUNCTION = "function"


# The first match decides, so `list[Array]` is no array.
_ANNOTATIONS = {
    r"(\w+\.)*(list|tuple|Sequence|Iterable|List|Tuple)\[(int|float)(, \.\.\.)?\]$": Kind.NUMBERS,
    r"(\w+\.)*(list|tuple|dict|Sequence|Iterable|List|Tuple|Dict|Mapping)\b": Kind.CONTAINER,
    r"(\w+\[)?(np|onp|numpy|npt)\.(ndarray|NDArray)": Kind.NUMPY,
    r"(\w+\[)?((jax|chex)\.)?Array\b(?!.*\| (?!None))|(jnp|jp|jax\.numpy)\.ndarray$": Kind.ARRAY,
    r"int$": Kind.INT,
    r"float$": Kind.FLOAT,
}
_DESCRIPTIONS = {
    Hint.DESCRIBES_NUMBERS: Kind.NUMBERS,
    Hint.DESCRIBES_CONTAINER: Kind.CONTAINER,
    Hint.DESCRIBES_NUMPY: Kind.NUMPY,
    Hint.DESCRIBES_ARRAY: Kind.ARRAY,
}


def annotated_kind(annotation: ast.expr | None) -> Kind:
    text = ast.unparse(annotation).strip("'") if annotation else ""
    return next((k for form, k in _ANNOTATIONS.items() if re.match(form, text)), Kind.UNKNOWN)


def descriptions(function: Function, name: str) -> Iterator[str]:
    """What follows the name in phrases such as `xs: shape (n, d)` and `q and p are arrays`."""
    if not isinstance(function.node, Def):
        return
    comments = re.findall(r"#(.*)", function.module.code(function.node))
    text = "\n".join([ast.get_docstring(function.node) or "", *comments]).replace("`", "")
    others = r"(?:(?:,| and|, and) \w+)*"
    phrase = rf"\b{name}\b{others}(?: ?:| is| are| has| have|(?= of shape| [\[(]))"
    for found in re.finditer(phrase, text):
        yield re.split(r"[;\n]|\.\s|, \w+:|(?<=[\])]),? (?:and )?\w+ ", text[found.end() :])[0]


def described_kind(function: Function, name: str) -> Kind:
    for clause in descriptions(function, name):
        for hint, kind in _DESCRIPTIONS.items():
            if hint.fits(clause):
                return kind
    return Kind.UNKNOWN
