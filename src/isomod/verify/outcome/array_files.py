"""Reads the arrays in a saved file, and runs none of the code that a pickle names."""

import io
import json
import pickle
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

_Arrays = Iterator[tuple[str, NDArray[Any]]]
# Both sides are held in memory, several times over.
_LARGEST_FILE = 500_000_000
_SAFETENSORS_TYPES = {"F": "float", "BF": "bfloat", "I": "int", "U": "uint", "BOOL": "bool"}
# Flax's codes for an array and for a NumPy scalar.
_MSGPACK_ARRAYS = (1, 3)


def arrays_in(path: Path) -> dict[str, NDArray[Any]] | None:
    """NumPy's two formats, pickles, Flax's msgpack and safetensors. None for any other file."""
    content = path.read_bytes() if path.stat().st_size <= _LARGEST_FILE else b""
    for read in (_numpy, _pickled, _safetensors, _msgpack):
        # Each reader has its own errors for a file that is not its kind.
        try:
            arrays = dict(read(content))
        except Exception:
            continue
        if arrays:
            return arrays
    return None


def _numpy(content: bytes) -> _Arrays:
    if content.startswith(b"PK"):
        archive = zipfile.ZipFile(io.BytesIO(content))
        for name in archive.namelist():
            for _, array in _numpy(archive.read(name)):
                yield f"`{name.removesuffix('.npy')}`", array
    elif content.startswith(b"\x93NUMPY"):
        header, _, body = content.partition(b"\n")
        if b"'|O'" in header:
            yield from _pickled(body)
        else:
            yield "the array", np.load(io.BytesIO(content), allow_pickle=False)


class _Made:
    """Stands in for whatever a pickle would build, and keeps what it would be built from."""

    parts: list[Any]

    def __new__(cls, *args: Any, **_: Any) -> Self:
        made = super().__new__(cls)
        made.parts = list(args)
        return made

    def __setstate__(self, state: Any) -> None:
        self.parts.append(state)

    def __setitem__(self, key: Any, value: Any) -> None:
        self.parts.append(value)

    def append(self, item: Any) -> None:
        self.parts.append(item)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[_Made]:
        return type(name, (_Made,), {})


def _pickled(content: bytes) -> _Arrays:
    if content.startswith(b"\x80"):
        found = _numbers_in(_Unpickler(io.BytesIO(content)).load(), set())
        yield from ((f"array {number}", array) for number, array in enumerate(found, 1))


def _numbers_in(value: Any, seen: set[int]) -> Iterator[NDArray[Any]]:
    """NumPy pickles an array as a dtype beside a string of bytes."""
    if isinstance(value, float):
        yield np.array(value)
    parts = value.parts if isinstance(value, _Made) else value
    if isinstance(parts, dict):
        # Integers in tuples are left alone: NumPy pickles its own versions and flags so.
        parts = [[part] if type(part) is int else part for part in parts.values()]
    if not isinstance(parts, list | tuple) or id(value) in seen:
        return
    dtype = next((part.parts[0] for part in parts if type(part).__name__ == "dtype"), None)
    data = next((part for part in parts if isinstance(part, bytes | bytearray)), None)
    if dtype and data is not None:
        yield _array(data, getattr(dtype, "__name__", dtype))
    elif parts and all(isinstance(p, int | float if type(value) is list else float) for p in parts):
        yield np.array(parts)
    else:
        for part in parts:
            yield from _numbers_in(part, {*seen, id(value)})


def _safetensors(content: bytes) -> _Arrays:
    start = 8 + int.from_bytes(content[:8], "little")
    for name, entry in json.loads(content[8:start]).items() if content[8:9] == b"{" else ():
        kind = entry.get("dtype", "").rstrip("0123456789")
        if kind in _SAFETENSORS_TYPES:
            first, last = (start + offset for offset in entry["data_offsets"])
            dtype = entry["dtype"].replace(kind, _SAFETENSORS_TYPES[kind])
            yield f"`{name}`", _array(content[first:last], dtype).reshape(entry["shape"])
        elif kind:
            yield f"`{name}`", np.zeros(0, np.void)


def _msgpack(content: bytes) -> _Arrays:
    pending = [("", msgspec.msgpack.decode(content))]
    for name, value in pending:
        if isinstance(value, dict):
            pending += [(f"{name}/{key}".lstrip("/"), child) for key, child in value.items()]
        elif isinstance(value, list):
            pending += [(f"{name}/{index}", child) for index, child in enumerate(value)]
        elif isinstance(value, int | float) and name:
            yield f"`{name}`", np.array(value)
        elif isinstance(value, msgspec.msgpack.Ext) and value.code in _MSGPACK_ARRAYS:
            shape, dtype, data = msgspec.msgpack.decode(value.data)
            yield f"`{name}`", _array(data, dtype).reshape(shape)


def _array(data: bytes | bytearray, dtype: str) -> NDArray[Any]:
    if dtype == "bfloat16":
        return (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(np.float32)
    return np.frombuffer(data, dtype)
