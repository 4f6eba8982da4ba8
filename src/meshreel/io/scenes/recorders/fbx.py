"""FBX, binary or text, through ufbx: the node tree with its skins, blend shapes, cameras, lights and takes."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import ufbx

from .fbx_blender import part_takes
from .fbx_cameras import camera_tracks, record_cameras
from .fbx_constraints import check_constraints
from .fbx_handles import items, kept, lineage, matrix
from .fbx_lights import FbxLights
from .fbx_meshes import Channels, clusters_of, read_mesh, shape_weights
from .fbx_takes import TRANSFORM, Take, Tracks, read_takes
from .fbx_visibility import Switches
from .recording import Recording, Surface

# For an object that can only be refused or left out.
_STAND_IN = Surface(np.eye(3), np.array([3]), np.arange(3))


@dataclass(frozen=True, eq=False)
class _Instance:
    """A mesh in one place."""

    node: Any
    holder: int  # the recorded leaf that carries it
    bones: list[Any]
    channels: Channels
    copies: dict[int, int] = field(default_factory=dict)  # recorded nodes of its own, by the bone that they repeat


def record(source: str, recording: Recording) -> None:
    scene = kept(
        ufbx.load_file(
            source,
            target_axes=ufbx.axes_right_handed_y_up,
            target_camera_axes=ufbx.axes_right_handed_y_up,
            target_unit_meters=1.0,
            # With helper nodes, Maya's and Max's other ways to inherit scale become a plain tree.
            inherit_mode_handling=ufbx.InheritModeHandling.HELPER_NODES,
            index_error_handling=ufbx.IndexErrorHandling.ABORT_LOADING,
            file_format=ufbx.FileFormat.FBX,
        )
    )
    rate = kept(scene.settings).frames_per_second
    fps = rate if 0.01 <= rate <= 1000 else 24.0
    nodes = items(scene.nodes)  # parents come first
    for node in nodes:
        parent = kept(node.parent)
        _record_node(node, parent.typed_id if parent else -1, recording)
    for file in items(scene.textures) + items(scene.cache_files):
        recording.files([file.relative_filename, file.absolute_filename])
    takes = list(read_takes(scene, fps, recording))
    from_maya = "maya" in kept(kept(scene.metadata).original_application).name.lower()
    switches = Switches(scene, from_maya)
    instances = _record_meshes(scene, takes, switches, from_maya, recording)
    lights = FbxLights(scene, switches, recording)
    cameras = record_cameras(scene, recording)

    owners = {instance.holder: [instance.node, *instance.bones] for instance in instances}
    owners |= {camera.number: [camera.node] for camera in cameras}
    for take in takes:
        check_constraints(scene, take, (node for group in owners.values() for node in group))
        for instance in instances:
            take.tracks |= _mesh_tracks(instance, take, switches)
        for camera in cameras:
            take.tracks |= camera_tracks(camera, take, scene)
    if kept(scene.metadata).exporter == ufbx.Exporter.BLENDER_BINARY:
        takes = part_takes(takes, nodes, owners)
    for take in takes:
        for (number, path), keys in take.tracks.items():
            for time, value in keys:
                recording.key(number, path, time, value)
        lights.record(take)
        recording.end_clip(take.name, take.duration, take.start * fps)
    recording.save(fps, timeline=False)


def _record_node(node: Any, parent: int, recording: Recording) -> int:
    rest = kept(node.local_transform)
    return recording.node(node.name, parent, **{path: getattr(rest, path) for path in TRANSFORM})


def _record_meshes(
    scene: Any, takes: list[Take], switches: Switches, from_maya: bool, recording: Recording
) -> list[_Instance]:
    instances = []
    for node in items(scene.nodes):
        mesh = kept(node.mesh)
        is_nurbs = node.attrib_type in (ufbx.ElementType.NURBS_SURFACE, ufbx.ElementType.NURBS_TRIM_SURFACE)
        if not is_nurbs and not (mesh and mesh.num_triangles):
            continue
        visible = switches.is_shown(node)
        if is_nurbs:
            if visible:
                refusal = _refusal(node, "is a NURBS surface", "Convert it to polygons")
                recording.mesh(node.name, node.typed_id, _STAND_IN, refusal=refusal)
            continue
        recording.check_triangles(mesh.num_triangles)
        holder = recording.node("", node.typed_id, matrix=matrix(node.geometry_to_node), visible=visible)
        bones = [kept(cluster.bone_node) for cluster in clusters_of(mesh)]
        channels = {c: items(c.keyframes) for deformer in items(mesh.blend_deformers) for c in items(deformer.channels)}
        copies = _carry_bones(node, holder, takes, recording) if from_maya and bones else {}
        joints = [copies.get(bone.typed_id, bone.typed_id) for bone in bones]
        surface, deformers = read_mesh(node, [*joints, holder], channels, recording)
        if visible and len(kept(mesh.cache_deformers)):
            deformers["refusal"] = _refusal(node, "moves by a vertex cache", "Export the scene as Alembic or USD")
        recording.mesh(node.name, holder, surface, groups=_detail_levels(node), **deformers)
        instances.append(_Instance(node, holder, bones, channels, copies))
    return instances


def _refusal(node: Any, cause: str, remedy: str) -> str:
    return (
        f"{node.name!r} {cause}, which meshreel does not read from FBX.\n"
        f"{remedy}, or leave that object out (--hide {node.name!r})."
    )


def _detail_levels(node: Any) -> list[str]:
    """Names the levels of an LOD group as game engines do, whatever its children are called."""
    return [
        f"{group.name}_LOD{[child.typed_id for child in items(group.children)].index(level.typed_id)}"
        for level, group in pairwise(lineage(node).values())
        if group.attrib_type == ufbx.ElementType.LOD_GROUP
    ]


def _mesh_tracks(instance: _Instance, take: Take, switches: Switches) -> Tracks:
    tracks: Tracks = {}
    if keys := switches.keys(instance.node, take):
        tracks[instance.holder, "visible"] = keys
    if any(channel.element_id in take.curves for channel in instance.channels):
        tracks[instance.holder, "weights"] = []
        for time in take.times if any(map(take.changing, instance.channels)) else take.times[:1]:
            amounts = [channel.evaluate_blend_weight(take.anim, take.start + time) for channel in instance.channels]
            tracks[instance.holder, "weights"].append((time, shape_weights(instance.channels, amounts)))
    for bone, copy in instance.copies.items():
        tracks |= {(copy, path): take.tracks[bone, path] for path in TRANSFORM if (bone, path) in take.tracks}
    return tracks


def _carry_bones(node: Any, holder: int, takes: list[Take], recording: Recording) -> dict[int, int]:
    """Maya moves a skinned mesh by its own node too. A copy of its bones below that node does the same.

    What is above both the mesh and its bones moves it once: riggers turn off the second time, which FBX does not store.
    """
    mesh = kept(node.mesh)
    clusters = clusters_of(mesh)
    above = lineage(node)
    chains = [lineage(kept(cluster.bone_node)) for cluster in clusters]
    common = next(link for number, link in above.items() if all(number in chain for chain in chains))
    shared = lineage(common)
    skeleton = {number: link for chain in chains for number, link in chain.items() if number not in shared}
    own = [link for number, link in above.items() if number not in shared and number not in skeleton]
    if len(kept(mesh.instances)) == 1 and not any(take.moves(link) for take in takes for link in own):
        return {}
    bound = matrix(clusters[0].bind_to_world) @ matrix(clusters[0].geometry_to_bone)
    top = recording.node("", holder, matrix=np.linalg.pinv(bound) @ matrix(common.node_to_world))
    copies: dict[int, int] = {}
    for number, link in sorted(skeleton.items()):
        copies[number] = _record_node(link, copies.get(kept(link.parent).typed_id, top), recording)
    return copies
