"""Stage 2 that goes on after memory has run out outside the networks."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from meshreel.jobs.look import Look
from meshreel.jobs.video import Pixels

if TYPE_CHECKING:
    from meshreel.jobs.job import Job
    from meshreel.jobs.rendering import Renderer


class RecoveringRenderer:
    """A failed renderer is let go with all that it holds, and a new one goes on from the frame that failed."""

    def __init__(self, job: Job, looks: Sequence[Look]) -> None:
        self._job = job
        self._looks = looks
        self._renderer: Renderer | None = None

    def frames(self, numbers: Sequence[int]) -> Iterator[Pixels]:
        stream: Iterator[Pixels] | None = None
        done = 0

        def next_frame() -> Pixels | None:
            nonlocal stream
            try:
                stream = stream or self._frames_after(numbers, done)
                return next(stream, None)
            except Exception:
                stream = self._renderer = None
                raise

        while (pixels := self._job.model.recover(next_frame)) is not None:
            done += 1
            yield pixels

    def _frames_after(self, numbers: Sequence[int], done: int) -> Iterator[Pixels]:
        self._renderer = self._renderer or self._job.renderer(self._looks)
        if self._job.settings.method == "generative-rendering":  # its frames depend on each other
            return itertools.islice(self._renderer.frames(numbers), done, None)
        return self._renderer.frames(numbers[done:])
