"""Takes out of two runs what a repair is not expected to keep."""

from dataclasses import replace

import numpy as np

from isomod.codemods.repairs.references.probes import runs_eagerly
from isomod.rewrite import Eager, Stable
from isomod.verify.gaps import numbers_of
from isomod.verify.runs import Leaf, Record, Run
from isomod.verify.runtime.progress import HALF_PRECISIONS, Variation
from isomod.verify.runtime.references import UNDEFINED
from isomod.verify.runtime.values import inline, values_of
from isomod.verify.sides import Numbered

_OTHER_DTYPES = (*HALF_PRECISIONS, Variation.INTEGERS)


def aligned(before: Run, after: Run, rewrites: Numbered) -> tuple[Run, Run]:
    """Once the reference has no answer, the rest of that test or call has none either."""
    references = {type(rewrite.reference) for rewrite in rewrites.values()}
    later = {record.identity: record for record in after.records}
    # Branches may agree in dtype for some inputs only, and a traced program has to choose one.
    ended = {
        (record.process, record.episode)
        for record in (*before.records, *after.records)
        if Eager in references and record.variation in _OTHER_DTYPES
    }
    kept = []
    for old in before.records:
        new = later.get(old.identity)
        if UNDEFINED in old.marks or (Stable in references and new and _is_mended(old, new)):
            ended.add((old.process, old.episode))
        if (old.process, old.episode) in ended:
            continue
        if new and any(map(runs_eagerly, rewrites.values())):
            inputs, outputs = _typed_as(old.inputs, new.inputs), _typed_as(old.outputs, new.outputs)
            old = replace(old, inputs=inputs, outputs=outputs)
        kept.append(old)
    paired = {record.identity for record in kept}
    others = [
        new
        for new in after.records
        if new.identity in paired or (new.process, new.episode) not in ended
    ]
    return replace(before, records=kept), replace(after, records=others)


def _is_mended(old: Record, new: Record) -> bool:
    """Whether an infinity or a NaN has become a number."""
    for path, leaf in old.outputs.items():
        other = new.outputs.get(path, {})
        if "data" in leaf and "data" in other and leaf["shape"] == other["shape"]:
            before, after = numbers_of(leaf, other)
            if (~np.isfinite(before) & np.isfinite(after)).any():
                return True
    return False


def _typed_as(olds: dict[str, Leaf], news: dict[str, Leaf]) -> dict[str, Leaf]:
    return {path: _as_traced(leaf, news.get(path, {})) for path, leaf in olds.items()}


def _as_traced(old: Leaf, new: Leaf) -> Leaf:
    """Under a trace a Python number becomes an array, and takes the dtype of what it meets."""
    if not new.get("kind", "").endswith("JAX array") or old.get("shape", []) != new["shape"]:
        return old
    if old.get("literal") in ("int", "bool"):
        values = np.array([int(old["text"]) if old["literal"] == "int" else old["text"] == "True"])
    elif old.get("kind") in ("Python number", "weakly typed JAX array"):
        values = values_of(old)
    else:
        return {**old, "kind": new["kind"]} if old.get("kind") == "JAX array" else old
    if old.get("is_summary") or new.get("is_summary"):
        return {**old, "kind": new["kind"]}
    if not np.can_cast(values.dtype, new["stored_as"], "same_kind"):
        return old
    values = values.astype(new["stored_as"])
    if values.tobytes() == values_of(new).tobytes():
        return new
    return {**{key: new[key] for key in ("kind", "dtype", "shape")}, **inline(values), "digest": ""}
