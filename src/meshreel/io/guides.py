"""The pictures to paint keys over, in a folder of their own beside the keys."""

import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from meshreel.errors import MeshreelError
from meshreel.io.colour_profiles import to_bytes
from meshreel.io.encoders import Pixels, png_bytes
from meshreel.io.files import staging, writing
from meshreel.io.images import read_image
from meshreel.io.outputs import frame_name
from meshreel.io.records import read_record

GUIDES = "guides"
PASSES = ("clay", "depth", "normal", "mask")
RENDER = "render"


@dataclass(frozen=True, eq=False)
class GuideSet:
    """The guides of one kind."""

    frames: Iterable[Pixels]
    record: Mapping[str, object]


def guide_record(folder: Path) -> dict[str, Any] | None:
    """How the guides beside a folder's keys were made, with their "size" in pixels."""
    for path in _guides_in(folder):
        if record := _record_of(path):
            return record | {"size": tuple(record["size"])}
    return None


def write_guides(folder: Path, numbers: Sequence[int], sets: Mapping[str, GuideSet], *, adding: bool = False) -> None:
    """Older guides go, unless `adding` to those of the same shot. A file that someone has changed always stays."""
    targets = {kind: [folder / GUIDES / kind / frame_name(number) for number in numbers] for kind in sets}
    written = {path for paths in targets.values() for path in paths}
    with writing(folder / GUIDES):
        _refuse_paintings(written, folder)
        with ExitStack() as stack:
            asides = {kind: stack.enter_context(staging(folder / GUIDES / kind, folder / GUIDES)) for kind in sets}
            for kind, guides in sets.items():
                for path, pixels in zip(targets[kind], guides.frames, strict=True):
                    record = {**guides.record, "size": pixels.shape[1::-1], "checksum": _checksum(pixels)}
                    (asides[kind] / path.name).write_bytes(png_bytes(pixels, json.dumps(record)))
        shot = _shot_of(min(written))
        for path in _guides_in(folder):
            if path not in written and not (adding and _shot_of(path) == shot) and _is_untouched(path):
                path.unlink()


def _refuse_paintings(paths: Iterable[Path], folder: Path) -> None:
    for path in sorted(paths):
        if path.exists() and not _is_untouched(path):
            raise MeshreelError(
                f"Cannot write {path}: it is not a guide as meshreel left it, and would be lost.\n"
                f"If it is your painting, move it into {folder} itself, where keys belong."
            )


def _guides_in(folder: Path) -> list[Path]:
    """Masks first: nobody paints on one, so none is left over from an older shot."""
    return [path for kind in (*PASSES[::-1], RENDER) for path in sorted((folder / GUIDES / kind).glob("*.png"))]


def _record_of(path: Path) -> dict[str, Any] | None:
    record = read_record(path)
    return record if record and {"size", "checksum"} <= record.keys() else None


def _shot_of(path: Path) -> list[object]:
    record = _record_of(path) or {}
    return [record.get(name) for name in ("scene", "clips", "settings", "size")]


def _is_untouched(path: Path) -> bool:
    """Painting programs keep a picture's comment, so only its pixels tell."""
    with suppress(MeshreelError):
        if path.stem.isdecimal() and (record := _record_of(path)):
            return bool(record["checksum"] == _checksum(np.asarray(read_image(str(path)))))
    return False


def _checksum(pixels: Pixels) -> int:
    return zlib.crc32(to_bytes(pixels[..., :3]).tobytes())
