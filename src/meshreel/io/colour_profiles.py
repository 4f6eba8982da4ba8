"""A picture's colours into 8 bits of sRGB, by its ICC profile or its gamma, rounded only at the end."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms

from meshreel.errors import MeshreelError

type Transform = Callable[[NDArray[np.uint8]], NDArray[np.uint8]]  # [H, W, C] to [H, W, 3]
_MODES = {1: "L", 3: "RGB", 4: "CMYK"}


def to_srgb(
    colours: NDArray[Any],  # [H, W, C] of grey, RGB or CMYK, in uint8 or uint16
    profile: bytes | None,
    gamma: float | None,  # of a PNG: stored = linear ** gamma
) -> NDArray[np.uint8]:  # [H, W, 3]
    if profile and (transform := _transform(profile, colours.shape[2])):
        return transform(colours) if colours.dtype == np.uint8 else _interpolated(transform, colours)
    # Programs write 1/2.2 to mean sRGB.
    if not profile and gamma and abs(2.2 * gamma - 1) > 0.1:
        linear = np.linspace(0, 1, np.iinfo(colours.dtype).max + 1) ** (1 / gamma)
        encoded = np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
        colours = (255 * encoded).round().astype(np.uint8)[colours]
    return np.asarray(_image(to_bytes(colours)).convert("RGB"))


def to_bytes(values: NDArray[Any]) -> NDArray[np.uint8]:
    return values if values.dtype == np.uint8 else ((values.astype(np.uint32) + 128) // 257).astype(np.uint8)


def _image(colours: NDArray[np.uint8]) -> Image.Image:
    height, width, channels = colours.shape
    return Image.frombytes(_MODES[channels], (width, height), colours.tobytes())


def _transform(profile: bytes, channels: int) -> Transform | None:
    """None for sRGB itself, and for a profile that is left over from the picture's former mode."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        mode = {"GRAY": "L", "RGB": "RGB", "CMYK": "CMYK"}.get(source.profile.xcolor_space.strip(), "")
        if mode != _MODES[channels] and (mode, channels) != ("RGB", 1):
            return None
        # LittleCMS would resample a grey curve at 33 points, which bands the shadows of a linear one.
        flags = ImageCms.Flags.NOOPTIMIZE if channels == 1 else ImageCms.Flags.NONE
        built = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=flags)
    except (OSError, ImageCms.PyCMSError) as error:
        raise MeshreelError("Its colour profile is damaged. Save it again, as sRGB.") from error

    def apply(colours: NDArray[np.uint8]) -> NDArray[np.uint8]:
        return np.asarray(built.apply(_image(colours).convert(mode)))

    if channels == 4:
        return apply
    levels = np.arange(0, 256, 1 if channels == 1 else 15, dtype=np.uint8)
    chart = np.stack(np.meshgrid(*[levels] * channels), -1).reshape(1, -1, channels)
    table = apply(chart)
    if np.abs(table.astype(int) - chart).max() <= 1:
        return None
    return (lambda grey: table[0, grey[..., 0]]) if channels == 1 else apply


def _interpolated(transform: Transform, colours: NDArray[np.uint16]) -> NDArray[np.uint8]:
    """Pillow transforms only 8 bits, so 16 are interpolated tetrahedrally between the 8-bit colours around them."""
    below, rest = np.divmod(colours, 257)
    total = np.zeros((*colours.shape[:2], 3), np.uint16)
    start = np.zeros_like(rest[..., :1])
    for end in [*np.split(np.sort(rest), rest.shape[2], axis=2), np.full_like(start, 257)]:
        total += (end - start) * transform((below + (rest > start)).astype(np.uint8))
        start = end
    return to_bytes(total)
