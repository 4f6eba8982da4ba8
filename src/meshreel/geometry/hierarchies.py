"""Bounding volume hierarchies over triangles, for rays and for nearest points."""

import threading
from typing import Any

import numpy as np
import warp as wp
from numpy.typing import NDArray

from meshreel.geometry.kernels import upload

_building = threading.Lock()


def build_mesh(points: NDArray[Any], faces: NDArray[Any], device: Any) -> Any:  # [V, 3], [F, 3] -> a wp.Mesh
    """Its `id` does not keep it alive."""
    corners = upload(np.array(faces, np.int32).ravel(), wp.int32, device)
    positions = upload(np.array(points, np.float32), wp.vec3, device)
    with _building:
        return wp.Mesh(positions, corners)


@wp.func
def query_weights(u: float, v: float) -> wp.vec3:
    """Warp's queries give the weights of the first two corners."""
    return wp.vec3(u, v, 1.0 - u - v)


@wp.func
def doubled_area(mesh: wp.uint64, face: int) -> float:
    first = wp.mesh_get_point(mesh, 3 * face)
    return wp.length(
        wp.cross(wp.mesh_get_point(mesh, 3 * face + 1) - first, wp.mesh_get_point(mesh, 3 * face + 2) - first)
    )
