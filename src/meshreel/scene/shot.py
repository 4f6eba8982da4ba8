"""A scene seen by one camera at a size, frame rate and duration."""

from __future__ import annotations

import logging
import math
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

import numpy as np

from meshreel.config import limits
from meshreel.config.options import DEFAULT_FPS
from meshreel.errors import MeshreelError
from meshreel.scene.framing import MOVES, Framing, Stance, subject_of
from meshreel.scene.names import find_name, listing
from meshreel.scene.scene import CameraPath, Scene, Viewpoint

log = logging.getLogger(__name__)

# How long a camera move lasts around a scene that does not move itself.
MOVE_SECONDS = 4.0
AUTOMATIC = Stance()


@dataclass(frozen=True, eq=False)
class Shot:
    scene: Scene
    camera: CameraPath
    fps: Fraction
    frame_count: int
    size: tuple[int, int] | None  # None leaves it to the model

    def viewpoint(self, frame: int) -> Viewpoint:
        time = float(frame / self.fps)
        return Viewpoint(self.scene.pose(time), self.camera(time), time)

    def spread(self, count: int) -> list[Viewpoint]:
        """Up to `count` viewpoints, evenly from the first frame to the last."""
        frames = np.unique(np.linspace(0, self.frame_count - 1, count).round())
        return [self.viewpoint(int(frame)) for frame in frames]

    def references(self) -> list[Viewpoint]:
        """Those in which remeshed objects are whole, and can be laid out and painted. They may lie past the end."""
        times = sorted(set(self.scene.reference_times))
        return [Viewpoint(self.scene.pose(time), self.camera(time), time) for time in times]

    def size_for(self, native: int, multiple: int) -> tuple[int, int]:
        """The size asked for, or else the area of a `native` square in the camera's aspect."""
        return self.size or self.size_near(native, multiple, self.camera(0).aspect)

    @staticmethod
    def size_near(native: int, multiple: int, aspect: float) -> tuple[int, int]:
        stretch = math.sqrt(np.clip(aspect, 1 / 16, 16))
        width, height = (multiple * max(1, round(native * factor / multiple)) for factor in (stretch, 1 / stretch))
        return width, height

    def select(self, frames: range | None) -> range:
        if frames is not None and frames[-1] >= self.frame_count:
            raise MeshreelError(f"Frame {frames[-1]} is past the shot, which has frames 0-{self.frame_count - 1}.")
        return frames or range(self.frame_count)


def make_shot(
    scene: Scene,
    camera: str | None = None,
    fps: Fraction | None = None,
    duration: float | None = None,
    size: tuple[int, int] | None = None,
    stance: Stance = AUTOMATIC,
) -> Shot:
    """Without `camera`: the file's own, or else an orbit of a still scene, or a view of all the motion."""
    try:
        if camera is not None and camera not in MOVES:
            camera = find_name(camera, list(dict.fromkeys([*scene.cameras, *MOVES])), "camera")
        if stance != AUTOMATIC and camera in scene.cameras:
            raise MeshreelError(
                f"--angle, --height and --distance place {', '.join(MOVES)}, not the file's {camera!r}."
            )
        if camera is None and stance == AUTOMATIC:
            camera = _default_camera(scene)
        camera = camera or (None if scene.duration else "orbit")
        if fps and scene.ends_on_frame and scene.fps is None:  # a sequence of files has no rate of its own
            scene = scene.retimed(float(DEFAULT_FPS / fps))
        last = scene.ends_on_frame and duration is None and scene.duration > 0
        moves = camera in ("orbit", "dolly") and camera not in scene.cameras
        duration = duration or scene.duration or (MOVE_SECONDS if moves else 0)
        fps = fps or frame_rate(scene)
        if last:
            duration = (math.floor(duration * fps + 1e-3) + 1) / float(fps)
        if duration * fps > limits.FRAMES:
            raise MeshreelError(
                f"{duration:g} s is over the limit of {limits.FRAMES:,} frames. Give a shorter --duration."
            )
        path: CameraPath
        if camera is not None and camera in scene.cameras:
            path = partial(scene.camera, camera)
        else:
            subject = subject_of(scene, min(duration, scene.duration))
            move = MOVES[camera or ("follow" if subject.travels else "fixed")]
            path = move(Framing(scene, subject, size[0] / size[1] if size else 1.0, duration, stance))
    except MeshreelError as error:
        raise MeshreelError(f"{scene.name}: {error}") from error
    return Shot(scene, path, fps, frame_count(duration, fps), size)


def _default_camera(scene: Scene) -> str | None:
    names = list(scene.cameras)
    name = scene.default_camera if scene.default_camera in names else next(iter(names), None)
    if len(names) > 1:
        others = listing([other for other in names if other != name])
        log.info("Using the camera %r. --camera chooses another: %s.", name, others)
    elif not names and scene.duration and scene.name.lower().endswith((".glb", ".gltf")):
        log.info("%s has no camera, so one is placed. Blender exports its own with Include > Cameras.", scene.name)
    return name


def frame_rate(scene: Scene) -> Fraction:
    return Fraction(scene.fps or DEFAULT_FPS).limit_denominator(1001)


def frame_count(duration: float, fps: Fraction) -> int:
    """The frame at the very end is left out, so that a looping clip gives a video that loops."""
    return max(1, round(duration * fps))
