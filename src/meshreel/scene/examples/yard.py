"""A whole shot: a gnome with a lantern and a robot that enters late, in a walled yard, with a sun and a cut."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from meshreel.scene.arrays import Floats
from meshreel.scene.assets import Asset
from meshreel.scene.camera import look_along
from meshreel.scene.clips import Clip
from meshreel.scene.examples.gait import Gait
from meshreel.scene.examples.skeleton import Limb, Skeleton, X, Y
from meshreel.scene.lamps import Lamp
from meshreel.scene.rig import Lens, Rig, RiggedMesh
from meshreel.scene.scene import Material, SceneObject
from meshreel.scene.shapes import Shape, box, capsule, ellipsoid, grid, join, lathe, torus
from meshreel.scene.tracks import Track

SECONDS = 4.0
FPS = 24
# Just before frame 60.
CUT = 2.49
SUN_DIRECTION = (0.64, -0.6, -0.48)
SUNLIGHT = (0.92, 0.82, 0.66)
SKYLIGHT = (0.3, 0.35, 0.45)
# Linear RGB.
COLOURS = {
    "Jacket": (0.62, 0.03, 0.025),
    "Trousers": (0.025, 0.06, 0.26),
    "Skin": (0.86, 0.53, 0.36),
    "Brass": (0.9, 0.6, 0.05),
    "Enamel": (0.02, 0.46, 0.48),
    "Steel": (0.05, 0.055, 0.07),
    "Sandstone": (0.62, 0.55, 0.43),
    "Slate": (0.42, 0.4, 0.37),
    "Plaster": (0.72, 0.39, 0.17),
    "Coping": (0.36, 0.12, 0.06),
    "Marble": (0.84, 0.82, 0.77),
    "Leaves": (0.07, 0.24, 0.05),
    "Terracotta": (0.46, 0.15, 0.07),
}
type Piece = tuple[SceneObject, RiggedMesh]


def yard() -> Asset:
    skeleton = Skeleton(SECONDS)
    objects, meshes = zip(*_gnome(skeleton), _robot(skeleton), *_set(skeleton), strict=True)
    lenses = {"Camera": _camera(skeleton)}
    lamps = _lamps(skeleton)
    return Asset(objects, Rig(skeleton.nodes, meshes), lenses, [Clip("Yard", skeleton.tracks)], fps=FPS, lamps=lamps)


def _gnome(skeleton: Skeleton) -> tuple[Piece, Piece]:
    gait = Gait(start=(-2.3, -0.1), heading=72, cadence=1.25, hip_width=0.125, hip_height=0.68, ankle_height=0.11)
    phase = math.tau * gait.cycles(SECONDS)
    root = skeleton.node(-1, name="Gnome")
    hips, legs = gait.add_to(skeleton, root)
    chest = skeleton.joint(hips, [0, 0.8, 0], Y, -0.1 * np.cos(phase))
    head = skeleton.joint(chest, [0, 1.2, 0], Y, 0.08 * np.cos(phase) - 0.2 * np.sin(phase / 10))
    coat = _turned([(0, 0.62), (0.29, 0.6), (0.275, 0.8), (0.25, 1), (0.2, 1.14), (0.1, 1.21), (0, 1.22)])
    hem = torus(0.27, 0.035, sides=20).moved([0, 0.6, 0])
    hat = _turned([(0.205, 1.46), (0.13, 1.68), (0.06, 1.84), (0, 1.95)])
    brim = torus(0.21, 0.045, sides=20).moved([0, 1.48, 0])
    jacket = [Limb(join([coat, hem]), chest, hips), Limb(join([hat, brim]), head, head)]
    skin = [
        Limb(ellipsoid([0.21, 0.2, 0.2], sides=24).moved([0, 1.36, 0.01]), head, head),
        Limb(_ball(0.055).moved([0, 1.33, 0.22]), head, head),
    ]
    trousers = []
    wrists = {}
    for side, leg in legs.items():
        x = side * gait.hip_width
        # The arm that holds the lantern hardly swings.
        swing = 0.08 * np.cos(phase) - 0.45 if side < 0 else -0.5 * np.cos(phase)
        elbow = np.full_like(phase, -0.9 if side < 0 else -0.45)
        arm = skeleton.joint(chest, [0.25 * side, 1.08, 0], X, swing)
        forearm = skeleton.joint(arm, [0.31 * side, 0.88, 0], X, elbow)
        wrists[side] = skeleton.joint(forearm, [0.37 * side, 0.62, 0], X, 0.15 * np.sin(2 * phase) - swing - elbow)
        jacket.append(Limb(capsule(skeleton.places[arm], [0.36 * side, 0.72, 0], 0.085, 0.07, 12), arm, forearm))
        skin.append(Limb(_ball(0.065).moved(skeleton.places[wrists[side]]), forearm, forearm))
        skin.append(Limb(ellipsoid([0.04, 0.06, 0.03], sides=8).moved([0.21 * side, 1.37, 0]), head, head))
        boot = ellipsoid([0.09, 0.07, 0.16], squareness=3, sides=16).moved([x, 0.07, 0.05])
        trousers.append(Limb(capsule([x, 0.66, 0], [x, 0.16, 0], 0.11, 0.075, 12), leg.thigh, leg.shin))
        trousers.append(Limb(boot, leg.foot, leg.foot))
        trousers.append(Limb(_ball(0.024, 8).moved([0.08 * side, 1.39, 0.19]), head, head))
    lamp = _turned(
        [(0, -0.42), (0.1, -0.42), (0.1, -0.39), (0.07, -0.38), (0.105, -0.2), (0.135, -0.19), (0.02, -0.1), (0, -0.1)],
        sides=6,
    )
    lantern = join([lamp, capsule([0, -0.11, 0], [0, 0, 0], 0.014, 0.014, 4)])
    return (
        _actor(skeleton, root, {"Jacket": jacket, "Trousers": trousers, "Skin": skin}),
        _rigid(skeleton, "Lantern", {"Brass": lantern}, skeleton.places[wrists[-1]].tolist(), wrists[-1]),
    )


def _robot(skeleton: Skeleton) -> Piece:
    gait = Gait(start=(5.2, -1.4), heading=-83, cadence=1.75, hip_width=0.15, hip_height=0.56, ankle_height=0.09)
    phase = math.tau * gait.cycles(SECONDS)
    root = skeleton.node(-1, name="Robot")
    hips, legs = gait.add_to(skeleton, root)
    head = skeleton.joint(hips, [0, 1.05, 0], Y, 0.45 + 0.2 * np.sin(phase / 4))
    enamel = [
        Limb(ellipsoid([0.27, 0.25, 0.2], squareness=6, sides=24).moved([0, 0.77, 0]), hips, hips),
        Limb(ellipsoid([0.24, 0.16, 0.19], squareness=6, sides=24).moved([0, 1.23, 0]), head, head),
        Limb(_ball(0.04, 8).moved([0, 1.57, 0]), head, head),
    ]
    steel = [Limb(capsule([0, 1, 0], [0, 1.55, 0], 0.06, 0.01, 8), head, head)]
    for side, leg in legs.items():
        x = side * gait.hip_width
        arm = skeleton.joint(hips, [0.33 * side, 0.92, 0], X, -0.55 * side * np.cos(phase))
        shoe = ellipsoid([0.095, 0.06, 0.15], squareness=5, sides=16).moved([x, 0.06, 0.03])
        enamel.append(Limb(shoe, leg.foot, leg.foot))
        enamel.append(Limb(_ball(0.08).moved(skeleton.places[arm]), arm, arm))
        enamel.append(Limb(_ball(0.075).moved([0.36 * side, 0.55, 0]), arm, arm))
        steel.append(Limb(capsule([x, 0.56, 0], [x, 0.11, 0], 0.05, 0.045, 10), leg.thigh, leg.shin))
        steel.append(Limb(capsule(skeleton.places[arm], [0.36 * side, 0.57, 0], 0.04, 0.04, 8), arm, arm))
        steel.append(Limb(ellipsoid([0.055, 0.055, 0.03], sides=12).moved([0.1 * side, 1.24, 0.185]), head, head))
    return _actor(skeleton, root, {"Enamel": enamel, "Steel": steel})


def _set(skeleton: Skeleton) -> list[Piece]:
    x, z = np.meshgrid(np.arange(-8.0, 9), np.arange(8.0, -5, -1))
    floor = grid(np.stack([x, np.zeros_like(x), z], axis=-1))
    is_dark = np.floor(floor.vertices[floor.faces].mean(1)).sum(1) % 2
    paving = SceneObject("Floor", floor.faces, len(floor.vertices), None, _materials(["Sandstone", "Slate"]))
    pieces = [(replace(paving, face_materials=is_dark.astype(np.int64)), RiggedMesh(skeleton.node(-1), floor.vertices))]
    # Each stretch of wall: its middle's x and z, and its width and depth.
    stretches = [(0, -4.2, 16.8, 0.4), (-8.2, 2, 0.4, 12), (8.2, 2, 0.4, 12)]
    plaster = join([box([width, 1.9, depth]).moved([x, 0.95, z]) for x, z, width, depth in stretches])
    coping = join([box([width + 0.2, 0.12, depth + 0.2]).moved([x, 1.96, z]) for x, z, width, depth in stretches])
    pieces.append(_rigid(skeleton, "Wall", {"Plaster": plaster, "Coping": coping}))
    shaft = _turned([(0.27, 0.16), (0.27, 0.22), (0.21, 0.28), (0.2, 1.2), (0.17, 2.2), (0.25, 2.32)], sides=16)
    slabs = [box([0.6, 0.16, 0.6]).moved([0, 0.08, 0]), box([0.56, 0.12, 0.56]).moved([0, 2.38, 0])]
    pillar = join([shaft, *slabs, _ball(0.17).moved([0, 2.6, 0])])
    for number, place in enumerate(np.arange(-6.0, 7, 3)):
        pieces.append(_rigid(skeleton, _copy("Pillar", number), {"Marble": pillar}, [place, 0, -2.8]))
    pot = _turned([(0.2, 0), (0.29, 0.38), (0.33, 0.38), (0.33, 0.46), (0, 0.46)], sides=12)
    crown = _turned([(0.1, 0.44), (0.32, 0.6), (0.37, 0.82), (0.3, 1.12), (0.16, 1.42), (0, 1.6)], sides=12)
    for number, place in enumerate(np.arange(-4.5, 5, 3)):
        shrub = {"Leaves": crown, "Terracotta": pot}
        pieces.append(_rigid(skeleton, _copy("Shrub", number), shrub, [place, 0, -3.3]))
    return pieces


def _camera(skeleton: Skeleton) -> Lens:
    """A wide track to the right, then a closer shot that backs away before the gnome."""
    times = np.array([0, CUT - 0.001, CUT, SECONDS])
    positions = np.array([[-1.5, 1.6, 6.8], [-0.3, 1.5, 6.4], [1.2, 1.05, 4.6], [2.6, 1.1, 4.8]])
    targets = np.array([[-1.1, 1.15, 0], [0.4, 1.1, 0], [0.85, 0.93, 0.4], [1.05, 0.94, 0.9]])
    rotations = np.array([_facing(forward) for forward in targets - positions])
    node = skeleton.node(-1, name="Camera")
    skeleton.tracks[node, "translation"] = Track(times, positions)
    skeleton.tracks[node, "rotation"] = Track(times, rotations, is_rotation=True)
    return Lens(node, {"yfov": math.radians(32), "aspectRatio": 16 / 9, "znear": 0.1})


def _lamps(skeleton: Skeleton) -> dict[str, Lamp]:
    sun = skeleton.node(-1, name="Sun")
    skeleton.nodes[sun] = replace(skeleton.nodes[sun], rotation=_facing(np.array(SUN_DIRECTION)).tolist())
    return {
        "Sun": Lamp(sun, "sun", {"colour": SUNLIGHT, "strength": 1.0, "radius": 0.015}),
        "Sky": Lamp(skeleton.node(-1, name="Sky"), "ambient", {"colour": SKYLIGHT, "strength": 1.0}),
    }


def _facing(forward: Floats) -> Floats:  # [3] -> [4]
    """The upright rotation that takes -Z there."""
    return Rotation.from_matrix(look_along(np.zeros(3), forward, np.eye(3)[Y])[:3, :3].T).as_quat()


def _actor(skeleton: Skeleton, root: int, limbs: Mapping[str, Sequence[Limb]]) -> Piece:
    shapes = {material: join([limb.shape for limb in own]) for material, own in limbs.items()}
    mesh = skeleton.skinned(root, [limb for own in limbs.values() for limb in own])
    return _object(skeleton.nodes[root].name, shapes), mesh


def _rigid(
    skeleton: Skeleton, name: str, shapes: Mapping[str, Shape], place: Sequence[float] = (0, 0, 0), parent: int = -1
) -> Piece:
    return _object(name, shapes), RiggedMesh(skeleton.node(parent, place, name), join(list(shapes.values())).vertices)


def _object(name: str, shapes: Mapping[str, Shape]) -> SceneObject:
    """`shapes` are by their materials."""
    whole = join(list(shapes.values()))
    face_materials = np.repeat(np.arange(len(shapes)), [len(shape.faces) for shape in shapes.values()])
    return SceneObject(name, whole.faces, len(whole.vertices), None, _materials(list(shapes)), face_materials)


def _materials(names: Sequence[str]) -> tuple[Material, ...]:
    return tuple(Material(name, (*COLOURS[name], 1.0)) for name in names)


def _copy(name: str, number: int) -> str:
    return f"{name}.{number:03}" if number else name


def _turned(profile: Sequence[tuple[float, float]], sides: int = 24) -> Shape:
    radii, heights = np.array(profile, np.float64).T
    return lathe(radii, heights, sides)


def _ball(radius: float, sides: int = 12) -> Shape:
    return ellipsoid([radius] * 3, sides=sides)
