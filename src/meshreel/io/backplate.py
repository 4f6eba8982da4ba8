"""A background that finished frames are laid over: footage, or a still picture that the lens must leave sharp."""

import itertools
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from meshreel.geometry.threads import map_frames
from meshreel.io.images import GENERATED, TRANSPARENT, filling, is_colour, opaque
from meshreel.io.plate import Plate
from meshreel.scene.frame import Frame

Backplate = Plate | Image.Image
VIDEOS = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mxf", ".ts", ".mts", ".m2ts", ".ogv")


def is_footage(background: str) -> bool:
    """Whether --background names a video, a folder of frames or a pattern."""
    path = Path(background).expanduser()
    if path.is_file():
        return path.suffix.lower() in VIDEOS
    is_word = background.strip().lower() in (GENERATED, TRANSPARENT) or is_colour(background)
    return not is_word and (path.is_dir() or ("#" in path.name and bool(path.suffix)))


def over_backplate(
    backplate: Backplate, numbers: Iterable[int], frames: Iterable[Frame], *, is_float: bool
) -> Iterator[Frame]:
    read = backplate.pictures() if isinstance(backplate, Plate) else None

    def lay(frame: Frame, picture: Image.Image | None) -> Frame:
        colour = frame.linear()
        size = colour.shape[1], colour.shape[0]
        behind = _light(picture, size) if picture else still(size)
        laid = Frame(colour[..., :3] + (1 - colour[..., 3:]) * behind, frame.passes)
        return laid if is_float else Frame(laid.pixels(), frame.passes)

    @cache
    def still(size: tuple[int, int]) -> NDArray[np.float32]:
        assert isinstance(backplate, Image.Image)
        return _light(backplate, size)

    tasks = ((frame, read and read(number)) for number, frame in zip(numbers, frames, strict=True))
    if first := next(tasks, None):
        height, width = first[0].colour.shape[:2]
        yield from map_frames(lambda task: lay(*task), itertools.chain([first], tasks), (4 * width, height))


def _light(picture: Image.Image, size: tuple[int, int]) -> NDArray[np.float32]:  # [H or 1, W or 1, 3]
    return Frame(filling(Image.fromarray(opaque(picture)), size)).linear()
