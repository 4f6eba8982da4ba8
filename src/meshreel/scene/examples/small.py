"""Examples of one subject, without a set or a camera."""

from collections.abc import Mapping

import numpy as np

from meshreel.scene.assets import Asset
from meshreel.scene.clips import Clip
from meshreel.scene.examples.skeleton import Limb, Skeleton, X, Y, Z, even_keys, even_turn
from meshreel.scene.rig import Node, Rig, RiggedMesh
from meshreel.scene.scene import SceneObject
from meshreel.scene.shapes import Shape, capsule, ellipsoid, grid, join, lathe, torus

# One cycle of a looping motion, at the keys.
_PHASE = np.linspace(0, 2 * np.pi, 49)


def walk() -> Asset:
    """A skinned figure that takes four steps on the spot."""
    phase = 2 * _PHASE
    skeleton = Skeleton(seconds=2.0)
    joint = skeleton.joint
    places = skeleton.places
    limbs = []
    hips = joint(-1, [0, 0.72, 0], Y, 0.1 * np.sin(phase))
    bob = np.outer(0.02 * np.cos(2 * phase), [0, 1, 0])
    skeleton.tracks[hips, "translation"] = even_keys(skeleton.seconds, places[hips] + bob)
    chest = joint(hips, [0, 0.85, 0], Y, -0.24 * np.sin(phase))
    head = joint(chest, [0, 1.25, 0], Y, 0.14 * np.sin(phase) + 0.3 * np.sin(_PHASE))
    limbs.append(Limb(ellipsoid([0.29, 0.36, 0.23], squareness=2.6).moved([0, 0.94, 0]), chest, hips))
    limbs.append(Limb(ellipsoid([0.26, 0.23, 0.24], squareness=2.3).moved([0, 1.47, 0.02]), head, head))
    limbs.append(Limb(ellipsoid([0.11, 0.08, 0.11], sides=16).moved([0, 1.41, 0.24]), head, head))
    for side in (-1, 1):
        swing, lift = side * np.sin(phase), side * np.cos(phase)
        thigh = joint(hips, [0.15 * side, 0.7, 0], X, -0.1 + 0.5 * swing)
        shin = joint(thigh, [0.15 * side, 0.4, 0], X, 0.1 + 0.2 * (1 - lift) ** 2)
        arm = joint(chest, [0.33 * side, 1.15, 0], X, -0.55 * swing)
        forearm = joint(arm, [0.39 * side, 0.9, 0], X, -0.5 - 0.3 * swing)
        limbs.append(Limb(capsule(places[thigh], [0.15 * side, 0.14, 0], 0.14, 0.105), thigh, shin))
        limbs.append(Limb(ellipsoid([0.115, 0.075, 0.19], sides=16).moved([0.15 * side, 0.075, 0.06]), shin, shin))
        limbs.append(Limb(capsule(places[arm], [0.44 * side, 0.66, 0], 0.11, 0.095), arm, forearm))
        limbs.append(Limb(ellipsoid([0.085, 0.085, 0.05], sides=16).moved([0.19 * side, 1.68, 0]), head, head))
    body = join([limb.shape for limb in limbs])
    return _scene("walk", {"Bear": body}, Rig(skeleton.nodes, [skeleton.skinned(hips, limbs)], skeleton.tracks))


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
    rig = Rig([Node(-1), Node(-1)], meshes, {(0, "weights"): even_keys(2.0, np.stack(weights, axis=1))})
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
    rig = Rig([Node(-1)], [RiggedMesh(0, pot.vertices)], {(0, "rotation"): even_turn(4.0, Y, _PHASE)})
    return _scene("turntable", {"Teapot": pot}, rig)


def _scene(name: str, shapes: Mapping[str, Shape], rig: Rig) -> Asset:
    objects = [SceneObject(label, shape.faces, len(shape.vertices)) for label, shape in shapes.items()]
    return Asset(objects, Rig(rig.nodes, rig.meshes), clips=[Clip(name.capitalize(), rig.tracks)])
