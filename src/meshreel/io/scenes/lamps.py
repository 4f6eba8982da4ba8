"""What the readers do alike with lights. No light makes a file fail: most renders can do without one."""

import logging
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from meshreel.config import limits
from meshreel.errors import MeshreelError
from meshreel.scene.arrays import Floats
from meshreel.scene.assets import Asset
from meshreel.scene.lamps import Lamp
from meshreel.scene.names import listing

log = logging.getLogger(__name__)

# FFmpeg's decoders, by how a picture's file begins.
_CODECS = {b"v/1\x01": "exr", b"#?": "hdr", b"\x89PNG": "png", b"\xff\xd8": "mjpeg", b"II*\0": "tiff", b"MM\0*": "tiff"}


def are_finite(arrays: Iterable[ArrayLike]) -> bool:
    return all((np.abs(np.asarray(values)) < 1e38).all() for values in arrays)


def report_damaged(names: list[str]) -> None:
    if names:
        log.warning("Left out as damaged lights: %s. Mend their values and export the scene again.", listing(names))


def strongest(asset: Asset, lamps: Mapping[str, Lamp]) -> dict[str, Lamp]:
    """As many as the limit allows, in their own order. Suns and ambient light reach everything, so they come first."""
    if len(lamps) <= limits.LIGHTS:
        return dict(lamps)
    log.warning("The scene has more than %s lights. Only the strongest that many shine.", f"{limits.LIGHTS:,}")

    def peak(lamp: Lamp, name: str) -> float:
        tracks = (clip.lighting.get((lamp.node, name)) for clip in asset.clips)
        return max(
            float(np.asarray(values).max())
            for values in [lamp.parameters[name], *(track.keys for track in tracks if track)]
        )

    def rank(name: str) -> tuple[bool, float]:
        lamp = lamps[name]
        return lamp.kind in ("sun", "ambient"), peak(lamp, "colour") * peak(lamp, "strength") * np.max(lamp.gain)

    kept = set(sorted(lamps, key=rank, reverse=True)[: limits.LIGHTS])
    return {name: lamp for name, lamp in lamps.items() if name in kept}


def panorama_mean(read: Callable[[], bytes], name: str) -> Floats:  # [3]
    """The mean linear colour of an equirectangular picture over all directions, or white if it cannot be had."""
    import av

    try:
        pixels = _linear_pixels(read())
    except (MeshreelError, OSError, ValueError, av.FFmpegError):
        log.warning("The picture of the light %r is missing, unreadable or very large, so it counts as white.", name)
        return np.ones(3)
    weights = np.sin((np.arange(len(pixels[0])) + 0.5) / len(pixels[0]) * np.pi)
    rows = [np.nan_to_num(channel, posinf=0, neginf=0).mean(1, dtype=np.float64) for channel in pixels]
    return np.average(rows, axis=1, weights=weights)


def _linear_pixels(data: bytes) -> list[NDArray[Any]]:  # three of [H, W]
    import av

    codec = next((codec for start, codec in _CODECS.items() if data.startswith(start)), None)
    if codec is None:
        raise ValueError("not a picture")
    decoder = av.CodecContext.create(codec, "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.options = {"max_pixels": str(limits.PIXELS)}
    (frame,) = decoder.decode(av.Packet(data)) + decoder.decode(None)
    if "f16" not in frame.format.name and "f32" not in frame.format.name:
        small = frame.reformat(64, 32, "rgb24", interpolation="AREA").to_ndarray() / 255
        return list(np.where(small < 0.04045, small / 12.92, ((small + 0.055) / 1.055) ** 2.4).transpose(2, 0, 1))
    # FFmpeg's conversions clip at 1, so the planes are read as they are: green, blue and red, or one grey.
    dtype = np.float16 if "f16" in frame.format.name else np.float32
    buffers: Iterable[Any] = frame.planes
    planes = [np.frombuffer(buffer, dtype).reshape(frame.height, -1)[:, : frame.width] for buffer in buffers]
    return [planes[index] for index in ((2, 0, 1) if len(planes) > 2 else (0, 0, 0))]
