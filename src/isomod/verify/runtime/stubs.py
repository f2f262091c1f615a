"""Stubs that replace the modules named by `--stub-import`."""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class StubError(Exception):
    """Not a TypeError, which callers catch to fall back on a default."""


class Stub:
    """Can be called, subclassed and entered, but never becomes a number, an array or a choice."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Stub:
        if name.startswith("__"):
            raise AttributeError(name)
        return Stub(f"{self._name}.{name}")

    def __call__(self, *args: Any, **kwargs: Any) -> Stub:
        return self

    def __getitem__(self, key: Any) -> Stub:
        return self

    def __setitem__(self, key: Any, value: Any) -> None:
        return None

    def __or__(self, other: Any) -> Stub:
        return self

    def __enter__(self) -> Stub:
        return self

    def __exit__(self, *_: Any) -> None:
        return None

    def __mro_entries__(self, bases: Any) -> tuple[type, ...]:
        return (type(self._name.rpartition(".")[2], (), {}),)

    def _refuse(self, *_: Any, **__: Any) -> Any:
        raise StubError(f"`{self._name}` is a stub, and its value was used as data")

    __bool__ = __int__ = __float__ = __index__ = __len__ = __iter__ = __array__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = _refuse


class _StubModule(ModuleType):
    def __getattr__(self, name: str) -> Stub:
        return getattr(Stub(self.__name__), name)  # type: ignore[no-any-return]


class _Finder:
    def __init__(self, package: str) -> None:
        self._package = package

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        is_inside = name.startswith(f"{self._package}.")
        return ModuleSpec(name, self, is_package=True) if is_inside else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _StubModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        return None


def install(package: str) -> None:
    """Turns the placeholder package that is being imported into a stub, submodules and all."""
    sys.modules[package].__class__ = _StubModule
    sys.meta_path.insert(0, _Finder(package))
