"""Attributes of arrays, pytrees and the project's objects, and how such objects are made."""

import ast
from dataclasses import replace

from isomod.analysis.library import about_member
from isomod.analysis.library.actions import words
from isomod.analysis.library.results import Result
from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Function, Module
from isomod.analysis.values import classes
from isomod.analysis.values.domain import (
    ANY_ARGUMENTS,
    HOST,
    NONE,
    OUTER,
    UNKNOWN,
    Arguments,
    Bound,
    Callable,
    Closure,
    Cls,
    Const,
    Container,
    Data,
    Form,
    Library,
    Made,
    Object,
    Transformed,
    Value,
    bounded,
    is_host,
    join,
    level_of,
)
from isomod.analysis.values.frames import Frame
from isomod.analysis.values.lifting import lifted

# By convention these fields of a training state are data.
_STATE_FIELDS = words("params opt_state batch_stats")


def attribute(frame: Frame, owner: Value, name: str, site: ast.expr) -> Value:
    match owner:
        case Library():
            return Library(f"{owner.name}.{name}")
        case Object():
            return _of_object(frame, owner, name, site)
        case Cls():
            found = classes.member(owner.lineage, name) or OUTER
            if "classmethod" in classes.decorators_of(owner.lineage, name):
                return Bound(found, Arguments((owner,)))
            return HOST if isinstance(found, Const) else found
        case _ if about_member(name).is_metadata:
            return HOST
        case Data():
            if about_member(name).result is Result.VIEW or name == "at":
                return replace(owner, form=max(owner.form, Form.ARRAY))
            is_data = name in _STATE_FIELDS and owner.form is Form.TREE
            return replace(owner, form=Form.TREE if is_data else Form.PART)
        case Transformed(by="haiku.transform") if name in ("init", "apply"):
            return replace(owner, by=f"haiku.{name}")
        case Made():
            return Made(f"{owner.by}().{name}")
    return owner if owner in (OUTER, HOST) else UNKNOWN


def construct(frame: Frame, cls: Cls, given: Arguments) -> Value:
    made = Object(cls, (), frame.depth)
    initializer = classes.member(cls.lineage, "__init__")
    if isinstance(initializer, Closure):
        arguments = Arguments((made,)).followed_by(given)
        done = frame.program.run(frame, initializer, arguments).receiver
        fields = dict(done.fields) if isinstance(done, Object) else {}
        # Any method may change a flag later.
        fields = {name: v for name, v in fields.items() if not isinstance(v, Const)}
    else:
        fields = dict(zip(classes.declared_fields(cls), given.positional, strict=False))
        fields |= dict(given.keywords)
        fields = {name: HOST if is_host(v) and v != NONE else v for name, v in fields.items()}
    return bounded(replace(made, fields=tuple(fields.items())))


def method_of(owner: Object, lineage: tuple[Cls, ...], name: str) -> Value | None:
    found = classes.member(lineage, name)
    if not isinstance(found, Callable):
        return None
    decorators = classes.decorators_of(lineage, name)
    if "staticmethod" in decorators or name in classes.declared_fields(owner.cls):
        return found
    return Bound(found, Arguments((owner.cls if "classmethod" in decorators else owner,)))


def _of_object(frame: Frame, owner: Object, name: str, site: ast.expr) -> Value:
    cls, known = owner.cls, dict(owner.fields).get(name)
    is_declared = name in classes.declared_fields(cls)
    if owner.level is not None and is_declared:
        traced = classes.traced_field(frame, owner, name, owner.level)
        if traced is None or known == NONE:
            return known or UNKNOWN
        is_structured = isinstance(known, Object | Container) and not is_host(known)
        return lifted(known, owner.level, frame.depth) if known and is_structured else traced
    if known is None and not is_declared and (method := method_of(owner, cls.lineage, name)):
        if classes.decorators_of(cls.lineage, name) & {"property", "cached_property"}:
            return frame.program.call(frame, method, Arguments(), site)
        return _assigned_by_methods(frame, cls, name) or method
    if name in ("apply", "init") and any(m.startswith("flax.linen.") for m in cls.marks):
        return Bound(Library("linen.apply"), Arguments((owner,)))
    value = known or _assigned_by_methods(frame, cls, name)
    if owner.level is not None and not isinstance(value, Callable | Made | Object):
        return Data(owner.level, Form.TREE if name in _STATE_FIELDS else Form.PART)
    if value is None and isinstance(shared := classes.member(cls.lineage, name), Container):
        return shared
    if isinstance(value, Object) and (known is None or owner.level is not None):
        return replace(value, depth=owner.depth, level=owner.level)
    if isinstance(value, Container) and known is None:
        return replace(value, depth=owner.depth)
    if value in (None, UNKNOWN, OUTER):
        return OUTER if owner.depth == 0 else UNKNOWN
    return value or UNKNOWN


def _assigned_by_methods(frame: Frame, cls: Cls, name: str) -> Value | None:
    """What the class's own methods store in a field, whoever calls them."""
    if name in cls.learned:
        return cls.learned[name]
    found: Value | None = None
    is_complete = True
    for owner in cls.lineage:
        module = owner.frame.module
        for method in _storing_methods(module).get((owner.node, name), []):
            arguments = Arguments((Object(cls),)).followed_by(ANY_ARGUMENTS)
            done = frame.program.run(None, Closure(method, owner.frame), arguments).receiver
            is_complete &= isinstance(done, Object)
            if isinstance(done, Object) and (value := dict(done.fields).get(name)):
                found = join(found, value) if found else value
    if found is not None:
        found = UNKNOWN if found == NONE or level_of(found) else found
        found = HOST if isinstance(found, Const) else found
        if is_complete:
            cls.learned[name] = found
    return found


@remembered
def _storing_methods(module: Module) -> dict[tuple[ast.ClassDef, str], list[Function]]:
    found: dict[tuple[ast.ClassDef, str], list[Function]] = {}
    for node in module.nodes(ast.Attribute):
        if isinstance(node.ctx, ast.Store) and (method := module.function(node)):
            receiver, owner = method.receiver, method.owner_class
            if receiver and owner and getattr(node.value, "id", None) == receiver.arg:
                methods = found.setdefault((owner, node.attr), [])
                methods += [method] if method not in methods else []
    return found
