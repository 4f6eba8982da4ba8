"""A small shot with Cycles' passes and blur, and Blender's compositor at work on an EXR of ours."""

import math
from pathlib import Path
from typing import Any

import bpy

from benchmarks.truth.blender.render import start_scene
from benchmarks.truth.delivery_facts import DELIVERY_FRAME, DELIVERY_SIZE, FIRST, HERO, LAST


def write_passes(folder: Path) -> None:
    """At pixels' centres, which a filter of no width gives."""
    scene = _build()
    bpy.context.preferences.filepaths.save_version = 0
    bpy.ops.wm.save_as_mainfile(filepath=str(folder / "scene.blend"))
    layer = scene.view_layers[0]
    layer.use_pass_z = layer.use_pass_vector = layer.use_pass_uv = layer.use_pass_normal = True
    layer.use_pass_cryptomatte_object = layer.use_pass_cryptomatte_material = True
    scene.cycles.samples = 1
    scene.cycles.filter_width = 0.01
    scene.render.image_settings.media_type = "MULTI_LAYER_IMAGE"
    _render(folder / "passes.exr")


def write_blurs(folder: Path) -> None:
    scene = _build()
    scene.cycles.samples = 64
    scene.cycles.pixel_filter_type = "BOX"
    scene.render.image_settings.file_format = "OPEN_EXR"
    for name, has_shutter, has_aperture in (("sharp", 0, 0), ("motion", 1, 0), ("defocus", 0, 1), ("both", 1, 1)):
        scene.render.use_motion_blur = bool(has_shutter)
        scene.camera.data.dof.use_dof = bool(has_aperture)
        _render(folder / f"{name}.exr")
    bpy.context.preferences.filepaths.save_version = 0
    bpy.ops.wm.save_as_mainfile(filepath=str(folder / "lens.blend"))


def write_matte(folder: Path) -> None:
    """What the Cryptomatte node gives for the hero's name, from ours.exr."""
    start_scene()
    scene = bpy.context.scene
    image = bpy.data.images.load(str(folder / "ours.exr"))
    scene.render.resolution_x, scene.render.resolution_y = DELIVERY_SIZE
    scene.render.compositor_device = "CPU"
    scene.render.image_settings.file_format = "OPEN_EXR"
    tree = scene.compositing_node_group = bpy.data.node_groups.new("Matte", "CompositorNodeTree")
    tree.interface.new_socket("Image", in_out="OUTPUT", socket_type="NodeSocketColor")
    node = tree.nodes.new("CompositorNodeCryptomatteV2")
    node.source = "IMAGE"
    node.image = image
    picture = tree.nodes.new("CompositorNodeImage")
    picture.image = image
    output = tree.nodes.new("NodeGroupOutput").inputs[0]
    tree.links.new(picture.outputs[0], output)
    _render(folder / "picture.exr")
    node.layer_name = "CryptoObject"
    node.matte_id = HERO
    tree.links.new(node.outputs["Matte"], output)
    _render(folder / "matte.exr")


def _render(path: Path) -> None:
    scene = bpy.context.scene
    scene.render.image_settings.color_depth = "32"
    scene.render.filepath = str(path)
    scene.frame_set(DELIVERY_FRAME)
    bpy.ops.render.render(write_still=True)


def _build() -> Any:
    """A head that runs, turns and bends; a box that crosses behind it; a post in front; and a camera that moves."""
    start_scene()
    scene = bpy.context.scene
    scene.frame_start = FIRST
    scene.frame_end = LAST
    scene.render.resolution_x, scene.render.resolution_y = DELIVERY_SIZE
    scene.render.motion_blur_shutter = 0.5
    scene.cycles.use_denoising = False
    bpy.context.preferences.edit.keyframe_new_interpolation_type = "LINEAR"
    bpy.ops.mesh.primitive_plane_add(size=30)
    _dress("Floor", (0.5, 0.45, 0.3), 24)
    bpy.ops.mesh.primitive_monkey_add(size=1.2)
    hero = _dress(HERO, (0.9, 0.25, 0.1), 5)
    _animate(hero, "location", (-0.9, 0, 0.9), (0.7, 0, 1.1))
    _animate(hero, "rotation_euler", (0, 0, -0.5), (0.1, 0, 0.5))
    _animate(hero.modifiers.new("Twist", "SIMPLE_DEFORM"), "angle", -0.5, 0.6)
    bpy.ops.mesh.primitive_cube_add(size=1.2)
    box = _dress("Box", (0.1, 0.4, 0.9), 4)
    _animate(box, "location", (1.8, 3, 0.6), (0.2, 3, 0.6))
    bpy.ops.mesh.primitive_cylinder_add(radius=0.12, depth=2.4, location=(-0.55, -2.6, 1.2))
    _dress("Post", (0.2, 0.7, 0.2), 6)
    bpy.ops.object.camera_add()
    camera = scene.camera = bpy.context.object
    camera.data.dof.focus_distance = 5.5
    camera.data.dof.aperture_fstop = 0.25
    _animate(camera, "location", (-0.1, -5.5, 1.7), (0.1, -5.3, 1.7))
    _animate(camera, "rotation_euler", (math.radians(82), 0, -0.01), (math.radians(82), 0.01, 0.01))
    return scene


def _dress(name: str, colour: tuple[float, float, float], squares: int) -> Any:
    """In checks that glow, so that the picture has no noise and no moving shadows."""
    item = bpy.context.object
    item.name = name
    material = bpy.data.materials.new(f"{name} paint")
    tree = material.node_tree
    checks = tree.nodes.new("ShaderNodeTexChecker")
    checks.inputs["Color1"].default_value = (*colour, 1)
    checks.inputs["Color2"].default_value = (*(0.15 * value for value in colour), 1)
    checks.inputs["Scale"].default_value = squares + 0.01
    tree.links.new(checks.outputs["Color"], tree.get_output_node("ALL").inputs["Surface"])
    material.cycles.emission_sampling = "NONE"
    item.data.materials.append(material)
    return item


def _animate(owner: Any, name: str, first: Any, last: Any) -> None:
    for frame, value in ((FIRST, first), (LAST, last)):
        setattr(owner, name, value)
        owner.keyframe_insert(name, frame=frame)
