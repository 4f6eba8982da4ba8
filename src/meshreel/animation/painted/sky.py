"""The painted background, which is infinitely far away or else fixed to the picture."""

import numpy as np

from meshreel.geometry.kernels import Size
from meshreel.geometry.panorama import ordinary_focus, screen_to_ray
from meshreel.scene.arrays import Floats
from meshreel.scene.camera import Camera


def sky_homography(camera: Camera, other: Camera, size: Size) -> Floats:  # [3, 3]
    """From one camera's pixels to those in which the other sees the same direction."""
    pixel_to_screen = np.array([[1 / size[0], 0, 0.5 / size[0]], [0, 1 / size[1], 0.5 / size[1]], [0, 0, 1]])
    focus = ordinary_focus(other)
    theirs, own = (screen_to_ray(each, focus) @ pixel_to_screen for each in (other, camera))
    return np.linalg.solve(theirs, own)
