"""Runs inside Blender: cut-outs, own colours, lenses and changing meshes, with their exports and Cycles' pictures."""

import os
import sys
import traceback
from pathlib import Path

import bpy
import numpy as np

sys.path.append(sys.argv[2])
from recorders import blender_baking, blender_colours
from recorders.blender import record
from recorders.recording import Limits, Recording

folder = Path(sys.argv[1])
# Pixels across a card. Cards are 2 wide, and lie side by side under the camera.
SIDE = 48
blender_baking.PATTERN_SIDE = 256
LIMITS = Limits(10**6, 10**3, 10**3)


def new(first=1, last=1):
    bpy.ops.wm.read_homefile(use_factory_startup=True, use_empty=True)
    scene = bpy.context.scene
    scene.frame_start = first
    scene.frame_end = last
    scene.render.use_motion_blur = False
    bpy.ops.object.camera_add(location=(0, 0, 5))
    scene.camera = bpy.context.object
    return scene


def picture(name, pixels):
    image = bpy.data.images.new(name, *pixels.shape[1::-1], alpha=True)
    image.pixels = pixels.ravel()
    image.save(filepath=str(folder / f"{name}.png"))
    return bpy.data.images.load(str(folder / f"{name}.png"))


def leaves():
    """A lopsided leaf: in alpha, as a grey mask, and as a picture without alpha."""
    v, u = (np.indices((64, 64)) + 0.5) / 64
    shape = np.clip(12 * (1 - np.hypot((u - 0.4 - 0.5 * (v - 0.6)) / 0.2, (v - 0.6) / 0.35)), 0, 1)
    colours = [u, 0.6 + 0 * u, v]
    planes = {"leaf": [*colours, shape], "mask": [shape, shape, shape, 1 + 0 * u], "bark": [*colours, 1 + 0 * u]}
    return [picture(name, np.dstack(own)) for name, own in planes.items()]


class Card:
    def __init__(self, name):
        cards = sum(item.type == "MESH" for item in bpy.data.objects)
        bpy.ops.mesh.primitive_plane_add(location=(2 * cards, 0, 0))
        self.item = bpy.context.object
        self.item.name = self.item.data.name = name
        self.item.data.materials.append(material := bpy.data.materials.new(name))
        self.tree = material.node_tree
        self.shader = self.tree.nodes["Principled BSDF"]
        self.output = self.tree.nodes["Material Output"]

    def node(self, kind, inputs=None, **settings):
        node = self.tree.nodes.new(f"ShaderNode{kind}")
        for name, value in settings.items():
            setattr(node, name, value)
        return self.feed(node, inputs or {})

    def feed(self, node, inputs):
        for name, value in inputs.items():
            if isinstance(value, bpy.types.NodeSocket):
                self.tree.links.new(value, node.inputs[name])
            else:
                node.inputs[name].default_value = value
        return node

    def image(self, image, mapping=None, **settings):
        node = self.node("TexImage", image=image, **settings)
        if mapping:
            uvs = self.node("TexCoord").outputs["UV"]
            self.feed(node, {"Vector": self.node("Mapping", {0: uvs, **mapping}).outputs[0]})
        return node.outputs

    def leaf(self, image, *mapping, **settings):
        colour, alpha = self.image(image, *mapping, **settings)
        self.feed(self.shader, {"Base Color": colour, "Alpha": alpha})

    def second_uvs(self):
        self.item.data.uv_layers.new(name="Second").uv.foreach_set("vector", [1, 0, 1, 1, 0, 1, 0, 0])
        return self.node("UVMap", uv_map="Second").outputs[0]


def shoot(name):
    """Saves each card's alpha, and its colours without light."""
    scene = bpy.context.scene
    cards = sum(item.type == "MESH" for item in bpy.data.objects)
    scene.camera.data.type = "ORTHO"
    scene.camera.data.ortho_scale = 2 * cards
    scene.camera.location.x = cards - 1
    scene.render.resolution_x = SIDE * cards
    scene.render.resolution_y = SIDE
    scene.render.engine = "CYCLES"
    scene.render.film_transparent = True
    scene.cycles.samples = 16
    scene.cycles.use_denoising = False
    scene.cycles.filter_width = 0.01
    scene.world = bpy.data.worlds.new("White")
    scene.world.node_tree.nodes["Background"].inputs[0].default_value = (1, 1, 1, 1)
    scene.render.image_settings.file_format = "OPEN_EXR"
    scene.render.filepath = str(folder / f"{name}.exr")
    bpy.ops.render.render(write_still=True)
    np.save(folder / name, np.reshape(bpy.data.images.load(scene.render.filepath).pixels, (SIDE, -1, 4))[::-1])


def save(name, *endings):
    bpy.ops.wm.save_as_mainfile(filepath=str(folder / f"{name}.blend"))
    exporters = {
        "glb": lambda path: bpy.ops.export_scene.gltf(filepath=path, export_cameras=True),
        "obj": lambda path: bpy.ops.wm.obj_export(filepath=path, export_colors=True),
        "fbx": lambda path: bpy.ops.export_scene.fbx(
            filepath=path, bake_anim_use_all_actions=False, bake_anim_use_nla_strips=False
        ),
        "usdz": lambda path: bpy.ops.wm.usd_export(filepath=path, export_animation=True),
        "abc": lambda path: bpy.ops.wm.alembic_export(filepath=path, as_background_job=False),
    }
    for ending in endings:
        exporters[ending](str(folder / f"{name}.{ending}"))
    read(name, *["abc"] * ("abc" in endings), "blend")


def read(name, *endings):
    """Into folders beside the files, to save starting Blender for each."""
    for ending in endings:
        (result := folder / f"{name} {ending}").mkdir()
        record(str(folder / f"{name}.{ending}"), Recording(result, LIMITS))


def cutouts():
    new()
    leaf, mask, bark = leaves()
    # Every exporter understands these.
    Card("Blended").leaf(leaf)
    Card("Opaque").leaf(bark)
    Card("Tiled").leaf(leaf, {"Scale": (2, 1.5, 1), "Location": (0.3, 0.1, 0)})
    card = Card("Glass")
    card.feed(card.shader, {"Base Color": card.image(bark)[0], "Alpha": 0.2})
    # Only some do.
    card = Card("Masked")
    encoded_mask = mask.copy()
    mask.colorspace_settings.name = "Non-Color"
    card.feed(card.shader, {"Base Color": card.image(bark)[0], "Alpha": card.image(mask)[0]})
    Card("Turned").leaf(leaf, {"Rotation": (0, 0, 0.5), "Scale": (1, 2, 1)})
    Card("Mirrored").leaf(leaf, {"Scale": (2, 2, 1)}, extension="MIRROR")
    Card("Clipped").leaf(leaf, {"Scale": (2, 2, 1)}, extension="CLIP")
    card = Card("Threshold")
    colour, alpha = card.image(leaf)
    clipped = card.node("Math", {0: alpha, 1: 0.9}, operation="GREATER_THAN")
    card.feed(card.shader, {"Base Color": colour, "Alpha": clipped.outputs[0]})
    card = Card("Second")
    colour, alpha = card.node("TexImage", {"Vector": card.second_uvs()}, image=leaf).outputs
    card.feed(card.shader, {"Base Color": colour, "Alpha": alpha})
    card = Card("Mixed")
    mix = card.node("MixShader", {0: card.image(leaf)[1], 1: card.shader.outputs[0]})
    card.feed(mix, {2: card.node("BsdfTransparent").outputs[0]})
    card.feed(card.output, {"Surface": mix.outputs[0]})
    card = Card("Grouped")
    group = bpy.data.node_groups.new("Leaf", "ShaderNodeTree")
    group.interface.new_socket("Alpha", in_out="INPUT", socket_type="NodeSocketFloat")
    group.interface.new_socket("Shader", in_out="OUTPUT", socket_type="NodeSocketShader")
    inputs, inner, outputs = map(group.nodes.new, ("NodeGroupInput", "ShaderNodeBsdfPrincipled", "NodeGroupOutput"))
    group.links.new(inputs.outputs[0], inner.inputs["Alpha"])
    group.links.new(inner.outputs[0], outputs.inputs[0])
    card.feed(
        card.output, {"Surface": card.node("Group", {0: card.image(encoded_mask)[0]}, node_tree=group).outputs[0]}
    )
    # Only Cycles knows these.
    card = Card("Twice")
    both = card.node("Math", {0: card.image(leaf)[1], 1: card.image(bark)[0]}, operation="GREATER_THAN")
    card.feed(card.shader, {"Alpha": both.outputs[0]})
    card = Card("Fence")
    card.feed(card.shader, {"Alpha": card.node("TexChecker", {"Scale": 3}).outputs[1]})
    shoot("cutouts")
    save("cutouts", "glb", "obj", "fbx", "usdz")


def colours():
    """Each card is matte or glows, so under a white sky Cycles shows its colours."""
    new()
    leaf, _, bark = leaves()
    cards = {name: Card(name) for name in ("Painted", "Tiled", "Glowing", "Shifted", "Pattern", "Layered")}
    mesh = cards["Painted"].item.data
    paint = mesh.color_attributes.active_color = mesh.color_attributes.new("Paint", "FLOAT_COLOR", "POINT")
    paint.data.foreach_set("color", [0.8, 0.1, 0, 1, 0.1, 0.6, 0, 1, 0.8, 0.1, 0.3, 1, 0.1, 0.6, 0.3, 1])
    shifted = cards["Shifted"].image(bark, {"Scale": (2, 1, 1)})[0]
    sources = {
        "Painted": cards["Painted"].node("VertexColor", layer_name="Paint").outputs[0],
        "Tiled": cards["Tiled"].image(bark, {"Scale": (2, 1.5, 1), "Location": (0.3, 0.1, 0)})[0],
        "Glowing": (0, 0, 0, 1),
        "Shifted": cards["Shifted"].node("HueSaturation", {"Hue": 0.2, "Color": shifted}).outputs[0],
        "Pattern": cards["Pattern"].node("TexMagic", {"Scale": 2}).outputs[0],
        "Layered": (0.7, 0.1, 0.1, 1),
    }
    for name, card in cards.items():
        card.feed(card.shader, {"Base Color": sources[name], "Specular IOR Level": 0})
    card = cards["Glowing"]
    card.feed(card.shader, {"Emission Color": card.image(bark)[0], "Emission Strength": 1})
    card = cards["Layered"]
    glow = card.node("Emission", {"Color": (0, 0.2, 0.9, 1)})
    mix = card.node("MixShader", {0: card.image(bark)[0], 1: card.shader.outputs[0], 2: glow.outputs[0]})
    card.feed(card.output, {"Surface": mix.outputs[0]})
    shoot("colours")
    card = Card("Autumn")
    colour, alpha = card.image(leaf)
    card.feed(card.shader, {"Base Color": card.node("HueSaturation", {"Color": colour}).outputs[0], "Alpha": alpha})
    save("colours", "glb", "obj", "fbx", "usdz")
    (result := folder / "baked blend").mkdir()
    blender_colours.record(str(folder / "colours.blend"), Recording(result, LIMITS))


def lens():
    scene = new(1001, 1003)
    bpy.ops.mesh.primitive_cube_add(location=(1, 0, 1))
    cube = bpy.context.object
    for frame, cube.location.z in ((1001, 1), (1003, 3)):
        cube.keyframe_insert("location", frame=frame)
    dof = scene.camera.data.dof
    dof.aperture_fstop = 2
    dof.focus_distance = 4
    save("pinhole", "fbx", "usdz")
    scene = bpy.context.scene
    scene.camera.data.dof.use_dof = scene.render.use_motion_blur = True
    scene.render.motion_blur_position = "START"
    scene.render.motion_blur_shutter = 0.4
    save("lens", "fbx", "usdz", "glb", "abc")
    bpy.context.scene.camera.data.dof.focus_object = bpy.data.objects["Cube"]
    save("focus pull")


def changing():
    """A remeshed ball with velocities, a metaball that splits, and a cube that only moves."""
    scene = new(11, 15)
    bpy.ops.mesh.primitive_cube_add(location=(0, 5, 0))
    bpy.ops.mesh.primitive_ico_sphere_add(location=(0, -5, 0))
    ball = bpy.context.object
    ball.name = ball.data.name = "Ball"
    remesh = ball.modifiers.new("Remesh", "REMESH")
    for frame, remesh.voxel_size in ((12, 0.4), (15, 0.25)):
        remesh.keyframe_insert("voxel_size", frame=frame)
    group = bpy.data.node_groups.new("Speed", "GeometryNodeTree")
    for way in ("INPUT", "OUTPUT"):
        group.interface.new_socket("Geometry", in_out=way, socket_type="NodeSocketGeometry")
    first, store, last = map(group.nodes.new, ("NodeGroupInput", "GeometryNodeStoreNamedAttribute", "NodeGroupOutput"))
    store.data_type = "FLOAT_VECTOR"
    store.inputs["Name"].default_value = "velocity"
    store.inputs["Value"].default_value = (0, 0, 0.24)
    group.links.new(first.outputs[0], store.inputs[0])
    group.links.new(store.outputs[0], last.inputs[0])
    ball.modifiers.new("Speed", "NODES").node_group = group
    bpy.ops.object.metaball_add(radius=1)
    bpy.context.object.name = "Drop"
    drop = bpy.context.object.data
    drop.resolution = drop.render_resolution = 0.3
    half = drop.elements.new()
    for frame, half.co.x in ((11, 0.3), (15, 3.5)):
        half.keyframe_insert("co", frame=frame)
    facts = []
    for frame in range(11, 16):
        scene.frame_set(frame)
        mesh = ball.evaluated_get(bpy.context.evaluated_depsgraph_get()).data
        facts.append([len(mesh.vertices), len(mesh.loop_triangles)])
    np.save(folder / "changing", facts)
    save("changing", "usdz", "abc")


try:
    for build in (cutouts, colours, lens, changing):
        build()
    os._exit(0)
except BaseException:
    traceback.print_exc()
    os._exit(1)
