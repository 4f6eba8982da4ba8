"""A stream of frames, and the files that it can become."""

import itertools
import json
import logging
import os
import queue
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Protocol

from meshreel.errors import MeshreelError
from meshreel.io.encoders import FORMATS, png_bytes
from meshreel.io.encoders import Pixels as Pixels
from meshreel.io.files import check_not_input, file_identity, writing
from meshreel.io.journal import Journal, claim, frame_name, journal_for
from meshreel.io.records import check_keeps_frames, read_record
from meshreel.memory import plain_memory_errors

log = logging.getLogger(__name__)

# Frames that may wait for the encoder.
BACKLOG = 4


class Resumable(Protocol):
    def fingerprint(self) -> str:
        """Of all that the frames depend on."""

    def frames(self, start: int, journal: Journal) -> Iterator[Pixels]:
        """All but the first `start`. Work that they share may be kept in the journal."""


@dataclass(frozen=True, eq=False)
class Video:
    """Frames are made as they are asked for and are not kept, so each pass over a video makes them again."""

    numbers: Sequence[int]
    fps: Fraction
    make_frames: Callable[[], Iterator[Pixels]]
    describe: Callable[[], Mapping[str, object]] = dict  # how it is made: every output records this
    transparent: bool = False
    resumable: Resumable | None = None
    inputs: Sequence[Path] = ()  # the files that it is made from, which saving never replaces
    is_whole: bool = False  # it has all the frames of its shot

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[Pixels]:
        with plain_memory_errors():
            yield from self.make_frames()

    @plain_memory_errors()
    def save(self, path: str | os.PathLike[str], *, watch: Callable[[Pixels], object] = id) -> Path:
        """Write a video, or one PNG per frame into a path that ends in a slash. `watch` sees each new frame.

        A failure harms no old file, and saving again goes on from where it stopped.
        """
        target, encoder = Path(path).expanduser(), None if is_folder(path) else FORMATS.get(Path(path).suffix.lower())
        if encoder is None and not is_folder(path):
            raise MeshreelError(
                f"Cannot write {path}: end it in {', '.join(FORMATS)}, or in / for a folder of PNG frames."
            )
        if encoder and self.transparent and not encoder.transparent:
            raise MeshreelError(f"Cannot write {path}: that format has no alpha. End it in .webm, .mov or /.")
        with writing(target):
            real = target.resolve()
            if encoder and real.is_dir():
                raise MeshreelError(f"Cannot write {path}: it is a folder.")
        for old in [target] if encoder else self._inputs_among_frames(real):
            check_not_input(old, self.inputs)
        with (
            claim(target) if encoder else nullcontext(),
            journal_for(
                real.parent if encoder else real, target, self.numbers, lasting=bool(self.resumable)
            ) as journal,
        ):
            done = journal.begin(self.resumable.fingerprint(), self.numbers) if self.resumable else 0
            comment, partial = json.dumps(self.describe()), journal.folder / "video"
            if encoder and not self.is_whole:
                check_keeps_frames(target, json.loads(comment), self.numbers)

            def kept(frames: Iterable[Pixels]) -> Iterator[Pixels]:
                for number, pixels in zip(self.numbers[done:], frames, strict=True):
                    if self.resumable or not encoder:
                        journal.write(frame_name(number), png_bytes(pixels, comment))
                    yield pixels

            def write(frames: Iterable[Pixels]) -> None:
                if encoder:
                    encoder.write(
                        partial,
                        itertools.chain(map(journal.frame, self.numbers[:done]), kept(frames)),
                        self.fps,
                        comment,
                    )
                else:
                    sum(1 for _ in kept(frames))

            fresh = (
                iter(())
                if done == len(self)
                else self.resumable.frames(done, journal)
                if self.resumable
                else iter(self)
            )
            _overlapped(fresh, watch, write)
            if encoder:
                partial.replace(real)
            else:
                self._place_pngs(journal.folder, real)
        return target

    def _inputs_among_frames(self, folder: Path) -> list[Path]:
        inputs = set(map(file_identity, self.inputs))
        frames = _numbered_frames(folder)
        return [path for number, path in frames.items() if number in self.numbers and file_identity(path) in inputs]

    def _place_pngs(self, aside: Path, folder: Path) -> None:
        """Old frames of ours past the end of a whole shot would play as part of it, so they go."""
        for name in map(frame_name, self.numbers):
            (aside / name).replace(folder / name)
        inputs, left = set(map(file_identity, self.inputs)), 0
        for number, path in _numbered_frames(folder).items():
            if number in self.numbers:
                continue
            if self.is_whole and read_record(path) and file_identity(path) not in inputs:
                path.unlink()
            else:
                left += 1
        if left:
            log.warning("%s also holds %d other numbered frames, which were left as they are.", folder, left)


def _numbered_frames(folder: Path) -> dict[int, Path]:
    numbered = [(int(path.stem), path) for path in folder.glob("*.[pP][nN][gG]") if path.stem.isdecimal()]
    return {number: path for number, path in numbered if path.name.lower() == frame_name(number)}


def is_folder(path: str | os.PathLike[str]) -> bool:
    """A Path cannot end in a slash, so one without an ending is a folder."""
    return os.fspath(path).endswith(("/", os.sep)) or not (Path(path).suffix or isinstance(path, str))


def _overlapped(
    frames: Iterator[Pixels], watch: Callable[[Pixels], object], write: Callable[[Iterable[Pixels]], None]
) -> None:
    """Writes in another thread, while this one, which hears Ctrl-C, makes the next frames."""
    backlog: queue.Queue[Pixels | None] = queue.Queue(BACKLOG)

    def waiting() -> Iterator[Pixels]:
        while (pixels := backlog.get()) is not None:
            yield pixels

    def hand_over(pixels: Pixels | None) -> None:
        while not writer.done():
            with suppress(queue.Full):
                return backlog.put(pixels, timeout=0.1)
        return None

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write, waiting())
        try:
            for pixels in frames:
                hand_over(pixels)
                watch(pixels)
                if writer.done():
                    break
        finally:
            hand_over(None)
        writer.result()
