"""A stream of frames, and the files that it can become."""

import os
import queue
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Protocol

from meshreel.config.finish import PLAIN, Finish
from meshreel.io.delivery import Delivery
from meshreel.io.journal import Journal, claim, journal_for
from meshreel.io.outputs import VideoFile
from meshreel.io.tracks import Track
from meshreel.memory import plain_memory_errors
from meshreel.scene.frame import Frame
from meshreel.scene.frame import Pixels as Pixels

# Frames that may wait for an encoder.
BACKLOG = 4


class Resumable(Protocol):
    def fingerprint(self) -> str:
        """Of all that the frames depend on."""

    def frames(self, start: int, journal: Journal, finish: Finish) -> Iterator[Frame]:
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
    delivery: Delivery = field(default_factory=Delivery)
    keyframes: Callable[[], Sequence[int]] = tuple  # the frames at which a model draws

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[Pixels]:
        with plain_memory_errors():
            yield from self.make_frames()

    def frames(self) -> Iterator[Frame]:
        """With the channels that an EXR would hold, in float32."""
        with plain_memory_errors():
            yield from self._finished(self.delivery.exr_finish)

    def paths(self, path: str | os.PathLike[str]) -> list[str]:
        """What `save` writes: the picture, and then any passes that lie beside it."""
        return [track.name for track in self.delivery.tracks(path, len(self), self.transparent)[0]]

    @plain_memory_errors()
    def save(self, path: str | os.PathLike[str], *, watch: Callable[[Pixels], object] | None = None) -> Path:
        """Write a video, pictures named as in shot.####.exr, or PNG frames into a path that ends in a slash.

        `watch` sees each new frame. A failure harms no old file, and saving again goes on from where it stopped.
        """
        tracks, finish = self.delivery.tracks(path, len(self), self.transparent)
        main = tracks[0].output
        for track in tracks:
            track.check(self.numbers, self.inputs)
        with ExitStack() as stack:
            for track in tracks:
                if isinstance(track.output, VideoFile):
                    stack.enter_context(claim(track.output.path))
            journal = stack.enter_context(
                journal_for(main.folder, main.path, self.numbers, lasting=bool(self.resumable))
            )
            done = 0
            if self.resumable:
                names = ([track.kept_name(number) for track in tracks] for number in self.numbers)
                done = journal.begin(self.resumable.fingerprint(), names, len(self))
            record = self.describe()
            if not self.is_whole:
                for track in tracks:
                    track.check_keeps_frames(record, self.numbers)
            writers = [partial(self._write, track, journal, done, record) for track in tracks]
            if done == len(self):
                frames: Iterator[Frame] = iter(())
            else:
                frames = self.resumable.frames(done, journal, finish) if self.resumable else self._finished(finish)
            _overlapped(frames, writers, watch)
            for track in tracks:
                track.place(journal, self.numbers, self.inputs, record if self.is_whole else None)
        return main.path

    def _finished(self, finish: Finish) -> Iterator[Frame]:
        if finish == PLAIN or self.delivery.frames is None:
            return map(Frame, self.make_frames())
        return self.delivery.frames(finish)

    def _write(
        self, track: Track, journal: Journal, done: int, record: Mapping[str, object], frames: Iterable[Frame]
    ) -> None:
        track.write(frames, journal, self.numbers, done, self.fps, record, keeps_frames=bool(self.resumable))


def _overlapped(
    frames: Iterator[Frame],
    writers: Sequence[Callable[[Iterable[Frame]], None]],
    watch: Callable[[Pixels], object] | None,
) -> None:
    """Each writes in a thread of its own, while this one, which hears Ctrl-C, makes the next frames."""
    backlogs = [queue.Queue[Frame | None](BACKLOG) for _ in writers]

    def hand_over(frame: Frame | None) -> None:
        for backlog, job in zip(backlogs, jobs, strict=True):
            while not job.done():
                with suppress(queue.Full):
                    backlog.put(frame, timeout=0.1)
                    break

    with ThreadPoolExecutor(len(writers)) as pool:
        jobs = [pool.submit(write, iter(backlog.get, None)) for write, backlog in zip(writers, backlogs, strict=True)]
        try:
            for frame in frames:
                hand_over(frame)
                if watch:
                    watch(frame.pixels())
                for job in filter(Future.done, jobs):  # it has failed, and the others will only lack frames
                    job.result()
        finally:
            hand_over(None)
        for job in jobs:
            job.result()
