"""Plays another file's animation on a character, bone by bone name, as Mixamo's downloads need."""

import re
from dataclasses import replace

import numpy as np

from meshreel.errors import MeshreelError
from meshreel.scene.arrays import Floats
from meshreel.scene.assets import Asset
from meshreel.scene.clips import Clip
from meshreel.scene.names import listing
from meshreel.scene.rig import Rig
from meshreel.scene.tracks import Track

# Poses per second, for a file that states no rate.
RATE = 30


def borrow_clip(character: Asset, donor: Asset, name: str) -> Clip:
    """Bones take the donor's turns and keep their own lengths. The top one goes its way, scaled to the character."""
    clip = next((clip for clip in donor.clips if clip.moves), None) or next(iter(donor.clips), None)
    if clip is None:
        raise MeshreelError("It holds no animation.")
    ours, theirs = character.rig, replace(donor.rig, tracks=clip.tracks)
    pairs = _pair_bones(ours, theirs)
    tops = [bone for bone in pairs if not _ancestors(ours, bone) & pairs.keys()]
    rest, donor_rest = ours.local_matrices(0), donor.rig.local_matrices(0)
    world, donor_world = ours.world_matrices(0), donor.rig.world_matrices(0)
    limbs = np.array([bone for bone in pairs if bone not in tops and ours.nodes[bone].parent not in tops], np.int64)
    limbs = limbs if len(limbs) else np.array([bone for bone in pairs if bone not in tops], np.int64)
    donor_limbs = np.array([pairs[bone] for bone in limbs.tolist()], np.int64)
    units = _ratio(rest[limbs, :3, 3], donor_rest[donor_limbs, :3, 3])
    size = _ratio(_offsets(ours, world)[limbs], _offsets(theirs, donor_world)[donor_limbs])

    times = np.linspace(0, clip.duration, round(clip.duration * (donor.fps or RATE)) + 1)
    values = np.empty((len(pairs), len(times), 4, 4))
    for index, time in enumerate(times):
        local, placed = theirs.local_matrices(time), theirs.world_matrices(time)
        for matrix, (bone, other) in zip(values[:, index], pairs.items(), strict=True):
            matrix[:] = placed[other] if bone in tops else local[other]
            if bone in tops:
                matrix[:3, :3] *= _ratio(world[bone, :3, :3], donor_world[other, :3, :3])
                matrix[:3, 3] *= size
                matrix[:] = rest[bone] @ np.linalg.solve(world[bone], matrix)
            else:
                matrix[:3, 3] = rest[bone, :3, 3] + units * (matrix[:3, 3] - donor_rest[other, :3, 3])
    tracks = (Track(times, matrices.reshape(-1, 16), "MATRIX") for matrices in values)
    return Clip(name, {(bone, "matrix"): track for bone, track in zip(pairs, tracks, strict=True)})


def _pair_bones(ours: Rig, theirs: Rig) -> dict[int, int]:
    joints = {int(j) for mesh in ours.meshes for j in (mesh.skin.joints if mesh.skin else [mesh.node])}
    bones = sorted(b for b in joints.union(*(_ancestors(ours, joint) for joint in joints)) if ours.nodes[b].name)
    by_name = {_bone_name(node.name): index for index, node in enumerate(theirs.nodes) if node.name}
    pairs = {bone: by_name[key] for bone in bones if (key := _bone_name(ours.nodes[bone].name)) in by_name}
    if 2 * len(pairs) < max(len(joints.intersection(bones)), 1):
        lacking = [ours.nodes[bone].name for bone in bones if bone not in pairs]
        raise MeshreelError(f"Its bones are not the character's: it lacks {listing(lacking[:5])}. Use the same rig.")
    # Above the skeleton, files differ in what holds their units and axes. Those nodes stay as they are.
    return {bone: other for bone, other in pairs.items() if bone in joints or _ancestors(ours, bone) & joints}


def _bone_name(name: str) -> str:
    """Mixamo numbers its namespace anew for each character, and some exporters drop the colon."""
    return re.sub(r"^.*[:|]|^mixamorig\d*_?", "", name).casefold()


def _ancestors(rig: Rig, node: int) -> set[int]:
    found = set()
    while (node := rig.nodes[node].parent) >= 0:
        found.add(node)
    return found


def _offsets(rig: Rig, world: Floats) -> Floats:  # [N, 3]
    return world[:, :3, 3] - world[[node.parent for node in rig.nodes], :3, 3]


def _ratio(ours: Floats, theirs: Floats) -> float:  # [N, 3] each
    first, second = (float(np.linalg.norm(vectors, axis=1).sum()) for vectors in (ours, theirs))
    return first / second if first and second else 1.0
