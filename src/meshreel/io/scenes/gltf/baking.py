"""Any scene's motion in the terms that glTF has: translations, rotations and scales, linear skins and morph targets."""

from dataclasses import replace

import numpy as np

from meshreel.config import limits
from meshreel.errors import MeshreelError
from meshreel.scene.arrays import Floats
from meshreel.scene.rig import Node, Rig, RiggedMesh, Target, split_matrices
from meshreel.scene.scene import Scene
from meshreel.scene.tracks import Track

# Of the scene's size: how far the skeleton that is written may stray from the scene's own poses.
TOLERANCE = 2e-3


def portable_rig(scene: Scene, fps: float) -> Rig:
    """With the scene's own skeleton where that gives its poses, and otherwise with a morph target for each frame.

    Node 0 is the root. Each mesh has a node to itself, which is scaled to nothing while the mesh is hidden.
    """
    times = np.linspace(0, scene.duration, round(scene.duration * fps) + 1)
    if scene.rig and _gives_the_poses(rig := _sampled(scene.rig, times), scene, times):
        return rig
    return _baked(scene, times)


def _sampled(rig: Rig, times: Floats) -> Rig:
    nodes, tracks = [_node(-1, "Scene", rig.root[None], {}, 0, times)], dict[Target, Track]()
    matrices, shown = np.stack([rig.local_matrices(t) for t in times]), np.stack([rig.visibility(t) for t in times])
    for index, node in enumerate(rig.nodes):
        nodes.append(_node(node.parent + 1, node.name, matrices[:, index], tracks, index + 1, times))
    meshes = []
    for mesh in rig.meshes:
        holder, skin = len(nodes), mesh.skin and replace(mesh.skin, joints=mesh.skin.joints + 1, dual=None)
        nodes.append(Node(mesh.node + 1))
        meshes.append(replace(mesh, node=holder, skin=skin))
        is_shown = shown[:, mesh.node]
        if mesh.remeshing:
            _check_morphs(len(times), len(mesh.positions))
            offsets = np.stack([mesh.remeshing.positions(time) for time in times]) - mesh.positions
            meshes[-1] = RiggedMesh(holder, mesh.positions, offsets, [0] * len(times))
            tracks[holder, "weights"] = Track(times, np.eye(len(times)), "STEP")
            is_shown = is_shown & [not mesh.remeshing.is_empty(time) for time in times]
        tracks |= _hiding(holder, is_shown, times)
        if (mesh.node, "weights") in rig.tracks:
            tracks[holder, "weights"] = Track(times, np.stack([rig.tracks[mesh.node, "weights"](t) for t in times]))
    return Rig(nodes, meshes, tracks)


def _node(parent: int, name: str, matrices: Floats, tracks: dict[Target, Track], index: int, times: Floats) -> Node:
    rotations, scales = split_matrices(matrices[:, :3, :3])
    rotations[1:] *= np.cumprod(np.where((rotations[1:] * rotations[:-1]).sum(1) < 0, -1, 1))[:, None]
    parts = {"translation": matrices[:, :3, 3], "rotation": rotations, "scale": scales}
    for path, values in parts.items():
        if not np.allclose(values, values[0], 1e-7, 1e-9):
            tracks[index, path] = Track(times, values, is_rotation=path == "rotation")
    return Node(parent, name=name, **{path: values[0].tolist() for path, values in parts.items()})


def _hiding(node: int, shown: np.ndarray, times: Floats) -> dict[Target, Track]:
    return {} if shown.all() else {(node, "scale"): Track(times, np.outer(shown, np.ones(3)), "STEP")}


def _gives_the_poses(rig: Rig, scene: Scene, times: Floats) -> bool:
    if any(mesh.skin and (mesh.node, "scale") in rig.tracks for mesh in rig.meshes):
        return False  # a skinned mesh does not heed its node, so it cannot be hidden that way
    for time in times[:: len(times) // 24 + 1]:
        pose = scene.pose(time)
        shown = np.repeat(pose.shown, [o.vertex_count for o in scene.objects])
        if (
            shown.any()
            and np.abs(rig.pose(time)[0] - pose.vertices)[shown].max()
            > TOLERANCE * np.ptp(pose.vertices[shown], axis=0).max()
        ):
            return False
    return True


def _check_morphs(frames: int, vertices: int) -> None:
    if frames * (3 * vertices + frames) > limits.SCENE_VALUES:
        raise MeshreelError("The scene has too many vertices and frames to write as morph targets. Shorten it.")


def _baked(scene: Scene, times: Floats) -> Rig:
    _check_morphs(len(times), sum(o.vertex_count for o in scene.objects))
    poses, nodes, meshes, tracks = (
        [scene.pose(time) for time in times],
        [Node(-1, name="Scene")],
        [],
        dict[Target, Track](),
    )
    for index, frames in enumerate(zip(*(pose.object_vertices for pose in poses), strict=True)):
        centre, offsets = frames[0].mean(0), np.array(frames[1:]).reshape(-1, *frames[0].shape) - frames[0]
        nodes.append(Node(0, centre.tolist()))
        meshes.append(RiggedMesh(index + 1, frames[0] - centre))
        tracks |= _hiding(index + 1, np.array([pose.shown[index] for pose in poses]), times)
        if offsets.any():
            meshes[-1] = replace(meshes[-1], morphs=offsets, morph_weights=[0] * len(offsets))
            tracks[index + 1, "weights"] = Track(times, np.eye(len(times))[:, 1:])
    return Rig(nodes, meshes, tracks)
