"""Writes one shot's scene files and true frames."""

import math
import os
from collections.abc import Iterable
from pathlib import Path

import bpy

from benchmarks.truth.blender.materials import replace_shaders
from benchmarks.truth.blender.props import KEYED, aim_sun, lamp
from benchmarks.truth.blender.shots import BUILDERS
from benchmarks.truth.facts import FPS, FRAMES, RELIT_FRAMES, SHADOW_FRAME, SHOTS, SIZE, SUBJECT

SAMPLES = 12


def write_shot(folder: Path) -> None:
    build(folder.name)
    save_scene(folder)
    render_frames(range(FRAMES), folder / "frames")
    if sun := SHOTS[folder.name].relit:
        aim_sun(bpy.data.objects["Sun"], sun.angle, sun.height)
        render_frames(RELIT_FRAMES, folder / "relit")


def write_sunlight(folder: Path) -> None:
    """One frame's direct sunlight on white, in linear values, with its shadows and without."""
    build(folder.name)
    scene = bpy.context.scene
    scene.world = None
    scene.view_settings.view_transform = "Raw"
    scene.render.use_freestyle = False
    scene.cycles.max_bounces = 0
    scene.cycles.use_denoising = False
    replace_shaders("BsdfDiffuse", {"Color": (1, 1, 1, 1)})
    sun = bpy.data.lights["Sun"]
    sun.color = (1, 1, 1)
    sun.energy = math.pi
    render_frames([SHADOW_FRAME], folder / "shadowed")
    sun.use_shadow = False
    render_frames([SHADOW_FRAME], folder / "unshadowed")


def build(name: str) -> None:
    start_scene()
    if sun := SHOTS[name].sun:
        aim_sun(lamp("SUN", (0, 0, 10), 3.0, (1.0, 0.95, 0.86), angle=math.radians(1.5)), sun.angle, sun.height)
    for item in BUILDERS[name]():
        item.name = SUBJECT


def save_scene(folder: Path) -> None:
    scene = bpy.context.scene
    scene.frame_start = 0
    scene.frame_end = KEYED[-1]
    scene.frame_set(0)
    zooms = scene.camera.data.animation_data is not None
    # The exporter writes an animated lens only as an animation pointer, and those only for a whole scene.
    options = {"export_animation_mode": "SCENE", "export_pointer_animation": True} if zooms else {}
    bpy.ops.export_scene.gltf(filepath=str(folder / "scene.glb"), export_cameras=True, **options)
    scene.frame_end = FRAMES - 1
    bpy.context.preferences.filepaths.save_version = 0
    bpy.ops.wm.save_as_mainfile(filepath=str(folder / "scene.blend"))


def render_frames(numbers: Iterable[int], folder: Path) -> None:
    scene = bpy.context.scene
    for number in numbers:
        scene.frame_set(number)
        scene.render.filepath = str(folder / f"{number:05}.png")
        bpy.ops.render.render(write_still=True)


def start_scene() -> None:
    bpy.ops.wm.read_factory_settings(use_empty=True)
    scene = bpy.context.scene
    scene.view_settings.view_transform = "Standard"
    render = scene.render
    render.engine = "CYCLES"
    render.fps = FPS
    render.resolution_x, render.resolution_y = SIZE
    render.use_persistent_data = True
    render.dither_intensity = 0
    render.image_settings.color_mode = "RGB"
    if threads := os.environ.get("OMP_NUM_THREADS"):
        render.threads_mode = "FIXED"
        render.threads = int(threads)
    cycles = scene.cycles
    cycles.samples = SAMPLES
    cycles.use_adaptive_sampling = False
    cycles.use_light_tree = False
    cycles.max_bounces = 2
    cycles.caustics_reflective = False
    cycles.denoising_prefilter = "FAST"
    cycles.denoising_quality = "BALANCED"
