"""What an output's name asks for: a video file, or numbered pictures."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from meshreel.errors import MeshreelError
from meshreel.io.encoders import FORMATS, Codec, Gif

PNG, EXR = ".png", ".exr"
FOLDER_DIGITS = 5
_NUMBERED = re.compile(r"(.*?)(?:(#+)|%0?(\d?)d)([^#%]*)", re.DOTALL)


@dataclass(frozen=True)
class VideoFile:
    path: Path
    encoder: Codec | Gif

    @property
    def folder(self) -> Path:
        return self.path.resolve().parent


@dataclass(frozen=True)
class Pictures:
    path: Path  # as it was named
    folder: Path
    prefix: str
    digits: int | None  # None for one picture without a number
    ending: str

    @property
    def suffix(self) -> str:
        return self.ending[-len(PNG) :].lower()

    def file(self, number: int) -> Path:
        return self.folder / f"{self.prefix}{'' if self.digits is None else f'{number:0{self.digits}}'}{self.ending}"

    def existing(self) -> dict[int, Path]:
        """By their numbers."""
        pattern = re.compile(f"{re.escape(self.prefix)}([0-9]+){re.escape(self.ending)}", re.IGNORECASE)
        numbered = [(int(match[1]), path) for path in self.folder.glob("*") if (match := pattern.fullmatch(path.name))]
        return {number: path for number, path in numbered if path.name.lower() == self.file(number).name.lower()}


Output = VideoFile | Pictures


def output_of(name: str | os.PathLike[str], frame_count: int) -> Output:
    path = Path(name).expanduser()
    if is_folder(name):
        return Pictures(path, path.resolve(), "", FOLDER_DIGITS, PNG)
    if encoder := FORMATS.get(path.suffix.lower()):
        return VideoFile(path, encoder)
    if path.suffix.lower() not in (PNG, EXR):
        raise MeshreelError(
            f"Cannot write {name}: end it in {', '.join(FORMATS)}, in ####.png or ####.exr, "
            "or in / for a folder of PNG frames."
        )
    if match := _NUMBERED.fullmatch(path.name):
        digits = len(match[2]) if match[2] else int(match[3] or 1)
        return Pictures(path, path.parent.resolve(), match[1], digits, match[4])
    if frame_count > 1:
        raise MeshreelError(
            f"Cannot write {name}: that is one picture, and there are {frame_count} frames.\n"
            f"Mark the place of their numbers, as in {path.stem}.####{path.suffix}."
        )
    return Pictures(path, path.parent.resolve(), path.stem, None, path.suffix)


def frame_name(number: int) -> str:
    """In a folder."""
    return f"{number:0{FOLDER_DIGITS}}{PNG}"


def is_folder(path: str | os.PathLike[str]) -> bool:
    """A Path cannot end in a slash, so one without an ending is a folder."""
    return os.fspath(path).endswith(("/", os.sep)) or not (Path(path).suffix or isinstance(path, str))


def companion(name: str | os.PathLike[str], label: str) -> str:
    """fox-depth.mp4 beside fox.mp4, fox/depth/ in fox/, and fox-depth.####.png beside fox.####.png."""
    path = Path(name)
    if is_folder(name):
        return f"{os.fspath(name).rstrip('/' + os.sep)}/{label}/"
    match = _NUMBERED.fullmatch(path.name) if path.suffix.lower() in (PNG, EXR) else None
    stem = match[1].rstrip("._- ") if match else path.stem
    rest = path.name[len(stem) :]
    return str(path.with_name(f"{stem}-{label}{rest}" if stem else f"{label}.{rest}"))
