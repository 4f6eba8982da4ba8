"""Catmull-Clark subdivision with semi-sharp creases (DeRose et al. 1998), as a matrix that also serves deformers."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .recording import Surface

# A mesh with this many faces is divided no further, since that costs time and hardly moves an outline.
FINE_ENOUGH = 5000


def subdivided(
    surface: Surface,
    levels: int,
    sharpness: NDArray[Any],  # [C]: for how many levels the edge that leaves each corner stays sharp
    keep_corners: bool,
) -> tuple[Surface, sparse.csr_array]:  # [new V, V]
    """The finer surface, and the matrix that gives its vertices from the cage's."""
    refine = sparse.eye_array(len(surface.positions), format="csr")
    for _ in range(levels):
        if len(surface.counts) >= FINE_ENOUGH or surface.counts.min() < 3:
            break
        surface, sharpness, step = _one_level(surface, sharpness, keep_corners)
        refine = step @ refine
    return surface, refine


def following_corners(counts: NDArray[Any]) -> NDArray[np.int64]:  # [N] -> [C]
    ends = np.cumsum(counts, dtype=np.int64)
    following = np.arange(1, ends[-1] + 1)
    following[ends[counts > 0] - 1] = (ends - counts)[counts > 0]
    return following


def _one_level(
    surface: Surface, sharpness: NDArray[Any], keep_corners: bool
) -> tuple[Surface, NDArray[Any], sparse.csr_array]:
    corners = surface.corners.astype(np.int64)
    vertices = len(surface.positions)
    faces = np.repeat(np.arange(len(surface.counts)), surface.counts)
    following = following_corners(surface.counts)
    before = np.argsort(following)
    ends, edges = np.unique(np.sort(np.c_[corners, corners[following]]), axis=0, return_inverse=True)
    edges = edges.ravel()
    creases = np.zeros(len(ends))
    creases[edges] = sharpness.clip(0, 1)
    creases[np.bincount(edges) != 2] = 1  # borders

    face_vertices = _incidence(faces, corners, vertices)
    edge_vertices = _incidence(np.repeat(np.arange(len(ends)), 2), ends.ravel(), vertices)
    face_points = _mean(face_vertices)
    midpoints = edge_vertices / 2
    edge_points = _mix(
        (midpoints + _mean(_incidence(edges, faces, len(surface.counts))) @ face_points) / 2, midpoints, creases
    )
    vertex_points = _vertex_points(_mean(face_vertices.T) @ face_points, edge_vertices, creases, keep_corners)
    step = sparse.vstack([vertex_points, edge_points, face_points], format="csr")

    def divided(values: NDArray[Any]) -> NDArray[Any]:  # [C, N] -> [4 C, N]
        centres = _mean(_incidence(faces, np.arange(len(corners)), len(corners))) @ values
        quads = [values, (values + values[following]) / 2, centres[faces], (values + values[before]) / 2]
        return np.stack(quads, 1).reshape(-1, values.shape[1])

    finer = replace(
        surface,
        positions=step @ surface.positions,
        counts=np.full(len(corners), 4),
        corners=np.c_[corners, vertices + edges, vertices + len(ends) + faces, vertices + edges[before]].ravel(),
        uvs=None if surface.uvs is None else divided(surface.uvs),
        uv_sets={name: divided(uvs) for name, uvs in surface.uv_sets.items()},
        colours=None if surface.colours is None else divided(surface.colours),
        polygon_materials=None if surface.polygon_materials is None else surface.polygon_materials[faces],
    )
    smooth = np.zeros(len(corners))
    return finer, np.c_[sharpness - 1, smooth, smooth, sharpness[before] - 1].ravel(), step


def _vertex_points(
    face_means: sparse.csr_array,  # [V, V]: the mean of the face points around each vertex
    edge_vertices: sparse.csr_array,  # [E, V]
    creases: NDArray[Any],  # [E], 0 to 1
    keep_corners: bool,
) -> sparse.csr_array:  # [V, V]
    same = sparse.eye_array(face_means.shape[0], format="csr")
    around = edge_vertices.T
    valence = around.sum(1)
    sharp = around @ sparse.diags_array((creases > 0).astype(float))
    sharp_count = sharp.sum(1)
    edge_means = _mean(around) @ edge_vertices / 2
    smooth = _mix(same, (face_means + 2 * edge_means) / 3, np.where(valence > 0, 3 / np.maximum(valence, 1), 0))
    along_crease = (same + _mean(sharp) @ edge_vertices / 2) / 2
    is_corner = (sharp_count > 2) | (keep_corners & (valence == 2))
    share = np.where(sharp_count >= 2, around @ creases / np.maximum(sharp_count, 1), 0)
    return _mix(smooth, _mix(along_crease, same, is_corner.astype(float)), share)


def _incidence(rows: NDArray[Any], columns: NDArray[Any], width: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(rows.max() + 1, width))


def _mean(incidence: Any) -> sparse.csr_array:
    return sparse.csr_array(sparse.diags_array(1 / np.maximum(incidence.sum(1), 1)) @ incidence)


def _mix(first: Any, second: Any, shares: NDArray[Any]) -> sparse.csr_array:  # row by row
    return sparse.csr_array(first + sparse.diags_array(shares) @ (second - first))
