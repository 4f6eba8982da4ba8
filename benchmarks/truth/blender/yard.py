"""Renders the poses of example:yard that `yard_keys` has saved."""

import math
from pathlib import Path
from typing import Any

import bmesh
import bpy
import numpy as np
from mathutils import Matrix

from benchmarks.truth.blender.materials import paint
from benchmarks.truth.blender.props import add_mesh, add_object, lamp, sky
from benchmarks.truth.blender.render import render_frames, start_scene

SAMPLES = 6
Y_UP_TO_Z_UP = np.array([[1, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]])


def write_yard(folder: Path) -> None:
    saved = np.load(folder / "yard.npz")
    start_scene()
    scene = bpy.context.scene
    scene.render.resolution_x, scene.render.resolution_y = saved["size"].tolist()
    scene.cycles.samples = SAMPLES
    sky((0.5, 0.64, 0.82), (0.1, 0.24, 0.62), (0.95, 0.9, 0.84))
    colour = tuple(saved["sun_colour"].tolist())
    lamp("SUN", (0, 0, 0), 1.25 * math.pi, colour, _z_up(saved["sun_direction"]), angle=2 * saved["sun_radius"].item())
    scene.camera = add_object("Camera", bpy.data.cameras.new("Camera"))
    scene.camera.data.sensor_fit = "VERTICAL"
    scene.camera.data.lens = saved["focal"].item() * scene.camera.data.sensor_height / 2
    pose = _add_yard(saved)
    for number, vertices, camera_to_world in zip(saved["numbers"], saved["vertices"], saved["cameras"], strict=True):
        pose.data.foreach_set("co", _z_up(vertices).ravel())
        pose.value = 1
        scene.camera.matrix_world = Matrix(Y_UP_TO_Z_UP @ camera_to_world)
        render_frames([int(number)], folder)


def _add_yard(saved: Any) -> Any:
    """One mesh at rest. Returns the shape key that poses it."""
    mesh = bpy.data.meshes.new("Rest")
    mesh.from_pydata(_z_up(saved["rest"]).tolist(), [], saved["faces"].tolist())
    mesh.polygons.foreach_set("material_index", saved["face_materials"].tolist())
    shape = bmesh.new()
    shape.from_mesh(mesh)
    materials = _materials()
    yard = add_mesh("Yard", shape, [materials[name] for name in saved["materials"]])
    yard.shape_key_add()
    return yard.shape_key_add()


def _materials() -> dict[str, Any]:
    paving = paint((0.68, 0.52, 0.3), (0.45, 0.38, 0.28), "flagstones", 0.55, roughness=0.9)
    return {
        "Jacket": paint((0.62, 0.03, 0.025), (0.85, 0.78, 0.62), "spots", 0.11, roughness=0.7),
        "Trousers": paint((0.02, 0.05, 0.22), (0.05, 0.12, 0.36), "stripes", 0.08, roughness=0.7),
        "Skin": paint((0.86, 0.5, 0.33), (0.84, 0.42, 0.28), roughness=0.6),
        "Brass": paint((0.9, 0.6, 0.05), (0.7, 0.36, 0.03), size=0.06),
        "Enamel": paint((0.02, 0.42, 0.45), (0.08, 0.54, 0.5), size=0.12, roughness=0.4),
        "Steel": paint((0.04, 0.045, 0.06), (0.14, 0.15, 0.18), "stripes", 0.06),
        "Sandstone": paving,
        "Slate": paving,
        "Plaster": paint((0.5, 0.17, 0.08), (0.72, 0.38, 0.17), "bricks", 0.19, roughness=0.9),
        "Coping": paint((0.62, 0.54, 0.42), (0.42, 0.38, 0.28), roughness=0.9),
        "Marble": paint((0.82, 0.78, 0.68), (0.62, 0.6, 0.55), size=0.25, roughness=0.6),
        "Leaves": paint((0.03, 0.16, 0.04), (0.26, 0.45, 0.06), "cells", 0.085, roughness=0.7),
        "Terracotta": paint((0.05, 0.12, 0.4), (0.75, 0.74, 0.68), "stripes", 0.15, roughness=0.5),
    }


def _z_up(points: Any) -> Any:  # [..., 3]
    return points @ Y_UP_TO_Z_UP[:3, :3].T
