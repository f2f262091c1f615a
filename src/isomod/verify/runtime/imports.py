"""Acts as soon as the project has imported a module, and never sooner."""

from __future__ import annotations

import importlib.machinery
import sys
from collections.abc import Callable
from typing import Any

_waiting: dict[str, list[Callable[[Any], object]]] = {}


def after_import(name: str, action: Callable[[Any], object]) -> None:
    if name in sys.modules:
        action(sys.modules[name])
        return
    if not _waiting:
        sys.meta_path.insert(0, _Finder())
    _waiting.setdefault(name, []).append(action)


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in _waiting:
            return None
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path)
        if spec is not None:
            load = spec.loader.exec_module

            def load_and_act(module: Any) -> None:
                load(module)
                for action in _waiting[name]:
                    action(module)

            spec.loader.exec_module = load_and_act
        return spec
