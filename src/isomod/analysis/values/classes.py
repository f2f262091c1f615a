"""The project's classes: their members, their declared fields and the frameworks behind them."""

import ast
import re
from dataclasses import replace

from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.names import qualified_name
from isomod.analysis.origins.declared_kinds import Kind, annotated_kind
from isomod.analysis.values.domain import (
    OUTER,
    UNKNOWN,
    Bound,
    Cls,
    Data,
    Form,
    Level,
    Library,
    Made,
    Object,
    Value,
    many,
)
from isomod.analysis.values.frames import Frame

_FRAMEWORK = re.compile(r"(flax\.(linen|nnx|nn)|haiku|equinox)\.")
# Every field of these is data, unless it says otherwise.
_PLAIN_PYTREE = re.compile(r"NamedTuple$|flax\.struct\.|chex\.dataclass|\.TrainState$")
_STATIC_FIELD = re.compile(r"pytree_node=False|static(=|': )True|static_field")


def define_class(frame: Frame, node: ast.ClassDef) -> Cls:
    program = frame.program
    plain = [base.value if isinstance(base, ast.Subscript) else base for base in node.bases]
    ancestors: list[Cls] = []
    marks: set[str] = set()
    for part in [*plain, *node.decorator_list]:
        value = program.evaluate(frame, part)
        value = value.callee if isinstance(value, Bound) else value
        if isinstance(value, Cls):
            ancestors += [cls for cls in value.lineage if cls not in ancestors]
            marks |= value.marks
        elif isinstance(value, Library | Made):
            marks.add(value.name if isinstance(value, Library) else value.by)
    body = Frame(program, frame.module, frame.module.scopes.opened_by[node], frame, None)
    body.cls = Cls(node, body, tuple(ancestors), frozenset(marks))
    body.statements.run(node.body)
    program.defined_class(body.cls)
    return body.cls


def member(lineage: tuple[Cls, ...], name: str) -> Value | None:
    for cls in lineage:
        if (value := cls.frame.variables.get((cls.frame.scope, name))) is not None:
            return value
    return None


def decorators_of(lineage: tuple[Cls, ...], name: str) -> set[str]:
    for cls in lineage:
        if bindings := cls.frame.scope.bindings.get(name):
            found = getattr(bindings[0], "decorator_list", [])
            return {getattr(node, "id", None) or getattr(node, "attr", "") for node in found}
    return set()


@remembered
def declared_fields(cls: Cls) -> dict[str, tuple[Cls, ast.AnnAssign]]:
    return {
        node.target.id: (owner, node)
        for owner in reversed(cls.lineage)
        for node in owner.node.body
        if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name)
    }


def is_framework_module(cls: Cls) -> bool:
    """Flax, Haiku and Equinox look after the state of these."""
    return any(_FRAMEWORK.match(mark) for mark in cls.marks)


def traced_field(frame: Frame, owner: Object, name: str, level: Level) -> Value | None:
    """A declared field of a pytree that has passed into a transformation. None if it is static."""
    home, node = declared_fields(owner.cls)[name]
    text = ast.unparse(node)
    if _is_declared_static(home, node) or re.search(r": .*\b(ClassVar|Callable|str)\b", text):
        return None
    marks = owner.cls.marks
    is_plain = any(_PLAIN_PYTREE.search(mark) for mark in marks)
    is_array = annotated_kind(node.annotation) is Kind.ARRAY
    form = Form.TREE if is_plain or is_array else Form.PART
    return as_annotated(home.frame, Data(level, form), node.annotation, frame.depth)


def _is_declared_static(home: Cls, node: ast.AnnAssign) -> bool:
    """Also where a function of the project, such as a partial of `field`, makes the field."""
    if _STATIC_FIELD.search(ast.unparse(node)):
        return True
    maker = getattr(node.value, "func", None)
    return maker is not None and not qualified_name(home.frame.module, maker)


def as_annotated(home: Frame, value: Value, annotation: ast.expr | None, depth: int) -> Value:
    """Adds what an annotation, written in `home`, says to what is known of a value."""
    is_vague = isinstance(value, Data) and value.form < Form.ARRAY
    if annotation is None or not (is_vague or value in (OUTER, UNKNOWN)):
        return value
    if isinstance(annotation, ast.Name | ast.Attribute):
        if isinstance(cls := home.program.evaluate(home, annotation), Cls):
            if isinstance(value, Data):
                return Object(cls, (), depth, value.level) if value.level else value
            return Object(cls, (), 0 if value is OUTER else depth)
    if not isinstance(value, Data):
        return value
    kind, text = annotated_kind(annotation), ast.unparse(annotation)
    is_number = kind in (Kind.INT, Kind.FLOAT) or text == "bool"
    if re.match(r"(\w+\.)*Bool\[", text):
        return replace(value, form=Form.MASK)
    if kind is Kind.ARRAY or (is_number and value.form is Form.TREE):
        return replace(value, form=Form.ARRAY)
    if kind in (Kind.CONTAINER, Kind.NUMBERS) and value.form is Form.TREE:
        is_dict = re.match(r"(\w+\.)*(dict|Dict|Mapping)", text)
        return many(dict if is_dict else tuple, value, depth)
    return UNKNOWN if re.match(r"(\w+\.)*(str|Callable)\b", text) else value
