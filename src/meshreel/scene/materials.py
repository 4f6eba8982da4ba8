"""What a file says of a surface: its colours, and where it is cut out."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

# What lies outside 0..1: the picture again, its edge, its mirror image, or zeros.
Wrap = Literal["repeat", "clamp", "mirror", "clip"]
Channel = Literal["red", "green", "blue", "alpha", "grey", "alpha or grey"]  # the last: grey if it is all opaque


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
class ImageFile:
    """Calling it gives the file's bytes. Two that are equal give the same."""

    read: Callable[[Any], bytes]
    key: Hashable

    def __call__(self) -> bytes:
        return self.read(self.key)


@dataclass(frozen=True)
class Texture:
    file: ImageFile
    mapping: TextureMapping = TextureMapping()
    is_nearest: bool = False  # its texels have hard edges

    def __call__(self) -> bytes:
        return self.file()


@dataclass(frozen=True)
class Opacity:
    """As the file states it. Loading a scene makes a `Cutout` of it, if it cuts anything."""

    texture: Texture
    channel: Channel
    curve: bytes = field(default=bytes(range(256)), repr=False)  # the opacity at each level of that channel
    cutoff: float | None = None  # None where the file blends


@dataclass(frozen=True)
class Material:
    name: str
    colour: tuple[float, ...] = (1.0, 1.0, 1.0, 1.0)  # linear RGBA. Its alpha hides nothing, so glass stays a surface
    texture: Texture | None = None  # multiplies the colour
    uses_vertex_colours: bool = False  # so do its object's, if it has any
    emission: tuple[float, ...] = (0.0, 0.0, 0.0)  # linear RGB
    emission_texture: Texture | None = None  # multiplies the emission
    needs_baking: bool = False  # these colours only stand in for those of a node graph
    opacity: Opacity | None = None
    cutout: Cutout | None = None

    @property
    def textures(self) -> list[Texture]:
        """Those that colour it."""
        return list(filter(None, [self.texture, self.emission_texture if any(self.emission) else None]))
