"""Plays another file's animation on a character, bone by bone name, as Mixamo's downloads need."""

import re
from dataclasses import replace

import numpy as np

from meshreel.errors import MeshreelError
from meshreel.scene.arrays import Floats
from meshreel.scene.assets import Asset
from meshreel.scene.bone_axes import Skeleton, axis_changes, relative, skeleton_of
from meshreel.scene.clips import Clip, choose_clips
from meshreel.scene.names import listing
from meshreel.scene.rig import Node, Rig
from meshreel.scene.tracks import Track

# Poses per second, besides its keys, for a file that states no rate.
RATE = 30


def borrow_clip(character: Asset, donor: Asset, name: str) -> Clip:
    """Bones take the donor's turns and keep their own lengths. The top one goes its way, scaled to the character."""
    rig = character.rig
    if not donor.clips:
        raise MeshreelError("It holds no animation.")
    if not any(mesh.skin for mesh in rig.meshes) and character.timeline:
        raise MeshreelError("The character has no bones that meshreel can pose. Give it as glTF, FBX or a .blend.")
    clip = _donated_clip(donor, rig)
    playing = replace(donor.rig, tracks=clip.tracks)
    pairs = _pair_bones(rig, playing)
    bones, others = list(pairs), list(pairs.values())
    places = {bone: index for index, bone in enumerate(bones)}
    parents = np.array([next((places[up] for up in rig.lineage(b)[1:] if up in places), -1) for b in bones])
    ours, theirs = skeleton_of(rig, bones, parents), skeleton_of(donor.rig, others, parents)

    frames = np.linspace(0, clip.duration, round(clip.duration * (donor.fps or RATE)) + 1)
    keys = [] if donor.fps else [track.times for track in clip.tracks.values()]
    times = np.unique(np.concatenate([frames, *keys]).clip(0, clip.duration))
    poses = np.array([relative(playing.world_matrices(time)[others], parents) for time in times])
    values = _in_our_bones(poses, ours, theirs)
    # From the space of the paired parent, or of the world, into that of the node's own parent.
    stored = np.concatenate([rig.world_matrices(0), [np.eye(4)]])
    above = stored[[rig.nodes[bone].parent for bone in bones]]
    for index in np.flatnonzero(parents < 0):
        if _stays_at_origin(playing, donor.rig.nodes[others[index]].parent, times):
            values[:, index, :3, 3] += above[index, :3, 3]  # a character that stands somewhere in a set starts there
    values = np.linalg.pinv(above) @ stored[np.append(bones, -1)[parents]] @ values
    tracks = (Track(times, matrices.reshape(-1, 16), "MATRIX") for matrices in values.swapaxes(0, 1))
    return Clip(name, {(bone, "matrix"): track for bone, track in zip(bones, tracks, strict=True)})


def _in_our_bones(poses: Floats, ours: Skeleton, theirs: Skeleton) -> Floats:  # [T, B, 4, 4], in the parents' spaces
    is_top = ours.parents < 0
    # Scale is in the change too, since files keep their units at different levels of the tree.
    changes = np.tile(np.eye(4), (len(is_top) + 1, 1, 1))
    scales = [np.linalg.norm(skeleton.to_world[:, :3, :3], axis=(1, 2)) for skeleton in (ours, theirs)]
    units = np.median(scales[0]) / np.median(scales[1])
    changes[:-1, :3, :3] = units * axis_changes(ours, theirs)
    size, is_same_rig = _size(ours, theirs)

    def converted(matrices: Floats) -> Floats:
        result = np.linalg.inv(changes[ours.parents]) @ matrices @ changes[:-1]
        result[..., :3, 3] *= size
        return result

    values = converted(poses)
    if not is_same_rig:
        values[..., :3, 3] += np.where(is_top[:, None], 0, (ours.local - converted(theirs.local))[:, :3, 3])
    return values


def _size(ours: Skeleton, theirs: Skeleton) -> tuple[float, bool]:
    """How much larger our skeleton is, and whether that is all: a pose may stretch some bones, but not most."""
    measured = (ours.lengths > 1e-4 * ours.lengths.max()) & (theirs.lengths > 1e-4 * theirs.lengths.max())
    limbs = measured & (ours.parents[ours.parents] >= 0)  # the hips' offset from a root is part of the pose
    limbs = limbs if limbs.any() else measured
    if not limbs.any():
        return 1.0, False
    ratios = ours.lengths[limbs] / theirs.lengths[limbs]
    if np.isclose(ratios, np.median(ratios), rtol=1e-3).mean() > 0.6:
        return float(np.median(ratios)), True
    return float(ours.lengths[limbs].sum() / theirs.lengths[limbs].sum()), False


def _stays_at_origin(rig: Rig, node: int, times: Floats) -> bool:
    return node < 0 or all(np.allclose(rig.world_matrices(time)[node, :3, 3], 0, atol=1e-6) for time in times)


def _donated_clip(donor: Asset, character: Rig) -> Clip:
    """The one that the donor would play on the bones that the character has too, and not its camera's."""
    names = {_bone_name(character.nodes[joint].name) for joint in _joints(character)}
    bones = {index for index, node in enumerate(donor.rig.nodes) if _bone_name(node.name) in names}
    clips = [*choose_clips(donor.clips, [], donor.rig, donor.objects), *donor.clips]
    return max(clips, key=lambda clip: (any(node in bones for node, _ in clip.tracks), clip.moves))


def _joints(rig: Rig) -> set[int]:
    return set().union(*_skeletons(rig))


def _skeletons(rig: Rig) -> list[set[int]]:
    """The named joints of each character. Where nothing is skinned, the rigid parts are the joints of one."""
    joints = {joint for mesh in rig.meshes if mesh.skin for joint in mesh.skin.joints.tolist() if rig.nodes[joint].name}
    if not joints:
        named = ([node for node in rig.lineage(mesh.node) if rig.nodes[node].name] for mesh in rig.meshes)
        return [{nodes[0] for nodes in named if nodes}]
    by_top: dict[int, set[int]] = {}
    for joint in joints:
        by_top.setdefault(min(joints.intersection(rig.lineage(joint))), set()).add(joint)
    return list(by_top.values())


def _pair_bones(ours: Rig, theirs: Rig) -> dict[int, int]:
    """Parents come first. Of the donor's bones with one name, one that moves is taken."""
    bones = sorted({bone for joint in _joints(ours) for bone in ours.lineage(joint) if ours.nodes[bone].name})
    moved = {node for node, _ in theirs.tracks}
    named = sorted((index for index, node in enumerate(theirs.nodes) if node.name), key=moved.__contains__)
    by_name = {_bone_name(theirs.nodes[index].name): index for index in named}
    pairs = {bone: by_name[key] for bone in bones if (key := _bone_name(ours.nodes[bone].name)) in by_name}
    # One character with these bones is enough, whatever else is in the scene.
    fitting = [group for group in _skeletons(ours) if 2 * len(group & pairs.keys()) >= max(len(group), 1)]
    posed = set[int]().union(*fitting)
    if not posed:
        lacking = [ours.nodes[bone].name for bone in bones if bone not in pairs]
        raise MeshreelError(f"Its bones are not the character's: it lacks {listing(lacking[:5])}. Use the same rig.")
    # Above the skeleton, files differ in what holds their units and axes. Those nodes stay as they are.
    pairs = {bone: other for bone, other in pairs.items() if posed.intersection(ours.lineage(bone))}
    # So do props that the donor just carries: their axes are not a bone's.
    moving = {node for (node, _), track in theirs.tracks.items() if track.moves}
    skeleton = {bone for joint in posed for bone in ours.lineage(joint)}
    needed = skeleton | {bone for leaf in pairs for bone in ours.lineage(leaf)[1:]}
    return {bone: other for bone, other in pairs.items() if bone in needed or other in moving}


def _bone_name(name: str) -> str:
    """Mixamo numbers its namespace anew for each character, and some exporters drop the colon."""
    return re.sub(r"^.*[:|]|^mixamorig\d*_?", "", name).casefold()


def with_armatures(character: Asset, armatures: Asset, donor: Rig) -> Asset:
    """For a character read as moving vertices: swaps in the skins that the donor moves. All else keeps its timeline."""
    if not armatures.objects:
        raise MeshreelError("The character has no mesh that an armature moves. Bind it to one with these bones.")
    posed = _pair_bones(armatures.rig, donor)
    first = len(character.rig.nodes)
    nodes = [*character.rig.nodes]
    nodes += [replace(node, parent=node.parent + first if node.parent >= 0 else -1) for node in armatures.rig.nodes]
    skins = {o.name: mesh for o, mesh in zip(armatures.objects, armatures.rig.meshes, strict=True)}
    meshes = list(character.rig.meshes)
    swapped = set()
    for index, o in enumerate(character.objects):
        mesh = skins.get(o.name)
        if mesh and mesh.skin and not posed.keys().isdisjoint(mesh.skin.joints.tolist()):
            if len(mesh.positions) != o.vertex_count:
                raise MeshreelError(f"The polygons of the character's {o.name!r} depend on its pose. Apply modifiers.")
            swapped.add(meshes[index].node)
            nodes.append(Node(meshes[index].node))  # which keeps its visibility
            skin = replace(mesh.skin, joints=mesh.skin.joints + first)
            meshes[index] = replace(mesh, node=len(nodes) - 1, skin=skin)
    clips = []
    for clip in character.clips:
        tracks = {key: track for key, track in clip.tracks.items() if key[0] not in swapped or key[1] == "visible"}
        rest = replace(clip, tracks=tracks)
        clips.append(replace(rest, length=0.0) if tracks and not rest.moves else rest)
    return replace(character, rig=replace(character.rig, nodes=nodes, meshes=meshes), clips=clips)
