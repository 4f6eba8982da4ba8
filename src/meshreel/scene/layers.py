"""Splits a scene into layers that are painted apart: each actor with its props, and the set."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

from meshreel.scene.arrays import Bools, Floats, Ints
from meshreel.scene.camera import Camera
from meshreel.scene.holdouts import held_out, without_holdouts
from meshreel.scene.rig import Rig
from meshreel.scene.scene import Scene, SceneObject, Viewpoint
from meshreel.scene.scenery import find_scenery
from meshreel.scene.shot import Shot

SAMPLES = 16
# Of each object, this many triangles stand for its motion and its proportions.
TRIANGLES = 32
# Boxes touch if the gap between them is under this share of the smaller one's size.
GAP = 0.1
# The mean logarithm of the ratios of two copies' edges is under this. Skinning stretches them a little.
STRETCH = 0.06
# A still thing whose radius is always this many times the frame's is a place, and no subject.
VAST = 4.0


@dataclass(frozen=True)
class Layer:
    name: str  # of an actor's largest object, or "set"; two layers may share it
    objects: tuple[int, ...]  # into the scene's, rising
    is_set: bool = False
    copy_of: int | None = None  # an earlier layer, itself no copy, whose objects match these one by one


def only(viewpoint: Viewpoint, layer: Layer) -> Viewpoint:
    """With all other objects hidden. Faces keep their numbers."""
    own = np.zeros(len(viewpoint.pose.objects), bool)
    own[list(layer.objects)] = True
    return replace(viewpoint, pose=replace(viewpoint.pose, shown=viewpoint.pose.shown & own))


def find_layers(shot: Shot) -> tuple[Layer, ...]:
    """The actors in the order of their objects, and then the set, if there is one. Only holdouts are in none."""
    kept = np.flatnonzero(~held_out(shot.scene.objects))
    if not len(kept):
        return ()
    scene = without_holdouts(shot.scene)
    motion = _Motion(scene)
    groups = _Groups(scene.rig, motion)
    in_set = _find_set(groups, motion, [shot.camera(time) for time in np.linspace(0, scene.duration, 5)])
    actors = sorted(sorted(group) for group in groups.subsets() if not in_set[min(group)])
    layers = [
        Layer(scene.objects[own[motion.extents[own].prod(1).argmax()]].name, tuple(own), copy_of=original)
        for own, original in zip(actors, _originals(scene.objects, motion, actors), strict=True)
    ]
    if in_set.any():
        layers.append(Layer("set", tuple(np.flatnonzero(in_set).tolist()), is_set=True))
    return tuple(replace(layer, objects=tuple(kept[list(layer.objects)].tolist())) for layer in layers)


class _Motion:
    """Every object's box and a few of its triangles, at times spread over the scene's clip."""

    def __init__(self, scene: Scene) -> None:
        # Steps of the golden ratio fall in with no cycle.
        times = scene.duration * np.r_[np.arange(SAMPLES) * 0.618034 % 1, 1] if scene.duration else [0.0]
        starts = np.cumsum([0] + [o.vertex_count for o in scene.objects])
        picked = [o.faces[np.arange(TRIANGLES) * len(o.faces) // TRIANGLES] for o in scene.objects]
        rows = np.stack(picked) + starts[:-1, None, None]
        samples = [(*pose.object_bounds, pose.shown, pose.vertices[rows]) for pose in map(scene.pose, times)]
        low, high, shown, corners = (np.stack(values, axis=1) for values in zip(*samples, strict=True))
        self.shown: Bools = shown & (high > low).any(-1)  # [objects, T]
        # While an object is hidden, it is taken to be where it was first seen.
        seen = np.where(self.shown, np.arange(len(times)), self.shown.argmax(1)[:, None])
        each = np.arange(len(seen))[:, None]
        self.low: Floats = low[each, seen]  # [objects, T, 3]
        self.high: Floats = high[each, seen]
        self.corners: Floats = corners[each, seen]  # [objects, T, TRIANGLES, 3, 3]
        self.extents: Floats = (self.high - self.low).mean(1)  # [objects, 3]
        self.sizes: Floats = np.linalg.norm(self.extents, axis=1)
        self.centres: Floats = (self.low + self.high) / 2  # [objects, T, 3]
        self.scenery = find_scenery(scene.pose(0)) & self.shown[:, 0]

    @cached_property
    def moves(self) -> Bools:  # [objects]
        """Entering and leaving count."""
        of_corners = np.ptp(self.corners, axis=1).max((1, 2, 3))
        of_box = np.ptp(self.high - self.low, axis=1).max(1)
        return (np.maximum(of_corners, of_box) > 1e-4 * self.sizes) | ~self.shown.all(1)

    @cached_property
    def travels(self) -> Bools:  # [objects]
        return np.linalg.norm(np.ptp(self.centres, axis=1), axis=1) > 0.5 * self.sizes

    @cached_property
    def edges(self) -> Floats:  # [objects, 3 TRIANGLES]: their usual lengths
        lengths = np.linalg.norm(self.corners - np.roll(self.corners, 1, axis=3), axis=-1)
        return np.median(lengths, axis=1).reshape(len(lengths), -1)

    @cached_property
    def stage(self) -> Bools:  # [objects]
        """Scenery, and a still floor, platform or terrain that is wider than each thing that moves on it."""
        widths = self.extents[:, [0, 2]].min(1)
        others = self.moves if self.moves.any() else widths < widths.max()
        if not others.any():
            return self.scenery
        is_flat = self.extents[:, 1] < 0.25 * widths
        is_wide = widths > self.extents[others][:, [0, 2]].max()
        is_under = self.low[:, 0, 1] <= self.low[others, :, 1].min() + GAP * self.sizes[others].max()
        return self.scenery | (is_flat & is_wide & is_under & ~self.moves)

    def touching(self) -> list[tuple[int, int]]:
        """The smaller and the larger of all pairs whose boxes touch whenever both are shown, the deepest first."""
        among = np.flatnonzero(~self.stage)
        if not len(among):
            return []
        middles = self.centres[among].mean(1)
        near = KDTree(middles).query_ball_point(middles, (1 + 2 * GAP) * self.sizes[among])
        large = np.repeat(among, [len(found) for found in near])
        small = among[np.concatenate(list(near)).astype(int)]
        ranks = self.sizes.argsort(kind="stable").argsort()
        ordered = ranks[small] < ranks[large]
        small, large = small[ordered], large[ordered]
        depths = np.full(len(small), np.inf)
        for low, high, shown in zip(self.low.swapaxes(0, 1), self.high.swapaxes(0, 1), self.shown.T, strict=True):
            overlap = np.minimum(high[small], high[large]) - np.maximum(low[small], low[large])
            depths = np.where(shown[small] & shown[large], np.minimum(depths, overlap.min(1)), depths)
        depths /= np.maximum(self.sizes[small], 1e-30)
        order = [pair for pair in np.argsort(-depths, kind="stable") if -GAP < depths[pair] < np.inf]
        return list(zip(small[order].tolist(), large[order].tolist(), strict=True))

    def is_inside(self, small: int, large: int) -> bool:
        return bool(((self.centres[small] > self.low[large]) & (self.centres[small] < self.high[large])).all())

    def box(self, objects: Sequence[int]) -> tuple[Floats, Floats]:  # [3] twice, on average
        return self.low[objects].min(0).mean(0), self.high[objects].max(0).mean(0)

    def side_by_side(self, one: Sequence[int], other: Sequence[int]) -> bool:
        """As two characters stand: on one level, of like height, and neither within the other."""
        lows, highs = np.stack([self.box(one), self.box(other)], axis=1)
        shorter, taller = np.sort((highs - lows)[:, 1])
        centres = (lows + highs)[::-1] / 2
        is_within = ((lows < centres) & (centres < highs)).all(1).any()
        return bool(np.ptp(lows[:, 1]) < GAP * taller and shorter > taller / 2 and not is_within)


class _Groups:
    """Objects that belong together: at first, those that one skeleton or one animated node carries."""

    def __init__(self, rig: Rig | None, motion: _Motion) -> None:
        count = len(motion.sizes)
        self._sets = DisjointSet(range(count))
        self.has_skeleton = np.zeros(count, bool)  # by each group's root
        if rig is None:
            return
        firsts: dict[int, int] = {}
        for index, (carrier, is_joint) in enumerate(_carriers(rig, motion.stage)):
            if carrier >= 0 and not motion.stage[index]:
                self._sets.merge(firsts.setdefault(carrier, index), index)
                self.has_skeleton[self._sets[index]] = is_joint

    def of(self, index: int) -> list[int]:
        return list(self._sets.subset(index))

    def subsets(self) -> list[set[int]]:
        return list(self._sets.subsets())

    def are_apart(self, one: int, other: int) -> bool:
        return not self._sets.connected(one, other)

    def join(self, one: int, other: int) -> None:
        """Two skeletons stay two actors."""
        skeletons = self.has_skeleton[[self._sets[one], self._sets[other]]]
        if not skeletons.all():
            self._sets.merge(one, other)
            self.has_skeleton[self._sets[one]] = skeletons.any()

    def any_of(self, flags: Bools) -> Bools:  # [objects] -> [objects]
        """Whether any object of each one's group is flagged."""
        roots = np.array([self._sets[index] for index in range(len(flags))])
        return np.isin(roots, roots[flags])


def _carriers(rig: Rig, stage: Bools) -> Iterator[tuple[int, bool]]:
    """For each mesh, its skeleton's root, or else the topmost node that moves it or has a mesh, or -1."""
    skins: list[list[int]] = [mesh.skin.joints.tolist() for mesh in rig.meshes if mesh.skin]
    skeletons = DisjointSet(joint for own in skins for joint in own)
    for own in skins:
        for joint in own:
            skeletons.merge(own[0], joint)
    leading = {node for node, _ in rig.tracks} | {mesh.node for mesh in rig.meshes}
    # What carries the stage carries everything on it, and so tells no actor from another.
    leading -= {node for mesh in compress(rig.meshes, stage) for node in rig.lineage(mesh.node)}
    joints: Ints = np.full(len(rig.nodes) + 1, -1)  # the last is for a root's parent
    tops = joints.copy()
    for index, node in enumerate(rig.nodes):
        joints[index] = joints[node.parent]
        tops[index] = index if tops[node.parent] < 0 and index in leading else tops[node.parent]
        if index in skeletons:
            if joints[index] >= 0:
                skeletons.merge(int(joints[index]), index)
            joints[index] = index
    for mesh in rig.meshes:
        joint = int(mesh.skin.joints[0] if mesh.skin else joints[mesh.node])
        yield (skeletons[joint], True) if joint >= 0 else (int(tops[mesh.node]), False)


def _find_set(groups: _Groups, motion: _Motion, cameras: Sequence[Camera]) -> Bools:  # [objects]
    """Joins the actors' groups, and returns what is left."""
    pairs = motion.touching()
    acts = groups.any_of((motion.moves | groups.has_skeleton) & ~motion.stage)
    if not acts.any():
        return ~_still_subject(groups, motion, pairs, cameras)
    for small, large in pairs:
        if (
            acts[small]
            and acts[large]
            and groups.are_apart(small, large)
            and not motion.side_by_side(groups.of(small), groups.of(large))
        ):
            groups.join(small, large)
    # A wheel turns within a body that stands still.
    is_free = ~groups.any_of(groups.has_skeleton | motion.travels)
    for small, large in pairs:
        is_part = acts[small] and is_free[small] and motion.sizes[large] < 6 * motion.sizes[small]
        if is_part and not acts[large] and motion.is_inside(small, large):
            groups.join(small, large)
    acts = groups.any_of(acts)
    # Where all that stands still holds something that moves, as a pole holds a flag, there is no set.
    holds = [pair for pair in pairs if is_free[list(pair)].all() and not acts[list(pair)].all()]
    held = DisjointSet(range(len(acts)))
    for pair in holds:
        held.merge(*pair)
    if all(acts[list(group)].any() for group in held.subsets()):
        for pair in holds:
            groups.join(*pair)
    return ~groups.any_of(acts)


def _still_subject(
    groups: _Groups, motion: _Motion, pairs: Sequence[tuple[int, int]], cameras: Sequence[Camera]
) -> Bools:
    """Of a scene in which nothing moves: all of it, or on a stage what the camera is aimed at, if anything."""

    def aim(objects: Sequence[int]) -> float:
        return min(_off_axis(*motion.box(objects), camera) for camera in cameras)

    subject = np.zeros(len(motion.stage), bool)
    everything = list(range(len(subject)))
    if not motion.stage.any() and aim(everything) < np.inf:
        pairs = [(0, index) for index in everything]
    for pair in pairs:
        groups.join(*pair)
    candidates = sorted(sorted(group) for group in groups.subsets() if not motion.stage[min(group)])
    best = min(candidates, key=aim, default=[])
    if best and aim(best) < (np.inf if best == everything else 1):
        subject[best] = True
    return subject


def _off_axis(low: Floats, high: Floats, camera: Camera) -> float:
    """How many of its radii a box lies off the camera's axis. Infinite if it is behind, around or vast."""
    centre = camera.to_camera_space((low + high)[None] / 2)[0]
    radius = max(float(np.linalg.norm(high - low)) / 2, 1e-30)
    half_frame = (1 if camera.is_orthographic else -centre[2]) / np.abs(camera.camera_to_clip.diagonal()[:2]).min()
    if centre[2] > 0 or radius > VAST * half_frame or ((low < camera.position) & (camera.position < high)).all():
        return np.inf
    return float(np.linalg.norm(centre[:2])) / radius


def _originals(objects: Sequence[SceneObject], motion: _Motion, actors: Sequence[list[int]]) -> Iterator[int | None]:
    """For each actor, the first with its meshes, materials and proportions, if that is an earlier one."""
    known: dict[tuple[object, ...], tuple[list[int], list[Floats]]] = {}
    for number, own in enumerate(actors):
        edges = motion.edges[own].ravel()
        proportions = np.log(edges / max(edges.mean(), 1e-30) + 0.01)
        numbers, others = known.setdefault(tuple(_make(objects[index]) for index in own), ([], []))
        alike = np.abs(np.reshape(others, (-1, len(edges))) - proportions).mean(1) < STRETCH
        if alike.any():
            yield numbers[alike.argmax()]
            continue
        numbers.append(number)
        others.append(proportions)
        yield None


def _make(o: SceneObject) -> tuple[object, ...]:
    arrays = o.face_materials, o.uvs, o.vertex_colours, *o.uv_sets.values()
    return o.topology, o.vertex_count, o.materials, *(None if array is None else array.tobytes() for array in arrays)
