"""Small programs that use each old API, and the values that they gave on a JAX that had it."""

import hashlib
import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from isomod.errors import IsomodError
from isomod.matchers.legacy.table import Api, all_apis

RECORDINGS = Path(__file__).with_name("recorded.json")
FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class Sample:
    """In each of `cases`, `API` stands for the old name. `setup` is code that the cases need.

    Where only a failing run shows the need for a fix, `fixed` holds the cases as it leaves them.
    """

    api: Api
    cases: tuple[str, ...]
    fixed: tuple[str, ...] = ()
    setup: tuple[str, ...]
    spans_devices: bool
    checks: str

    @property
    def digest(self) -> str:
        return hashlib.sha256(program([self], is_imported=True).encode()).hexdigest()[:16]


@cache
def all_samples() -> Mapping[str, Sample]:
    table = tomllib.loads(Path(__file__).with_name("samples.toml").read_text(encoding="utf-8"))
    samples = {}
    for entry in table["samples"]:
        setup = tuple(table["setup"][name] for name in ("common", *entry.get("setup", ())))
        keys = entry["apis"]
        for key in keys.split() if isinstance(keys, str) else keys:
            samples[key] = Sample(
                api=all_apis()[key],
                cases=tuple(entry["cases"]),
                fixed=tuple(entry.get("fixed", ())),
                setup=(*setup, *entry.get("own_setup", ())),
                spans_devices=entry.get("spans_devices", False),
                checks=entry.get("checks", "sample calls"),
            )
    return samples


def program(samples: Sequence[Sample], *, is_imported: bool, is_fixed: bool = False) -> str:
    """A module with `cases()`. It reaches the old names by from-imports, or by their package."""
    imports, cases = ["import jax", "import jax.numpy as jnp", "import numpy as np"], []
    for sample in samples:
        package, _, name = sample.api.name.rpartition(".")
        own = (is_fixed and sample.fixed) or sample.cases
        is_named = any(re.search(r"\bAPI\b", code) for code in own)
        if is_named:
            whole = f"import {package.partition('.')[0]}"
            imports.append(f"from {package} import {name}" if is_imported else whole)
        spelled = name if is_imported else sample.api.name
        cases += [re.sub(r"\bAPI\b", spelled, case) for case in own]
    setup = dict.fromkeys(code for sample in samples for code in sample.setup)
    return "\n".join([*dict.fromkeys(imports), *setup, cases_function(cases)])


def cases_function(expressions: Sequence[str]) -> str:
    listed = "".join(f"        lambda: ({expression}),\n" for expression in expressions)
    return f"def cases():\n    return [\n{listed}    ]\n"


def recording(sample: Sample) -> Mapping[str, Any] | None:
    """The JAX version and the values. None if the sample has changed since it was recorded."""
    found: Mapping[str, Any] | None = _recordings().get(sample.api.key)
    return found if found and found["digest"] == sample.digest else None


@cache
def _recordings() -> Mapping[str, Any]:
    stored = json.loads(RECORDINGS.read_text(encoding="utf-8"))
    if stored["format"] != FORMAT:
        raise IsomodError(f"{RECORDINGS} has format {stored['format']}, not {FORMAT}")
    return dict(stored["samples"])
