"""Runs inside Blender: old files, lights, keys, EXR, and words and looks per object. Writes down what happened.

A job that needs a model is kept as its folder and command, which the tests then run with the model that they hold.
"""

import importlib
import json
import math
import os
import shutil
import sys
import traceback
from pathlib import Path
from unittest import mock

import bpy
import numpy as np
from bpy.props import BoolProperty, EnumProperty, IntProperty, PointerProperty, StringProperty

folder, facts = Path(sys.argv[-1]), {}
NAME = "bl_ext.user_default.meshreel"


def save_as_version_0_4():
    properties = {name: StringProperty() for name in ("prompt", "model", "look", "folder", "latest_look")}
    properties |= {"seed": IntProperty(), "transparent": BoolProperty()}
    properties["quality"] = EnumProperty(items=[(name, name, "") for name in ("draft", "standard", "high", "thesis")])
    old = type("Options", (bpy.types.PropertyGroup,), {"__annotations__": properties})
    bpy.utils.register_class(old)
    bpy.types.Scene.meshreel = PointerProperty(type=old)
    values = {"prompt": "a fox", "model": "pocket", "look": "//a.look", "folder": "//out", "latest_look": "/b.look"}
    facts["saved"] = values | {"seed": 7, "transparent": True, "quality": "high"}
    for name, value in facts["saved"].items():
        setattr(bpy.context.scene.meshreel, name, value)
    bpy.ops.wm.save_as_mainfile(filepath=str(folder / "old.blend"))
    del bpy.types.Scene.meshreel
    bpy.utils.unregister_class(old)


def build_scene():
    """Seen from the front: a box, which sinks, and its copy under an empty. A sun shines from the left."""
    scene, box, camera, lamp = bpy.context.scene, *(bpy.data.objects[name] for name in ("Cube", "Camera", "Light"))
    scene.property_unset("meshreel")
    scene.frame_start, scene.frame_end = 11, 13
    scene.render.resolution_x, scene.render.resolution_y = 96, 48
    camera.location, camera.rotation_euler = (0, -12, 0), (math.pi / 2, 0, 0)
    lamp.data.type = "SUN"
    lamp.data.energy, lamp.rotation_euler = 3, (math.pi / 2, 0, -1)
    box.rotation_euler.z = math.pi / 4
    twin, parent = box.copy(), bpy.data.objects.new("a=b", None)
    twin.location.x, twin.parent = 2, parent
    for item in (twin, parent):
        scene.collection.objects.link(item)
    for frame, height in ((11, 0.6), (13, -0.6)):
        box.location = -2, 0, height
        box.keyframe_insert("location", frame=frame)
    scene.frame_set(11)
    bpy.ops.wm.save_as_mainfile(filepath=str(folder / "boxes.blend"))
    return scene


def keep(name, operator, refusal=None):
    """Keeps the job, or else why it did not start. With a `refusal`, meshreel gives that first."""

    def run(command, scratch):
        if refusal and not (folder / "refused").exists():
            shutil.copytree(scratch, folder / "refused")
            raise sys.modules[f"{NAME}.work"].RefusalError(refusal)
        shutil.copytree(scratch, folder / name)
        raise RuntimeError(json.dumps([word.replace(str(scratch), str(folder / name)) for word in command[1:]]))

    with mock.patch(f"{NAME}.child.run", run):
        try:
            operator()
        except RuntimeError:
            status = last_words()
            facts[name] = json.loads(status) if status.startswith("[") else status


def last_words():
    return importlib.import_module(f"{NAME}.jobs").Job.latest.report.status


def paint(key, rows, columns, colour):
    """Rows count from the bottom."""
    pixels = np.reshape(key.painting.pixels[:], (48, 96, 4))
    pixels[rows, columns] = colour
    key.painting.pixels = pixels.ravel().tolist()


def use_lights(scene):
    options = scene.meshreel
    keep("lamp on the left", bpy.ops.meshreel.paint_clay)
    bpy.data.objects["Light"].rotation_euler.z = 1
    keep("lamp on the right", bpy.ops.meshreel.paint_clay)
    options.light, options.sun_angle, options.sun_height = "sun", -1, 0.1
    keep("sun on the left", bpy.ops.meshreel.paint_clay)
    options.light = "none"


def paint_and_render(scene):
    bpy.ops.meshreel.paint_clay()
    keep("no strokes", bpy.ops.meshreel.render)
    paint(scene.meshreel.painted_keys[0], slice(24, 36), slice(16, 36), (1, 0, 0, 1))
    bpy.ops.wm.save_mainfile()
    bpy.ops.wm.revert_mainfile()
    scene = bpy.context.scene
    scene.meshreel.file_format = "exr"
    bpy.ops.meshreel.render()
    facts["last words"] = last_words()
    return scene


def composite(scene):
    tree = importlib.import_module(f"{NAME}.compositor").tree_of(scene)
    nodes = {node.type: node for node in tree.nodes}
    output = (nodes.get("GROUP_OUTPUT") or nodes["COMPOSITE"]).inputs[0]
    facts["shown"] = [socket.links[0].from_node.type for socket in (output, nodes["VIEWER"].inputs[0])]
    tree.nodes.remove(nodes["R_LAYERS"])
    scene.view_settings.view_transform, scene.render.dither_intensity, scene.render.engine = "Standard", 0, "CYCLES"
    scene.render.compositor_device = "CPU"
    scene.frame_set(12)
    nodes["CRYPTOMATTE_V2"].matte_id = "Cube.001"
    for name, socket in (("picture", nodes["IMAGE"].outputs[0]), ("matte", nodes["CRYPTOMATTE_V2"].outputs["Matte"])):
        tree.links.new(socket, output)
        scene.render.filepath = str(folder / f"{name}.png")
        bpy.ops.render.render(write_still=True)


def use_objects(scene):
    options, box, parent = scene.meshreel, bpy.data.objects["Cube"], bpy.data.objects["a=b"]
    options.file_format, options.quality, options.transparent = "png", "draft", True
    options.painted_keys[0].use = False
    options.prompt, box.meshreel.words = "stone", 'red "wood"'
    keep("words", bpy.ops.meshreel.render)
    options.prompt, options.look, parent.meshreel.look = "", "//blue.look", "//red.look"
    scene.frame_set(13)
    bpy.ops.meshreel.paint_take()
    paint(options.painted_keys[1], slice(14, 20), slice(18, 26), (0, 1, 0, 1))
    facts["refusal"] = sys.modules[f"{NAME}.work"].NOTHING_TO_WORD
    keep("looks", bpy.ops.meshreel.render, facts["refusal"])
    parent.meshreel.words, bpy.context.view_layer.objects.active = "moss", parent
    keep("repaint", bpy.ops.meshreel.repaint)


def choose_what_runs(scene):
    preferences = bpy.context.preferences.addons[NAME].preferences
    preferences.workflow, preferences.comfy = str(folder / "mine.json"), "http://127.0.0.1:1"
    for name, scene.meshreel.model in (("file", "//flow.JSON "), ("shipped", "comfy:z-image"), ("unused", "pocket")):
        keep(f"workflow {name}", bpy.ops.meshreel.render)
    preferences.use_workflow = True
    keep("workflow chosen", bpy.ops.meshreel.render)
    preferences.program = "//meshreel"
    keep("program beside the file", bpy.ops.meshreel.render)


def main():
    save_as_version_0_4()
    bpy.ops.extensions.package_install_files(
        filepath=str(folder / "meshreel.zip"), repo="user_default", enable_on_install=True
    )
    bpy.ops.wm.open_mainfile(filepath=str(folder / "old.blend"))
    facts["opened"] = {name: getattr(bpy.context.scene.meshreel, name) for name in facts["saved"]}
    use_lights(scene := build_scene())
    composite(scene := paint_and_render(scene))
    use_objects(scene)
    choose_what_runs(scene)
    (folder / "facts.json").write_text(json.dumps(facts))


try:
    main()
except BaseException:
    traceback.print_exc()
os._exit(0)
