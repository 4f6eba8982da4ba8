"""Where the source views stand."""

import math
from dataclasses import replace

import numpy as np
import torch

from meshreel import limits
from meshreel.geometry.atlas import first_at_full_size
from meshreel.geometry.view import see
from meshreel.scene.framing import aimed_camera, find_subject, fit_lens, fitting_distance
from meshreel.scene.scene import Scene, Viewpoint
from meshreel.scene.scenery import find_scenery
from meshreel.scene.shot import Shot, frame_rate

# Turns from the first view, in degrees. The four sides come first, so that each is painted in the middle of a picture
# and not at the rim of its neighbour's.
RING = (0, -90, 90, 180, -45, 45, -135, 135)
# Every other view stands this much higher, to see the tops of things.
RISE = math.radians(18)
CLOSE_TURNS, CLOSE_ZOOM = (0, 180), 1.7
# A frame of the shot becomes a source view if its scale differs from all others by this factor.
SCALE_STEP, MOST_FROM_SHOT = 1.6, 4
# A view at this size is enough to measure its scale.
_PROBE_SIZE = (48, 48)


def automatic_sources(shot: Shot) -> list[Viewpoint]:
    """A ring around the whole subject, two closer views of its upper part, and any other scale that the shot needs."""
    frames = shot.spread(9)
    areas = np.array([frame.pose.object_areas.sum() for frame in frames])
    pose = frames[int(first_at_full_size(areas))].pose
    subject = find_subject(lambda _: pose, [0.0])
    azimuth, elevation = subject.best_angles
    angles = [(azimuth + math.radians(turn), elevation + RISE * (turn % 90 != 0)) for turn in RING]
    zoom = min(fit_lens(subject, subject.centre, [a], e, 1.0)[1] for a, e in angles)
    distance = max(fitting_distance(subject.points - subject.centre, [a], e, 1.0, zoom) for a, e in angles)
    cameras = [aimed_camera(subject.centre, a, e, distance, zoom=zoom) for a, e in angles]
    upper = subject.centre + np.array([0, subject.extent[1] * (1 - 1 / CLOSE_ZOOM) / 2, 0])
    cameras += [
        aimed_camera(upper, azimuth + math.radians(t), elevation, distance, zoom=zoom * CLOSE_ZOOM) for t in CLOSE_TURNS
    ]
    sources = [Viewpoint(pose, camera) for camera in cameras]

    scales = [scale for source in (sources[0], sources[-1]) if (scale := frame_heights_per_unit(source))]
    for frame in frames:
        scale = frame_heights_per_unit(frame)
        novel = scale and all(max(scale / other, other / scale) > SCALE_STEP for other in scales)
        if novel and len(sources) < len(cameras) + MOST_FROM_SHOT:
            sources.append(frame)
            scales.append(scale)
    return sources


def given_sources(given: Scene, shot: Shot) -> list[Viewpoint]:
    """Each camera of a scene, at every frame if there are few, or else at 8 times. It may borrow the shot's meshes."""
    frames = round(given.duration * frame_rate(given)) + 1
    if frames * len(given.cameras) <= limits.SOURCE_VIEWS:
        times = np.linspace(0, given.duration, frames)
    else:
        times = np.linspace(0, given.duration, max(1, len(RING) // len(given.cameras)), endpoint=False)
    first = shot.scene.pose(0)
    sources: dict[bytes, Viewpoint] = {}
    for time in times:
        pose = given.pose(time) if given.objects else first
        for camera in (given.camera(name, time) for name in given.cameras):
            key = b"".join(part.tobytes() for part in (pose.vertices, camera.world_to_camera, camera.camera_to_clip))
            sources.setdefault(key, Viewpoint(pose, camera))
    return list(sources.values())


def frame_heights_per_unit(viewpoint: Viewpoint) -> float:
    """The share of the frame's height that a unit of length takes on the subject. 0 if it is not seen."""
    pose = viewpoint.pose
    subject = replace(pose, shown=pose.shown & ~find_scenery(pose))
    view = see(Viewpoint(subject, viewpoint.camera), _PROBE_SIZE, torch.device("cpu"))
    depth = view.fragments.depth[view.fragments.mask]
    return 1 / float(view.pixel_extent(depth.median()) * _PROBE_SIZE[1]) if len(depth) else 0.0
