"""Run by Blender: builds small scenes, exports each with default settings, and notes where Blender has its vertices."""

import json
import os
import sys
from pathlib import Path

import bpy

LAST = 9
SHOTS = {}


def shot(build):
    SHOTS[build.__name__] = build
    return build


def key(item, path, first, last, frames=(1, LAST)):
    for frame, value in zip(frames, (first, last), strict=True):
        setattr(item, path, value)
        item.keyframe_insert(path, frame=frame)


def solid(kind, to=None, start=(0, 0, 0), action=None, frames=(1, LAST)):
    getattr(bpy.ops.mesh, f"primitive_{kind}_add")(location=start)
    item = bpy.context.object
    if to:
        key(item, "location", start, to, frames)
    if action:
        item.animation_data.action.name = action
    return item


def camera(action=None):
    bpy.ops.object.camera_add(rotation=(1.4, 0, 0))
    item = bpy.context.scene.camera = bpy.context.object
    key(item, "location", (0, -9, 2), (2, -7, 3))
    if action:
        item.animation_data.action.name = action
    return item


def character(x=0):
    """A leaning column on three bones, with a ball held by the last."""
    bpy.ops.object.armature_add(location=(x, 0, 0))
    rig = bpy.context.object
    bpy.ops.object.mode_set(mode="EDIT")
    parent = rig.data.edit_bones[0]
    parent.name = "Hips"
    for name, tail, roll in (("Spine", (0.3, 0, 2), 0.4), ("Head", (0.3, 0.4, 3), -1)):
        bone = rig.data.edit_bones.new(name)
        bone.head, bone.tail, bone.roll, bone.parent = parent.tail, tail, roll, parent
        parent = bone
    bpy.ops.object.mode_set(mode="OBJECT")
    mesh = bpy.data.meshes.new("Body")
    corners = [(a, b, z) for z in range(4) for a, b in ((-0.2, -0.1), (0.3, -0.1), (0, 0.3))]
    sides = [
        (3 * z + i, 3 * z + (i + 1) % 3, 3 * z + 3 + (i + 1) % 3, 3 * z + 3 + i) for z in range(3) for i in range(3)
    ]
    mesh.from_pydata(corners, [], sides)
    body = bpy.data.objects.new("Body", mesh)
    bpy.context.collection.objects.link(body)
    body.parent = rig
    body.modifiers.new("Armature", "ARMATURE").object = rig
    for level, name in enumerate(("Hips", "Spine", "Head")):
        body.vertex_groups.new(name=name).add(range(3 * level, 3 * level + 6), 0.5, "REPLACE")
    ball = solid("ico_sphere")
    ball.scale = 0.2, 0.2, 0.2
    ball.parent, ball.parent_type, ball.parent_bone = rig, "BONE", "Head"
    return rig, body


def bend(rig, axis, first, last, action=None):
    """Starts a new action."""
    rig.animation_data_create().action = None
    for bone in rig.pose.bones:
        bone.rotation_mode = "XYZ"
        key(bone, "rotation_euler", *([angle if i == axis else 0 for i in range(3)] for angle in (first, last)))
    key(rig.pose.bones["Hips"], "location", (0, 0, 0), (last, 0, 0))
    rig.animation_data.action.use_fake_user = True
    if action:
        rig.animation_data.action.name = action
    return rig.animation_data.action


def swell(item):
    item.shape_key_add()
    shape = item.shape_key_add()
    shape.data[0].co.x -= 1
    return shape


def push_down(item):
    animation = item.animation_data
    animation.nla_tracks.new().strips.new(animation.action.name, 1, animation.action)
    animation.action = None


@shot
def two_solids():
    solid("cube", (3, 0, 0))
    solid("cone", (-3, 0, 0))


@shot
def renamed():
    solid("cube", (3, 0, 0), (1, 0, 0), "Right")
    solid("cone", (-3, 0, 0), (-1, 0, 0), "Left")


@shot
def renamed_and_saved_midway():
    solid("cube", (3, 0, 0), action="Right")
    solid("cone", (-3, 0, 0), action="Left")
    bpy.context.scene.frame_set(4)


@shot
def ambiguous():
    solid("cube", (3, 0, 0), action="Right")
    solid("cone", (-3, 0, 0), action="Left")


@shot
def copies():
    solid("cube", (3, 0, 0))
    bpy.ops.object.duplicate()
    key(bpy.context.object, "location", (0, 0, 0), (0, 3, 0))
    solid("cube", (0, 0, 3))


@shot
def shared_action():
    cube, twin = solid("cube"), solid("cube", start=(4, 0, 0))
    key(cube, "rotation_euler", (0, 0, 0), (1, 0, 0))
    twin.animation_data_create().action = cube.animation_data.action
    if hasattr(twin.animation_data, "action_slot"):
        twin.animation_data.action_slot = cube.animation_data.action_slot
    camera()


@shot
def parent_and_child():
    cube, cone = solid("cube", (3, 0, 0)), solid("cone", (0, 0, 4), (0, 0, 2))
    cone.parent = cube
    solid("plane", start=(-1, 0, -1)).animation_data_create()


@shot
def once_animated():
    solid("cube", (3, 0, 0))
    solid("plane").animation_data_create()


@shot
def two_characters_on_a_set():
    bend(character(-2)[0], 0, 0, 0.5)
    bend(character(2)[0], 2, 0, -0.6)
    solid("plane")
    key(camera().data, "lens", 30, 60)


@shot
def several_actions():
    first, second = character(-2)[0], character(2)[0]
    bend(first, 1, 0.1, 0.9, "Bow")
    bend(first, 0, 0.2, 0.5, "Walk")
    bend(second, 2, 0.3, -0.6, "Run")
    camera("Crane")


@shot
def strips():
    rig = character()[0]
    bend(rig, 0, 0, 0.5, "Walk")
    push_down(rig)
    push_down(solid("cube", (3, 0, 0), action="Right"))
    solid("cone", (-3, 0, 0))
    camera()


@shot
def shape_keys():
    rig, body = character()
    bend(rig, 0, 0, 0.5)
    key(swell(body), "value", 0, 1)
    key(swell(solid("cube", start=(3, 0, 0))), "value", 1, 0)
    key(swell(solid("cone", (-3, 0, 0), frames=(1, 4))), "value", 0, 1)


@shot
def driven_shape_key():
    rig, body = character()
    bend(rig, 0, 0.1, 0.9, "Bow")
    bend(rig, 0, 0.2, 0.5, "Walk")
    driver = swell(body).driver_add("value").driver
    driver.type = "SUM"
    target = driver.variables.new().targets[0]
    target.id, target.data_path = rig, 'pose.bones["Spine"].rotation_euler[0]'
    camera()


@shot
def late():
    scene = bpy.context.scene
    scene.frame_start, scene.frame_end = 1001, 1000 + LAST
    solid("cube", (3, 0, 0), frames=(1001, 1000 + LAST))
    solid("cone", (-3, 0, 0), frames=(1001, 1000 + LAST))


@shot
def walker():
    rig = character(1)[0]
    rig.rotation_euler.z = 0.5
    bend(rig, 0, 0.2, 0.7, "Walk")


def measure():
    """Y up, in every frame."""
    scene, frames = bpy.context.scene, []
    for frame in range(scene.frame_start, scene.frame_end + 1):
        scene.frame_set(frame)
        graph, seen = bpy.context.evaluated_depsgraph_get(), {}
        for item in (item.evaluated_get(graph) for item in scene.objects):
            if item.type == "MESH":
                seen[item.name] = [(x, z, -y) for x, y, z in (item.matrix_world @ v.co for v in item.data.vertices)]
            elif item.type == "CAMERA":
                x, y, z = item.matrix_world.translation
                seen[item.name] = [x, z, -y, 2 * item.data.lens / item.data.sensor_width]
        frames.append(seen)
    return frames


def export_walker():
    """The same rig with other bone axes and in other formats, and without its action."""
    bpy.ops.export_scene.fbx(filepath="walker_x.fbx", primary_bone_axis="X", secondary_bone_axis="-Y")
    bpy.ops.export_scene.fbx(filepath="bones.fbx", object_types={"ARMATURE"})
    bpy.ops.export_scene.fbx(filepath="bones_z.fbx", object_types={"ARMATURE"}, primary_bone_axis="-Z")
    bpy.ops.export_scene.gltf(filepath="walker.glb")
    bpy.ops.wm.save_as_mainfile(filepath=str(Path.cwd() / "walker.blend"))
    bend(bpy.data.objects["Armature"], 2, 0.5, 0.1, "Sway")
    bpy.data.actions.remove(bpy.data.actions["Walk"])
    bpy.context.scene.frame_set(1)
    bpy.ops.export_scene.fbx(filepath="swayer.fbx")
    bpy.ops.export_scene.fbx(filepath="swayer_x.fbx", primary_bone_axis="X", secondary_bone_axis="-Y")
    bpy.ops.export_scene.gltf(filepath="swayer.glb")
    bpy.ops.wm.save_as_mainfile(filepath=str(Path.cwd() / "swayer.blend"))
    solid("cube", (3, 0, 0))
    camera()
    bpy.ops.wm.save_as_mainfile(filepath=str(Path.cwd() / "stage.blend"))


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    truths = {}
    for name, build in SHOTS.items():
        bpy.ops.wm.read_factory_settings(use_empty=True)
        bpy.context.scene.frame_end = LAST
        build()
        bpy.context.scene.frame_set(bpy.context.scene.frame_current)
        bpy.ops.export_scene.fbx(filepath=f"{name}.fbx")
        if name == "late":
            bpy.ops.export_scene.fbx(
                filepath="late_scene.fbx", bake_anim_use_all_actions=False, bake_anim_use_nla_strips=False
            )
        truths[name] = measure()
        if name == "walker":
            export_walker()
    Path("truths.json").write_text(json.dumps(truths))
    os._exit(0)
