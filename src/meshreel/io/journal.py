"""Keeps a render's work in a hidden folder beside its output, so that the same command can go on after a stop."""

import hashlib
import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from PIL import Image

from meshreel.errors import MeshreelError
from meshreel.io.encoders import Pixels
from meshreel.io.files import writing

log = logging.getLogger(__name__)


class Journal:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def begin(self, fingerprint: str, numbers: Sequence[int]) -> int:
        """How many of the frames are there already. What other inputs or settings left here is thrown away."""
        if self.read("fingerprint") != fingerprint.encode():
            for stale in self._work():
                stale.unlink()
            self.write("fingerprint", fingerprint.encode())
        done = next((index for index, number in enumerate(numbers) if not self._is_whole(number)), len(numbers))
        if done:
            log.info("Going on from an earlier run, which made %d of %d frames.", done, len(numbers))
        return done

    def read(self, name: str) -> bytes | None:
        return (self.folder / name).read_bytes() if (self.folder / name).exists() else None

    def write(self, name: str, data: bytes) -> None:
        """A file is there whole or not at all."""
        (self.folder / "partial").write_bytes(data)
        (self.folder / "partial").replace(self.folder / name)

    def frame(self, number: int) -> Pixels:
        return np.asarray(Image.open(self.folder / frame_name(number)))

    def holds_work(self) -> bool:
        return any(path.suffix for path in self._work())

    def _work(self) -> list[Path]:
        return [path for path in self.folder.iterdir() if path.name != "lock" and path.is_file()]

    def _is_whole(self, number: int) -> bool:
        try:
            with Image.open(self.folder / frame_name(number)) as image:
                image.verify()  # a power cut can leave a file's name without its data
        except (OSError, SyntaxError):
            return False
        return True


def frame_name(number: int) -> str:
    return f"{number:05}.png"


def _journal_folder(folder: Path, label: Path, numbers: Sequence[int]) -> Path:
    name = hashlib.sha256(repr((label.expanduser().resolve().name, numbers)).encode()).hexdigest()[:12]
    return folder / f".meshreel-{name}"


def claim(video: Path) -> AbstractContextManager[Journal]:
    """A video file has one writer at a time, whichever frames each would put in it."""
    return journal_for(video.resolve().parent, video, (), lasting=False)


def is_claimed(video: Path) -> bool:
    if not (lock := _journal_folder(video.resolve().parent, video, ()) / "lock").exists():
        return False
    try:
        with FileLock(lock, blocking=False):
            return False  # its writer was killed
    except Timeout:
        return True


@contextmanager
def journal_for(folder: Path, label: Path, numbers: Sequence[int], *, lasting: bool) -> Iterator[Journal]:
    """One for each output and range, so that the jobs of a render farm can share a folder."""
    journal, finished = Journal(_journal_folder(folder, label, numbers)), False
    with writing(label):
        journal.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(journal.folder / "lock", blocking=False).acquire()
        except Timeout as error:
            raise MeshreelError(f"Cannot write {label}: another meshreel is rendering it now.") from error
        try:
            with lock:
                yield journal
            finished = True
        finally:
            if finished or not (lasting and journal.holds_work()):
                shutil.rmtree(journal.folder, ignore_errors=True)
            else:
                log.warning("The work so far is kept in %s. The same command goes on from there.", journal.folder)
