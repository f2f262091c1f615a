"""Acts as soon as the project has imported JAX, and never sooner."""

from __future__ import annotations

import importlib.machinery
import sys
from collections.abc import Callable
from typing import Any

_waiting: list[Callable[[Any], object]] = []


def after_jax_import(action: Callable[[Any], object]) -> None:
    if "jax" in sys.modules:
        action(sys.modules["jax"])
        return
    if not _waiting:
        sys.meta_path.insert(0, _Finder())
    _waiting.append(action)


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = importlib.machinery.PathFinder.find_spec(name) if name == "jax" else None
        if spec is not None:
            load = spec.loader.exec_module

            def load_and_act(module: Any) -> None:
                load(module)
                for action in _waiting:
                    action(module)

            spec.loader.exec_module = load_and_act
        return spec
