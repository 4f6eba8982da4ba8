"""A tree of animated nodes that carries meshes, skins, morph targets and cameras."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from meshreel.errors import MeshreelError
from meshreel.scene.arrays import Bools, Floats, Ints
from meshreel.scene.camera import Camera, look_along, orthographic, perspective, transform_points
from meshreel.scene.tracks import Track

# A node's number and one of its properties: translation, rotation, scale, weights, visible, or a lens's parameter.
Target = tuple[int, str]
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


@dataclass(frozen=True, eq=False)
class Skin:
    joints: Ints  # [J] nodes
    inverse_binds: Floats  # [J, 4, 4]
    weights: sparse.csr_array  # [V, J], with rows that sum to 1


@dataclass(frozen=True, eq=False)
class RiggedMesh:
    node: int
    positions: Floats  # [V, 3]
    morphs: Floats | None = None  # [M, V, 3] offsets
    morph_weights: Sequence[float] = ()
    skin: Skin | None = None


@dataclass(frozen=True, eq=False)
class Lens:
    """Parameters go by their glTF names: yfov and aspectRatio, or xmag and ymag; znear and zfar."""

    node: int
    parameters: Mapping[str, float]


@dataclass(frozen=True, eq=False)
class Rig:
    nodes: Sequence[Node]
    meshes: Sequence[RiggedMesh]
    tracks: Mapping[Target, Track] = field(default_factory=dict)

    def pose(self, time: float) -> tuple[Floats, Bools]:
        """World-space vertices [V, 3], and which meshes are shown."""
        to_world, visible = self._nodes_at(time)
        vertices = [self._deform(mesh, to_world, time) for mesh in self.meshes]
        return np.concatenate(vertices), visible[[mesh.node for mesh in self.meshes]]

    def camera(self, lens: Lens, time: float) -> Camera:
        value = {name: self._value((lens.node, name), [rest], time).item() for name, rest in lens.parameters.items()}
        to_world = self._nodes_at(time)[0][lens.node]
        if not np.cross(to_world[:3, 1], to_world[:3, 2]).any():
            raise MeshreelError(
                f"The camera is scaled to nothing at {time:g} s, so it has no direction. Fix its scale."
            )
        if "yfov" in value:
            projection = perspective(value["yfov"], value.get("aspectRatio", DEFAULT_ASPECT))
        else:
            projection = orthographic(value["xmag"], value["ymag"])
        placement = look_along(to_world[:3, 3], -to_world[:3, 2], to_world[:3, 1])
        return Camera(placement, projection, value["znear"], value.get("zfar", math.inf))

    def _value(self, target: Target, rest: Sequence[float], time: float) -> Floats:
        return self.tracks[target](time) if target in self.tracks else np.asarray(rest, dtype=np.float64)

    def _nodes_at(self, time: float) -> tuple[Floats, Bools]:  # [N, 4, 4], [N]
        translation, rotation, scale = (
            np.array([self._value((index, name), getattr(node, name), time) for index, node in enumerate(self.nodes)])
            for name in ("translation", "rotation", "scale")
        )
        to_world = np.tile(np.eye(4), (len(self.nodes), 1, 1))
        to_world[:, :3, :3], to_world[:, :3, 3] = rotation_matrices(rotation) * scale[:, None], translation
        visible = np.array(
            [self._value((i, "visible"), [n.visible], time).item() != 0 for i, n in enumerate(self.nodes)]
        )
        for index, node in enumerate(self.nodes):
            if node.matrix is not None:
                to_world[index] = node.matrix
            if node.parent >= 0:
                to_world[index] = to_world[node.parent] @ to_world[index]
                visible[index] &= visible[node.parent]
        return to_world, visible

    def _deform(self, mesh: RiggedMesh, to_world: Floats, time: float) -> Floats:
        positions = mesh.positions
        if mesh.morphs is not None:
            weights = self._value((mesh.node, "weights"), mesh.morph_weights, time)
            positions = positions + np.tensordot(weights, mesh.morphs, axes=1)
        if mesh.skin is None:
            return transform_points(to_world[mesh.node], positions)
        # The joints alone place a skinned mesh: its own node's transform does not count.
        joints = (to_world[mesh.skin.joints] @ mesh.skin.inverse_binds)[:, :3].reshape(-1, 12)
        blended = (mesh.skin.weights @ joints).reshape(-1, 3, 4)
        return np.einsum("vij,vj->vi", blended[..., :3], positions) + blended[..., 3]


def rotation_matrices(quaternions: Floats) -> Floats:  # [N, 4] of any length -> [N, 3, 3]
    unit = quaternions / np.maximum(np.linalg.norm(quaternions, axis=1, keepdims=True), 1e-30)
    cross = np.cross(np.eye(3), unit[:, None, :3])
    return np.eye(3) + 2 * unit[:, 3, None, None] * cross + 2 * cross @ cross
