"""Painted keys. They belong to the view that they were painted for, and wait there while the shot shows another."""

import hashlib
import json
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import meshreel
from meshreel.apps.studio.fields import CLAY, SOURCE, keywords, mistakes
from meshreel.apps.studio.records import KeySet, Setup, View
from meshreel.apps.studio.scenes import Scenes, aspect_of, has_own_camera, is_plain_name
from meshreel.errors import MeshreelError
from meshreel.io.files import replacing, staging
from meshreel.io.images import read_image
from meshreel.io.keys import has_aspect

# The options that say what a frame shows.
FRAMING = tuple(name for name in CLAY if name != "light")
_BUT_SIZE = tuple(name for name in FRAMING if name != "size")


def current_keys(setup: Setup) -> KeySet:
    view = setup.only(FRAMING)
    return next((keys for keys in setup.keys if _shows(keys, view)), KeySet(view=view))


def measured_keys(scenes: Scenes, setup: Setup) -> KeySet:
    """The current keys, which then know if another size or duration changes their view."""
    shot = scenes.shot(setup.only(_BUT_SIZE))
    return current_keys(setup).but(camera_aspect=aspect_of(shot), has_own_camera=has_own_camera(setup, shot.scene))


def with_keys(setup: Setup, keys: KeySet) -> Setup:
    others = [each for each in setup.keys if not _shows(each, keys.view)]
    return setup.but(keys=tuple(each for each in (*others, keys) if each.paintings or each.suggested))


def _shows(keys: KeySet, view: View) -> bool:
    """Another size in the same aspect shows the same, as does another spelling of a number."""

    def framing(each: View) -> tuple[object, ...]:
        wrong = mistakes(each.options)
        settings = meshreel.Settings(**keywords({n: text for n, text in each.options.items() if n not in wrong}))
        aspect = settings.size[0] / settings.size[1] if settings.size else keys.camera_aspect
        duration = None if keys.has_own_camera else settings.duration
        return each.only(SOURCE), replace(settings, size=None, duration=duration), round(aspect, 2)

    return framing(keys.view) == framing(view)


class Paintings:
    """Each is kept as it came, under a hash of its file, and never changes."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def add(self, file: Path, aspect: float) -> str:
        width, height = read_image(str(file)).size
        if not has_aspect((width, height), aspect):
            raise MeshreelError(
                f"{file.name} is {width}x{height}, and the shot has another aspect, as in "
                f"{round(height * aspect)}x{height}. Paint on the whole of its guide."
            )
        data = file.read_bytes()
        name = hashlib.sha256(data).hexdigest()[:12] + file.suffix.lower()
        with replacing(self._folder / name) as partial:
            partial.write_bytes(data)
        return name

    def file(self, name: str) -> Path:
        if not (is_plain_name(name) and (self._folder / name).is_file()):
            raise MeshreelError("A key's painting is no longer in the project. Drop it again, or remove the key.")
        return self._folder / name

    def folder_of(self, paintings: Mapping[int, str]) -> Path:
        """For `--keys`. Each set has a folder of its own, so that a take's command stays true."""
        folder = self._folder / hashlib.sha256(json.dumps(sorted(paintings.items())).encode()).hexdigest()[:12]
        links = {f"{frame:05}{Path(name).suffix}": self.file(name) for frame, name in paintings.items()}
        if missing := [link for link in links if not (folder / link).exists()]:
            with staging(folder, folder) as aside:
                for link in missing:
                    try:
                        (aside / link).hardlink_to(links[link])
                    except OSError:  # exFAT and many shares have no links
                        shutil.copyfile(links[link], aside / link)
        return folder
