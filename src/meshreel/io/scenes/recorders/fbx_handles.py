"""Safe access to ufbx's objects, whose binding frees a wrapper's memory while others still point into it."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

_ALIVE: list[object] = []


def kept(thing: Any) -> Any:
    """No wrapper is ever let go."""
    _ALIVE.append(thing)
    return thing


def items(sequence: Any) -> list[Any]:
    return kept(list(kept(sequence)))


def vectors(sequence: Any, width: int) -> NDArray[np.float64]:
    return np.fromiter(itertools.chain.from_iterable(kept(sequence)), np.float64).reshape(-1, width)


def matrix(columns: Any) -> NDArray[np.float64]:  # [4, 4]
    return np.vstack([np.array(columns).T, [0, 0, 0, 1]])


def lineage(node: Any) -> dict[int, Any]:
    """The node and its ancestors by their numbers, nearest first."""
    found = {}
    while node:
        found[node.typed_id] = node
        node = kept(node.parent)
    return found
