"""Builds the examples' joints, their keys and their skins."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import sparse

from meshreel.scene.arrays import Floats
from meshreel.scene.rig import Node, RiggedMesh, Skin, Target
from meshreel.scene.shapes import Shape, join
from meshreel.scene.tracks import Track

X, Y, Z = range(3)
# A limb bends over this length, in metres.
_BEND = 0.2


class Limb(NamedTuple):
    shape: Shape
    upper: int  # its joint
    lower: int  # the joint below that bends it, or the same again


@dataclass(eq=False)
class Skeleton:
    seconds: float
    nodes: list[Node] = field(default_factory=list)
    tracks: dict[Target, Track] = field(default_factory=dict)
    places: list[Floats] = field(default_factory=list)  # of the nodes at rest

    def node(self, parent: int, place: Sequence[float] = (0, 0, 0), name: str = "") -> int:
        self.places.append(np.array(place, np.float64))
        offset = self.places[-1] - (self.places[parent] if parent >= 0 else 0)
        self.nodes.append(Node(parent, translation=offset.tolist(), name=name))
        return len(self.nodes) - 1

    def joint(self, parent: int, place: Sequence[float], axis: int, angles: Floats) -> int:
        node = self.node(parent, place)
        self.tracks[node, "rotation"] = even_turn(self.seconds, axis, angles)
        return node

    def skinned(self, node: int, limbs: Sequence[Limb]) -> RiggedMesh:
        joints = np.unique([[limb.upper, limb.lower] for limb in limbs])
        weights = []
        for shape, upper, lower in limbs:
            below = np.clip(0.5 + (self.places[lower][Y] - shape.vertices[:, Y, None]) / _BEND, 0, 1)
            weights.append((1 - below) * np.equal(joints, upper) + below * np.equal(joints, lower))
        inverse_binds = np.tile(np.eye(4), (len(joints), 1, 1))
        inverse_binds[:, :3, 3] = -np.array(self.places)[joints]
        skin = Skin(joints, inverse_binds, sparse.csr_array(np.concatenate(weights)))
        return RiggedMesh(node, join([limb.shape for limb in limbs]).vertices, skin=skin)


def even_keys(seconds: float, values: Floats, *, is_rotation: bool = False) -> Track:
    return Track(np.linspace(0, seconds, len(values)), values, is_rotation=is_rotation)


def even_turn(seconds: float, axis: int, angles: Floats) -> Track:
    quaternions = np.outer(np.sin(angles / 2), np.eye(4)[axis]) + np.outer(np.cos(angles / 2), np.eye(4)[3])
    return even_keys(seconds, quaternions, is_rotation=True)
