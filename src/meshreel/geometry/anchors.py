"""Draws a remeshed object as it is in one frame, and goes between that mesh and the object's reference.

Both ways lead through rest space: see `scene/remeshing.py`.
"""

from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import warp as wp

from meshreel.geometry.hierarchies import build_mesh, doubled_area, query_weights
from meshreel.geometry.kernels import empty, kernel, launch, struct, upload
from meshreel.geometry.rasteriser import (
    Anchor,
    Follower,
    Raster,
    depth_of,
    face_of,
    follower_of,
    sample_at_depth,
    weights_at,
)
from meshreel.scene.arrays import Floats
from meshreel.scene.remeshing import Remeshed, Remeshing, joined_with
from meshreel.scene.scene import Pose

# One thread anchors a square of samples this wide, each starting from the face that the last one found.
BLOCK = 8
# A point this share of a follower's reach over a face has no nearer one that matters.
CLOSE = 0.1
# Rest space is about 1 wide.
ANYWHERE = 1e3

_references: WeakKeyDictionary[Remeshing, dict[str, Any]] = WeakKeyDictionary()


@wp.struct
class Spot:
    face: int
    weights: wp.vec3
    is_there: bool


def with_drawn_meshes(raster: Any, pose: Pose) -> Floats:
    """Adds the remeshed objects' own faces to a raster that has the pose's. Gives all the vertices."""
    meshes = {index: mesh for index, mesh in pose.remeshed.items() if pose.shown[index] and len(mesh.faces)}
    if not meshes:
        return pose.vertices
    device = str(raster.faces.device)
    starts = np.cumsum([0] + [len(o.faces) for o in pose.objects]).tolist()
    drawn_counts = [len(mesh.faces) for mesh in meshes.values()]
    owners = np.repeat(np.arange(-1, len(meshes), dtype=np.int32), [starts[-1], *drawn_counts])
    followers, hierarchies = [], []
    for number, (index, mesh) in enumerate(meshes.items()):
        owners[starts[index] : starts[index + 1]] = number
        reference, drawn = _reference_mesh(mesh.remeshing, device), _drawn_mesh(mesh, device)
        hierarchies += [reference, drawn]
        followers.append(
            struct(
                Follower,
                first_face=starts[index],
                first_drawn=starts[-1] + sum(drawn_counts[:number]),
                reference_mesh=reference.id,
                drawn_mesh=drawn.id,
                reach=mesh.remeshing.reach,
            )
        )
    vertices, faces = joined_with(pose.vertices, pose.faces, list(meshes.values()))
    raster.faces = upload(faces.astype(np.int32), wp.vec3i, device)
    raster.face_followers = upload(owners, wp.int32, device)
    raster.followers = wp.array(followers, Follower, device=device)
    raster.followers.hierarchies = hierarchies  # so that they live as long as their handles
    return vertices


def anchor_samples(raster: Any) -> None:
    """Samples of drawn meshes come to name faces of the references."""
    if raster.followers is not None:
        shape, device = raster.samples.shape, raster.samples.device
        raster.anchors = empty(shape, Anchor, device)
        launch(_anchor_blocks, (-(-shape[0] // BLOCK), -(-shape[1] // BLOCK)), device, raster)


def _reference_mesh(remeshing: Remeshing, device: str) -> Any:
    built = _references.setdefault(remeshing, {})
    if device not in built:
        built[device] = build_mesh(remeshing.reference.positions, remeshing.reference.faces, device)
    return built[device]


@lru_cache(4)  # a pose is often seen by several cameras
def _drawn_mesh(mesh: Remeshed, device: str) -> Any:
    return build_mesh(mesh.rest, mesh.faces, device)


@wp.func
def _over_face(mesh: wp.uint64, face: int, point: wp.vec3) -> wp.vec4:
    """The weights of a point's foot on a face's plane, and its height over that."""
    first = wp.mesh_get_point(mesh, 3 * face)
    along = wp.mesh_get_point(mesh, 3 * face + 1) - first
    across = wp.mesh_get_point(mesh, 3 * face + 2) - first
    normal = wp.cross(along, across)
    square = wp.max(wp.length_sq(normal), 1e-36)
    offset = point - first
    second = wp.dot(wp.cross(offset, across), normal) / square
    third = wp.dot(wp.cross(along, offset), normal) / square
    return wp.vec4(1.0 - second - third, second, third, wp.abs(wp.dot(offset, normal)) / wp.sqrt(square))


@wp.func
def on_reference(raster: Raster, drawn: int, weights: wp.vec3, guess: int) -> Spot:
    """Where a point of a drawn face is at rest. A `guess` of that face saves the search, if it lies well over it."""
    follower = raster.followers[follower_of(raster, drawn)]
    rest = wp.mesh_eval_position(follower.drawn_mesh, drawn - follower.first_drawn, weights[0], weights[1])
    spot = Spot()
    spot.is_there = True
    if guess >= 0:  # noqa: SIM102
        if follower_of(raster, guess) == follower_of(raster, drawn):
            foot = _over_face(follower.reference_mesh, guess - follower.first_face, rest)
            spot.face = guess
            spot.weights = wp.vec3(foot[0], foot[1], foot[2])
            if wp.min(spot.weights) > 0.0 and foot[3] < CLOSE * follower.reach:
                return spot
    query = wp.mesh_query_point_no_sign(follower.reference_mesh, rest, follower.reach)
    if not query.result:
        query = wp.mesh_query_point_no_sign(follower.reference_mesh, rest, ANYWHERE)
    spot.face = follower.first_face + wp.where(query.result, query.face, 0)
    spot.weights = query_weights(query.u, query.v)
    return spot


@wp.func
def locate(raster: Raster, face: int, weights: wp.vec3) -> Spot:
    """A point of the surface, on the face that this raster draws there. One that is not there keeps its own."""
    spot = Spot()
    spot.face = face
    spot.weights = weights
    spot.is_there = True
    if follower_of(raster, face) >= 0:
        follower = raster.followers[follower_of(raster, face)]
        rest = wp.mesh_eval_position(follower.reference_mesh, face - follower.first_face, weights[0], weights[1])
        query = wp.mesh_query_point_no_sign(follower.drawn_mesh, rest, follower.reach)
        spot.is_there = query.result
        if query.result:
            spot.face = follower.first_drawn + query.face
            spot.weights = query_weights(query.u, query.v)
    return spot


@kernel
def _anchor_blocks(raster: Raster) -> None:
    block_y, block_x = wp.tid()
    guess = int(-1)
    for y in range(BLOCK * block_y, wp.min(BLOCK * block_y + BLOCK, raster.samples.shape[0])):
        for step in range(BLOCK):
            x = BLOCK * block_x + wp.where(y % 2 == 0, step, BLOCK - 1 - step)
            if x >= raster.samples.shape[1]:
                continue
            sample = raster.samples[y, x]
            drawn = face_of(sample)
            if drawn < 0:
                continue
            if follower_of(raster, drawn) < 0:
                continue
            follower = raster.followers[follower_of(raster, drawn)]
            spot = on_reference(raster, drawn, weights_at(raster, drawn, float(x), float(y)), guess)
            guess = spot.face
            at_rest = wp.max(doubled_area(follower.drawn_mesh, drawn - follower.first_drawn), 1e-20)
            stretch = raster.normals[drawn][3] / at_rest
            anchor = Anchor()
            anchor.drawn = drawn
            anchor.weights = wp.vec2(spot.weights[1], spot.weights[2])
            anchor.area = stretch * doubled_area(follower.reference_mesh, spot.face - follower.first_face)
            raster.anchors[y, x] = anchor
            raster.samples[y, x] = sample_at_depth(depth_of(sample), spot.face)
