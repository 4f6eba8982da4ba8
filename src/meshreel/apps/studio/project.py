"""The project: one folder, with all that the studio knows. It is all still there after a restart."""

import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from meshreel.apps.studio.exports import Exports
from meshreel.apps.studio.keys import Paintings
from meshreel.apps.studio.looks import Looks
from meshreel.apps.studio.models import Models
from meshreel.apps.studio.records import Setup
from meshreel.apps.studio.scenes import Scenes
from meshreel.apps.studio.shots import Shots
from meshreel.apps.studio.takes import Takes
from meshreel.apps.studio.wording import in_page_words


class Project:
    def __init__(self, folder: Path, model_options: Mapping[str, Any]) -> None:
        self.folder = folder.resolve()
        self.cache = self.folder / "cache"
        self.bin = self.folder / "bin"
        self.models = Models(model_options)
        self.scenes = Scenes(self.folder)
        self.paintings = Paintings(self.folder / "keys")
        self.looks = Looks(self.folder / "looks")
        self.takes = Takes(self.folder / "takes")
        self.exports = Exports(self.folder / "exports")
        self.deleted_looks = Looks(self.bin / "looks")
        self.deleted_takes = Takes(self.bin / "takes")
        self.shots = Shots(self.folder / "shots", Setup(scene=self.scenes.names()[0]))
        self._counting = threading.Lock()
        self.revision = 0  # rises with each change, so that every tab can follow
        self.library_revision = 0
        self.exported: dict[str, str] | None = None  # the latest, for the page to announce

    def changed(self, *, library: bool = False) -> None:
        with self._counting:
            self.library_revision += int(library)
            self.revision += 1

    def plainly(self, message: object) -> str:
        return in_page_words(message, self.folder)
