"""A generated ground and distance, as plain arrays."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from meshreel.scene.arrays import Floats


@dataclass(frozen=True, eq=False)
class DistantView:
    """A pinhole picture of the distance."""

    pixels: NDArray[np.uint8]  # [H, W, 3]
    ray_to_screen: Floats  # [3, 3]: from a direction in the world to homogeneous screen coordinates


@dataclass(frozen=True, eq=False)
class Environment:
    """Views lie over the sphere: the finer on top, and of equally fine ones the earlier. All have one size."""

    sphere: NDArray[np.uint8]  # [H, W, 3], equirectangular: -Z in the middle, +X to its right, the zenith in row 0
    views: tuple[DistantView, ...] = ()
    tile: NDArray[np.uint8] | None = None  # [S, S, 3]: the ground from above, seamless
    words: str | None = None  # what further views are painted from. Without words, there are none
    has_horizon: bool = False  # its views show land below the true horizon
    repeats: int = 1  # how often the sphere's picture goes round

    @property
    def is_painted(self) -> bool:
        """By the user, ground and all, so that a model adds nothing to it."""
        return self.words is None and self.repeats == 1
