"""What is wanted of a frame beyond its 8-bit picture. It is plain data, and goes to workers as it is."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Lens:
    """None leaves each to the camera, and 0 switches it off."""

    shutter: float | None = None  # in frames
    f_stop: float | None = None
    focus_distance: float | None = None
    target: NDArray[np.int64] | None = None  # vertices whose mean depth is in focus


@dataclass(frozen=True)
class Finish:
    is_float: bool = False  # linear colour in float32
    passes: frozenset[str] = frozenset()
    lens: Lens | None = None


PLAIN = Finish()
