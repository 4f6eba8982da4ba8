"""Finds how the bones of two skeletons are turned against each other, since each exporter chooses its own axes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from meshreel.errors import MeshreelError
from meshreel.scene.arrays import Bools, Floats, Ints
from meshreel.scene.rig import Rig, rotation_matrices, split_matrices

# The 24 ways to name a bone's three axes, starting with the one that changes nothing.
_CONVENTIONS = np.array(sorted(Rotation.create_group("O").as_matrix().round(), key=np.trace, reverse=True))
# Mean angles between two skeletons' bones, in radians: for the same rig, and for characters of other proportions.
SAME = np.radians(1)
SIMILAR = np.radians(25)


@dataclass(frozen=True, eq=False)
class Skeleton:
    """Bones in a reference pose: the one in which a mesh was bound, or else the one that the file stores."""

    parents: Ints  # [B], -1 for a top bone
    to_world: Floats  # [B, 4, 4]
    is_bound: bool

    @cached_property
    def local(self) -> Floats:  # [B, 4, 4]
        return relative(self.to_world, self.parents)

    @cached_property
    def turns(self) -> Floats:  # [B, 3, 3]
        return rotation_matrices(split_matrices(self.to_world[:, :3, :3])[0])

    @cached_property
    def offsets(self) -> Floats:  # [B, 3] in the world, from the parent; 0 for a top bone
        heads = self.to_world[:, :3, 3]
        return np.where(self.parents[:, None] < 0, 0, heads - heads[self.parents])

    @cached_property
    def lengths(self) -> Floats:  # [B]: of the offsets
        return np.linalg.norm(self.offsets, axis=1)

    @cached_property
    def directions(self) -> Floats:  # [B, 3]: of the offsets, in the parent's axes, which no pose changes
        return _unit(np.einsum("bji,bj->bi", self.turns[self.parents], self.offsets))


def skeleton_of(rig: Rig, bones: Sequence[int], parents: Ints) -> Skeleton:
    """Each mesh has a bind space of its own, so they are joined where they share a bone."""
    stored = _unstretched(rig, bones).world_matrices(0)
    wanted = set(bones)
    bound: dict[int, Floats] = {}
    skins = [mesh.skin for mesh in rig.meshes if mesh.skin]
    for skin in sorted(skins, key=lambda skin: -len(wanted.intersection(skin.joints.tolist()))):
        binds = {j: np.linalg.pinv(m) for j, m in zip(skin.joints.tolist(), skin.inverse_binds, strict=True)}
        own = [joint for joint in binds if joint in wanted]
        for anchor in ([joint for joint in own if joint in bound] or own)[:1]:
            to_world = bound.get(anchor, stored[anchor]) @ np.linalg.pinv(binds[anchor])
            bound = {joint: to_world @ binds[joint] for joint in own} | bound
    placed = relative(stored[list(bones)], parents)
    for index, (bone, parent) in enumerate(zip(bones, parents, strict=True)):
        placed[index] = bound.get(bone, placed[parent] @ placed[index] if parent >= 0 else placed[index])
    as_bound = Skeleton(parents, placed, is_bound=2 * len(bound) > len(bones))
    as_stored = Skeleton(parents, stored[list(bones)], is_bound=False)
    # A file may leave out its inverse binds, which then put every bone at one point.
    return as_bound if as_bound.lengths.sum() > as_stored.lengths.sum() / 1000 else as_stored


def _unstretched(rig: Rig, bones: Sequence[int]) -> Rig:
    """Without the squash and stretch of the stored pose. A power of ten converts units, and stays."""
    local = rig.local_matrices(0)
    nodes = list(rig.nodes)
    for bone in bones:
        scales = np.linalg.norm(local[bone, :3, :3], axis=0)
        stretch = scales / 10 ** np.log10(scales.clip(1e-30)).round()
        if ((stretch > 0.5) & (stretch < 2)).all():
            nodes[bone] = replace(nodes[bone], matrix=local[bone] / [*stretch, 1])
    return replace(rig, nodes=nodes)


def relative(to_world: Floats, parents: Ints) -> Floats:  # [B, N, N] each
    """Each bone in its parent's space. Top bones stay in the world's."""
    return np.where(parents[:, None, None] < 0, to_world, np.linalg.pinv(to_world[parents]) @ to_world)


def axis_changes(ours: Skeleton, theirs: Skeleton) -> Floats:  # [B, 3, 3]
    """For each bone, the K for which our axes are theirs times K when both skeletons are in one pose."""
    lengths = np.minimum(_shares(ours.lengths), _shares(theirs.lengths))
    if not lengths.any():
        return np.tile(np.eye(3), (len(lengths), 1, 1))
    convention, misfit = _best_convention(ours, theirs, lengths)
    uniform = np.tile(convention, (len(lengths), 1, 1))
    # The hint settles the turn about a straight chain.
    hint = 1e-6 * np.eye(3)
    facing = Rotation.align_vectors(np.r_[_unit(ours.offsets), hint], np.r_[_unit(theirs.offsets), hint])[0]
    by_pose = theirs.turns.transpose(0, 2, 1) @ facing.as_matrix().T @ ours.turns
    apart = _mean_angle(_unit(ours.offsets), facing.apply(_unit(theirs.offsets)), lengths)
    if apart < SAME:
        # A stored pose may have a few bones turned that move no other, such as the head.
        mostly_uniform = np.isclose(by_pose, uniform, atol=0.01).all((1, 2)).mean() > 0.5
        is_chain = np.linalg.svd(_unit(ours.offsets), compute_uv=False)[1] < 0.01
        trusted = ours.is_bound and theirs.is_bound and not is_chain
        if trusted or not (misfit < SAME and (mostly_uniform or is_chain)):
            return by_pose
    if misfit < SIMILAR:
        return uniform
    if apart < SIMILAR / 2 or (ours.is_bound and theirs.is_bound):
        return _aligned(by_pose, ours, theirs, lengths > 0)
    raise MeshreelError(
        "Its bones have other axes than the character's, and it holds no rest pose to match them by.\n"
        "Export it with its mesh, or with the same settings as the character."
    )


def _best_convention(ours: Skeleton, theirs: Skeleton, lengths: Floats) -> tuple[Floats, float]:
    """One change for all bones that points them as theirs do, and the mean angle that it leaves."""
    misfits = np.array([_mean_angle(ours.directions @ k.T, theirs.directions, lengths) for k in _CONVENTIONS])
    # Where each bone has one child, that leaves the turn about the bone open. The nearest pose then decides.
    tied = np.flatnonzero(misfits < misfits.min() + SAME / 10)
    if tied[0] == 0 and not (ours.is_bound and theirs.is_bound):
        return _CONVENTIONS[0], misfits[0]
    mine = relative(ours.turns, ours.parents)
    nearness = [np.sum(mine * relative(theirs.turns @ k, ours.parents)) for k in _CONVENTIONS[tied]]
    best = tied[np.argmax(np.round(nearness, 3))]
    return _CONVENTIONS[best], misfits[best]


def _aligned(changes: Floats, ours: Skeleton, theirs: Skeleton, has_length: Bools) -> Floats:
    """Makes up for reference poses that differ, as a T and an A do, by the least swing of each bone."""
    swings = np.tile(np.eye(3), (len(changes), 1, 1))
    for bone, parent in enumerate(ours.parents):
        children = np.flatnonzero((ours.parents == bone) & has_length)
        if len(children):
            mine = ours.directions[children]
            other = theirs.directions[children] @ changes[bone]
            swing = Rotation.align_vectors(other.sum(0, keepdims=True), mine.sum(0, keepdims=True))[0]
            is_limb = np.linalg.norm(mine.mean(0)) > 0.7  # the children of the hips or the chest point all ways
            swings[bone] = ours.turns[bone] @ swing.as_matrix() @ ours.turns[bone].T if is_limb else np.eye(3)
        elif parent >= 0:
            swings[bone] = swings[parent]
    return changes @ ours.turns.transpose(0, 2, 1) @ swings @ ours.turns


def _mean_angle(first: Floats, second: Floats, weights: Floats) -> float:  # [B, 3] twice, [B]
    return float(np.average(np.arccos(np.clip((first * second).sum(1), -1, 1)), weights=weights))


def _unit(vectors: Floats) -> Floats:  # [B, 3]; those of next to no length become 0
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.divide(vectors, lengths, out=np.zeros_like(vectors), where=lengths > 1e-4 * lengths.max())


def _shares(lengths: Floats) -> Floats:  # [B]
    return np.where(lengths > 1e-4 * lengths.max(), lengths / (lengths.sum() or 1), 0)
