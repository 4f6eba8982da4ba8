"""The library of looks. A look's id is a hash of its file."""

import hashlib
import time
from functools import lru_cache
from pathlib import Path

import meshreel
from meshreel.apps.studio.library import Library
from meshreel.apps.studio.records import LookRecord
from meshreel.errors import MeshreelError
from meshreel.io.files import replacing
from meshreel.io.look_file import look_bytes


class Looks(Library[LookRecord]):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder, LookRecord, (".look",), _salvage)
        self._load = lru_cache(4)(meshreel.load_look)

    def load(self, name: str) -> meshreel.Look:
        return self._load(self.file(name))

    def add(self, look: meshreel.Look, **facts: object) -> str:
        """A look that is there already keeps its name and its date."""
        data = look_bytes(look)
        name = hashlib.sha256(data).hexdigest()[:12]
        if name not in self:
            self.write(name, _record_of(look).but(created=time.time(), **facts))
            with replacing(self.folder / f"{name}.look") as partial:
                partial.write_bytes(data)
        return name


def _record_of(look: meshreel.Look) -> LookRecord:
    return LookRecord(prompt=look.prompt, seed=look.provenance.seed, made_by=look.provenance.model)


def _salvage(file: Path) -> LookRecord:
    """Up to 0.4.0 looks had no records."""
    try:
        return _record_of(meshreel.load_look(file))
    except MeshreelError:
        return LookRecord(is_damaged=True)
