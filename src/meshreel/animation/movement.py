"""How what a frame shows moves: its surfaces, the ground and the distance."""

import numpy as np

from meshreel.animation.backdrop import Surroundings
from meshreel.animation.painted.cuts import segments
from meshreel.animation.painted.sky import sky_homography
from meshreel.geometry.centres import Centres, ground_to_pixels
from meshreel.geometry.gbuffer import GBuffer
from meshreel.geometry.kernels import Array, upload
from meshreel.geometry.motion import motion_vectors
from meshreel.scene.arrays import Floats
from meshreel.scene.camera import Camera
from meshreel.scene.shot import Shot


class Movement:
    """Where there is nothing to move to, as across a cut or off the shot's end, the motion goes on as it came."""

    def __init__(self, shot: Shot) -> None:
        self._shot = shot
        self._starts = {frames.start for frames in segments(shot)}

    def to_next_frame(self, centres: Centres, surroundings: Surroundings) -> Array:  # [2, H, W]
        number = self._number(centres.gbuffer)
        is_last = number + 1 == self._shot.frame_count
        if number + 1 in self._starts or (is_last and self._loops(number)):
            return self._reversed(centres, surroundings, -1 if self._follows(number - 1) else 0)
        return self._vectors(centres, surroundings, 1)

    def over(self, centres: Centres, surroundings: Surroundings, frames: float) -> Array:  # [2, H, W]
        """For up to a frame, forwards or backwards. It never spans the jump of a clip that loops."""
        number = self._number(centres.gbuffer)
        wanted, other = (number, number - 1) if frames > 0 else (number - 1, number)
        if self._follows(wanted):
            return self._vectors(centres, surroundings, frames)
        return self._reversed(centres, surroundings, -frames if self._follows(other) else 0)

    def _number(self, gbuffer: GBuffer) -> int:
        return round(gbuffer.time * self._shot.fps)

    def _follows(self, number: int) -> bool:
        """Whether the next frame goes on from this one."""
        return number + 1 not in self._starts and not self._loops(number)

    def _loops(self, number: int) -> bool:
        now, following = (self._shot.scene.clip_time(float(each / self._shot.fps)) for each in (number, number + 1))
        return self._shot.scene.duration > 0 and following <= now

    def _reversed(self, centres: Centres, surroundings: Surroundings, frames: float) -> Array:
        return upload(-self._vectors(centres, surroundings, frames).numpy(), float, centres.gbuffer.device)

    def _vectors(self, centres: Centres, surroundings: Surroundings, frames: float) -> Array:
        gbuffer, shot = centres.gbuffer, self._shot
        assert gbuffer.pose
        time = (self._number(gbuffer) + frames) / float(shot.fps)
        pose = shot.scene.pose(time)
        # An object that is hidden by then may be anywhere.
        is_shown = np.repeat(pose.shown, [o.vertex_count for o in pose.objects])
        vertices = (
            pose.vertices if pose.shown.all() else np.where(is_shown[:, None], pose.vertices, gbuffer.pose.vertices)
        )
        camera = shot.camera(time).with_aspect(gbuffer.size[0] / gbuffer.size[1])
        distance = sky_homography(gbuffer.camera, camera, gbuffer.size) if surroundings.turns else np.eye(3)
        return motion_vectors(
            centres, vertices, camera, _ground_homography(gbuffer, camera, time, surroundings), distance
        )


def _ground_homography(gbuffer: GBuffer, camera: Camera, time: float, surroundings: Surroundings) -> Floats:  # [3, 3]
    ground = surroundings.ground
    if ground is None:
        return np.eye(3)
    now, then = (ground_to_pixels(gbuffer, each, ground.level) for each in (gbuffer.camera, camera))
    if now is None or then is None:
        return np.eye(3)
    slide = np.eye(3)
    slide[:2, 2] = (ground.offset(time) - ground.offset(gbuffer.time))[[0, 2]]
    return then[[0, 1, 3]] @ slide @ np.linalg.inv(now[[0, 1, 3]])
