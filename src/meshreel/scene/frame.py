"""A finished frame: named float channels, whose colour is linear until a writer encodes it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meshreel.scene.shading import SRGB_OFFSET, SRGB_POWER

Pixels = NDArray[Any]  # [H, W, 3], or 4 with straight alpha: sRGB or data, in uint8 or uint16
Channel = NDArray[np.float32]  # [H, W]
# sRGB is a straight line of this slope, up to this much light.
TOE_SLOPE, TOE_END = 12.92, 0.0031308
# The depth where there is no surface, as in Blender.
NO_DEPTH = 1e10


@dataclass(frozen=True, eq=False)
class Frame:
    """`colour` is linear and premultiplied, in float32. It is `Pixels` where only those will be asked for."""

    colour: NDArray[Any]  # [H, W, 3], or 4 with alpha
    passes: Mapping[str, Channel] = field(default_factory=dict)  # by their names in an EXR

    @property
    def is_float(self) -> bool:
        return self.colour.dtype == np.float32

    @property
    def channels(self) -> dict[str, Channel]:
        """R, G, B and A, and the passes."""
        colour = self.linear()
        alpha = colour[..., 3] if colour.shape[2] == 4 else np.ones(colour.shape[:2], np.float32)
        return {"R": colour[..., 0], "G": colour[..., 1], "B": colour[..., 2], "A": alpha, **self.passes}

    def linear(self) -> NDArray[np.float32]:  # [H, W, 3 or 4]
        if self.is_float:
            return self.colour
        levels = np.linspace(0, 1, np.iinfo(self.colour.dtype).max + 1, dtype=np.float32)
        colour = decode_srgb(levels)[self.colour]
        if colour.shape[2] == 4:
            colour[..., 3] = levels[self.colour[..., 3]]
            colour[..., :3] *= colour[..., 3:]
        return colour

    def pixels(self, bits: int = 8) -> Pixels:
        if self.colour.dtype == f"uint{bits}":
            return self.colour
        colour = self.linear()
        if colour.shape[2] == 3:
            return quantised(encode_srgb(colour), bits)
        alpha = colour[..., 3:]
        return quantised(np.dstack([encode_srgb(colour[..., :3] / alpha.clip(1e-6)), alpha]), bits)


def decode_srgb(values: NDArray[np.float32]) -> NDArray[np.float32]:
    curve = ((values + SRGB_OFFSET) / (1 + SRGB_OFFSET)) ** SRGB_POWER
    return np.where(values < TOE_SLOPE * TOE_END, values / TOE_SLOPE, curve)


def encode_srgb(light: NDArray[np.float32]) -> NDArray[np.float32]:
    curve = (1 + SRGB_OFFSET) * light.clip(TOE_END) ** (1 / SRGB_POWER) - SRGB_OFFSET
    return np.minimum(TOE_SLOPE * light, curve)


def quantised(values: NDArray[Any], bits: int) -> Pixels:
    """From 0..1."""
    return (values.clip(0, 1) * (2**bits - 1) + 0.5).astype(f"uint{bits}")
