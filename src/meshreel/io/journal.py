"""Keeps a render's work in a hidden folder beside its output, so that the same command can go on after a stop."""

import hashlib
import logging
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from PIL import Image

from meshreel.errors import MeshreelError
from meshreel.io.encoders import Pixels, png_pixels
from meshreel.io.exr import is_whole_exr
from meshreel.io.files import writing
from meshreel.io.outputs import EXR

log = logging.getLogger(__name__)


class Journal:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def begin(self, fingerprint: str, files: Iterable[Sequence[str]], total: int) -> int:
        """How many frames have all their `files` already. What other inputs or settings left here is thrown away."""
        if self.read("fingerprint") != fingerprint.encode():
            for stale in self._work():
                stale.unlink()
            self.write("fingerprint", fingerprint.encode())
        done = next((index for index, names in enumerate(files) if not all(map(self._is_whole, names))), total)
        if done:
            log.info("Going on from an earlier run, which made %d of %d frames.", done, total)
        return done

    def read(self, name: str) -> bytes | None:
        return (self.folder / name).read_bytes() if (self.folder / name).exists() else None

    def write(self, name: str, data: bytes) -> None:
        """A file is there whole or not at all."""
        partial = self.folder / f"{name.replace('.', '-')}-partial"
        partial.write_bytes(data)
        partial.replace(self.folder / name)

    def pixels(self, name: str) -> Pixels:
        return png_pixels((self.folder / name).read_bytes())

    def holds_work(self) -> bool:
        return any(path.suffix for path in self._work())

    def _work(self) -> list[Path]:
        return [path for path in self.folder.iterdir() if path.name != "lock" and path.is_file()]

    def _is_whole(self, name: str) -> bool:
        """A power cut can leave a file's name without its data."""
        if name.endswith(EXR):
            return is_whole_exr(self.folder / name)
        try:
            with Image.open(self.folder / name) as image:
                image.verify()
        except (OSError, SyntaxError):
            return False
        return True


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
