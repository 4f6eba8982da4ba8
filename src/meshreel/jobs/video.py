"""A stream of frames, and the files that it can become."""

import json
import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from meshreel.errors import MeshreelError
from meshreel.jobs.encoders import FORMATS, png_bytes
from meshreel.jobs.encoders import Pixels as Pixels
from meshreel.jobs.files import replacing, staging

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Video:
    """Frames are made as they are asked for and are not kept, so each pass over a video makes them again."""

    numbers: Sequence[int]
    fps: Fraction
    make_frames: Callable[[], Iterator[Pixels]]
    describe: Callable[[], Mapping[str, object]] = dict  # how it is made: every output records this
    transparent: bool = False

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[Pixels]:
        return self.make_frames()

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write a video, or one PNG per frame into a path that ends in a slash. A failure harms no old file."""
        target = Path(path).expanduser()
        if is_folder(path):
            self._save_pngs(target)
            return target
        if (encoder := FORMATS.get(target.suffix.lower())) is None:
            raise MeshreelError(
                f"Cannot write {path}: end it in {', '.join(FORMATS)}, or in / for a folder of PNG frames."
            )
        if self.transparent and not encoder.transparent:
            raise MeshreelError(f"Cannot write {path}: that format has no alpha. End it in .webm, .mov or /.")
        with replacing(target) as partial:
            encoder.write(partial, self, self.fps, json.dumps(self.describe()))
        return target

    def _save_pngs(self, folder: Path) -> None:
        with staging(folder, folder) as aside:
            comment = json.dumps(self.describe())
            for number, pixels in zip(self.numbers, self, strict=True):
                (aside / f"{number:05}.png").write_bytes(png_bytes(pixels, comment))
        others = sum(int(path.stem) not in self.numbers for path in folder.glob("*.png") if path.stem.isdecimal())
        if others:
            log.warning("%s also holds %d other numbered frames, which were left as they are.", folder, others)


def is_folder(path: str | os.PathLike[str]) -> bool:
    """A Path cannot end in a slash, so one without an ending is a folder."""
    return os.fspath(path).endswith(("/", os.sep)) or not (Path(path).suffix or isinstance(path, str))
