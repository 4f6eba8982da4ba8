"""A generated ground and distance, as plain arrays."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Environment:
    strip: NDArray[np.uint8]  # [H, W, 3]: see geometry/panorama.py
    pitch: float
