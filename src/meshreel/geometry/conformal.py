"""Large charts from least squares conformal maps (Lévy et al. 2002). A patch that does not flatten well is split."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree

from meshreel.scene.arrays import Floats, Ints

Complex = NDArray[np.complex128]

# In faces. Smaller patches are not worth a solve of their own.
SMALLEST_PATCH = 48
# Limits on the logarithm of a face's scale: its root mean square over a chart's area, and its value at any face.
MOST_MEAN_STRETCH = 0.12
MOST_STRETCH = 0.7
# Normals are averaged with their neighbours' this many times, so that bumps do not fray a seam.
_SMOOTHING = 6


def conformal_charts(points: Floats, faces: Ints) -> Iterator[tuple[Ints, Ints, Floats]]:  # -> [F], [F, 3], [V, 2]
    """Each chart's rows of `faces`, its own faces, and its vertices at their size in space. Some rows are left out."""
    corners = points[faces]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    neighbours = _neighbours(faces)
    smooth = normals
    for _ in range(_SMOOTHING):
        smooth = smooth + neighbours @ smooth
    smooth = smooth / np.maximum(np.linalg.norm(smooth, axis=1, keepdims=True), 1e-30)
    waiting = _patches(neighbours, np.flatnonzero(normals.any(1)))
    while waiting:
        rows = waiting.pop()
        used, own = np.unique(faces[rows], return_inverse=True)
        own = own.reshape(-1, 3)
        flat = _flatten(points[used], own)
        if flat is not None:
            yield rows, own, flat
            continue
        for half in _halves(neighbours, rows, smooth, corners.mean(1)):
            waiting += _patches(neighbours, half)


def _edge_keys(faces: Ints) -> tuple[Ints, Ints]:  # -> [3 F], [3 F]
    """A number for each directed edge, and the number of its reverse."""
    starts = faces.ravel().astype(np.int64)
    ends = np.roll(faces, -1, axis=1).ravel().astype(np.int64)
    return starts << 32 | ends, ends << 32 | starts


def _neighbours(faces: Ints) -> sparse.csr_array:  # -> [F, F]
    """Faces that share an edge with each other alone, and are wound alike."""
    keys, reverse = _edge_keys(faces)
    _, first, counts = np.unique(keys, return_index=True, return_counts=True)
    single = first[counts == 1]
    _, here, there = np.intersect1d(keys[single], reverse[single], assume_unique=True, return_indices=True)
    return sparse.csr_array((np.ones(len(here)), (single[here] // 3, single[there] // 3)), (len(faces), len(faces)))


def _components(neighbours: sparse.csr_array, rows: Ints) -> Ints:
    return connected_components(neighbours[rows][:, rows], directed=False)[1]


def _patches(neighbours: sparse.csr_array, rows: Ints) -> list[Ints]:
    """The connected parts of `rows` that are large enough."""
    labels = _components(neighbours, rows)
    return [rows[labels == label] for label in np.flatnonzero(np.bincount(labels) >= SMALLEST_PATCH)]


def _halves(neighbours: sparse.csr_array, rows: Ints, normals: Floats, centres: Floats) -> list[Ints]:
    """Cut where the normals turn, which opens tubes and bowls. Failing that, cut the longest side."""
    spread = normals[rows] - normals[rows].mean(0)
    axis = spread[np.square(spread).sum(1).argmax()]
    for _ in range(8):  # power iteration, towards the first principal component
        axis = (spread * (spread * axis).sum(1, keepdims=True)).sum(0)
        axis = axis / max(np.abs(axis).max(), 1e-30)
    side = (spread * axis).sum(1) > 0
    for value in (True, False):  # islands join the side that surrounds them
        members = np.flatnonzero(side == value)
        labels = _components(neighbours, rows[members])
        side[members[np.bincount(labels)[labels] < max(SMALLEST_PATCH, len(rows) / 16)]] = not value
    if 0.1 < side.mean() < 0.9:
        return [rows[side], rows[~side]]
    return halve(centres, rows)


def halve(centres: Floats, rows: Ints) -> list[Ints]:
    """Two equal parts, along the longest side."""
    return np.array_split(rows[np.argsort(centres[rows, np.ptp(centres[rows], axis=0).argmax()], kind="stable")], 2)


def _flatten(points: Floats, faces: Ints) -> Floats | None:  # -> [V, 2]
    """None if the map would be uneven, or would put two faces in one place."""
    keys, reverse = _edge_keys(faces)
    border = keys[~np.isin(keys, reverse)]
    if len(border) < 3 or len(np.unique(keys)) < len(keys):
        return None
    border = np.column_stack([border >> 32, border & 0xFFFFFFFF])
    triangles = _in_own_planes(points[faces])
    areas = _signed_areas(triangles)
    flat = _solve(triangles, faces, _far_apart(points, border[:, 0]))
    flat_areas = _signed_areas(flat[faces])
    if not (flat_areas > 0).all():
        return None
    scale = areas.sum() / flat_areas.sum()
    stretch = np.log(scale * flat_areas / areas) / 2
    if np.average(stretch**2, weights=areas) > MOST_MEAN_STRETCH**2 or np.abs(stretch).max() > MOST_STRETCH:
        return None
    if _winds_twice(flat, faces) or _crosses_itself(flat, border):
        return None
    # The solver's last digits depend on the processor, and the layout may not.
    return np.round(np.column_stack([flat.real, flat.imag]) * np.sqrt(scale) * 1024) / 1024


def _in_own_planes(corners: Floats) -> Complex:  # [F, 3, 3] -> [F, 3]
    base = corners[:, 1] - corners[:, 0]
    side = corners[:, 2] - corners[:, 0]
    length = np.linalg.norm(base, axis=1)
    apex = ((base * side).sum(1) + 1j * np.linalg.norm(np.cross(base, side), axis=1)) / length
    return np.column_stack([np.zeros_like(apex), length, apex])


def _turn(start: Complex, end: Complex, point: Complex) -> Floats:
    """Positive where `point` is to the left of the line."""
    return ((end - start).conj() * (point - start)).imag


def _signed_areas(triangles: Complex) -> Floats:  # [F, 3] -> [F]
    return _turn(*triangles.T) / 2


def _far_apart(points: Floats, among: Ints) -> list[int]:
    first = among[np.square(points[among] - points[among[0]]).sum(1).argmax()]
    return [first, among[np.square(points[among] - points[first]).sum(1).argmax()]]


def _solve(triangles: Complex, faces: Ints, pins: list[int]) -> Complex:  # -> [V]
    """Minimise the sum over faces of |sum of opposite edge * vertex|^2 / area, with the pins at 0 and 1."""
    opposite = np.roll(triangles, 1, axis=1) - np.roll(triangles, -1, axis=1)
    weights = opposite / np.sqrt(_signed_areas(triangles))[:, None]
    residual = sparse.csr_array((weights.ravel(), faces.ravel(), np.arange(0, faces.size + 1, 3))).tocsc()
    flat = np.zeros(residual.shape[1], complex)
    flat[pins[1]] = 1
    free = np.delete(np.arange(len(flat)), pins)
    adjoint = residual[:, free].conj().T
    try:
        factors = splu((adjoint @ residual[:, free]).tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
    except RuntimeError:  # singular: the faces stay without area, and the patch is split
        return flat
    flat[free] = factors.solve(-(adjoint @ (residual @ flat)))
    return flat


def _winds_twice(flat: Complex, faces: Ints) -> bool:
    """Whether the faces at any vertex fill more than a full turn."""
    corners = flat[faces]
    angles = np.angle((np.roll(corners, 1, axis=1) - corners) / (np.roll(corners, -1, axis=1) - corners))
    return bool(np.bincount(faces.ravel(), angles.ravel()).max() > 2 * np.pi + 1e-6)


def _crosses_itself(flat: Complex, border: Ints) -> bool:  # [V], [E, 2]
    starts, ends = flat[border].T
    middles = (starts + ends) / 2
    tree = KDTree(np.column_stack([middles.real, middles.imag]))
    pairs = tree.query_pairs(np.abs(ends - starts).max(), output_type="ndarray")
    one, other = pairs[(border[pairs[:, 0], :, None] != border[pairs[:, 1], None]).all((1, 2))].T

    def straddles(line: Ints, edge: Ints) -> NDArray[np.bool_]:
        sides = [_turn(starts[line], ends[line], tips[edge]) for tips in (starts, ends)]
        return sides[0] * sides[1] < -1e-24  # not the rounding errors of edges that are in line

    return bool((straddles(one, other) & straddles(other, one)).any())
