"""A folder of painted keys, each named by its frame, as people save them."""

import math
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meshreel.config import limits
from meshreel.errors import MeshreelError, errors_of
from meshreel.io.guides import GUIDES, guide_record
from meshreel.io.images import image_size, read_image, resized
from meshreel.io.numbering import check_in_shot

PICTURES = {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".tif", ".tiff", ".bmp", ".tga", ".gif", ".avif"}
# Painting programs' own files, and pictures that meshreel does not read.
UNREAD = {
    *(".kra", ".psd", ".psb", ".xcf", ".ora", ".clip", ".procreate", ".afphoto", ".pdn", ".ase", ".aseprite", ".sai2"),
    *(".exr", ".hdr", ".dpx", ".heic", ".heif", ".jxl", ".jp2", ".svg"),
}
# Image models have a few sizes, in multiples of 16, whose aspect is this far off at most: 1392x752 for 16:9.
SNAPPED_ASPECT = 1.045
_NUMBERED = re.compile(r"(.*?)(\d+)", re.DOTALL)
# What stands before a version, a copy's number, a height or a negative number.
_NO_FRAME = re.compile(r"((?<![a-z])(v|ver|version|rev|take|copy)[ ._-]*|\dx|(^|[._])-)$", re.IGNORECASE)
_FRAME = re.compile(r"(?<![a-z])(f|frame)[ ._-]*$", re.IGNORECASE)


@dataclass(frozen=True)
class KeyFiles:
    paths: Mapping[int, Path]  # by frame, in order
    sizes: Mapping[int, tuple[int, int]]
    guide_record: Mapping[str, Any] | None  # how the folder's guides were made, with their "size"

    @property
    def size(self) -> tuple[int, int]:
        """That of the largest key."""
        return max(self.sizes.values(), key=math.prod)

    @property
    def folder(self) -> Path:
        return next(iter(self.paths.values())).parent

    def counted_from(self, first: int) -> "KeyFiles":
        """The key whose name ends in `first` becomes frame 0."""
        paths = {number - first: path for number, path in self.paths.items()}
        return replace(self, paths=paths, sizes={number - first: size for number, size in self.sizes.items()})

    def check(self, frame_count: int, aspect: float, first: int = 0, scenes_first: int = 0) -> None:
        for number, path in self.paths.items():
            with errors_of(path):
                advice = f"Name each key by its frame, counted from {first} as the guides are, or give --first-frame."
                check_in_shot(first + number, range(first, first + frame_count), scenes_first, advice)
            width, height = self.sizes[number]
            if not has_aspect((width, height), aspect):
                raise MeshreelError(
                    f"{path}: It is {width}x{height}, and the shot has another aspect, as in "
                    f"{round(height * aspect)}x{height}.\nPaint on the whole of a guide, and give the guides' --size."
                )

    def read(self, number: int, size: tuple[int, int]) -> NDArray[np.uint8]:  # [H, W, 4]
        """In sRGB, with straight alpha."""
        return resized(read_image(str(self.paths[number])), size)


def find_keys(folder: str | os.PathLike[str]) -> KeyFiles:
    """Reads only names and headers."""
    folder = Path(folder).expanduser()
    with errors_of(folder):
        if not folder.is_dir():
            cause = "It is a file, not a folder" if folder.exists() else "There is no such folder"
            raise MeshreelError(f"{cause}. Give --keys a folder of pictures that are named by frame, as in 00012.png.")
        files = sorted(path for path in folder.iterdir() if not path.name.startswith(".") and not path.is_dir())
        pictures = [path for path in files if path.suffix.lower() in PICTURES]
        if len(pictures) > limits.KEYS:
            raise MeshreelError(f"It has {len(pictures):,} keys, over the limit of {limits.KEYS:,}. Split the shot.")
    paths = _by_frame(pictures)
    unread = [path for path in files if path.suffix.lower() in UNREAD]
    numbers = _frame_numbers(unread)
    for path in unread:
        if not paths or (path in numbers and numbers[path] not in paths):
            raise MeshreelError(
                f"{path}: meshreel does not read {path.suffix.lower()} files, and its frame has no other picture.\n"
                "Export it as PNG beside it, or move it out of the folder."
            )
    if not paths:
        where = f"there, beside {GUIDES}/ and not in it" if (folder / GUIDES).is_dir() else "there"
        raise MeshreelError(f"{folder}: It has no keys. Save your paintings {where}, named by frame, as in 00012.png.")
    return KeyFiles(paths, {number: image_size(path) for number, path in paths.items()}, guide_record(folder))


def has_aspect(size: tuple[int, int], aspect: float) -> bool:
    """Whether rounding the sides, or an image model's snapping them, could have given `size`."""
    width, height = size
    step = math.gcd(width, height, 16)
    error = abs(width - height * aspect)
    is_near = abs(math.log(width / height / aspect)) < math.log(SNAPPED_ASPECT)
    return error <= 1 + aspect or (is_near and (step == 16 or error <= step * (1 + aspect)))


def _by_frame(pictures: list[Path]) -> dict[int, Path]:
    numbers = _frame_numbers(pictures)
    paths: dict[int, Path] = {}
    for path in pictures:
        if path not in numbers:
            raise MeshreelError(
                f"{path}: Its name does not say which frame it is.\n"
                "End it in the frame's number, as in shot_00012.png, or move it out of the folder."
            )
        if (other := paths.setdefault(numbers[path], path)) != path:
            raise MeshreelError(f"{other} and {path.name} are both frame {numbers[path]}. Move one out of the folder.")
    return dict(sorted(paths.items()))


def _frame_numbers(paths: Iterable[Path]) -> dict[Path, int]:
    """Of those whose names say. One clear name settles all that begin as it does: shot1_12 settles shot1_0."""
    names = {path: match for path in paths if (match := _NUMBERED.fullmatch(_stem(path)))}
    clear = {match[1] for match in names.values() if _is_frame(*match.groups())}
    return {path: int(match[2]) for path, match in names.items() if match[1] in clear}


def _stem(path: Path) -> str:
    """Windows hides endings, so people type a second: 12.png.png."""
    while path.suffix.lower() in PICTURES or path.suffix.lower() in UNREAD:
        path = Path(path.stem)
    return path.name.strip()


def _is_frame(prefix: str, digits: str) -> bool:
    """A short number after a longer one may count attempts, as in 0012_2."""
    if _NO_FRAME.search(prefix):
        return False
    widest = max(map(len, re.findall(r"\d+", prefix)), default=0)
    return len(digits) > min(widest, 3) or len(digits) == widest == 3 or bool(_FRAME.search(prefix))
