"""The artist's own render of a shot: a video, a folder of numbered frames, or a pattern such as shot.####.png."""

import hashlib
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from meshreel.config import limits
from meshreel.errors import MeshreelError, errors_of
from meshreel.io.images import read_image, resized
from meshreel.io.keys import PICTURES, UNREAD, has_aspect
from meshreel.scene.shot import Shot

# Others, such as playlists, would have FFmpeg open further files and addresses.
CONTAINERS = "mov,matroska,avi,mxf,mpegts,ogg,gif"
# A frame up to this far ahead is reached by decoding, and any other by seeking.
NEAR_AHEAD = 48


@dataclass(frozen=True)
class Plate:
    files: tuple[Path, ...]  # one video, or a picture for each frame
    times: tuple[int | None, ...] | None  # of a video's frames, in its own units
    is_opaque: bool
    digest: bytes

    def reader(self, size: tuple[int, int]) -> Callable[[int], NDArray[np.uint8]]:
        """Gives any frame [H, W, 4], with straight alpha."""
        read = self.pictures()
        return lambda number: resized(read(number), size)

    def pictures(self) -> Callable[[int], Image.Image]:
        """Gives any frame, and the next one most quickly. It serves one thread."""
        pictures: Iterator[Image.Image] = iter(())
        due = -NEAR_AHEAD

        def read(number: int) -> Image.Image:
            nonlocal pictures, due
            if self.times is None:
                return read_image(str(self.files[number]))
            if not due <= number < due + NEAR_AHEAD:
                pictures, due = map(_picture, self._frames_from(number)), number
            picture = next(itertools.islice(pictures, number - due, None), None)
            if picture is None:
                raise MeshreelError(f"{self.files[0]}: It has changed during the render. Run the command again.")
            due = number + 1
            return picture

        return read

    def _frames_from(self, number: int) -> Iterator[av.VideoFrame]:
        assert self.times
        time = self.times[number]
        if number and time is not None and self.times.count(time) == 1:
            frames = _decoded(self.files[0], time)
            first = next((frame for frame in frames if frame.pts is None or frame.pts >= time), None)
            if first is not None and first.pts == time:
                return itertools.chain([first], frames)
        # Some containers cannot seek exactly.
        return itertools.islice(_decoded(self.files[0]), number, None)


def read_plate(name: str, shot: Shot, first: int = 0) -> Plate:
    """Decodes every frame once, so that a render never stops halfway for it.

    It may have one frame more than the shot: renderers include a clip's last, which a shot that loops leaves out.
    """
    path = Path(name).expanduser()
    aspect = shot.size[0] / shot.size[1] if shot.size else shot.camera(0).aspect
    if path.is_file() and (path.suffix.lower() == ".gif" or path.suffix.lower() not in PICTURES | UNREAD):
        times, is_opaque = [], True
        for frame in _decoded(path):
            _check_aspect(
                path, (frame.height, frame.width) if frame.rotation % 180 else (frame.width, frame.height), aspect
            )
            times.append(frame.pts)
            if len(times) > shot.frame_count + 1:
                raise _wrong_length(path, "more", shot)
            if any(component.is_alpha for component in frame.format.components):
                is_opaque = is_opaque and _is_opaque(_picture(frame))
        if len(times) < shot.frame_count:
            raise _wrong_length(path, len(times), shot)
        return Plate((path.absolute(),), tuple(times), is_opaque, _digest([path]))
    files = _sequence(path, shot, first)
    if not 0 <= len(files) - shot.frame_count <= 1:
        raise _wrong_length(path, len(files), shot)
    is_opaque = True
    for file in files:
        picture = read_image(str(file))
        _check_aspect(file, picture.size, aspect)
        is_opaque = is_opaque and _is_opaque(picture)
    return Plate(tuple(file.absolute() for file in files), None, is_opaque, _digest(files))


def read_footage(name: str, shot: Shot, first: int) -> Plate:
    """For --background. It may be longer than the shot and of any aspect, and what the shot needs is decoded once."""
    path = Path(name).expanduser()
    times = None
    if path.is_file():
        files: tuple[Path, ...] = (path,)
        times = tuple(frame.pts for frame in itertools.islice(_decoded(path), shot.frame_count))
    else:
        files = _sequence(path, shot, first)[: shot.frame_count]
        for file in files:
            read_image(str(file))
    if (count := len(files if times is None else times)) < shot.frame_count:
        raise MeshreelError(
            f"{path}: The shot has {shot.frame_count} frames, and the background has {count}.\n"
            "A background holds the whole shot, even with --frames. Give a longer one, or a shorter --duration."
        )
    return Plate(tuple(file.absolute() for file in files), times, True, _digest(files))


def _sequence(path: Path, shot: Shot, first: int) -> tuple[Path, ...]:
    """Those with the shot's numbers, if --first-frame gives any and all are there. Else all, from the lowest."""
    with errors_of(path):
        files = _numbered_files(path)
    numbers = range(first, first + shot.frame_count)
    if first and numbers[0] in files and numbers[-1] in files:
        return tuple(files[number] for number in numbers)
    return tuple(files.values())


def _numbered_files(path: Path) -> dict[int, Path]:
    """In order."""
    if path.is_dir():
        folder, pattern = path, r"[^.]?.*?(\d+)\.\w+"
    elif hashes := re.fullmatch(r"(.*?)#+([^#]*)", path.name):
        folder, pattern = path.parent, re.escape(hashes[1]) + r"(\d+)" + re.escape(hashes[2])
    else:
        cause = "It is one picture" if path.exists() else "There is no such file or folder"
        raise MeshreelError(f"{cause}. Give --plate a video, a folder of frames, or a pattern such as shot.####.png.")
    shown = (file for file in sorted(folder.iterdir()) if not file.name.startswith("."))
    numbers = {file: int(match[1]) for file in shown if (match := re.fullmatch(pattern, file.name))}
    files: dict[int, Path] = {}
    for file in (file for file in numbers if file.suffix.lower() in PICTURES):
        if (other := files.setdefault(numbers[file], file)) != file:
            raise MeshreelError(
                f"{other.name} and {file.name} are both frame {numbers[file]}.\n"
                "Choose one sequence with a pattern, such as shot.####.png."
            )
    if not files:
        unread = next((file.suffix for file in numbers if file.suffix.lower() in UNREAD), None)
        cause = f"meshreel does not read {unread} frames" if unread else "It has no numbered frames"
        raise MeshreelError(f"{cause}. Render them as PNG, with names such as shot.0001.png.")
    if missing := next((number + 1 for number in sorted(files)[:-1] if number + 1 not in files), None):
        raise MeshreelError(f"Frame {missing} is missing. Render it too.")
    return dict(sorted(files.items()))


def _decoded(path: Path, start: int | None = None) -> Iterator[av.VideoFrame]:
    """From the first frame, or from about the time `start`."""
    damaged = "It is not a video, or is damaged. Render it as MP4 or MOV, or as PNG frames."
    options = {"format_whitelist": CONTAINERS, "max_pixels": str(limits.IMAGE_PIXELS)}
    with errors_of(path), path.open("rb") as file:
        try:
            with av.open(file, "r", options=options) as container:
                if not container.streams.video:
                    raise MeshreelError(damaged)
                stream = container.streams.video[0]
                if start is not None:
                    container.seek(start, stream=stream)
                for frame in container.decode(stream):
                    if frame.is_corrupt:
                        raise MeshreelError(damaged)
                    yield frame
        except av.FFmpegError as error:
            raise MeshreelError(damaged) from error


def _picture(frame: av.VideoFrame) -> Image.Image:
    """Upright, as a phone means it."""
    return Image.fromarray(frame.to_ndarray(format="rgba")).rotate(frame.rotation, expand=True)


def _is_opaque(picture: Image.Image) -> bool:
    return picture.getchannel("A").getextrema()[0] == 255


def _check_aspect(path: Path, size: tuple[int, int], aspect: float) -> None:
    if not has_aspect(size, aspect):
        width, height = size
        raise MeshreelError(
            f"{path}: It is {width}x{height}, and the shot has another aspect, as in "
            f"{round(height * aspect)}x{height}.\nIf it shows this shot, give --size {width}x{height}."
        )


def _wrong_length(path: Path, count: int | str, shot: Shot) -> MeshreelError:
    return MeshreelError(
        f"{path}: The shot has {shot.frame_count} frames, and the plate has {count}.\n"
        "A plate holds the whole shot, even with --frames. Render it again, or match it with --duration and --fps."
    )


def _digest(paths: Iterable[Path]) -> bytes:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.digest()
