"""Shots with cut-outs, holdouts and surfaces that are made anew in every frame, and Cycles' mattes of them."""

import math
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from benchmarks.truth.blender.render import render_frames, start_scene

SIZE = (480, 270)
LAST = 23


def write_mattes(folder: Path) -> None:
    """A bush of cards behind a holdout; and then the same on a shadow catcher."""
    scene = _start()
    leaf = _leaf(folder)
    random = np.random.default_rng(0)
    for _ in range(60):
        place = random.normal((0, 0, 1.3), (1.0, 0.5, 0.4))
        bpy.ops.mesh.primitive_plane_add(size=0.8, location=place, rotation=random.uniform(0, math.tau, 3))
        bpy.context.object.data.materials.append(leaf)
    bpy.ops.mesh.primitive_monkey_add(size=1.4, location=(0.6, -1.5, 1))
    bpy.context.object.is_holdout = True
    bpy.ops.object.light_add(type="SUN", rotation=(0.5, -0.5, 0))
    bpy.context.object.data.energy = 3
    scene.frame_end = 0
    scene.cycles.transparent_max_bounces = 64
    _save(folder / "bush.blend")
    render_frames([0], folder / "bush")
    bpy.ops.mesh.primitive_plane_add(size=12)
    bpy.context.object.is_shadow_catcher = True
    _save(folder / "catcher.blend")
    render_frames([0], folder / "catcher")


def write_remeshed(folder: Path) -> None:
    _start()
    bpy.ops.object.metaball_add(location=(0, 0, 1.2))
    balls = bpy.context.object.data
    balls.render_resolution = balls.resolution = 0.12
    balls.elements.new()
    for element, end in zip(balls.elements, ((-1.8, 0, 0.3), (1.8, 0, -0.2)), strict=True):
        element.radius = 1.6
        _move(element, "co", (0, 0, 0), end)
    _finish(folder, "metaball")

    _start()
    bpy.ops.mesh.primitive_cylinder_add(radius=0.5, depth=4, rotation=(math.pi / 2, 0, 0))
    drill = bpy.context.object
    drill.hide_render = True
    _move(drill, "location", (-2, 0, 1.4), (1, 0, 1))
    bpy.ops.mesh.primitive_cube_add(location=(0, 0, 1.2), scale=(1.5, 0.6, 1))
    bpy.context.object.modifiers.new("Hole", "BOOLEAN").object = drill
    _finish(folder, "boolean")

    for name in ("fixed", "remeshed"):
        _start()
        bpy.ops.mesh.primitive_ico_sphere_add(subdivisions=5)
        ball = bpy.context.object
        ball.modifiers.new("Remesh", "REMESH").voxel_size = 0.09
        if name == "fixed":  # the first frame's triangles
            bpy.ops.object.modifier_apply(modifier="Remesh")
        # The motion is in the vertices, so that the object's transform does not give it away.
        ball.shape_key_add()
        moved = ball.shape_key_add()
        for start, end in zip(ball.data.shape_keys.reference_key.data, moved.data, strict=True):
            end.co = start.co.x + 1, start.co.y, start.co.z + 0.3
        _move(moved, "value", 0, 1)
        ball.location = -0.5, 0, 1.1
        _finish(folder, name)


def _start() -> Any:
    start_scene()
    scene = bpy.context.scene
    scene.render.resolution_x, scene.render.resolution_y = SIZE
    scene.render.film_transparent = True
    scene.render.image_settings.color_mode = "RGBA"
    scene.cycles.use_denoising = False
    scene.cycles.pixel_filter_type = "BOX"
    scene.cycles.samples = 16
    scene.frame_start, scene.frame_end = 0, LAST
    bpy.ops.object.camera_add(location=(2, -8.5, 3), rotation=(1.36, 0, 0.23))
    scene.camera = bpy.context.object
    return scene


def _leaf(folder: Path) -> Any:
    """Lopsided, so that a flipped picture would show."""
    y, x = np.mgrid[-1:1:128j, -1:1:128j]
    rim = 0.5 + 0.2 * np.cos(5 * np.arctan2(y, x)) + 0.15 * y + 0.1 * x
    image = bpy.data.images.new("Leaf", 128, 128, alpha=True)
    image.pixels = np.dstack([0 * x + 0.1, 0 * x + 0.5, 0 * x + 0.1, np.hypot(x, y) < rim]).ravel().tolist()
    image.save(filepath=str(folder / "leaf.png"))
    material = bpy.data.materials.new("Leaf")
    tree = material.node_tree
    texture = tree.nodes.new("ShaderNodeTexImage")
    texture.image = bpy.data.images.load(str(folder / "leaf.png"))
    for output, socket in (("Color", "Base Color"), ("Alpha", "Alpha")):
        tree.links.new(texture.outputs[output], tree.nodes["Principled BSDF"].inputs[socket])
    return material


def _move(owner: Any, name: str, start: Any, end: Any) -> None:
    for frame, value in ((0, start), (LAST, end)):
        setattr(owner, name, value)
        owner.keyframe_insert(name, frame=frame)


def _finish(folder: Path, name: str) -> None:
    _save(folder / f"{name}.blend")
    bpy.context.scene.cycles.max_bounces = 0
    render_frames([LAST // 3], folder / name)


def _save(path: Path) -> None:
    bpy.context.preferences.filepaths.save_version = 0
    bpy.ops.wm.save_as_mainfile(filepath=str(path))
