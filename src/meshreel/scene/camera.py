"""A camera at one instant. It looks down its own -Z axis, with +Y up."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from meshreel.scene.arrays import Floats


@dataclass(frozen=True, eq=False)
class Camera:
    """`camera_to_clip` gives (x, y, depth, w): x/w and y/w span -1..1, and depth is measured along the view axis."""

    world_to_camera: Floats  # [4, 4]
    camera_to_clip: Floats  # [4, 4]
    near: float
    far: float = math.inf
    is_film: bool = False  # its aspect is only that of a film back, from which a picture is cut
    focal_length: float | None = None  # in metres, where the file states one. It only sizes the aperture
    # These three are None unless the file switches on depth of field, or motion blur.
    f_stop: float | None = None
    focus_distance: float | None = None  # in metres along the view axis
    shutter: tuple[float, float] | None = None  # when it opens and closes, in frames from the frame's own time

    @property
    def aperture_radius(self) -> float:
        """Of the thin lens, in metres. A pinhole has 0."""
        return self.focal_length / (2 * self.f_stop) if self.focal_length and self.f_stop else 0.0

    @property
    def position(self) -> Floats:  # [3]
        return -self.world_to_camera[:3, :3].T @ self.world_to_camera[:3, 3]

    @property
    def forward(self) -> Floats:  # [3]
        return -self.world_to_camera[2, :3]

    @property
    def is_orthographic(self) -> bool:
        return bool(self.camera_to_clip[3, 3] != 0)

    @property
    def aspect(self) -> float:
        return float(abs(self.camera_to_clip[1, 1] / self.camera_to_clip[0, 0]))

    def with_aspect(self, aspect: float) -> Camera:
        """Widen or narrow the picture, keeping its vertical extent. A film is cut at the top and bottom instead."""
        zoom = max(1, aspect / self.aspect) if self.is_film else 1
        return replace(self, camera_to_clip=np.diag([zoom * self.aspect / aspect, zoom, 1, 1]) @ self.camera_to_clip)

    def extended(self, size: tuple[int, int], larger: tuple[int, int]) -> Camera:
        """The camera whose picture of size `larger` holds this one's picture of `size` in its top left corner."""
        x, y = size[0] / larger[0], size[1] / larger[1]
        shrink = np.array([[x, 0, 0, x - 1], [0, y, 0, 1 - y], [0, 0, 1, 0], [0, 0, 0, 1]])
        return replace(self, camera_to_clip=shrink @ self.camera_to_clip)

    def to_camera_space(self, points: Floats) -> Floats:  # [V, 3] -> [V, 3]
        return transform_points(self.world_to_camera, points)


def transform_points(matrix: Floats, points: Floats) -> Floats:  # [4, 4], [V, 3] -> [V, 3]
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def perspective(yfov: float, aspect: float = 1.0) -> Floats:  # [4, 4]
    """`yfov` is the whole vertical angle, in radians."""
    focal = 1 / math.tan(yfov / 2)
    return np.array([[focal / aspect, 0, 0, 0], [0, focal, 0, 0], [0, 0, -1, 0], [0, 0, -1, 0]], dtype=np.float64)


def orthographic(half_width: float, half_height: float) -> Floats:  # [4, 4]
    return np.diag([1 / half_width, 1 / half_height, -1, 1])


def look_along(position: Floats, forward: Floats, up: Floats) -> Floats:  # [4, 4]
    """The rigid `world_to_camera` of a camera at `position`."""
    back = -forward / np.linalg.norm(forward)
    right = np.cross(up, back)
    right = right / np.linalg.norm(right)
    matrix = np.eye(4)
    matrix[:3, :3] = [right, np.cross(back, right), back]
    matrix[:3, 3] = -matrix[:3, :3] @ position
    return matrix


def look_at(target: Floats, azimuth: float, elevation: float, distance: float) -> Floats:  # [4, 4]
    """An upright camera facing `target`. Azimuth 0 stands on +Z and 90 degrees on +X; angles are in radians."""
    sin, cos = math.sin(azimuth), math.cos(azimuth)
    back = np.array([sin * math.cos(elevation), math.sin(elevation), cos * math.cos(elevation)])
    return look_along(target + distance * back, -back, np.cross(back, [cos, 0, -sin]))
