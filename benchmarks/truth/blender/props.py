"""Meshes, cloth, lights, skies and the camera."""

import math
from collections.abc import Sequence
from typing import Any

import bmesh
import bpy
import numpy as np
from mathutils import Matrix, Vector

from benchmarks.truth.blender.materials import Colour, add_node, ramp
from benchmarks.truth.facts import FPS, FRAMES

Point = Sequence[float]
# One more than is rendered, since a glTF clip's last frame is left out.
KEYED = range(FRAMES + 1)


def add_object(name: str, data: Any, location: Point = (0, 0, 0)) -> Any:
    item = bpy.data.objects.new(name, data)
    item.location = location
    bpy.context.scene.collection.objects.link(item)
    return item


def add_mesh(name: str, shape: Any, materials: Sequence[Any], location: Point = (0, 0, 0)) -> Any:
    """From a BMesh. Its Generated texture coordinates are its rest positions."""
    mesh = bpy.data.meshes.new(name)
    shape.to_mesh(mesh)
    mesh.shade_smooth()
    mesh.set_sharp_from_angle(angle=math.radians(40))
    mesh.use_auto_texspace = False
    mesh.texspace_location = (0.5, 0.5, 0.5)
    mesh.texspace_size = (0.5, 0.5, 0.5)
    for material in materials:
        mesh.materials.append(material)
    return add_object(name, mesh, location)


def key(item: Any, frame: int, **values: Any) -> None:
    for name, value in values.items():
        setattr(item, name, value)
        item.keyframe_insert(name, frame=frame)


def floor(material: Any, width: float = 40) -> Any:
    shape = bmesh.new()
    bmesh.ops.create_grid(shape, x_segments=1, y_segments=1, size=width / 2)
    return add_mesh("Floor", shape, [material])


def box(material: Any, base: Point, size: Point, turn: float = 0) -> Any:
    shape = bmesh.new()
    bmesh.ops.create_cube(shape, size=1, matrix=Matrix.LocRotScale((0, 0, size[2] / 2), None, size))
    item = add_mesh("Box", shape, [material], base)
    item.rotation_euler.z = math.radians(turn)
    return item


def pillar(material: Any, base: Point, radius: float, height: float) -> Any:
    shape = bmesh.new()
    lift = Matrix.Translation((0, 0, height / 2))
    bmesh.ops.create_cone(shape, cap_ends=True, segments=24, radius1=radius, radius2=radius, depth=height, matrix=lift)
    return add_mesh("Pillar", shape, [material], base)


def ball(material: Any, centre: Point, radius: float) -> Any:
    shape = bmesh.new()
    bmesh.ops.create_uvsphere(shape, u_segments=32, v_segments=16, radius=radius)
    return add_mesh("Ball", shape, [material], centre)


def cloth(material: Any, corner: Point, size: Point, *, is_flag: bool) -> Any:
    """Held at its left edge if a flag, and else at its top. Its travelling waves are shape keys."""
    shape = bmesh.new()
    upright = Matrix.Rotation(math.pi / 2, 4, "X")
    place = upright @ Matrix.LocRotScale((size[0] / 2, -size[1] / 2, 0), None, (*size, 1))
    bmesh.ops.create_grid(shape, x_segments=36, y_segments=28, size=0.5, matrix=place)
    item = add_mesh("Cloth", shape, [material], corner)
    rest = np.array([vertex.co for vertex in item.data.vertices])
    across = rest[:, 0] / size[0]
    down = -rest[:, 2] / size[1]
    freedom = np.abs(across if is_flag else down) ** 0.8
    item.shape_key_add()
    for height, crests, slant, hertz in ((0.17, 1.4, 2.5, 1.1), (0.05, 3.1, -3.5, 1.9)):
        angle = math.tau * crests * across + slant * down + corner[0]
        for lag in (0, math.pi / 2):
            wave = item.shape_key_add(from_mix=False)
            wave.slider_min = -1
            offsets = np.outer(height * freedom * np.sin(angle - lag), (0.15, 1, 0.25))
            wave.data.foreach_set("co", (rest + offsets).ravel())
            for frame in KEYED:
                key(wave, frame, value=math.cos(math.tau * hertz * frame / FPS - lag))
    return item


def sky(horizon: Colour, zenith: Colour, clouds: Colour) -> None:
    world = bpy.context.scene.world = bpy.data.worlds.new("Sky")
    world.cycles.sampling_method = "NONE"
    tree = world.node_tree
    direction = add_node(tree, "TexCoord").outputs["Generated"]
    gradient = ramp(tree, add_node(tree, "SeparateXYZ", {0: direction}).outputs[2], {0: horizon, 0.45: zenith})
    flattened = add_node(tree, "Mapping", {0: direction, "Scale": (1, 1, 4)}).outputs[0]
    noise = add_node(tree, "TexNoise", {"Vector": flattened, "Scale": 4, "Detail": 2}).outputs[0]
    cover = ramp(tree, noise, {0.52: (0, 0, 0), 0.72: (1, 1, 1)})
    mixed = add_node(tree, "MixRGB", {0: cover, 1: gradient, 2: (*clouds, 1)})
    tree.links.new(mixed.outputs[0], tree.nodes["Background"].inputs[0])


def lamp(kind: str, place: Point, power: float, colour: Colour, target: Point = (0, 0, 0), **properties: Any) -> Any:
    light = bpy.data.lights.new(kind.title(), kind)
    for name, value in {"energy": power, "color": colour, **properties}.items():
        setattr(light, name, value)
    item = add_object(kind.title(), light, place)
    item.rotation_euler = _facing(place, target)
    return item


def aim_sun(sun: Any, angle: float, height: float) -> None:
    """In degrees, as `--light` takes them."""
    sun.rotation_euler = (math.radians(90 - height), 0, math.radians(angle))


def camera(places: Sequence[Point], targets: Sequence[Point], lenses: Point = (35, 35), frames: range = KEYED) -> None:
    """Moves from the first of each pair to the second. A call for later frames makes a cut."""
    scene = bpy.context.scene
    scene.camera = scene.camera or add_object("Camera", bpy.data.cameras.new("Camera"))
    scene.camera.data.lens = lenses[0]
    for frame, along in zip(frames, np.linspace(0, 1, len(frames)), strict=True):
        place, target = (Vector(first).lerp(second, along) for first, second in (places, targets))
        key(scene.camera, frame, location=place, rotation_euler=_facing(place, target))
        if lenses[0] != lenses[1]:
            key(scene.camera.data, frame, lens=lenses[0] * (lenses[1] / lenses[0]) ** along)


def _facing(place: Point, target: Point) -> Any:
    return (Vector(target) - Vector(place)).to_track_quat("-Z", "Y").to_euler()
