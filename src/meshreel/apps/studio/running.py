"""The job that runs, and what it has to show so far."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from meshreel.io.encoders import Pixels
from meshreel.progress import Clock

# The latest frames are held for scrubbing, up to this many bytes.
HELD_BYTES = 200_000_000


class StoppedError(Exception):
    """Raised in a job's thread, at its next report."""


class Running(logging.Handler):
    """Also a log handler, so that the page shows the job's notices."""

    def __init__(self, name: str, folder: Path) -> None:
        super().__init__()
        self.name: str = name
        self.folder = folder  # for its work, which is kept until it is done or discarded
        self.status = "Starting"
        self.share = 0.0  # of its present task
        self.notice = ""  # the latest, such as how long it will take
        self.warnings: list[str] = []
        self.frames: dict[int, Pixels] = {}  # by their places in the take
        self.made = range(0)  # the places of those that are held
        self.is_stopping = False
        self._next: int | None = None
        self._clock = Clock()
        self._thread = threading.get_ident()

    def stop(self) -> None:
        self.is_stopping = True

    def announce(self, status: str) -> None:
        self.status, self.share = status, 0.0

    def progress(self, task: str, done: int, total: int) -> None:
        if self.is_stopping:
            raise StoppedError
        self.status = self._clock(task, done, total)
        self.share = done / max(total, 1)
        if task == "Frames" and self._next is None:
            self._next = done

    def expect_frames(self) -> None:
        self._next = None

    def watch(self, pixels: Pixels) -> None:
        """It only holds the frame. Whatever the page wants done with it is done when the page asks."""
        place = self._next or 0
        self._next = place + 1
        self.frames[place] = pixels
        while len(self.frames) > max(1, HELD_BYTES // pixels.nbytes):
            del self.frames[next(iter(self.frames))]
        self.made = range(next(iter(self.frames)), place + 1)

    @contextmanager
    def listening(self) -> Iterator[None]:
        logging.getLogger("meshreel").addHandler(self)
        try:
            yield
        finally:
            logging.getLogger("meshreel").removeHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread:
            self.notice = record.getMessage()
            if record.levelno > logging.INFO and self.notice not in self.warnings:
                self.warnings.append(self.notice)
