"""The project's scenes. Files that came together stay together in one folder, and can name nothing outside it."""

import hashlib
import os
import shutil
import threading
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import meshreel
from meshreel.apps.studio.fields import CLAY, keywords
from meshreel.apps.studio.notices import Notices
from meshreel.apps.studio.records import View
from meshreel.apps.studio.sorting import find_scenes, lent_clips
from meshreel.errors import MeshreelError
from meshreel.io.files import replacing, writing
from meshreel.io.inputs import shot_of
from meshreel.io.scenes.load import EXAMPLE
from meshreel.scene.examples import EXAMPLES
from meshreel.scene.framing import Stance
from meshreel.scene.shot import Shot

EXAMPLE_SCENES = [f"{EXAMPLE}{name}" for name in EXAMPLES]


class Scenes:
    """A scene's name is an example's, or its path within the project."""

    def __init__(self, project: Path) -> None:
        self._project = project
        self._folder = project / "scenes"
        self._reading = threading.RLock()
        self._open = lru_cache(3)(self._read)
        self._shot = lru_cache(8)(self._make_shot)
        self._lent = lru_cache(None)(lambda name: lent_clips(self._project / name, self.open(View(scene=name))))

    def names(self) -> list[str]:
        """The latest upload first. Beside each folder, a note lists those of its files that are scenes."""
        notes = sorted(self._folder.glob("*.txt"), key=lambda note: -note.stat().st_mtime)
        uploads = [
            f"scenes/{note.stem}/{file}"
            for note in notes
            for file in note.read_text("utf-8", "replace").splitlines()
            if is_plain_name(file) and is_plain_name(note.stem)
        ]
        return uploads + EXAMPLE_SCENES

    def add(self, files: Sequence[Path]) -> tuple[list[str], list[str]]:
        """Gives the names of the scenes among the files, and a note on each file that is of no use."""
        digest = hashlib.sha256()
        for file in sorted(files, key=lambda file: file.name):
            with file.open("rb") as stream:
                digest.update(os.fsencode(file.name) + hashlib.file_digest(stream, "sha256").digest())
        folder = self._folder / digest.hexdigest()[:12]
        note = folder.with_suffix(".txt")
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            for file in files:
                if not (folder / file.name).exists():
                    with replacing(folder / file.name) as partial:
                        shutil.copyfile(file, partial)
        try:
            found, notes = find_scenes(folder)
        except MeshreelError:
            if not note.exists():
                shutil.rmtree(folder)
            raise
        listed = note.read_text("utf-8", "replace").splitlines() if note.exists() else []
        with replacing(note) as partial:
            partial.write_text("\n".join(dict.fromkeys([*found, *listed])), "utf-8")
        return [f"scenes/{folder.name}/{file}" for file in found], notes

    def files(self, name: str) -> list[Path]:
        """All that came with it."""
        return [] if name in EXAMPLE_SCENES else sorted(filter(Path.is_file, Path(self.source(name)).parent.iterdir()))

    def source(self, name: str) -> str:
        """As the command line takes it."""
        if name not in self.names():
            raise MeshreelError("Its scene is no longer in the project. Drop it again, or pick another.")
        return name if name in EXAMPLE_SCENES else str(self._project / name)

    def lent_clips(self, name: str) -> dict[str, str]:
        """The labels of the clips in the files that came with it, by their values for `clip`."""
        with self._reading:
            return {} if self.source(name) in EXAMPLE_SCENES else self._lent(name)

    def clips(self, name: str) -> dict[str, str]:
        return {clip: clip for clip in self.open(View(scene=name)).clips} | self.lent_clips(name)

    def clip_source(self, name: str, clip: str) -> str:
        """As the command line takes it."""
        if clip in self.open(View(scene=name)).clips:
            return clip
        # A take of 0.4.0 or before names a file of several clips alone.
        if clip not in self.lent_clips(name) and clip not in [file.name for file in self.files(name)]:
            raise MeshreelError(f"There is no clip {clip!r}.")
        return f"{Path(self.source(name)).parent}{os.sep}{clip}"

    def open(self, view: View) -> meshreel.Scene:
        return self.open_with_notes(view)[0]

    def open_with_notes(self, view: View) -> tuple[meshreel.Scene, list[str]]:
        """The notes say what reading it has assumed or left out."""
        with self._reading:
            return self._open(view.scene, view.options.get("clip"), view.options.get("up"))

    def shot(self, view: View) -> Shot:
        """The sun has no bearing on it."""
        framing = view.only(tuple(name for name in CLAY if name != "light"))
        return self._shot(framing.model_dump_json())

    def _read(self, name: str, clip: str | None, up: str | None) -> tuple[meshreel.Scene, list[str]]:
        clip = clip and self.clip_source(name, clip)
        with Notices().listening() as notices:
            return meshreel.load_scene(self.source(name), clip=clip, up=up, confined=True), notices.all

    def _make_shot(self, text: str) -> Shot:
        view = View.model_validate_json(text)
        return shot_of(self.open(view), meshreel.Settings(**keywords(view.options)))


def aspect_of(shot: Shot) -> float:
    return shot.size[0] / shot.size[1] if shot.size else float(shot.camera(0).aspect)


def has_own_camera(view: View, scene: meshreel.Scene) -> bool:
    """The file's, and not one that meshreel places."""
    if camera := view.options.get("camera"):
        return camera in scene.cameras
    return bool(scene.cameras) and view.options.keys().isdisjoint(Stance._fields)


def is_plain_name(name: str) -> bool:
    """Of a file, with nothing in it that leads to another folder."""
    is_short = len(name.encode(errors="replace")) <= 255
    return is_short and name.strip(". ") != "" and Path(name).name == name and not set(name) & set("/\\\0\r\n")
