"""The project's shots, each with its history, and which of them is open."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

from meshreel.apps.studio.records import Setup, ShotRecord, new_id, read_each
from meshreel.errors import MeshreelError
from meshreel.io.files import replacing, writing

HISTORY = 50
# Changes to the same fields within this many seconds, such as a word's letters, are undone together.
GESTURE_SECONDS = 3


class Shots:
    def __init__(self, folder: Path, first: Setup) -> None:
        self._folder = folder
        self._lock = threading.RLock()
        self._gesture: tuple[object, float] = (None, 0)
        self.all = dict(sorted(read_each(ShotRecord, folder), key=lambda item: item[1].created))
        note = folder / "open.txt"
        self.open_id = note.read_text("utf-8", "replace") if note.exists() else ""
        if self.open_id not in self.all:
            self.open(next(reversed(self.all), None) or self.add(first))

    def __getitem__(self, name: str) -> ShotRecord:
        if name not in self.all:
            raise MeshreelError("That shot has been deleted.")
        return self.all[name]

    def open(self, name: str) -> None:
        with self._lock, replacing(self._folder / "open.txt") as partial:
            self[name]
            partial.write_text(name, "utf-8")
            self.open_id = name

    def add(self, setup: Setup) -> str:
        name = new_id()
        self.put(name, ShotRecord(setup=setup, created=time.time()))
        return name

    def put(self, name: str, shot: ShotRecord) -> None:
        with self._lock:
            shot.write(self._folder / f"{name}.json")
            self.all = dict(sorted((self.all | {name: shot}).items(), key=lambda item: item[1].created))

    def update(self, name: str, /, **changes: str) -> None:
        """Of what has no history."""
        with self._lock:
            self.put(name, self[name].but(**changes))

    def change(self, name: str, edit: Callable[[Setup], Setup], gesture: object = None) -> None:
        with self._lock:
            shot, now = self[name], time.monotonic()
            if (setup := edit(shot.setup)) == shot.setup:
                return
            goes_on = gesture and self._gesture[0] == (name, gesture) and now - self._gesture[1] < GESTURE_SECONDS
            earlier = shot.earlier if goes_on else (*shot.earlier, shot.setup)[-HISTORY:]
            self.put(name, shot.but(setup=setup, earlier=earlier, later=()))
            self._gesture = (name, gesture), now

    def undo(self, name: str) -> None:
        with self._lock:
            shot, self._gesture = self[name], (None, 0)
            if shot.earlier:
                *earlier, setup = shot.earlier
                self.put(name, shot.but(setup=setup, earlier=tuple(earlier), later=(*shot.later, shot.setup)))

    def redo(self, name: str) -> None:
        with self._lock:
            shot, self._gesture = self[name], (None, 0)
            if shot.later:
                *later, setup = shot.later
                self.put(name, shot.but(setup=setup, earlier=(*shot.earlier, shot.setup), later=tuple(later)))

    def delete(self, name: str) -> None:
        """Its record stays under another ending, for `restore`."""
        with self._lock, writing(self._folder):
            self[name]
            others = {other: shot for other, shot in self.all.items() if other != name}
            if not others:
                raise MeshreelError("A project keeps at least one shot.")
            if self.open_id == name:
                self.open(next(reversed(others)))
            (self._folder / f"{name}.json").replace(self._folder / f"{name}.deleted")
            self.all = others

    def restore(self, name: str) -> None:
        with self._lock, writing(self._folder):
            for path in self._folder.glob("*.deleted"):
                if path.stem == name:
                    self.put(name, ShotRecord.model_validate_json(path.read_bytes()))
                    path.unlink()
            self.open(name)
