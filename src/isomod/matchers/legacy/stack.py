"""The releases of JAX and of the libraries around it that code must work on."""

import sys
from dataclasses import dataclass

from isomod.analysis.model.codebase import Codebase, remembered
from isomod.matchers.legacy.compared import floors
from isomod.project.environment import LIBRARIES, Version, parse_version

_DISTRIBUTIONS = {"haiku": "dm-haiku", "jaxlib": "jax"}
_TITLES = {"jax": "JAX", "dm-haiku": "Haiku", "numpy": "NumPy", "scipy": "SciPy", "chex": "chex"}


@dataclass(frozen=True)
class Stack:
    """A library whose release is not `known` has the oldest that goes with the JAX."""

    jax: Version
    known: tuple[tuple[str, Version], ...] = ()

    def __getitem__(self, library: str) -> Version:
        if library == "jax":
            return self.jax
        due = floors().get(library, {}).items()
        oldest = (parse_version(floor) for jax, floor in due if parse_version(jax) <= self.jax)
        return dict(self.known).get(library) or max(oldest, default=(0, 0, 0))


@remembered
def target_of(codebase: Codebase) -> Stack:
    known = codebase.footprint.target_libraries(codebase.root, codebase.settings)
    return Stack(codebase.target_jax, tuple(known.items()))


def library_of(dotted: str) -> str:
    """The name under which pip knows it, or `python` for the standard library."""
    package = dotted.partition(".")[0]
    return "python" if package in sys.stdlib_module_names else _DISTRIBUTIONS.get(package, package)


def release_words(library: str, version: Version) -> str:
    title = _TITLES.get(library, library.capitalize() if library in LIBRARIES else library)
    return f"{title} {version_text(version[:2] if library == 'python' else version)}"


def version_text(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))
