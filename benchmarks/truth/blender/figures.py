"""Skinned characters that walk. At rest each faces -Y."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import bmesh
import bpy
from mathutils import Matrix, Quaternion, Vector

from benchmarks.truth.blender.materials import paint
from benchmarks.truth.blender.props import KEYED, Point, add_mesh, add_object, key
from benchmarks.truth.facts import FPS

# A limb's weights pass to its parent within this many metres of the joint.
JOINT_BLEND = 0.07
SIDES = {"L": 1, "R": -1}


@dataclass(frozen=True)
class Limb:
    """A bone in a capsule. It turns about `axis` by bend + swing * sin(phase + lead), in radians."""

    name: str
    parent: str | None
    head: Point
    tail: Point
    radii: tuple[float, float]
    material: Any
    swing: float = 0.0
    lead: float = 0.0
    bend: float = 0.0
    axis: Point = (1, 0, 0)


def person(shirt: Any, trousers: Any, skin: Any, trim: Any, girth: float = 1.0) -> list[Limb]:
    up = (0, 0, 1)
    limbs = [
        Limb("hips", None, (0, 0, 0.95), (0, 0, 1.05), (0.17 * girth, 0.16 * girth), trousers, -0.1, axis=up),
        Limb("chest", "hips", (0, 0, 1.08), (0, 0, 1.32), (0.17 * girth, 0.2 * girth), shirt, 0.25, axis=up),
        Limb("head", "chest", (0, 0, 1.62), (0, 0, 1.68), (0.125, 0.14), skin, 0.35, 2.0, axis=up),
        Limb("nose", "head", (0, -0.1, 1.65), (0, -0.16, 1.63), (0.03, 0.028), skin),
        Limb("cap", "head", (0, 0.03, 1.73), (0, 0.06, 1.76), (0.135, 0.11), trim),
    ]
    for side, x in SIDES.items():
        lead = x * math.pi / 2 + math.pi / 2
        hip, knee, ankle = ((0.1 * x * girth, 0, z) for z in (0.92, 0.5, 0.08))
        shoulder, elbow, wrist = (
            (x * (0.2 * girth + out), 0, z) for out, z in ((0.04, 1.39), (0.09, 1.11), (0.1, 0.87))
        )
        limbs += [
            Limb(f"thigh{side}", "hips", hip, knee, (0.105, 0.08), trousers, 0.45, lead, -0.15),
            Limb(f"shin{side}", f"thigh{side}", knee, ankle, (0.08, 0.055), trousers, 0.42, lead - 1.4, 0.45),
            Limb(f"foot{side}", f"shin{side}", ankle, (ankle[0], -0.16, 0.06), (0.065, 0.055), trim, bend=-0.15),
            Limb(f"arm{side}", "chest", shoulder, elbow, (0.075, 0.06), shirt, -0.55, lead),
            Limb(f"forearm{side}", f"arm{side}", elbow, wrist, (0.05, 0.05), skin, -0.3, lead, -0.5),
            Limb(f"eye{side}", "head", (0.05 * x, -0.11, 1.68), (0.05 * x, -0.12, 1.68), (0.02, 0.02), trim),
        ]
    return limbs


def dog(coat: Any, trim: Any) -> list[Limb]:
    limbs = [
        Limb("body", None, (0, 0.28, 0.55), (0, -0.25, 0.56), (0.15, 0.18), coat, 0.06, axis=(0, 0, 1)),
        Limb("neck", "body", (0, -0.3, 0.6), (0, -0.46, 0.8), (0.11, 0.115), coat, 0.15, 1.0),
        Limb("snout", "neck", (0, -0.5, 0.8), (0, -0.68, 0.76), (0.075, 0.05), coat),
        Limb("tail", "body", (0, 0.4, 0.62), (0, 0.62, 0.86), (0.04, 0.025), trim, 0.7, axis=(0, 0, 1)),
    ]
    for side, x in SIDES.items():
        limbs.append(Limb(f"ear{side}", "neck", (0.09 * x, -0.44, 0.88), (0.15 * x, -0.42, 0.74), (0.03, 0.045), trim))
        for end, y in {"fore": -1, "hind": 1}.items():
            lead = x * y * math.pi / 2
            top, knee, paw = ((0.11 * x, 0.27 * y, z) for z in (0.5, 0.27, 0.04))
            limbs += [
                Limb(f"{end}{side}", "body", top, knee, (0.08, 0.05), coat, 0.5, lead, -0.1),
                Limb(f"{end}paw{side}", f"{end}{side}", knee, paw, (0.05, 0.045), coat, 0.4, lead - 1.4, 0.35),
            ]
    return limbs


def ostrich(feathers: Any, skin: Any) -> list[Limb]:
    limbs = [
        Limb("body", None, (0, 0.18, 1.02), (0, -0.15, 1.05), (0.25, 0.29), feathers, 0.12, axis=(0, 1, 0)),
        Limb("neck", "body", (0, -0.33, 1.15), (0, -0.45, 1.65), (0.08, 0.045), skin, 0.25, 1.0),
        Limb("head", "neck", (0, -0.45, 1.69), (0, -0.52, 1.7), (0.09, 0.075), feathers, -0.25, 1.0),
        Limb("beak", "head", (0, -0.56, 1.69), (0, -0.72, 1.66), (0.04, 0.012), paint((0.8, 0.35, 0.03))),
        Limb("tail", "body", (0, 0.35, 1.1), (0, 0.6, 1.28), (0.08, 0.13), feathers, 0.3, axis=(0, 0, 1)),
    ]
    for side, x in SIDES.items():
        lead = x * math.pi / 2
        hip, knee, ankle = ((0.13 * x, 0, z) for z in (0.9, 0.48, 0.05))
        root, tip = (0.25 * x, -0.1, 1.12), (0.5 * x, 0.2, 1.0)
        limbs += [
            Limb(f"thigh{side}", "body", hip, knee, (0.1, 0.045), skin, 0.5, lead, 0.2),
            Limb(f"shin{side}", f"thigh{side}", knee, ankle, (0.045, 0.035), skin, 0.4, lead + 1.4, -0.5),
            Limb(f"foot{side}", f"shin{side}", ankle, (ankle[0], -0.18, 0.04), (0.04, 0.03), skin, bend=0.3),
            Limb(f"wing{side}", "body", root, tip, (0.12, 0.07), feathers, 0.5 * x, axis=(0, 1, 0)),
        ]
    return limbs


def walker(
    limbs: Sequence[Limb], start: Point, heading: float, speed: float, turn: float = 0, hertz: float = 0.9
) -> Any:
    """Heading 0 is towards -Y, and 90 towards +X. `turn` is in degrees a second. Returns the mesh."""
    rig = _armature(limbs)
    place = Vector((*start, 0))
    for frame in KEYED:
        phase = math.tau * hertz * frame / FPS + start[0]
        angle = math.radians(heading + turn * frame / FPS)
        bob = Vector((0, 0, 0.02 * math.cos(2 * phase) - 0.02))
        key(rig, frame, location=place + bob, rotation_euler=(0, 0, angle))
        place += Vector((math.sin(angle), -math.cos(angle), 0)) * speed / FPS
        for limb in limbs:
            bone = rig.pose.bones[limb.name]
            axis = Vector(limb.axis) @ bone.bone.matrix_local.to_3x3()
            key(bone, frame, rotation_quaternion=Quaternion(axis, limb.bend + limb.swing * math.sin(phase + limb.lead)))
    body = _body(limbs)
    body.parent = rig
    body.modifiers.new("Skin", "ARMATURE").object = rig
    return body


def _armature(limbs: Sequence[Limb]) -> Any:
    rig = bpy.context.view_layer.objects.active = add_object("Rig", bpy.data.armatures.new("Rig"))
    bpy.ops.object.mode_set(mode="EDIT")
    for limb in limbs:
        bone = rig.data.edit_bones.new(limb.name)
        bone.head = limb.head
        bone.tail = limb.tail
        bone.parent = rig.data.edit_bones.get(limb.parent or "")
    bpy.ops.object.mode_set(mode="OBJECT")
    return rig


def _body(limbs: Sequence[Limb]) -> Any:
    shape = bmesh.new()
    weights = shape.verts.layers.deform.verify()
    names = [limb.name for limb in limbs]
    materials = list(dict.fromkeys(limb.material for limb in limbs))
    for index, limb in enumerate(limbs):
        along = Vector(limb.tail) - Vector(limb.head)
        bone_to_rest = Matrix.LocRotScale(limb.head, along.to_track_quat("Z", "Y"), None)
        # With an odd number of rings none lies on the equator, so the halves part cleanly.
        for vertex in bmesh.ops.create_uvsphere(shape, u_segments=16, v_segments=11, radius=1)["verts"]:
            is_far = vertex.co.z > 0
            local = vertex.co * limb.radii[1] + Vector((0, 0, along.length)) if is_far else vertex.co * limb.radii[0]
            inherited = 0 if is_far else min(0.8, max(0, 0.3 - 0.5 * local.z / JOINT_BLEND))
            vertex[weights][names.index(limb.parent or limb.name)] = inherited
            vertex[weights][index] = 1 - inherited if limb.parent else 1
            vertex.co = bone_to_rest @ local
            for face in vertex.link_faces:
                face.material_index = materials.index(limb.material)
    body = add_mesh("Body", shape, materials)
    for name in names:
        body.vertex_groups.new(name=name)
    return body
