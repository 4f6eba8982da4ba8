"""The studio's folder: uploaded scenes, looks and takes. All of it is still there after a restart."""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import meshreel
from meshreel.config.methods import METHODS
from meshreel.errors import MeshreelError
from meshreel.io.files import replacing, writing
from meshreel.io.look_file import look_bytes
from meshreel.io.scenes.load import EXAMPLE, READERS
from meshreel.scene.examples import EXAMPLES

EXAMPLE_SCENES = [f"{EXAMPLE}{name}" for name in EXAMPLES]


@dataclass(frozen=True)
class Take:
    """Paths are within the workspace."""

    scene: str
    look: str
    prompt: str
    options: Mapping[str, str]  # by their Python names, as typed
    video: str


def needs_look(options: Mapping[str, Any]) -> bool:
    return METHODS[meshreel.Settings(method=options.get("method", meshreel.Settings.method)).method].needs_look


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        with writing(folder):
            for name in ("scenes", "looks", "takes", "cache"):
                (folder / name).mkdir(parents=True, exist_ok=True)
        self.open = lru_cache(2)(self._open)

    def scenes(self) -> list[tuple[str, str]]:
        """Labels and names, the latest upload first."""
        notes = sorted(self.folder.glob("scenes/*.txt"), key=lambda path: -path.stat().st_mtime)
        uploads = [f"scenes/{note.stem}/{note.read_text('utf-8')}" for note in notes]
        return [(Path(name).name, name) for name in uploads] + [(name, name) for name in EXAMPLE_SCENES]

    def add_scene(self, uploads: Sequence[str]) -> str:
        """Files that come together stay together: a scene with its buffers, its animations, or a whole sequence."""
        files, digest = sorted(map(Path, uploads), key=lambda path: path.name), hashlib.sha256()
        for file in files:
            with file.open("rb") as stream:
                digest.update(os.fsencode(file.name) + hashlib.file_digest(stream, "sha256").digest())
        folder = self.folder / "scenes" / digest.hexdigest()[:12]
        with writing(folder):
            folder.mkdir(exist_ok=True)
            for file in files:
                shutil.copyfile(file, folder / file.name)
            names = [file.name for file in files if file.suffix.lower() in READERS] or [files[0].name]
            patterns = {re.sub(r"\d+(?=\D*$)", "####", name) for name in names}
            if len(names) > 1 and len(patterns) == 1:
                names = list(patterns)
            # Of a character and its animations, the character is the largest.
            names.sort(key=lambda name: -(folder / name).stat().st_size if (folder / name).exists() else 0)
            try:
                self.open(name := f"scenes/{folder.name}/{names[0]}", None)
            except MeshreelError:
                shutil.rmtree(folder)
                raise
            folder.with_suffix(".txt").write_text(names[0], "utf-8")
        return name

    def clips(self, scene: str) -> list[str]:
        """Its own, and the files that came with it."""
        own = list(self.open(scene, None).clips)
        if scene in EXAMPLE_SCENES or not (path := self.folder / scene).exists():
            return own
        return own + sorted(
            file.name for file in path.parent.iterdir() if file != path and file.suffix.lower() in READERS
        )

    def _open(self, scene: str, clip: str | None) -> meshreel.Scene:
        try:
            return meshreel.load_scene(self._source(scene), clip=clip and self._clip(scene, clip), confined=True)
        except MeshreelError as error:  # the user knows the file by its own name
            raise MeshreelError(str(error).replace(f"{(self.folder / scene).parent}{os.sep}", "")) from error

    def _source(self, scene: str) -> str:
        return scene if scene in EXAMPLE_SCENES else str(self.folder / scene)

    def _clip(self, scene: str, clip: str) -> str:
        if clip not in self.clips(scene):
            raise MeshreelError(f"There is no clip {clip!r}.")
        return clip if clip in self.open(scene, None).clips else str((self.folder / scene).with_name(clip))

    def add_look(self, look: meshreel.Look) -> str:
        name = f"looks/{hashlib.sha256(look_bytes(look)).hexdigest()[:12]}.look"
        look.save(self.folder / name)
        return name

    def new_take(self, scene: str, look: str, prompt: str, options: Mapping[str, str]) -> Take:
        """The same choices give the same name, so a cancelled take goes on from where it stopped."""
        name = hashlib.sha256(json.dumps([scene, look, options], sort_keys=True).encode()).hexdigest()[:12]
        return Take(
            scene,
            look,
            prompt,
            options,
            f"takes/{name}{'.webm' if options.get('background') == 'transparent' else '.mp4'}",
        )

    def keep(self, take: Take) -> None:
        with replacing((self.folder / take.video).with_suffix(".json")) as partial:
            partial.write_text(json.dumps(asdict(take), indent=1))

    def takes(self) -> list[Take]:
        """The latest first. One whose video the user has deleted is gone."""
        notes = sorted(self.folder.glob("takes/*.json"), key=lambda path: -path.stat().st_mtime)
        takes = [Take(**json.loads(note.read_bytes())) for note in notes]
        return [take for take in takes if (self.folder / take.video).exists()]

    def command(self, take: Take) -> str:
        options: dict[str, Any] = {"look": self.folder / take.look, **take.options}
        prompt = []
        if not needs_look(options):
            del options["look"]
            prompt = [take.prompt]
        if "clip" in options and (beside := (self.folder / take.scene).with_name(Path(options["clip"]).name)).is_file():
            options["clip"] = beside
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        words = [
            "meshreel",
            "render",
            self._source(take.scene),
            *prompt,
            *flags,
            "-o",
            f"take{Path(take.video).suffix}",
        ]
        return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
