"""Lays one frame's mesh on its neighbour's, by iterated nearest points: each island rigidly, and then bending.

Only the distance along the normal counts (Chen and Medioni 1992), and steps are damped, so surface does not slide
unless its shape says so. The bending is a smooth field of shifts, solved cell by cell from coarse to fine.
"""

import numpy as np
from scipy import ndimage, sparse
from scipy.spatial.transform import Rotation

from meshreel.geometry.nearest import Mesh
from meshreel.scene.arrays import Floats, Ints

# About this many faces stand for a mesh, and at least this many for each of its islands.
SAMPLES, ISLAND_SAMPLES = 1500, 12
MOST_RIGID_STEPS = 12
# An island has settled when a step moves it by less than this share of its radius.
SETTLED = 1e-3
# The cells along the mesh's longest side, for each step of bending.
CELL_COUNTS = (2, 2, 4, 4, 8, 8)
# Cells are at least this many edges wide, or they would follow the facets.
LEAST_CELL = 2.0
DAMPING = 0.02


def align(mesh: Mesh, target: Mesh) -> Floats:  # [V, 3]
    """Where the mesh's vertices lie on the target, or near it."""
    rows, areas = _sample(mesh)
    count = len(rows)
    points = np.concatenate([mesh.centres[rows], mesh.positions])  # the samples lead, and the vertices go along
    islands = np.concatenate([mesh.face_islands[rows], mesh.islands])
    members = sparse.csr_array((areas, (islands[:count], np.arange(count))), shape=(islands.max() + 1, count))
    members = sparse.diags_array(1 / members.sum(1).clip(1e-300)) @ members
    # In fast motion the nearest point is no guide, but the centre of area is.
    shifted = points + _centre(target) - _centre(mesh)
    misses = [members @ np.abs(_residuals(start[:count], target)[1]) for start in (points, shifted)]
    points = np.where((misses[1] < 0.5 * misses[0])[islands, None], shifted, points)
    points = _move_rigidly(points, islands, members, target)
    side = np.ptp(points, axis=0).max()
    edge = np.median(mesh.longest_edges[rows])
    for cell in side / np.array(CELL_COUNTS):
        if cell > LEAST_CELL * edge:
            points = points + _bending(points, areas, cell, target)
    return points[count:]


def _sample(mesh: Mesh) -> tuple[Ints, Floats]:
    """Faces, and the area that each stands for."""
    islands = mesh.face_islands
    counts = np.bincount(islands)
    chances = np.maximum(SAMPLES * mesh.areas / mesh.areas.sum(), ISLAND_SAMPLES / counts[islands]).clip(max=1)
    rows = np.flatnonzero(np.random.default_rng(0).random(len(chances)) < chances)
    return rows, mesh.areas[rows] / chances[rows]


def _centre(mesh: Mesh) -> Floats:
    return np.average(mesh.centres, axis=0, weights=mesh.areas)


def _residuals(points: Floats, target: Mesh) -> tuple[Floats, Floats]:  # [P, 3], [P]
    """The direction in which each point's distance from the target changes, and how far along it that lies."""
    nearest = target.nearest(points)
    offsets = target.interpolate(target.positions, nearest) - points
    distances = np.linalg.norm(offsets, axis=1, keepdims=True)
    is_on_it = distances < 1e-3 * target.longest_edges[nearest.faces, None]
    normals = np.where(is_on_it, target.normals[nearest.faces], offsets / distances.clip(1e-30))
    return normals, (normals * offsets).sum(1)


def _move_rigidly(points: Floats, islands: Ints, members: sparse.csr_array, target: Mesh) -> Floats:
    """`members` [islands, samples] takes each island's mean."""
    count = members.shape[1]
    samples, own = points[:count], islands[:count]
    first_centres = centres = members @ samples
    radii = np.sqrt(members @ np.square(samples - centres[own]).sum(1)).clip(1e-12)[:, None]
    turns = Rotation.identity(len(centres))
    for _ in range(MOST_RIGID_STEPS):
        normals, misses = _residuals(samples, target)
        rows = np.c_[normals, np.cross((samples - centres[own]) / radii[own], normals)]
        # Surface that is new or gone lies far from the target, and must not pull the rest.
        scales = 2 * (members @ np.abs(misses)) + 1e-9
        weights = 1 / (1 + np.square(misses / scales[own]))
        steps = _solve(members @ _normal_equations(rows, misses, weights), DAMPING)
        turn = Rotation.from_rotvec(steps[:, 3:] / radii)
        samples = turn[own].apply(samples - centres[own]) + (centres + steps[:, :3])[own]
        centres = centres + steps[:, :3]
        turns = turn * turns
        if (np.abs(steps) < SETTLED * radii).all():
            break
    return np.einsum("pij,pj->pi", turns.as_matrix()[islands], points - first_centres[islands]) + centres[islands]


def _bending(points: Floats, areas: Floats, cell: float, target: Mesh) -> Floats:  # [P, 3]
    count = len(areas)
    normals, misses = _residuals(points[:count], target)
    terms = _normal_equations(normals, misses, areas / (1 + np.square(4 * misses / cell)))
    places = ((points - points.min(0)) * (2 / cell)).T  # nodes are half a cell apart
    sums = np.zeros((*(places.max(1) + 2).astype(int), terms.shape[1]))
    np.add.at(sums, tuple(places[:, :count].round().astype(int)), terms)
    sums = ndimage.gaussian_filter(sums, 0.8, mode="constant", axes=(0, 1, 2))
    shifts = _solve(sums, DAMPING * 5)
    return np.stack([ndimage.map_coordinates(shifts[..., axis], places, order=1) for axis in range(3)], axis=1)


def _normal_equations(rows: Floats, values: Floats, weights: Floats) -> Floats:  # [P, N], [P], [P] -> [P, N (N + 1)]
    """Each point's terms of a least-squares problem: its matrix, with its right-hand side as a last column."""
    return (weights[:, None, None] * rows[:, :, None] * np.c_[rows, values][:, None]).reshape(len(rows), -1)


def _solve(sums: Floats, damping: float) -> Floats:  # [..., N (N + 1)] -> [..., N]
    size = int(np.sqrt(sums.shape[-1]))
    augmented = sums.reshape(*sums.shape[:-1], size, size + 1)
    matrices = augmented[..., :size]
    traces = np.trace(matrices, axis1=-2, axis2=-1)[..., None, None]
    return np.linalg.solve(matrices + (damping * traces + 1e-100) * np.eye(size), augmented[..., size:])[..., 0]
