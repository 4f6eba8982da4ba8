"""A USD mesh's subdivision surface. USD states no level, and means the limit surface."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .recording import Surface
from .subdivision import following_corners, subdivided

# Blender's default for renders.
LEVELS = 2


class Subdivisions:
    """Keeps each cage's matrix, which serves all its poses."""

    def __init__(self) -> None:
        self._known: dict[Any, tuple[Surface, Surface, Any]] = {}

    def apply(self, prim: Any, cage: Surface, code: float) -> Surface:
        """Only if it says so. Writers of plain polygons often leave out the scheme, whose fallback rounds them."""
        scheme = prim.GetAttribute("subdivisionScheme")
        if not (scheme and scheme.HasAuthoredValue() and scheme.Get() in ("catmullClark", "loop") and len(cage.counts)):
            return cage
        if cage.materials or prim not in self._known or not cage.joined_like(self._known[prim][0]):
            keep_corners = prim.GetAttribute("interpolateBoundary").Get(code) == "edgeAndCorner"
            self._known[prim] = cage, *limit_surface(cage, _sharpness(prim, cage, code), keep_corners)
        _, finer, matrix = self._known[prim]
        has_velocities = cage.velocities is not None and cage.velocities.shape == cage.positions.shape
        velocities = matrix @ cage.velocities if has_velocities else None
        return replace(finer, positions=(matrix @ cage.positions).astype(np.float32), velocities=velocities)


def limit_surface(cage: Surface, sharpness: NDArray[Any], keep_corners: bool) -> tuple[Surface, Any]:
    """The finer polygons, and the matrix that puts their vertices on the limit surface."""
    finer, matrix = subdivided(cage, LEVELS, sharpness, keep_corners)
    if finer is cage:
        return cage, matrix
    before = np.argsort(following_corners(cage.counts))
    while len(sharpness) < len(finer.corners):  # each corner became a quad, whose outer edges soften by 1
        sharpness = np.c_[sharpness - 1, np.zeros((len(sharpness), 2)), sharpness[before] - 1].ravel()
        before = np.roll(np.arange(len(sharpness)).reshape(-1, 4), 1, axis=1).ravel()
    return finer, _to_limit(finer, sharpness, keep_corners) @ matrix


def _to_limit(quads: Surface, sharpness: NDArray[Any], keep_corners: bool) -> Any:  # [V, V]
    """A vertex v on n edges goes to (n v + 4 neighbour + opposite) / (n + 5), with the means of those two kinds.

    On a crease it goes to (2 v + neighbour) / 3, with the mean of its two neighbours there. A corner stays.
    """
    size = len(quads.positions)
    corners = quads.corners.reshape(-1, 4)

    def joined(step: int, weights: NDArray[Any]) -> Any:
        return sparse.csr_array((weights, (corners.ravel(), np.roll(corners, -step, 1).ravel())), shape=(size, size))

    def pull(others: Any, shares: NDArray[Any]) -> Any:
        """The move of each vertex by its share of the way to the mean of `others`."""
        return sparse.diags_array(shares / np.maximum(others.sum(1), 1)) @ others - sparse.diags_array(shares)

    leaving = joined(1, np.ones(corners.size))
    uses = leaving + leaving.T
    marked = joined(1, (sharpness > 0.5).astype(float))
    creases = ((uses == 1) + (marked + marked.T > 0) > 0).astype(float)
    neighbours = (uses > 0).astype(float)
    valence = neighbours.sum(1)
    sharp_count = creases.sum(1)
    smooth = np.where((sharp_count < 2) & (valence > 0), 1 / (valence + 5), 0)
    along = np.where((sharp_count == 2) & ~(keep_corners & (valence == 2)), 1 / 3, 0)
    opposite = joined(2, np.ones(corners.size))
    return sparse.eye_array(size) + pull(neighbours, 4 * smooth) + pull(opposite, smooth) + pull(creases, along)


def _sharpness(prim: Any, cage: Surface, code: float) -> NDArray[Any]:  # [C]
    """Of the edge that leaves each corner. The file has one for each edge, or for each chain of them."""
    vertices, lengths, amounts = (
        list(prim.GetAttribute(f"crease{name}").Get(code) or ()) for name in ("Indices", "Lengths", "Sharpnesses")
    )
    chains = iter(vertices)
    edges = [frozenset(edge) for length in lengths for edge in itertools.pairwise(itertools.islice(chains, length))]
    if len(amounts) != len(edges):
        amounts = np.repeat(amounts, np.subtract(lengths, 1)).tolist()
    creases = dict(zip(edges, amounts, strict=True))
    pairs = np.c_[cage.corners, cage.corners[following_corners(cage.counts)]].tolist()
    return np.array([creases.get(frozenset(pair), 0.0) for pair in pairs])
