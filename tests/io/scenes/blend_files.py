"""Runs inside Blender: saves files with actions, with parts in other files, drivers and simulations, and exports."""

import json
import os
import shutil
import sys
import traceback
from itertools import pairwise
from pathlib import Path

import bpy

sys.path.append(sys.argv[2])
from recorders.blender import record
from recorders.recording import INDEX, Limits, Recording, RefusalError

folder = Path(sys.argv[1])


def new(first=1, last=5):
    bpy.ops.wm.read_homefile(use_factory_startup=True)
    bpy.context.scene.frame_start = first
    bpy.context.scene.frame_end = last
    return bpy.data.objects["Cube"]


def save(name):
    bpy.ops.wm.save_as_mainfile(filepath=str(folder / f"{name}.blend"))


def key(owner, name, values):
    for frame, value in values.items():
        setattr(owner, name, value)
        owner.keyframe_insert(name, frame=frame)


def keep_action(item, name):
    action = item.animation_data.action
    action.name = name
    action.use_fake_user = True
    return action


def actions():
    """The cube follows a bone, whose own Y axis points up. The camera rises on the timeline."""
    cube = new(101, 105)
    bpy.ops.object.armature_add()
    rig = bpy.context.object
    cube.vertex_groups.new(name="Bone").add(range(8), 1, "REPLACE")
    cube.modifiers.new("Skin", "ARMATURE").object = rig
    bone = rig.pose.bones["Bone"]
    key(bone, "location", {1: (0, 0, 0), 7: (0, 3, 0)})
    keep_action(rig, "Jump")
    rig.animation_data.action = None
    key(bone, "location", {11: (0, 0, 0), 13: (5, 0, 0)})
    stash = rig.animation_data.nla_tracks.new()
    stash.strips.new("Run", 11, keep_action(rig, "Run"))
    stash.mute = True
    rig.animation_data.action = None
    bone.location = (0, 0, 0)
    key(bone, "scale", {101: (2, 2, 2), 105: (4, 4, 4)})
    keep_action(rig, "Grow")
    key(bpy.data.objects["Camera"], "location", {101: (0, -9, 0), 103: (0, -9, 2)})
    save("actions")
    cloth = cube.modifiers.new("Cloth", "CLOTH")
    bake(cloth.point_cache)
    save("baked to the timeline")


def bake(cache):
    cache.frame_end = 5
    with bpy.context.temp_override(point_cache=cache):
        bpy.ops.ptcache.bake(bake=True)


def link(kind, name):
    with bpy.data.libraries.load(str(folder / "gone/library.blend"), link=True, relative=True) as (_, wanted):
        setattr(wanted, kind, [name])
    return getattr(wanted, kind)[0]


def libraries():
    new().name = "Hero"
    bpy.data.collections["Collection"].name = "Cast"
    save("gone/library")

    new()
    bpy.context.scene.collection.objects.link(link("objects", "Hero"))
    save("linked object")
    cube = new()
    cube.data = link("meshes", "Cube")
    save("linked mesh")
    new()
    bpy.context.scene.collection.children.link(link("collections", "Cast"))
    save("linked collection")
    bpy.context.view_layer.layer_collection.children["Cast"].exclude = True
    save("excluded collection")
    new()
    bpy.context.scene.collection.children.link(cast := link("collections", "Cast"))
    bpy.context.view_layer.update()
    assert cast.override_hierarchy_create(bpy.context.scene, bpy.context.view_layer)
    bpy.context.scene.collection.children.unlink(cast)
    save("override")
    new()
    bpy.ops.object.empty_add()
    bpy.context.object.instance_type = "COLLECTION"
    bpy.context.object.instance_collection = link("collections", "Cast")
    save("instanced collection")
    bpy.context.object.hide_render = True
    save("hidden instance")
    cube = new()
    cube.data.materials[0] = link("materials", "Material")
    bpy.context.scene.world = link("worlds", "World")
    bpy.data.objects["Light"].data = link("lights", "Light")
    save("linked shading")


def lost_image(name):
    image = bpy.data.images.new(name, 1, 1)
    image.source = "FILE"
    image.filepath = f"//gone/{name}.png"
    return image


def caches():
    key(new(), "location", {1: (0, 0, 0), 5: (3, 0, 0)})
    for name in ("gone/move.abc", "move.abc"):
        bpy.ops.wm.alembic_export(filepath=str(folder / name), as_background_job=False)
    for name, source in (("lost cache", "gone/move.abc"), ("cache", "move.abc")):
        cube = new()
        bpy.data.objects.remove(cube)
        bpy.ops.wm.alembic_import(filepath=str(folder / source), as_background_job=False)
        save(name)
    bpy.data.objects["Cube"].constraints[0].object_path = "/Renamed"
    save("changed cache")

    points = new().modifiers.new("Points", "MESH_CACHE")
    points.filepath = "//gone/points.mdd"
    save("mesh cache")

    bumps = new().modifiers.new("Bumps", "DISPLACE")
    bumps.texture = bpy.data.textures.new("Bumps", "IMAGE")
    bumps.texture.image = lost_image("height")
    save("displaced")
    bumps.show_render = False
    bpy.data.materials["Material"].node_tree.nodes.new("ShaderNodeTexImage").image = lost_image("colour")
    bpy.data.cameras["Camera"].background_images.new().image = lost_image("plate")
    save("idle images")

    cloth = new().modifiers.new("Cloth", "CLOTH")
    save("baked")
    cloth.point_cache.use_disk_cache = True
    bake(cloth.point_cache)
    save("baked")
    shutil.copy(folder / "baked.blend", folder / "renamed.blend")


def drivers():
    ran = f"open({str(folder / 'ran')!r}, 'w') and 1"
    expressions = {"power": "frame ** 2 / 25", "python": ran}
    for name, expression in expressions.items():
        new().driver_add("location", 0).driver.expression = expression
        save(f"{name} driver")
    new()
    bpy.data.lights["Light"].driver_add("energy").driver.expression = ran
    bpy.data.cameras["Camera"].driver_add("dof.focus_distance").driver.expression = ran
    save("idle drivers")
    script = bpy.data.texts.new("move.py")
    script.write(f"import bpy\nbpy.app.handlers.frame_change_pre.append(lambda scene: {ran})")
    script.use_module = True
    save("handler")
    (folder / "ran").unlink(missing_ok=True)


def simulations():
    """A zone lifts the cube by 1 on each frame from frame 1, and the shot starts at 4."""
    cube = new(4, 6)
    group = bpy.data.node_groups.new("Rise", "GeometryNodeTree")
    for side in ("INPUT", "OUTPUT"):
        group.interface.new_socket("Geometry", in_out=side, socket_type="NodeSocketGeometry")
    kinds = ("SimulationInput", "Transform", "SimulationOutput")
    nodes = [group.nodes.new(f"GeometryNode{kind}") for kind in kinds]
    nodes[0].pair_with_output(nodes[2])
    nodes[1].inputs["Translation"].default_value = (0, 0, 1)
    for source, target in pairwise([group.nodes.new("NodeGroupInput"), *nodes, group.nodes.new("NodeGroupOutput")]):
        group.links.new(source.outputs["Geometry"], target.inputs["Geometry"])
    cube.modifiers.new("Rise", "NODES").node_group = group
    bpy.context.scene.use_custom_simulation_range = True
    bpy.context.scene.simulation_frame_start = 1
    save("zone")
    cloth = new(4, 6).modifiers.new("Cloth", "CLOTH")
    save("cloth")
    cloth.show_viewport = False
    save("cloth off in the viewport")


def layers():
    new()
    scene = bpy.context.scene
    scene.collection.children.link(bpy.data.collections.new("Actors"))
    bpy.data.collections["Actors"].objects.link(bpy.data.objects.new("Hero", bpy.data.meshes["Cube"]))
    first = scene.view_layers[0]
    scene.view_layers.new("Actors").layer_collection.children["Collection"].holdout = True
    first.layer_collection.children["Actors"].holdout = True
    save("holdout collection")
    first.layer_collection.children["Actors"].exclude = True
    if hasattr(scene, "compositing_node_group"):
        scene.compositing_node_group = tree = bpy.data.node_groups.new("Over", "CompositorNodeTree")
    else:
        scene.use_nodes = True
        tree = scene.node_tree
    sockets = [each for each in tree.nodes.new("CompositorNodeAlphaOver").inputs if each.type == "RGBA"]
    for layer, socket in zip(scene.view_layers, sockets, strict=True):
        node = tree.nodes.new("CompositorNodeRLayers")
        node.layer = layer.name
        tree.links.new(node.outputs[0], socket)
    save("layers")


def exports():
    """A subdivided, creased cube beside a cone that vanishes, seen by a tall camera at 30 frames a second."""
    cube = new(1001, 1005)
    scene = bpy.context.scene
    scene.render.fps = 30
    scene.render.resolution_x = 600
    cube.modifiers.new("Smooth", "SUBSURF").levels = 2
    cube.data.attributes.new("crease_edge", "FLOAT", "EDGE").data.foreach_set("value", [1] * 3 + [0] * 9)
    key(cube, "location", {1001: (0, 0, 0), 1005: (3, 0, 0)})
    bpy.ops.mesh.primitive_monkey_add()
    bpy.context.object.modifiers.new("Smooth", "SUBSURF").levels = 2
    bpy.ops.mesh.primitive_cone_add()
    key(bpy.context.object, "hide_render", {1001: False, 1003: True})
    camera = bpy.data.cameras["Camera"]
    camera.shift_y = 0.1
    for name in ("shot", "vertical fit"):
        save(name)
        bpy.ops.wm.usd_export(filepath=str(folder / f"{name}.usdc"), export_animation=True)
        bpy.ops.wm.alembic_export(filepath=str(folder / f"{name}.abc"), subdiv_schema=True, as_background_job=False)
        camera.sensor_fit = "VERTICAL"
        camera.sensor_height = 20


def read(name, *clips):
    """Into a folder beside the file, to save starting Blender for each."""
    (result := folder / " ".join([name, *clips])).mkdir()
    try:
        record(str(folder / f"{name}.blend"), Recording(result, Limits(10**6, 10**3, 10**3), clips))
    except RefusalError as error:
        (result / INDEX).write_text(json.dumps({"error": str(error)}))


def liquid():
    """It comes last, since Blender may crash on closing it."""
    fluid = new().modifiers.new("Fluid", "FLUID")
    fluid.fluid_type = "DOMAIN"
    fluid.domain_settings.domain_type = "LIQUID"
    fluid.domain_settings.cache_type = "ALL"
    fluid.domain_settings.cache_directory = "//gone/liquid"
    save("liquid")


try:
    (folder / "gone").mkdir()
    for build in (actions, libraries, caches, drivers, simulations, layers, exports):
        build()
    shutil.rmtree(folder / "gone")
    for path in sorted(folder.glob("*.blend")):
        read(path.stem)
    for clips in (["Jump"], ["Jump", "Grow"], ["Run", "Jump"], ["Walk"]):
        read("actions", *clips)
    read("baked to the timeline", "Jump")
    liquid()
    os._exit(0)
except BaseException:
    traceback.print_exc()
    os._exit(1)
