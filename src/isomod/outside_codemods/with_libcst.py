"""Applies `module:Class`, with the options that follow it, as LibCST's own tool would."""

import argparse
import importlib
import inspect
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import libcst
from libcst.codemod import Codemod, CodemodContext, SkipFile
from libcst.helpers import calculate_module_and_package
from libcst.metadata import FullRepoManager, MetadataWrapper

from isomod.analysis.model.codebase import Codebase
from isomod.errors import IsomodError
from isomod.outside_codemods.job import Job


def apply_codemod(job: Job) -> None:
    name, *arguments = shlex.split(job.spec) or [""]
    cls = _load(name)
    job.texts.pop(str(Path(inspect.getfile(cls)).resolve()), None)
    make = _maker(cls, arguments)
    # What stops it for one file would stop it for all.
    make(CodemodContext())
    codebase = Codebase(Path(job.root))
    for path, text in list(job.texts.items()):
        try:
            job.texts[path] = _transformed(make, cls, Path(path), text, codebase)
        except SkipFile:
            continue
        except Exception as error:
            job.errors[path] = f"the codemod failed: {type(error).__name__}: {error}"


def _load(name: str) -> Any:
    module, _, attribute = name.rpartition(":")
    if not module or not attribute:
        raise IsomodError("name a class as module:Class or file.py:Class")
    if module.endswith(".py"):
        sys.path.insert(0, str(Path(module).parent))
        module = Path(module).stem
    cls = getattr(importlib.import_module(module), attribute)
    if not isinstance(cls, type) or not issubclass(cls, Codemod | libcst.CSTTransformer):
        raise IsomodError(f"`{attribute}` is neither a LibCST `Codemod` nor a `CSTTransformer`")
    return cls


def _maker(cls: Any, arguments: list[str]) -> Callable[[CodemodContext], Any]:
    parser = argparse.ArgumentParser(prog=cls.__name__)
    if hasattr(cls, "add_args"):
        cls.add_args(parser)
    try:
        options = vars(parser.parse_args(arguments))
    except SystemExit as error:
        raise IsomodError("these are not the options that it takes") from error
    return lambda context: cls(context, **options) if issubclass(cls, Codemod) else cls()


def _transformed(
    make: Callable[[CodemodContext], Any], cls: Any, path: Path, text: str, codebase: Codebase
) -> str:
    root = codebase.import_root(path)
    names = calculate_module_and_package(root, path)
    manager = FullRepoManager(root, [str(path)], cls.get_inherited_dependencies())
    transformer = make(
        CodemodContext(
            filename=str(path),
            full_module_name=names.name,
            full_package_name=names.package,
            metadata_manager=manager,
        )
    )
    tree = libcst.parse_module(text)
    if isinstance(transformer, Codemod):
        return transformer.transform_module(tree).code
    return (
        MetadataWrapper(tree, cache=manager.get_cache_for_path(str(path))).visit(transformer).code
    )
