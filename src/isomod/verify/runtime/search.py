"""Makes values from recipes, and searches for recipes that a function accepts.

A recipe is JSON: `{"literal": 3}`, `{"key": true}`, `{"list": [...]}`, `{"tuple": [...]}`,
`{"dict": {...}}` or `{"array": "float32", "shape": [null, 2]}`, where null leaves a size open
and -1 is one more than an open size.
"""

from __future__ import annotations

import heapq
import itertools
import random
from collections.abc import Callable, Iterator
from typing import Any, Dict

import jax
import jax.numpy as jnp
import numpy as np

Recipe = Dict[str, Any]
Recipes = Dict[str, Recipe]

# With one size everywhere, only the ranks have to be found.
_COMMON_SIZE = 4
_MAX_ATTEMPTS = 200
_MAX_SIZE_ATTEMPTS = 24


def build(recipe: Recipe, generator: Any) -> Any:
    if "literal" in recipe:
        return recipe["literal"]
    if "key" in recipe:
        return jax.random.PRNGKey(generator.randint(1000))
    if "dict" in recipe:
        return {name: build(item, generator) for name, item in recipe["dict"].items()}
    if "array" not in recipe:
        items = [build(item, generator) for item in recipe.get("list") or recipe["tuple"]]
        return items if "list" in recipe else tuple(items)
    dtype, shape = recipe["array"], recipe["shape"]
    if dtype == "float32":
        # Signed, since positive values hide mistakes around `abs`, `relu` and comparisons.
        values = generator.normal(size=shape)
        return jnp.asarray(np.abs(values) + 0.1 if recipe.get("positive") else values, dtype)
    return jnp.asarray(generator.randint(2 if dtype == "bool" else 3, size=shape), dtype)


def search(candidates: dict[str, list[Recipe]], works: Callable[[Recipes], bool]) -> list[Recipes]:
    """Likely recipes first. Unequal sizes are added if any work: equal ones hide a transpose."""
    for choice in itertools.islice(_likely_first(list(candidates.values())), _MAX_ATTEMPTS):
        recipes = dict(zip(candidates, choice))
        square = _sized(recipes, lambda: _COMMON_SIZE)
        if not works(square):
            continue
        sizes = random.Random(0)
        for _ in range(_MAX_SIZE_ATTEMPTS):
            uneven = _sized(recipes, lambda: sizes.choice((3, _COMMON_SIZE)))  # noqa: B023
            if uneven != square and works(uneven):
                return [square, uneven]
        return [square]
    return []


def _sized(recipe: Any, size: Callable[[], int]) -> Any:
    if not isinstance(recipe, dict):
        return recipe
    if isinstance(recipe.get("array"), str):
        return {**recipe, "shape": [_length(n, size) for n in recipe["shape"]]}
    if isinstance(recipe.get("list"), list):
        # The items of a list are alike.
        return {"list": [_sized(recipe["list"][0], size)] * len(recipe["list"])}
    if isinstance(recipe.get("tuple"), list):
        return {"tuple": [_sized(item, size) for item in recipe["tuple"]]}
    return {name: _sized(item, size) for name, item in recipe.items()}


def _length(given: int | None, size: Callable[[], int]) -> int:
    return size() if given is None else size() + 1 if given == -1 else given


def _likely_first(options: list[list[Recipe]]) -> Iterator[list[Recipe]]:
    start = (0,) * len(options)
    queue, seen = [(0, start)], {start}
    while queue:
        cost, picks = heapq.heappop(queue)
        yield [choices[pick] for choices, pick in zip(options, picks)]
        for position, pick in enumerate(picks):
            following = (*picks[:position], pick + 1, *picks[position + 1 :])
            if pick + 1 < len(options[position]) and following not in seen:
                seen.add(following)
                heapq.heappush(queue, (cost + 1, following))
