"""The scenes that ship with meshreel, made in code: `example:walk`, `example:cloth` and `example:turntable`."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from scipy import sparse

from meshreel.scene.arrays import Floats
from meshreel.scene.assets import Asset
from meshreel.scene.clips import Clip
from meshreel.scene.rig import Node, Rig, RiggedMesh, Skin, Target
from meshreel.scene.scene import SceneObject
from meshreel.scene.shapes import Shape, capsule, ellipsoid, grid, join, lathe, torus
from meshreel.scene.tracks import Track

X, Y, Z = range(3)
# One cycle of a looping motion, at the keys.
_PHASE = np.linspace(0, 2 * np.pi, 49)


def walk() -> Asset:
    """A skinned figure that takes four steps on the spot."""
    seconds, phase = 2.0, 2 * _PHASE
    places: list[Floats] = []
    nodes: list[Node] = []
    tracks: dict[Target, Track] = {}
    parts: list[tuple[Shape, int, int]] = []  # a shape, its joint, and the joint below that bends it

    def joint(parent: int, place: Sequence[float], axis: int, angles: Floats) -> int:
        places.append(np.array(place))
        nodes.append(Node(parent, translation=(places[-1] - (places[parent] if parent >= 0 else 0)).tolist()))
        tracks[len(nodes) - 1, "rotation"] = _turn(seconds, axis, angles)
        return len(nodes) - 1

    hips = joint(-1, [0, 0.72, 0], Y, 0.1 * np.sin(phase))
    tracks[hips, "translation"] = _keys(seconds, places[hips] + np.outer(0.02 * np.cos(2 * phase), [0, 1, 0]))
    chest = joint(hips, [0, 0.85, 0], Y, -0.24 * np.sin(phase))
    head = joint(chest, [0, 1.25, 0], Y, 0.14 * np.sin(phase) + 0.3 * np.sin(_PHASE))
    parts.append((ellipsoid([0.29, 0.36, 0.23], squareness=2.6).moved([0, 0.94, 0]), chest, hips))
    parts.append((ellipsoid([0.26, 0.23, 0.24], squareness=2.3).moved([0, 1.47, 0.02]), head, head))
    parts.append((ellipsoid([0.11, 0.08, 0.11], sides=16).moved([0, 1.41, 0.24]), head, head))
    for side in (-1, 1):
        swing, lift = side * np.sin(phase), side * np.cos(phase)
        thigh = joint(hips, [0.15 * side, 0.7, 0], X, -0.1 + 0.5 * swing)
        shin = joint(thigh, [0.15 * side, 0.4, 0], X, 0.1 + 0.2 * (1 - lift) ** 2)
        arm = joint(chest, [0.33 * side, 1.15, 0], X, -0.55 * swing)
        forearm = joint(arm, [0.39 * side, 0.9, 0], X, -0.5 - 0.3 * swing)
        parts.append((capsule(places[thigh], [0.15 * side, 0.14, 0], 0.14, 0.105), thigh, shin))
        parts.append((ellipsoid([0.115, 0.075, 0.19], sides=16).moved([0.15 * side, 0.075, 0.06]), shin, shin))
        parts.append((capsule(places[arm], [0.44 * side, 0.66, 0], 0.11, 0.095), arm, forearm))
        parts.append((ellipsoid([0.085, 0.085, 0.05], sides=16).moved([0.19 * side, 1.68, 0]), head, head))

    weights = []
    for shape, upper, lower in parts:
        below = np.clip(0.5 + (places[lower][Y] - shape.vertices[:, Y, None]) / 0.2, 0, 1)
        weights.append((1 - below) * np.eye(len(nodes))[upper] + below * np.eye(len(nodes))[lower])
    inverse_binds = np.tile(np.eye(4), (len(nodes), 1, 1))
    inverse_binds[:, :3, 3] = -np.array(places)
    skin = Skin(np.arange(len(nodes)), inverse_binds, sparse.csr_array(np.concatenate(weights)))
    body = join([shape for shape, _, _ in parts])
    return _scene("walk", {"Bear": body}, Rig(nodes, [RiggedMesh(hips, body.vertices, skin=skin)], tracks))


def cloth() -> Asset:
    """A flag on a pole. Its travelling waves are morph targets."""
    across, up = np.meshgrid(np.linspace(0, 1, 37), np.linspace(0, 1, 27))
    flag = grid(np.stack([1.4 * across, 0.45 + 1.05 * up - 0.12 * across**2, 0 * up], axis=-1))
    morphs, weights = [], []
    for height, crests, slant, cycles in ((0.16, 1.4, 1.5, 2), (0.05, 2.8, -2.5, 3)):
        angle = (2 * np.pi * crests * across + slant * up).ravel()
        for wave, timing, sign in ((np.sin, np.cos, 1), (np.cos, np.sin, -1)):
            morphs.append(np.outer(height * across.ravel() ** 0.7 * wave(angle), [0, 0.3, 1]))
            weights.append(sign * timing(cycles * _PHASE))
    pole = join([capsule([0, 0, 0], [0, 1.55, 0], 0.035, 0.03), ellipsoid([0.06] * 3, sides=16).moved([0, 1.6, 0])])
    meshes = [RiggedMesh(0, flag.vertices, np.array(morphs)), RiggedMesh(1, pole.vertices)]
    rig = Rig([Node(-1), Node(-1)], meshes, {(0, "weights"): _keys(2.0, np.stack(weights, axis=1))})
    return _scene("cloth", {"Flag": flag, "Pole": pole}, rig)


def turntable() -> Asset:
    """A teapot that turns once."""
    along = np.linspace(0, 1, 25)
    belly = lathe(np.r_[0, 0.3 + 0.24 * np.sin(np.pi * along**0.85), 0], np.r_[0, 0.8 * along, 0.8], sides=40)
    ring = torus(0.23, 0.06)
    pot = join(
        [
            belly,
            ellipsoid([0.27, 0.1, 0.27]).moved([0, 0.8, 0]),
            ellipsoid([0.075] * 3, sides=16).moved([0, 0.95, 0]),
            capsule([0.4, 0.28, 0], [0.74, 0.72, 0], 0.14, 0.055),
            Shape(ring.vertices[:, [Z, X, Y]], ring.faces).moved([-0.53, 0.43, 0]),
        ]
    )
    rig = Rig([Node(-1)], [RiggedMesh(0, pot.vertices)], {(0, "rotation"): _turn(4.0, Y, _PHASE)})
    return _scene("turntable", {"Teapot": pot}, rig)


def _keys(seconds: float, values: Floats, *, is_rotation: bool = False) -> Track:
    return Track(np.linspace(0, seconds, len(values)), values, is_rotation=is_rotation)


def _turn(seconds: float, axis: int, angles: Floats) -> Track:
    quaternions = np.outer(np.sin(angles / 2), np.eye(4)[axis]) + np.outer(np.cos(angles / 2), np.eye(4)[3])
    return _keys(seconds, quaternions, is_rotation=True)


def _scene(name: str, shapes: Mapping[str, Shape], rig: Rig) -> Asset:
    objects = [SceneObject(label, shape.faces, len(shape.vertices)) for label, shape in shapes.items()]
    return Asset(objects, Rig(rig.nodes, rig.meshes), clips=[Clip(name.capitalize(), rig.tracks)])


EXAMPLES: dict[str, Callable[[], Asset]] = {"walk": walk, "cloth": cloth, "turntable": turntable}
