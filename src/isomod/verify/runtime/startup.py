"""Prepares JAX for a run as soon as the project has imported it, and never sooner."""

from __future__ import annotations

import sys
import types
from typing import Any

from . import compiled, journal
from .imports import after_import
from .reuse import reuse_compilations


def prepare_jax() -> None:
    after_import("jax", _prepare)


def _prepare(jax: Any) -> None:
    compiled.watch(jax)
    if not journal.config()["is_timed"]:
        reuse_compilations()
    if journal.config()["wide"]:
        jax.numpy.__class__ = _WideNumpy


class _WideNumpy(types.ModuleType):
    """Turning on 64 bits leaves `astype(jnp.bfloat16)` as it is, so the project gets float64."""

    def __getattribute__(self, name: str) -> Any:
        is_narrow = name in ("float32", "float16", "bfloat16")
        is_own = is_narrow and journal.is_own(sys._getframe(1).f_code.co_filename)
        return super().__getattribute__("float64" if is_own else name)
