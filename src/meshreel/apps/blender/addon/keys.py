"""Painted keys: images that are packed in the .blend, painted in the Image Editor, and written out for each render."""

from pathlib import Path
from typing import Any

import bpy
import numpy as np
from numpy.typing import NDArray

from .recorders.recording import RefusalError
from .takes import frames_of


def key_at(scene: Any, frame: int) -> Any:
    return next((key for key in scene.meshreel.painted_keys if key.frame == frame and key.painting), None)


def add_key(scene: Any, frame: int, picture: Path) -> Any:
    """`picture` is a PNG, and stays as it is."""
    painting, under = (_packed(picture, name) for name in (f"meshreel key {frame}", f".meshreel under {frame}"))
    remove_key(scene, frame)
    key = scene.meshreel.painted_keys.add()
    key.frame, key.painting, key.under = frame, painting, under
    return key


def _packed(picture: Path, name: str) -> Any:
    image = bpy.data.images.load(str(picture))
    image.name = name
    image.pack()
    image.filepath_raw = f"//{image.name}.png"  # or Image > Save could write over the take's frame
    return image


def remove_key(scene: Any, frame: int) -> None:
    """Its painting stays among the images until the file is closed."""
    keys = scene.meshreel.painted_keys
    for index in reversed([index for index, key in enumerate(keys) if key.frame == frame]):
        keys.remove(index)


def pack_paintings() -> None:
    """Saving a file would leave out the strokes since its images were packed."""
    for scene in bpy.data.scenes:
        for key in scene.meshreel.painted_keys:
            if key.painting and key.painting.is_dirty and key.painting.packed_file:
                key.painting.pack()


def write_keys(scene: Any, folder: Path, *, strokes_only: bool) -> list[str]:
    """In place of those that a stopped render left in `folder`. Says which it left out.

    Over a generated shot only the strokes count, so that a key outlasts the take that it was painted on.
    """
    for path in frames_of(folder):
        path.unlink()
    notes = []
    for key in (key for key in scene.meshreel.painted_keys if key.use and key.painting):
        if not scene.frame_start <= key.frame <= scene.frame_end:
            notes.append(f"The key at frame {key.frame} is outside the frame range.")
            continue
        pixels = _pixels(key.painting)
        is_painted = _strokes(key, pixels)
        if not is_painted.any():
            notes.append(f"The key at frame {key.frame} has no strokes yet.")
            continue
        if strokes_only:
            pixels[~is_painted] = 0
        folder.mkdir(parents=True, exist_ok=True)
        _write(pixels, folder / f"{key.frame:04}.png", is_float=key.painting.is_float)
    return notes


def _strokes(key: Any, pixels: NDArray[np.float32]) -> NDArray[np.bool_]:  # [H, W]
    """All of it, if the user has put a picture of another size in its place."""
    if not key.under or key.under.size[:] != key.painting.size[:]:
        return np.ones(pixels.shape[:2], bool)
    return np.asarray((pixels != _pixels(key.under)).any(2))


def _pixels(image: Any) -> NDArray[np.float32]:  # [H, W, 4]
    width, height = image.size
    if not width or image.channels != 4:
        raise RefusalError(f"The image {image.name!r} cannot be read. Replace it, or remove its key.")
    pixels = np.empty(height * width * 4, np.float32)
    image.pixels.foreach_get(pixels)
    return pixels.reshape(height, width, 4)


def _write(pixels: NDArray[np.float32], path: Path, *, is_float: bool) -> None:
    image = bpy.data.images.new("meshreel", *pixels.shape[1::-1], alpha=True, float_buffer=is_float)
    try:
        image.pixels.foreach_set(pixels.ravel())
        image.filepath_raw, image.file_format = str(path), "PNG"
        image.save()
    finally:
        bpy.data.images.remove(image)
