"""Noise for each example that is the same for all, since `vmap` gives every lane one key.

Many settings or models that run on the same random numbers are no fault. So a draw counts only if
it is a dropout, or if the mapped function itself makes it to fit a mapped value.
"""

import ast
from collections.abc import Iterator

from isomod.analysis.model.dataflow import free_reads, written_names
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import Value, refers_to
from isomod.analysis.model.transforms import transforms
from isomod.matchers.keys.calls import Callee, library_layer, random_function
from isomod.matchers.keys.uses import Flow, Use
from isomod.matchers.keys.values import Folded, Input, Literal, derivation


def draws_shared_by_lanes(
    module: Module, call: ast.Call, body: Callee, flow: Flow
) -> Iterator[Use]:
    mapped = _mapped_parameters(module, call, body)
    function = body.function
    for use in flow.uses if mapped else ():
        chain = derivation(use.key)
        source, draw = chain[-1], use.innermost
        is_folded = any(isinstance(t, Folded) and not isinstance(t.step, Literal) for t in chain)
        if not isinstance(source, Input) or source.name in mapped or is_folded or draw.is_split:
            continue
        if library_layer(draw.module, draw.call).endswith("Dropout"):
            yield use
        elif use is draw and random_function(use.module, use.call.func) and not use.guards:
            varying = set(mapped)
            for statement in function.body:
                if any(read.id in varying for read in free_reads(use.module, [statement])):
                    varying |= written_names(use.module, [statement])
            given = [*use.call.args[1:], *use.call.keywords]
            if any(read.id in varying for read in free_reads(use.module, given)):
                yield use


def _mapped_parameters(module: Module, call: ast.Call, body: Callee) -> set[str]:
    """Empty unless the callee is one `vmap` whose `in_axes` can be read."""
    made = refers_to(module, call.func)
    home, node = (made.module, made.node) if isinstance(made, Value) else (module, call.func)
    transform = transforms(home).get(node)
    if transform is None or transform.kind != "vmap" or not transform.complete:
        return set()
    names = [parameter.arg for parameter in body.open_parameters]
    axes = transform.options.get("in_axes", ast.Constant(0))
    each = getattr(axes, "elts", [axes] * len(call.args))
    if not all(isinstance(axis, ast.Constant) for axis in each):
        return set()
    pairs = zip(names, each, strict=False)
    mapped = {name for name, axis in pairs if axis.value is not None}
    return mapped | {keyword.arg for keyword in call.keywords if keyword.arg}
