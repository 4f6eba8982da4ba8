"""Pictures that users bring: backgrounds, textures and references."""

import io
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageOps

from meshreel.config import limits
from meshreel.config.options import parse_colour
from meshreel.errors import MeshreelError
from meshreel.io.scenes.files import check_file

# Pillow would hand others, such as EPS, to outside programs.
FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "TGA", "GIF", "AVIF", "DDS")
GENERATED, TRANSPARENT = "generated", "transparent"


def read_image(source: str | bytes, label: str = "") -> Image.Image:
    """As RGBA in sRGB, the right way up. `source` is a path, or a file's bytes."""
    try:
        if isinstance(source, str):
            check_file(Path(source).expanduser())
        with Image.open(
            Path(source).expanduser() if isinstance(source, str) else io.BytesIO(source), formats=FORMATS
        ) as file:
            if file.width * file.height > limits.IMAGE_PIXELS:
                raise MeshreelError(f"It has over {limits.IMAGE_PIXELS:,} pixels, which is the limit. Scale it down.")
            image = ImageOps.exif_transpose(file)
        if image.mode.startswith("I"):  # 16 bits of grey, which a conversion would clip
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        if (profile := image.info.get("icc_profile")) and image.mode in ("RGB", "RGBA", "CMYK"):
            mode = image.mode.replace("CMYK", "RGB")
            image = (
                ImageCms.profileToProfile(image, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode=mode)
                or image
            )
        return image.convert("RGBA")
    except MeshreelError as error:
        raise MeshreelError(f"{label or source!s}: {error}") from error
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError, ImageCms.PyCMSError) as error:
        raise MeshreelError(
            f"{label or source!s}: It is not a picture, or is damaged. Save it as PNG or JPEG."
        ) from error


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
            f"--background must be {GENERATED}, {TRANSPARENT}, a colour such as white or '#00ff00', or a picture.\n"
            f"There is no such colour or file as {text!r}."
        ) from error
    return Image.new("RGBA", (1, 1), (*colour, 255))
