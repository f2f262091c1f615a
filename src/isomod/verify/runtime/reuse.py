"""Shares compiled code between runs, once nothing that follows is timed.

Most of a variation's time goes to compiling single operations that both sides have in common.
"""

from __future__ import annotations

import contextlib

from . import journal
from .versions import cache


@cache
def reuse_compilations() -> None:
    import jax

    # An older JAX lacks some of these, and then only takes longer.
    with contextlib.suppress(AttributeError, ImportError):
        from jax.experimental.compilation_cache import compilation_cache

        jax.config.update("jax_compilation_cache_dir", journal.config()["compiled"])
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        jax.config.update("jax_enable_compilation_cache", True)
        compilation_cache.reset_cache()  # type: ignore[no-untyped-call, unused-ignore]
