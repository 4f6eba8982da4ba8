"""Pictures that users bring: keys, backgrounds, textures and references."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from PIL.ExifTags import Base as Tag

from meshreel.config import limits
from meshreel.config.kinds import parse_colour
from meshreel.errors import MeshreelError, errors_of
from meshreel.io.colour_profiles import to_bytes, to_srgb
from meshreel.io.scenes.files import check_file

# Pillow would hand others, such as EPS, to outside programs.
FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "TGA", "GIF", "AVIF", "DDS")
GENERATED, TRANSPARENT = "generated", "transparent"
# What sets a picture upright, by its EXIF orientation. From 5 on, the sides change places.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_PREMULTIPLIED = (1,)  # as a TIFF's ExtraSamples


def read_image(source: str | bytes, label: str = "") -> Image.Image:
    """As RGBA in sRGB, the right way up. `source` is a path, or the bytes of a scene's texture."""
    with _opened(source, label) as file:
        turn = _TURNS.get(_orientation(file))
        file.load()
        samples = _deep_samples(file, source) if _has_deep_colour(file, source) else None
        if samples is None:
            samples = _samples(file)
            turn = None if file.format == "TIFF" else turn  # which Pillow turns as it loads
        has_alpha = file.mode != "CMYK" and samples.shape[2] in (2, 4)
        # Renderers ignore a texture's gamma, and sRGB chunks override it.
        gamma = file.info.get("gamma") if isinstance(source, str) and "srgb" not in file.info else None
        image = Image.fromarray(
            to_srgb(samples[..., :-1] if has_alpha else samples, file.info.get("icc_profile"), gamma)
        )
        image.putalpha(Image.fromarray(to_bytes(samples[..., -1])) if has_alpha else 255)
        return image if turn is None else image.transpose(turn)


def image_size(path: Path) -> tuple[int, int]:
    """That of `read_image`, from the header alone."""
    with _opened(str(path)) as file:
        is_sideways = _orientation(file) in range(5, 9) and file.format != "TIFF"
        return (file.height, file.width) if is_sideways else file.size


def resized(image: Image.Image, size: tuple[int, int]) -> NDArray[np.uint8]:  # [H, W, 4]
    """Filtered with premultiplied alpha, so that the colour under transparent pixels never shows."""
    if image.size == size or image.getchannel("A").getextrema()[0] == 255:
        return np.array(image.resize(size, Image.Resampling.LANCZOS))
    # Pillow would premultiply in 8 bits, and Lanczos would leave a faint ring of paint around each stroke.
    *colours, alpha = (np.asarray(band, np.float32) for band in image.split())
    planes = [*(colour * alpha for colour in colours), alpha]
    pixels = np.dstack([np.asarray(Image.fromarray(plane).resize(size, Image.Resampling.BICUBIC)) for plane in planes])
    pixels[..., :3] /= np.maximum(pixels[..., 3:], 1e-3)
    return pixels.clip(0, 255).round().astype(np.uint8)


@contextmanager
def _opened(source: str | bytes, label: str = "") -> Iterator[Any]:
    with errors_of(label or source):
        if isinstance(source, str):
            check_file(Path(source).expanduser())
        too_large = f"It has over {limits.IMAGE_PIXELS:,} pixels, which is the limit. Scale it down."
        try:
            with _stream(source) as stream, Image.open(stream, formats=FORMATS) as file:
                if file.width * file.height > limits.IMAGE_PIXELS:
                    raise MeshreelError(too_large)
                if file.mode in ("I", "F", "LAB"):
                    raise MeshreelError("It holds Lab, signed or 32-bit values. Save it as RGB, with 8 or 16 bits.")
                yield file
        except Image.DecompressionBombError as error:
            raise MeshreelError(too_large) from error
        except (OSError, ValueError, SyntaxError) as error:
            raise MeshreelError("It is not a picture, or is damaged. Save it as PNG or JPEG.") from error


def _stream(source: str | bytes) -> BinaryIO:
    return Path(source).expanduser().open("rb") if isinstance(source, str) else io.BytesIO(source)


def _orientation(file: Image.Image) -> int:
    """A PNG's own `getexif` would decode the pixels, to look behind them where browsers do not."""
    return Image.Image.getexif(file).get(Tag.Orientation, 1)


def _samples(file: Image.Image) -> NDArray[Any]:  # [H, W, C]
    if file.mode.startswith("I;16"):
        grey = np.asarray(file).astype(np.uint16)
        return np.dstack([grey, np.where(grey == file.info.get("transparency", -1), 0, 65535).astype(np.uint16)])
    if file.mode == "CMYK":
        return np.asarray(file)
    return np.asarray(file.convert("LA" if file.mode in ("1", "L", "LA") else "RGBA"))


def _has_deep_colour(file: Any, source: str | bytes) -> bool:
    """Whether Pillow cuts 16 bits down to 8, where FFmpeg can read them all."""
    if file.mode not in ("RGB", "RGBA"):
        return False
    if file.format == "TIFF":
        bits = file.tag_v2.get(Tag.BitsPerSample)
        return bits == (16,) * len(file.mode) and Tag.TileWidth not in file.tag_v2
    with _stream(source) as stream:
        return file.format == "PNG" and stream.read(25)[24] == 16


def _deep_samples(file: Any, source: str | bytes) -> NDArray[np.uint16] | None:  # [H, W, C], with straight alpha
    """None for a kind that FFmpeg does not know, such as BigTIFF, whose high bytes then have to do."""
    codec: Any = av.CodecContext.create(file.format.lower(), "r")
    try:
        with _stream(source) as stream:
            frame = (codec.decode(av.Packet(stream.read())) + codec.decode())[0]
    except av.FFmpegError:
        return None
    if frame.format.name == "ya16be":  # which PyAV has no array for
        rows = np.frombuffer(frame.planes[0], ">u2").reshape(frame.height, -1, 2)
        return rows[:, : frame.width].astype(np.uint16)
    samples = frame.to_ndarray().astype(np.uint16)
    if file.format == "TIFF" and file.tag_v2.get(Tag.ExtraSamples) == _PREMULTIPLIED:
        straight = samples[..., :3] * (np.float32(65535) / np.maximum(samples[..., 3:], 1))
        samples[..., :3] = straight.round().clip(0, 65535)
    return samples


def opaque(image: Image.Image) -> NDArray[np.uint8]:  # [H, W, 3]
    """Over white."""
    return np.asarray(Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB"))


def read_background(text: str) -> Image.Image | None:
    """None for the generated one. A colour is a picture of one pixel."""
    word = text.strip().lower()
    if word in (GENERATED, TRANSPARENT):
        return None if word == GENERATED else Image.new("RGBA", (1, 1))
    if Path(text).expanduser().is_file():
        return Image.fromarray(opaque(read_image(text))).convert("RGBA")
    try:
        colour = parse_colour(text)
    except ValueError as error:
        raise MeshreelError(
            f"--background must be {GENERATED}, {TRANSPARENT}, a colour such as white, a picture, a video or frames.\n"
            f"There is no such colour or file as {text!r}."
        ) from error
    return Image.new("RGBA", (1, 1), (*colour, 255))


def is_colour(text: str) -> bool:
    with suppress(ValueError):
        return bool(parse_colour(text))
    return False


def filling(background: Image.Image, size: tuple[int, int]) -> NDArray[np.uint8]:  # [H or 1, W or 1, 4]
    """A picture fills the frame, and loses what sticks out."""
    return np.asarray(
        background if background.size == (1, 1) else ImageOps.fit(background, size, Image.Resampling.LANCZOS)
    )
