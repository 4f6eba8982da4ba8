"""A Blender file's armatures as node trees, and the meshes that they move as skins, for borrowed animation."""

from typing import Any

import bpy
import numpy as np
from numpy.typing import NDArray

from .blender import open_blend
from .blender_meshes import surface_of
from .blender_switches import render_switches, rendered_objects_shown
from .recording import Z_UP, Json, Recording

Bones = dict[tuple[str, str], int]  # nodes, by the names of the armature and the bone, which is "" for the armature


def record(source: str, recording: Recording) -> None:
    open_blend(source)
    scene = bpy.context.scene
    fps = scene.render.fps / scene.render.fps_base
    world = np.diag([scene.unit_settings.scale_length] * 3 + [1]) @ Z_UP
    armatures = [item for item in scene.objects if item.type == "ARMATURE"]
    with rendered_objects_shown(), render_switches():
        scene.frame_set(scene.frame_start)
        nodes: Bones = {}
        for armature in armatures:
            _record_armature(armature, world, nodes, recording)
        for frame in recording.frames(scene.frame_start, scene.frame_end) if armatures else ():
            scene.frame_set(int(frame))
            graph = bpy.context.evaluated_depsgraph_get()
            for armature in armatures:
                for bone, matrix in _pose(armature.evaluated_get(graph), world).items():
                    recording.key(nodes[armature.name, bone], "matrix", (frame - scene.frame_start) / fps, matrix)
        recording.end_clip("Timeline", (scene.frame_end - scene.frame_start) / fps)
        for armature in armatures:
            armature.data.pose_position = "REST"
        scene.frame_set(scene.frame_start)
        graph = bpy.context.evaluated_depsgraph_get()
        for item in scene.objects:
            if item.type == "MESH":
                _record_skin(item.evaluated_get(graph), nodes, recording)
    recording.save(fps, timeline=False)


def _record_armature(armature: Any, world: NDArray[Any], nodes: Bones, recording: Recording) -> None:
    """The armature's own node has no name, since other files put their units and axes in a node of its name."""
    nodes[armature.name, ""] = recording.node("", matrix=world @ np.array(armature.matrix_world))
    for bone in sorted(armature.data.bones, key=lambda bone: len(bone.parent_recursive)):
        rest = bone.parent.matrix_local.inverted() @ bone.matrix_local if bone.parent else bone.matrix_local
        parent = nodes[armature.name, bone.parent.name if bone.parent else ""]
        nodes[armature.name, bone.name] = recording.node(bone.name, parent, matrix=rest)


def _pose(armature: Any, world: NDArray[Any]) -> dict[str, Any]:
    matrices = {"": world @ np.array(armature.matrix_world)}
    for bone in armature.pose.bones:
        matrices[bone.name] = bone.parent.matrix.inverted_safe() @ bone.matrix if bone.parent else bone.matrix
    return matrices


def _record_skin(item: Any, nodes: Bones, recording: Recording) -> None:
    """Modifiers that follow the armature's are applied before it, as in Blender's exports."""
    deformers = [m for m in item.modifiers if m.type == "ARMATURE" and m.show_viewport and m.object]
    holder = item
    while holder.parent and holder.parent_type not in ("BONE", "ARMATURE"):
        holder = holder.parent
    armature = deformers[0].object if deformers else holder.parent
    if armature is None or (armature.name, "") not in nodes or not len(item.data.polygons):
        return
    bones = {bone.name: bone for bone in armature.data.bones}
    fallback = holder.parent_bone if holder.parent == armature and holder.parent_type == "BONE" else ""
    names = ["", *bones]
    columns = {name: column for column, name in enumerate(names)}
    deforming = {
        group.index: columns[group.name]
        for group in item.vertex_groups
        if (deformers or not fallback) and group.name in bones and bones[group.name].use_deform
    }
    entries = []
    for vertex in item.data.vertices:
        weighted = [(deforming[g.group], g.weight) for g in vertex.groups if g.group in deforming and g.weight > 0]
        entries += [(vertex.index, *entry) for entry in weighted or [(columns.get(fallback, 0), 1)]]
    to_armature = np.array(armature.matrix_world.inverted_safe() @ item.matrix_world)
    rests = [np.eye(4), *(np.array(bone.matrix_local) for bone in bones.values())]
    keeps_volume = bool(deformers and deformers[0].use_deform_preserve_volume)
    skin: Json = {
        "joints": [nodes[armature.name, name] for name in names],
        "inverse_binds": np.linalg.inv(rests) @ to_armature,
        "entries": np.array(entries, np.float64),
        "dual": np.full(len(item.data.vertices), float(keeps_volume)),
    }
    arrays = {name: recording.array(values) for name, values in skin.items()}
    recording.mesh(item.name, recording.node(""), surface_of(item, None), skin=arrays)
