"""What a file says of a surface: its colours, and where it is cut out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

# What lies outside 0..1: the picture again, its edge, its mirror image, or zeros.
Wrap = Literal["repeat", "clamp", "mirror", "clip"]


@dataclass(frozen=True)
class TextureMapping:
    """How a picture lies on a mesh. UVs have their origin at the top left, before the transform and after it."""

    uv_set: str = ""  # among the object's `uv_sets`; any other name means its `uvs`
    transform: tuple[float, ...] = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0)  # [2, 3] by rows, acting on (u, v, 1)
    wrap: tuple[Wrap, Wrap] = ("repeat", "repeat")  # along u and v

    def apply(self, uvs: NDArray[np.float32]) -> NDArray[np.float32]:  # [..., 2] -> [..., 2], not yet wrapped
        matrix = np.reshape(self.transform, (2, 3))
        return (uvs @ matrix[:, :2].T + matrix[:, 2]).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Cutout:
    """An alpha test: there is a surface where the bilinear sample of `alpha` / 255 is at least `cutoff`."""

    alpha: NDArray[np.uint8]  # [H, W], with row 0 at v = 0. Materials with the same picture share the array
    cutoff: float = 0.5
    mapping: TextureMapping = TextureMapping()


@dataclass(frozen=True)
class Material:
    name: str
    colour: tuple[float, ...] = (1.0, 1.0, 1.0, 1.0)  # linear RGBA. Its alpha hides nothing, so glass stays a surface
    texture: Callable[[], bytes] | None = None  # reads its base colour's image file
    cutout: Cutout | None = None
