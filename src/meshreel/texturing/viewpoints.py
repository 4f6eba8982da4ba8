"""Where the source views stand."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from meshreel.config import limits
from meshreel.config.presets import PlacementConfig
from meshreel.config.prompt import BACK
from meshreel.geometry.atlas import first_at_full_size
from meshreel.geometry.fragments import fragments_of
from meshreel.geometry.gbuffer import rasterise
from meshreel.scene.framing import aimed_camera, find_subject, fit_lens, fitting_distance
from meshreel.scene.holdouts import as_source
from meshreel.scene.scene import Pose, Scene, Viewpoint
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


@dataclass(frozen=True, eq=False)
class Placement:
    first: Sequence[Viewpoint]
    further: Sequence[Viewpoint] = ()


def place_sources(shot: Shot, given: Scene | None, config: PlacementConfig) -> Placement:
    """Around the whole scene at once, as the published methods have them."""
    if given or config.further_by == "scale":
        return Placement(given_sources(given, shot) if given else automatic_sources(shot))
    ring, close = ring_around(_full_pose(shot.references() or shot.spread(9)))
    return Placement(ring[: config.ring_views], close if config.close_views else ())


def side_words(sources: Sequence[Viewpoint], front: float) -> list[str]:
    """`front` is where the subject faces in the first source's pose, in degrees. In other poses nobody knows."""
    words = []
    for source in sources:
        x, y, z = -source.camera.forward
        turn = abs((math.degrees(math.atan2(x, z)) - front + 180) % 360 - 180)
        side = "front view" if turn < 50 else "side view" if turn < 130 else BACK
        side = "seen from above" if y > 0.85 else "seen from below" if y < -0.85 else side
        words.append(side if source.pose is sources[0].pose else "")
    return words


def _full_pose(frames: Sequence[Viewpoint]) -> Pose:
    poses = [as_source(frame.pose) for frame in frames]
    return poses[int(first_at_full_size(np.array([pose.object_areas.sum() for pose in poses])))]


def ring_around(pose: Pose, framed: Pose | None = None) -> tuple[list[Viewpoint], list[Viewpoint]]:
    """Views around the whole subject, or what is `framed` of it, and two closer ones of the upper part."""
    subject = find_subject(lambda _: framed or pose, [0.0])
    azimuth, elevation = subject.best_angles
    angles = [(azimuth + math.radians(turn), elevation + RISE * (turn % 90 != 0)) for turn in RING]
    zoom = min(fit_lens(subject, subject.centre, [a], e, 1.0)[1] for a, e in angles)
    distance = max(fitting_distance(subject.points - subject.centre, [a], e, 1.0, zoom) for a, e in angles)
    if framed:  # the camera stays outside the rest, with a longer lens
        reach = np.linalg.norm(find_subject(lambda _: pose, [0.0]).points - subject.centre, axis=1).max()
        zoom *= max(1, 1.2 * reach / distance)
        distance = max(distance, 1.2 * reach)
    ring = [aimed_camera(subject.centre, a, e, distance, zoom=zoom) for a, e in angles]
    upper = subject.centre + np.array([0, subject.extent[1] * (1 - 1 / CLOSE_ZOOM) / 2, 0])
    close = [
        aimed_camera(upper, azimuth + math.radians(t), elevation, distance, zoom=zoom * CLOSE_ZOOM) for t in CLOSE_TURNS
    ]
    return [Viewpoint(pose, camera) for camera in ring], [Viewpoint(pose, camera) for camera in close]


def automatic_sources(shot: Shot) -> list[Viewpoint]:
    """The thesis's: a ring, two closer views, and any other scale that the shot needs."""
    frames = [replace(frame, pose=as_source(frame.pose)) for frame in shot.spread(9)]
    ring, close = ring_around(_full_pose(shot.references() or frames))
    sources = ring + close
    scales = [scale for source in (sources[0], sources[-1]) if (scale := frame_heights_per_unit(source))]
    for frame in frames:
        scale = frame_heights_per_unit(frame)
        novel = scale and all(max(scale / other, other / scale) > SCALE_STEP for other in scales)
        if novel and len(sources) < len(ring + close) + MOST_FROM_SHOT:
            sources.append(frame)
            scales.append(scale)
    return sources


def given_sources(given: Scene, shot: Shot) -> list[Viewpoint]:
    """Each camera of a scene, at every frame if there are few, or else at 8 times. It may borrow the shot's meshes."""
    frames = round(given.duration * frame_rate(given)) + 1
    if frames * len(given.cameras) <= limits.GIVEN_VIEWS:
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
    gbuffer = rasterise(Viewpoint(subject, viewpoint.camera), _PROBE_SIZE)
    depth = fragments_of(gbuffer).depth
    if not len(depth):
        return 0.0
    distance = 1.0 if gbuffer.camera.is_orthographic else float(depth.median())
    return 1 / (gbuffer.raster.pixel_height * distance * _PROBE_SIZE[1])
