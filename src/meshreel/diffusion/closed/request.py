"""What meshreel asks of any image model. Nothing here needs torch."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

Picture = NDArray[np.uint8]


@dataclass(frozen=True, eq=False, kw_only=True)
class ImageRequest:
    """One picture to draw. `image`, `depth`, `normal` and `mask` have one size, which is the size that is wanted."""

    prompt: str
    negative: str = ""
    seed: int  # from 0 to 2^64 - 1
    image: Picture  # [H, W, 3], sRGB: what is known so far
    strength: float  # from 0 to 1: how much of it to redraw
    depth: Picture  # [H, W, 3]: near is white, and the distance black
    normal: Picture  # [H, W, 3]
    mask: Picture  # [H, W]: 255 where nothing is known yet. A model may ignore it
    references: tuple[Picture, ...] = ()  # [h, w, 3], of any size: pictures whose subject and style to follow
    # None leaves these to the model, which may also ignore them.
    steps: int | None = None
    depth_strength: float | None = None

    @property
    def size(self) -> tuple[int, int]:
        return self.image.shape[1], self.image.shape[0]

    @property
    def redrawn(self) -> Picture:  # [H, W]
        """For a model that keeps what is outside its mask: the unknown part if it is to be drawn anew, else all."""
        return self.mask if self.strength == 1 and self.mask.any() else np.full_like(self.mask, 255)

    def digest(self) -> str:
        """Equal for equal requests, on any machine."""
        hashed = hashlib.sha256()
        values = [getattr(self, field.name) for field in fields(self) if field.name != "references"]
        for value in [*values, *self.references]:
            if isinstance(value, np.ndarray):
                hashed.update(repr(value.shape).encode())
                hashed.update(value.tobytes())
            else:
                hashed.update(repr(str(value)).encode())
        return hashed.hexdigest()


@runtime_checkable
class ImageModel(Protocol):
    """Any such object serves as `model=`."""

    @property
    def size(self) -> int:
        """The side of the square that it draws best."""

    def generate(self, request: ImageRequest) -> Picture:
        """[H, W, 3], sRGB. It may be of another size than was asked for."""


class BuiltIn(ABC):
    """A model that `--model` names. A look may remember it, as it cannot an object of the user's."""

    name: str
    controlnet_name: str | None
    extras: Mapping[str, Any]  # the other options that made it
    size: int
    identity: str
    takes_references: bool

    @abstractmethod
    def generate(self, request: ImageRequest) -> Picture: ...


def identity_of(model: ImageModel) -> str | None:
    """A model's optional `identity`: text that changes whenever it would answer the same request differently.

    Pictures are kept between runs only under an identity, since nothing else tells two models of one class apart.
    """
    identity = getattr(model, "identity", None)
    return None if identity is None else str(identity)
