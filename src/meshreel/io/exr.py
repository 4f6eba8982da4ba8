"""Frames as multichannel OpenEXR."""

import io
import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import OpenEXR

from meshreel.scene.frame import Frame

# Other channels hold depths, coordinates and IDs, for which 16 bits are too few.
HALF = frozenset(("R", "G", "B", "A", "N.X", "N.Y", "N.Z", "shadow.Y", "mask.Y"))
# sRGB's, which are those of ITU-R BT.709: red, green, blue and white.
PRIMARIES = (0.64, 0.33, 0.3, 0.6, 0.15, 0.06, 0.3127, 0.329)
MOST_THREADS = 16


def exr_bytes(frame: Frame, attributes: Mapping[str, Any]) -> bytes:
    channels = {name: plane.astype(np.float16) if name in HALF else plane for name, plane in frame.channels.items()}
    return _encoded(channels, {"chromaticities": PRIMARIES, **attributes})


def pack_frame(frame: Frame) -> bytes:
    """Without any loss, for `unpack_frame` in another process."""
    colour = dict(zip("RGBA", np.moveaxis(frame.linear(), 2, 0), strict=False))
    return _encoded({**colour, **frame.passes}, {})


def unpack_frame(data: bytes) -> Frame:
    channels = _channels(OpenEXR.File(io.BytesIO(data), separate_channels=True))
    return Frame(np.dstack([channels.pop(name) for name in "RGBA" if name in channels]), channels)


def is_whole_exr(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return bool(OpenEXR.File(file, separate_channels=True).parts)
    except (OSError, RuntimeError, ValueError):
        return False


def exr_attributes(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        return dict(OpenEXR.File(file, header_only=True).header())


def _channels(file: Any) -> dict[str, Any]:
    return {name: channel.pixels for name, channel in file.channels().items()}


@cache
def _start_threads() -> None:
    OpenEXR.set_global_thread_count(min(os.cpu_count() or 1, MOST_THREADS))


def _encoded(channels: Mapping[str, Any], attributes: Mapping[str, Any]) -> bytes:
    header = {"type": OpenEXR.scanlineimage, "compression": OpenEXR.ZIP_COMPRESSION, **attributes}
    planes = {name: np.ascontiguousarray(plane) for name, plane in channels.items()}  # OpenEXR ignores strides
    stream = io.BytesIO()
    _start_threads()
    OpenEXR.File(header, planes).write(stream)
    return stream.getvalue()
