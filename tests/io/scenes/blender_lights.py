"""Run by a Python with bpy. Saves lit scenes, their exports and recordings, and what Cycles makes of a white floor."""

import json
import os
import sys
import traceback
from pathlib import Path

import bpy
import numpy as np

folder = Path(sys.argv[1])
sys.path.append(sys.argv[2])
from recorders.blender import record  # noqa: E402
from recorders.recording import Limits, Recording  # noqa: E402

SIDE = 8  # pixels over the floor's middle, which is 2 units wide
FRAMES = (1, 3)


def new(metres=1):
    bpy.ops.wm.read_factory_settings(use_empty=True)
    scene = bpy.context.scene
    scene.frame_end = FRAMES[-1]
    scene.unit_settings.scale_length = metres
    scene.render.engine = "CYCLES"
    scene.render.resolution_x = scene.render.resolution_y = SIDE
    scene.render.image_settings.file_format = "OPEN_EXR"
    scene.render.threads_mode = "FIXED"
    scene.render.threads = 1
    scene.view_settings.view_transform = "Standard"
    scene.cycles.samples = 256
    scene.cycles.use_denoising = scene.cycles.use_adaptive_sampling = False
    scene.cycles.filter_width = 0.01
    bpy.ops.mesh.primitive_plane_add(size=3)
    white = bpy.data.materials.new("White")
    matte = white.node_tree.nodes.new("ShaderNodeBsdfDiffuse")
    matte.inputs["Color"].default_value = (1, 1, 1, 1)
    white.node_tree.links.new(matte.outputs[0], white.node_tree.get_output_node("ALL").inputs["Surface"])
    bpy.context.object.data.materials.append(white)
    bpy.ops.object.camera_add(location=(0, 0, 1))
    scene.camera = bpy.context.object
    scene.camera.data.type = "ORTHO"
    scene.camera.data.ortho_scale = 2


def light(kind, location=(0.3, -0.4, 3), rotation=(0.2, 0.1, 0), scale=(1, 1, 1), **settings):
    item = bpy.data.objects.new(kind.title(), bpy.data.lights.new(kind.title(), kind))
    bpy.context.scene.collection.objects.link(item)
    item.location = location
    item.rotation_euler = rotation
    item.scale = scale
    for name, value in settings.items():
        setattr(item.data, name, value)
    return item


def world(colour, strength):
    bpy.context.scene.world = bpy.data.worlds.new("World")
    background = bpy.context.scene.world.node_tree.nodes["Background"]
    background.inputs["Color"].default_value = (*colour, 1)
    background.inputs["Strength"].default_value = strength
    return background


def animate(owner, name, last):
    owner.keyframe_insert(name, frame=FRAMES[0])
    setattr(owner, name, last)
    owner.keyframe_insert(name, frame=FRAMES[-1])


def feed(socket, kind, output=0):
    node = socket.id_data.nodes.new(kind)
    socket.id_data.links.new(node.outputs[output], socket)
    return node


def save(name, frames=FRAMES[:1], exports=()):
    scene = bpy.context.scene
    pictures = []
    for frame in frames:
        scene.frame_set(frame)
        scene.render.filepath = str(folder / f"{name}{frame}.exr")
        bpy.ops.render.render(write_still=True)
        pictures.append(
            np.reshape(bpy.data.images.load(scene.render.filepath).pixels, (SIDE, SIDE, 4))[..., :3].tolist()
        )
    (folder / f"{name}.json").write_text(json.dumps(pictures))
    scene.frame_set(FRAMES[0])
    bpy.ops.wm.save_as_mainfile(filepath=str(folder / f"{name}.blend"))
    if "usd" in exports:
        bpy.ops.wm.usd_export(filepath=str(folder / f"{name}.usda"), export_animation=True)
        centimetres = {"convert_scene_units": "CENTIMETERS", "convert_orientation": True}
        bpy.ops.wm.usd_export(filepath=str(folder / f"{name} cm.usdz"), export_animation=True, **centimetres)
    if "fbx" in exports:
        bpy.ops.export_scene.fbx(filepath=str(folder / f"{name}.fbx"))
    for lamp in bpy.data.lights:
        if lamp.node_tree:  # the glTF exporter would look for keys only on its Emission node
            lamp.node_tree.nodes.clear()
    for mode in ("SPEC", "COMPAT", "RAW") if "gltf" in exports else ():
        bpy.ops.export_scene.gltf(
            filepath=str(folder / f"{name} {mode}.glb"),
            export_lights=True,
            export_import_convert_lighting_mode=mode,
            export_pointer_animation=True,
            export_animation_mode="SCENE",
            export_anim_slide_to_zero=True,
        )
    (folder / name).mkdir()
    record(str(folder / f"{name}.blend"), Recording(folder / name, Limits(10**6, 10**3, 10**3)))


def punctual(name="punctual", is_keyed=False):
    """What every format can hold."""
    new()
    sun = light("SUN", rotation=(0.6, 0.3, 0), energy=1.3, color=(1, 0.1, 0.1), angle=0)
    point = light("POINT", energy=90.7, color=(0.1, 1, 0.1), exposure=0 if is_keyed else 1)
    spot = light("SPOT", scale=(1.2, 1.2, 1), energy=200, color=(0.1, 0.1, 1), spot_size=0.7, spot_blend=0.6)
    animate(point, "location", (-1, 0, 2))
    animate(sun, "rotation_euler", (0, -0.9, 0))
    if is_keyed:
        animate(sun.data, "energy", 3)
        animate(point.data, "energy", 30)
        animate(point.data, "color", (0.5, 0.8, 0))
        animate(spot.data, "spot_size", 1.1)
        animate(spot.data, "spot_blend", 0.3)
    save(name, FRAMES, ["gltf", "usd"] if is_keyed else ["gltf", "usd", "fbx"])


def soft():
    new()
    light("SUN", energy=9, color=(1, 0, 0), angle=0.4, normalize=False)
    light("POINT", scale=(2, 2, 2), energy=300, color=(0, 1, 0), shadow_soft_size=0.15, normalize=False)
    light(
        "AREA", scale=(2, 1, 1), energy=200, color=(0, 0, 1), shape="RECTANGLE", size=0.2, size_y=0.3, normalize=False
    )
    light("AREA", energy=20, shape="DISK", size=0.3, use_temperature=True, temperature=3000)
    light("SUN", energy=0.5, angle=0.1, temperature=6500)
    world((0.1, 0.2, 0.3), 0.5)
    bpy.context.scene.cycles.samples = 2048
    save("soft", exports=["usd"])


def small():
    new(metres=0.1)
    light("POINT", energy=100, color=(1, 0, 0))
    light("AREA", energy=30, color=(0, 1, 0), size=0.01)
    save("small", exports=["fbx"])


def switches():
    new()
    light("SUN").hide_render = True
    animate(light("POINT", energy=100, color=(1, 0, 0)), "hide_render", True)
    late = light("SPOT", energy=100, color=(0, 1, 0), spot_size=2)
    late.hide_render = late.hide_viewport = True
    animate(late, "hide_render", False)
    for name in ("Off", "Holdout", "Bulbs"):
        group = bpy.data.collections.new(name)
        item = light("POINT", energy=50, color=(0, 0, 1))
        bpy.context.scene.collection.objects.unlink(item)
        group.objects.link(item)
        if name != "Bulbs":
            bpy.context.scene.collection.children.link(group)
    bpy.data.collections["Off"].hide_render = True
    bpy.context.view_layer.layer_collection.children["Holdout"].holdout = True
    bpy.ops.object.collection_instance_add(collection="Bulbs", location=(1, 0, 0))
    animate(world((0.1, 0.1, 0.1), 0).inputs["Strength"], "default_value", 2)
    save("switches", FRAMES)


def nodes():
    new()
    lamp = light("POINT", energy=50, use_nodes=True).data
    emission = lamp.node_tree.nodes["Emission"]
    emission.inputs["Strength"].default_value = 2
    feed(emission.inputs["Color"], "ShaderNodeBlackbody").inputs[0].default_value = 2700
    sky = world((0, 0, 0), 0.1)
    image = bpy.data.images.new("Sky", 8, 4, float_buffer=True)
    image.pixels = [4, 2, 0.5, 1] * 32
    image.file_format = "HDR"
    image.filepath_raw = str(folder / "sky.hdr")
    image.save()
    feed(sky.inputs["Color"], "ShaderNodeTexEnvironment").image = bpy.data.images.load(image.filepath_raw)
    mix = feed(sky.id_data.get_output_node("ALL").inputs["Surface"], "ShaderNodeMixShader")
    feed(mix.inputs[0], "ShaderNodeLightPath", "Is Camera Ray")
    sky.id_data.links.new(sky.outputs[0], mix.inputs[1])
    feed(mix.inputs[2], "ShaderNodeBackground")
    save("nodes")


try:
    punctual()
    punctual("keyed", is_keyed=True)
    soft()
    small()
    switches()
    nodes()
    os._exit(0)
except BaseException:
    traceback.print_exc()
    os._exit(1)
