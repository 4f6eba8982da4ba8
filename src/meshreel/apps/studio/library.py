"""A folder of looks or of takes. Each is a file, with a record beside it under the same id."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from meshreel.apps.studio.records import Entry
from meshreel.errors import MeshreelError
from meshreel.io.files import writing


class Library[Kind: Entry]:
    """The folder is the truth, so a file that the user adds or removes by hand counts."""

    def __init__(
        self, folder: Path, kind: type[Kind], endings: tuple[str, ...], salvage: Callable[[Path], Kind]
    ) -> None:
        """`salvage` describes a file whose record is missing or damaged."""
        self.folder = folder
        self._kind = kind
        self._endings = endings
        self._salvage = salvage
        self._lock = threading.RLock()
        self._read: dict[str, tuple[tuple[int, ...], Kind]] = {}  # with the times at which their files were changed

    def entries(self) -> dict[str, Kind]:
        """By id, the latest first."""
        found = {}
        for name in os.listdir(self.folder) if self.folder.is_dir() else ():  # noqa: PTH208, as it is much quicker
            stem, _, ending = name.rpartition(".")
            if f".{ending}" in self._endings and not name.startswith("."):
                with suppress(FileNotFoundError):
                    found[stem] = self._entry(self.folder / name)
        return dict(sorted(found.items(), key=lambda item: -item[1].created))

    def __contains__(self, name: str) -> bool:
        return self._find(name) is not None

    def __getitem__(self, name: str) -> Kind:
        return self._entry(self.file(name))

    def file(self, name: str) -> Path:
        if (path := self._find(name)) is None:
            raise MeshreelError(f"That {self.folder.name.removesuffix('s')} has been deleted.")
        return path

    def write(self, name: str, entry: Kind) -> None:
        with self._lock:
            entry.write(self.folder / f"{name}.json")
            self._read.pop(name, None)

    def rename(self, name: str, label: str) -> None:
        with self._lock:
            self.write(name, self[name].but(name=label))

    def move(self, name: str, other: "Library[Kind]") -> None:
        """The record goes first and its file last, so that a stop in between hides nothing."""
        with self._lock, writing(other.folder):
            main = self.file(name)
            other.folder.mkdir(parents=True, exist_ok=True)
            for path in (main.with_suffix(".json"), main.with_suffix(".glb"), main):
                with suppress(FileNotFoundError):
                    path.replace(other.folder / path.name)

    def _find(self, name: str) -> Path | None:
        paths = (self.folder / f"{name}{ending}" for ending in self._endings)
        return next((path for path in paths if path.parent == self.folder and os.path.isfile(path)), None)  # noqa: PTH113

    def _entry(self, file: Path) -> Kind:
        record = file.with_suffix(".json")
        changed = file.stat().st_mtime_ns
        stamp = (changed, record.stat().st_mtime_ns) if record.exists() else (changed,)
        with self._lock:
            if file.stem not in self._read or self._read[file.stem][0] != stamp:
                try:
                    entry = self._kind.model_validate_json(record.read_bytes())
                except (OSError, ValidationError):
                    entry = self._salvage(file)
                self._read[file.stem] = stamp, entry.but(created=entry.created or changed / 1e9)
            return self._read[file.stem][1]
