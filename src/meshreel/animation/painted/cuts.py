"""Finds cuts: where the camera jumps much farther than it moves in the frames around."""

import itertools
import math
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from meshreel.geometry.gbuffer import rasterise
from meshreel.geometry.probes import probes_of, project_probes
from meshreel.scene.arrays import Floats
from meshreel.scene.camera import Camera
from meshreel.scene.shot import Shot

# A cut is this many times as large as any other step within this many frames, which allows for motion on threes.
SUDDEN, AROUND = 4.0, 3
# It also turns the camera this far, or zooms by this logarithm, or moves it by this share of its distance to the scene.
LEAST_TURN, LEAST_ZOOM, LEAST_TRAVEL = math.radians(4), 0.1, 0.1
_PROBE_SIZE = (16, 16)


@lru_cache(2)
def segments(shot: Shot) -> list[range]:
    """The runs of frames between cuts."""
    cameras = (shot.camera(float(number / shot.fps)) for number in range(shot.frame_count))
    steps = np.array([_step(*pair) for pair in itertools.pairwise(cameras)]).reshape(-1, 3)
    cuts = []
    for before, is_sudden in enumerate(steps > SUDDEN * _largest_around(steps)):
        turn, zoom, travel = np.where(is_sudden, steps[before], 0)
        if turn > LEAST_TURN or zoom > LEAST_ZOOM or (travel > 1e-9 and travel > LEAST_TRAVEL * _depth(shot, before)):
            cuts.append(before + 1)
    return list(itertools.starmap(range, itertools.pairwise([0, *cuts, shot.frame_count])))


def _step(first: Camera, second: Camera) -> tuple[float, float, float]:
    cosine = (np.sum(first.world_to_camera[:3, :3] * second.world_to_camera[:3, :3]) - 1) / 2
    zoom = math.log(abs(second.camera_to_clip[1, 1] / first.camera_to_clip[1, 1]))
    return math.acos(np.clip(cosine, -1, 1)), abs(zoom), float(np.linalg.norm(second.position - first.position))


def _largest_around(steps: Floats) -> Floats:  # [N, 3]
    """A shot of two frames has nothing to compare its step with, and so no cut."""
    if len(steps) < 2:
        return steps
    windows = sliding_window_view(np.pad(steps, ((AROUND, AROUND), (0, 0))), 2 * AROUND + 1, axis=0)
    return np.delete(windows, AROUND, axis=2).max(2)


def _depth(shot: Shot, number: int) -> float:
    """Of the nearer part of what a frame shows."""
    gbuffer = rasterise(shot.viewpoint(number), _PROBE_SIZE)
    depths = project_probes(gbuffer, probes_of(gbuffer, _PROBE_SIZE)).depth
    return float(np.quantile(depths, 0.25)) if len(depths) else math.inf
