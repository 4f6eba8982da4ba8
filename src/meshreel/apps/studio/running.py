"""The job that runs, and what it has to show so far."""

from pathlib import Path

from meshreel.apps.studio.notices import Notices
from meshreel.io.encoders import Pixels
from meshreel.progress import Clock

# The latest frames are held for scrubbing, up to this many bytes.
HELD_BYTES = 200_000_000


class StoppedError(Exception):
    """Raised in a job's thread, at its next report."""


class Running:
    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self.folder = folder  # for its work, which is kept until it is done or discarded
        self.status = "Starting"
        self.share = 0.0  # of its present task
        self.notices = Notices()
        self.frames: dict[int, Pixels] = {}  # by their places in the take
        self.made = range(0)  # the places of those that are held
        self.is_stopping = False
        self._next: int | None = None
        self._clock = Clock()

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
