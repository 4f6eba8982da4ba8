"""A tree of animated nodes that carries meshes, skins, morph targets and cameras."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.spatial.transform import Rotation

from meshreel.config import limits
from meshreel.errors import MeshreelError
from meshreel.scene.arrays import Bools, Floats, Ints
from meshreel.scene.camera import Camera, look_along, orthographic, perspective, transform_points
from meshreel.scene.remeshing import Remeshed, Remeshing
from meshreel.scene.tracks import Track

# A node's number and one of its properties: translation, rotation, scale, matrix, visible, the weights or
# positions of its mesh, or a parameter of its lens.
Target = tuple[int, str]
TRANSFORM = ("translation", "rotation", "scale")
# For a lens that leaves its aspect to the viewer. 3D programs start with this frame.
DEFAULT_ASPECT = 16 / 9


@dataclass(frozen=True, eq=False)
class Node:
    parent: int  # -1 for a root; always below the node's own number
    translation: Sequence[float] = (0.0, 0.0, 0.0)
    rotation: Sequence[float] = (0.0, 0.0, 0.0, 1.0)  # quaternion x, y, z, w
    scale: Sequence[float] = (1.0, 1.0, 1.0)
    matrix: Floats | None = None  # replaces the three above
    visible: bool = True
    name: str = ""


@dataclass(frozen=True, eq=False)
class Skin:
    joints: Ints  # [J] nodes
    inverse_binds: Floats  # [J, 4, 4]
    weights: sparse.csr_array  # [V, J], with rows that sum to 1
    dual: Floats | None = None  # [V]: the share of dual quaternion skinning


@dataclass(frozen=True, eq=False)
class RiggedMesh:
    node: int
    positions: Floats  # [V, 3]
    morphs: Floats | None = None  # [M, V, 3] offsets
    morph_weights: Sequence[float] = ()
    skin: Skin | None = None
    remeshing: Remeshing | None = None  # gives its positions, if its triangles change


@dataclass(frozen=True, eq=False)
class Lens:
    """Besides znear and zfar: glTF's yfov and aspectRatio, or its xmag and ymag, or a projection's own entries.

    It may also have a focal_length, an f_stop with a focus_distance, and a shutter_open with a shutter_close.
    """

    node: int
    parameters: Mapping[str, float]


@dataclass(frozen=True, eq=False)
class Rig:
    nodes: Sequence[Node]
    meshes: Sequence[RiggedMesh]
    tracks: Mapping[Target, Track] = field(default_factory=dict)
    root: Floats = field(default_factory=lambda: np.eye(4))  # the parent of all

    def pose(self, time: float) -> tuple[Floats, Bools]:
        """World-space vertices [V, 3], and which meshes are shown."""
        to_world, visible = self.world_matrices(time), self.visibility(time)
        vertices = [self._deform(mesh, to_world, time) for mesh in self.meshes]
        is_empty = np.array([mesh.remeshing is not None and mesh.remeshing.is_empty(time) for mesh in self.meshes])
        return np.concatenate(vertices), visible[[mesh.node for mesh in self.meshes]] & ~is_empty

    def remeshed(self, time: float) -> dict[int, Remeshed]:
        """That time's own triangles in world space, for each mesh whose triangles change."""
        to_world = self.world_matrices(time)
        return {
            index: mesh.remeshing.mesh(time).placed(to_world[mesh.node])
            for index, mesh in enumerate(self.meshes)
            if mesh.remeshing
        }

    def camera(self, lens: Lens, time: float) -> Camera:
        value = {name: self.value((lens.node, name), [rest], time).item() for name, rest in lens.parameters.items()}
        to_world = self.world_matrices(time)[lens.node]
        if not np.cross(to_world[:3, 1], to_world[:3, 2]).any():
            raise MeshreelError(
                f"The camera is scaled to nothing at {time:g} s, so it has no direction. Fix its scale."
            )
        placement = look_along(to_world[:3, 3], -to_world[:3, 2], to_world[:3, 1])
        pinhole = Camera(placement, _projection(value), value["znear"], value.get("zfar", math.inf), "film" in value)
        return _with_optics(pinhole, value)

    def value(self, target: Target, rest: ArrayLike, time: float) -> Floats:
        return self.tracks[target](time) if target in self.tracks else np.asarray(rest, dtype=np.float64)

    def local_matrices(self, time: float) -> Floats:  # [N, 4, 4]
        parts = {name: values.copy() for name, values in self._rest.items()}
        matrices = {index: node.matrix for index, node in enumerate(self.nodes) if node.matrix is not None}
        for (index, name), track in self.tracks.items():
            if name in parts:
                parts[name][index] = track(time)
            elif name == "matrix":
                matrices[index] = track(time).reshape(4, 4)
        local = np.tile(np.eye(4), (len(self.nodes), 1, 1))
        local[:, :3, :3] = rotation_matrices(parts["rotation"]) * parts["scale"][:, None]
        local[:, :3, 3] = parts["translation"]
        for index, matrix in matrices.items():
            local[index] = matrix
        return local

    def world_matrices(self, time: float) -> Floats:  # [N, 4, 4]
        to_world = self.local_matrices(time)
        for index, node in enumerate(self.nodes):
            to_world[index] = (to_world[node.parent] if node.parent >= 0 else self.root) @ to_world[index]
        return to_world

    def lineage(self, node: int) -> list[int]:
        """The node and its ancestors, nearest first."""
        found = []
        while node >= 0:
            found.append(node)
            node = self.nodes[node].parent
        return found

    def visibility(self, time: float) -> Bools:  # [N]
        visible: list[bool] = []
        for index, node in enumerate(self.nodes):
            own = self.tracks[index, "visible"](time).item() if (index, "visible") in self.tracks else node.visible
            visible.append(bool(own) and (node.parent < 0 or visible[node.parent]))
        return np.array(visible)

    @cached_property
    def _rest(self) -> dict[str, Floats]:
        return {name: np.array([getattr(node, name) for node in self.nodes], np.float64) for name in TRANSFORM}

    def _deform(self, mesh: RiggedMesh, to_world: Floats, time: float) -> Floats:
        if mesh.remeshing:
            return transform_points(to_world[mesh.node], mesh.remeshing.positions(time))
        positions = self.value((mesh.node, "positions"), mesh.positions, time).reshape(-1, 3)
        if mesh.morphs is not None:
            weights = self.value((mesh.node, "weights"), mesh.morph_weights, time)
            positions = positions + np.tensordot(weights, mesh.morphs, axes=1)
        if mesh.skin is None:
            return transform_points(to_world[mesh.node], positions)
        # The joints alone place a skinned mesh: its own node's transform does not count.
        joints = (to_world[mesh.skin.joints] @ mesh.skin.inverse_binds)[:, :3]
        blended = (mesh.skin.weights @ joints.reshape(-1, 12)).reshape(-1, 3, 4)
        if mesh.skin.dual is not None:
            blended += mesh.skin.dual[:, None, None] * (_blend_rigidly(joints, mesh.skin.weights) - blended)
        return np.einsum("vij,vj->vi", blended[..., :3], positions) + blended[..., 3]


def check_tree(nodes: Sequence[Node]) -> None:
    check_node_count(len(nodes))
    depths: list[int] = []
    for node in nodes:
        depths.append(1 + (depths[node.parent] if node.parent >= 0 else 0))
    if max(depths, default=0) > limits.NESTING:
        raise MeshreelError(f"Its nodes nest {max(depths):,} deep, over the limit of {limits.NESTING:,}. Flatten it.")


def check_node_count(count: int) -> None:
    if count > limits.NODES:
        raise MeshreelError(f"It has {count:,} nodes and instances, over the limit of {limits.NODES:,}. Join some.")


def _projection(lens: Mapping[str, float]) -> Floats:  # [4, 4]
    if "yfov" in lens:
        return perspective(lens["yfov"], lens.get("aspectRatio", DEFAULT_ASPECT))
    if "xmag" in lens:
        return orthographic(lens["xmag"], lens["ymag"])
    frame = np.diag([lens["xscale"], lens["yscale"], 1, 1])
    frame[:2, 3] = lens["xshift"], lens["yshift"]
    return frame @ (orthographic(1, 1) if lens["flat"] else perspective(math.pi / 2))


def _with_optics(camera: Camera, lens: Mapping[str, float]) -> Camera:
    """A focus distance of 0, or a shutter that is open for no time, is switched off."""
    if lens.get("focal_length", 0) > 0:
        camera = replace(camera, focal_length=lens["focal_length"])
    if lens.get("focus_distance", 0) > 0:
        f_stop = lens["f_stop"] if lens.get("f_stop", 0) > 0 else None
        camera = replace(camera, f_stop=f_stop, focus_distance=lens["focus_distance"])
    if lens.get("shutter_close", 0) > lens.get("shutter_open", 0):
        camera = replace(camera, shutter=(lens["shutter_open"], lens["shutter_close"]))
    return camera


def _blend_rigidly(joints: Floats, weights: sparse.csr_array) -> Floats:  # [J, 3, 4], [V, J] -> [V, 3, 4]
    """Dual quaternion skinning (Kavan et al. 2007), with the joints' scales blended apart."""
    rotations, scales = split_matrices(joints[..., :3])
    shifts = joints[..., 3] / 2
    duals = np.c_[rotations[:, 3:] * shifts + np.cross(shifts, rotations[:, :3]), -(shifts * rotations[:, :3]).sum(1)]
    entries = weights.tocoo()
    # Each quaternion is taken on the side of its vertex's heaviest joint.
    signs = np.sign((rotations[entries.col] * rotations[weights.argmax(1)[entries.row]]).sum(1))
    signed = sparse.csr_array((entries.data * signs, (entries.row, entries.col)), shape=weights.shape)
    real, dual = signed @ rotations, signed @ duals
    moves = real[:, 3:] * dual[:, :3] - dual[:, 3:] * real[:, :3] + np.cross(real[:, :3], dual[:, :3])
    linear = rotation_matrices(real) * (weights @ scales)[:, None]
    return np.concatenate([linear, (2 * moves / (real * real).sum(1, keepdims=True))[..., None]], axis=2)


def split_matrices(matrices: Floats) -> tuple[Floats, Floats]:  # [N, 3, 3] -> [N, 4], [N, 3]
    """The nearest rotations and scales. A mirror goes into the scale of X, and shear is lost."""
    scales = np.linalg.norm(matrices, axis=1)
    scales[:, 0] *= np.where(np.linalg.det(matrices) < 0, -1, 1)
    left, _, right = np.linalg.svd(matrices / np.where(scales == 0, 1, scales)[:, None])
    left[:, :, 2] *= np.linalg.det(left @ right)[:, None]
    return Rotation.from_matrix(left @ right).as_quat(), scales


def rotation_matrices(quaternions: Floats) -> Floats:  # [N, 4] of any length -> [N, 3, 3]
    unit = quaternions / np.maximum(np.linalg.norm(quaternions, axis=1, keepdims=True), 1e-30)
    cross = np.cross(np.eye(3), unit[:, None, :3])
    return np.eye(3) + 2 * unit[:, 3, None, None] * cross + 2 * cross @ cross
