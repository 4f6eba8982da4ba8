"""Whether a shot's subject needs a ground, at what height, and how it slides under a cycle that walks on the spot."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from meshreel.scene.arrays import Floats, Ints
from meshreel.scene.footing import Footing, sample_footings
from meshreel.scene.holdouts import without_holdouts
from meshreel.scene.layers import Layer, find_layers
from meshreel.scene.scene import Pose, Scene
from meshreel.scene.scenery import scenery_vertices
from meshreel.scene.shot import Shot

# Of a crowd, this many actors are looked at.
MOST_ACTORS = 12
CAMERA_SAMPLES = 17


@dataclass(frozen=True, eq=False)
class Ground:
    """A level plane without end."""

    origin: Floats  # [3]: the point of it that lies under the subject at first
    subject_size: float  # the longest side of what stands on it
    subject_distance: float  # the farthest that this is from the camera
    times: Floats  # [T], from 0 to the clip's end
    offsets: Floats  # [T, 3]

    @property
    def level(self) -> float:
        return float(self.origin[1])

    def offset(self, time: float) -> Floats:  # [3]
        """How far it has slid since the shot began. It goes on as the clip loops."""
        loops, within = divmod(time, self.times[-1] or 1)
        return loops * self.offsets[-1] + np.array([np.interp(within, self.times, axis) for axis in self.offsets.T])


class Site(NamedTuple):
    ground: Ground | None
    has_set: bool


def find_site(shot: Shot) -> Site:
    scene = without_holdouts(shot.scene)
    if not scene.objects:
        return Site(None, has_set=False)
    shot = replace(shot, scene=scene)
    layers = find_layers(shot)
    pose = scene.pose(0)
    if scenery_vertices(pose).any():
        return Site(None, has_set=True)
    set_objects = [index for layer in layers if layer.is_set for index in layer.objects]
    footings = sample_footings(scene, _largest(pose, [layer for layer in layers if not layer.is_set]))
    if set_objects and any(_is_over(pose, set_objects, footing) for footing in footings):
        return Site(None, has_set=True)
    return Site(_ground_under(shot, footings, can_slide=not set_objects), bool(set_objects))


def _largest(pose: Pose, actors: Sequence[Layer]) -> list[Layer]:
    low, high = pose.object_bounds
    sizes = np.linalg.norm(high - low, axis=1)
    return sorted(actors, key=lambda actor: -sizes[list(actor.objects)].max())[:MOST_ACTORS]


def _is_over(pose: Pose, objects: Sequence[int], footing: Footing) -> bool:
    """Whether a triangle of these objects lies under the actor, at its first, middle or last place."""
    vertices = pose.object_vertices
    corners = np.concatenate([vertices[index][pose.objects[index].faces] for index in objects])
    for place in footing.centres[[0, len(footing.centres) // 2, -1]]:
        x, _, z = np.moveaxis(corners[corners[..., 1].min(1) < place[1]] - place, 2, 0)
        sides: Ints = np.sign(x * np.roll(z, 1, axis=1) - z * np.roll(x, 1, axis=1))
        if ((sides.min(1) >= 0) != (sides.max(1) <= 0)).any():
            return True
    return False


def _ground_under(shot: Shot, footings: Sequence[Footing], *, can_slide: bool) -> Ground | None:
    standing = [footing for footing in footings if footing.stands]
    if not standing:
        return None
    level = min(footing.level for footing in standing)
    size = max(footing.size for footing in standing)
    if min(footing.level for footing in footings) < level - size / 4:
        return None
    times = np.linspace(0, float((shot.frame_count - 1) / shot.fps), CAMERA_SAMPLES)
    eyes = np.array([shot.camera(time).position for time in times])
    if np.median(eyes[:, 1]) <= level:
        return None
    lead = standing[0]
    distance = np.linalg.norm(eyes - _places(shot.scene, lead, times), axis=1).max()
    # One ground cannot slide for a walker and lie still for its neighbour.
    slides = np.array([footing.slide for footing in standing])
    agree = np.linalg.norm(slides[:, -1] - slides[0, -1], axis=1).max() <= 0.5 * np.linalg.norm(slides[0, -1])
    offsets = slides[0] if can_slide and agree else np.zeros_like(slides[0])
    x, _, z = lead.centres[0]
    return Ground(np.array([x, level, z]), size, float(distance), lead.clip_times, offsets)


def _places(scene: Scene, footing: Footing, times: Floats) -> Floats:  # [T, 3]
    within = [scene.clip_time(time) for time in times]
    return np.stack([np.interp(within, footing.times, axis) for axis in footing.centres.T], axis=1)
