"""What the studio's buttons do. Nothing here knows of the page."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import meshreel
from meshreel.errors import MeshreelError
from meshreel.scene.shot import make_shot
from meshreel.settings import FRAMES, LOOK, OUTPUT, SHOT, options_in
from meshreel.studio.runner import Runner
from meshreel.studio.workspace import Take, Workspace

# The preview is quick: small, and of this many frames at most.
PREVIEW_SIDE, PREVIEW_FRAMES = 256, 48


@dataclass(frozen=True)
class Choices:
    """What the page's fields hold. `options` are those that differ from their defaults, as typed."""

    scene: str
    clip: str | None
    model: str
    prompt: str
    options: Mapping[str, str]

    def of(self, *groups: str) -> dict[str, Any]:
        return {name: value for name, value in self.options.items() if name in options_in(*groups)}


@dataclass(frozen=True)
class Actions:
    workspace: Workspace
    runner: Runner

    def solid(self, choices: Choices) -> Path:
        """The scene in clay, for the page to turn."""
        return meshreel.export(self._scene(choices), None, self.workspace.folder / "cache/scene.glb")

    def clay(self, choices: Choices) -> Path:
        scene, settings = self._scene(choices), meshreel.Settings(**choices.of(SHOT, OUTPUT))
        shot = make_shot(scene, settings.camera, settings.fps, settings.duration, settings.size)
        width, height = shot.size_for(PREVIEW_SIDE, 2)
        seconds = float(shot.frame_count / shot.fps)
        quick: dict[str, Any] = {"size": shot.size_near(PREVIEW_SIDE, 2, width / height)}
        if shot.frame_count > PREVIEW_FRAMES and (scene.fps or not scene.ends_on_frame):
            quick |= {"fps": max(0.01, PREVIEW_FRAMES / seconds)}
        return meshreel.preview(scene, **choices.of(SHOT, OUTPUT) | quick).save(
            self.workspace.folder / "cache/clay.mp4"
        )

    def looks(self, choices: Choices, count: int, found: list[tuple[str, Any]]) -> None:
        """Each joins `found` with its picture as soon as it is made."""
        scene, options = self._scene(choices), choices.of(SHOT, LOOK)
        options["progress"] = self.runner.progress
        meshreel.make_candidates(scene, choices.prompt, count, **options)  # mistakes show before a model loads
        for look in meshreel.make_candidates(
            scene, choices.prompt, count, model=self.runner.model(choices.model), **options
        ):
            found.append((self.workspace.add_look(look), look.picture(views=4)))

    def render(self, choices: Choices, look: str | None) -> Take:
        """With the picked look, or else with a new one."""
        workspace, runner, scene, found = self.workspace, self.runner, self._scene(choices), list[tuple[str, Any]]()
        if look is None:
            self.looks(choices, 1, found)
        look = look or found[0][0]
        saved, options = meshreel.load_look(workspace.folder / look), choices.of(SHOT, OUTPUT, LOOK, FRAMES)
        video = meshreel.render(
            scene, look=saved, model=runner.model(choices.model), progress=runner.progress, **options
        )
        typed = ({"clip": choices.clip} if choices.clip else {}) | options
        typed |= {} if runner.model(choices.model).name == saved.recipe.model else {"model": choices.model}
        take = workspace.new_take(choices.scene, look, saved.prompt, typed)
        path = video.save(workspace.folder / take.video, watch=runner.show)
        with suppress(MeshreelError):  # a long vertex cache has no GLB, and the take is no worse for that
            meshreel.export(scene, saved, path.with_suffix(".glb"))
        workspace.keep(take)
        return take

    def _scene(self, choices: Choices) -> meshreel.Scene:
        if choices.scene not in [name for _, name in self.workspace.scenes()]:
            raise MeshreelError("Drop a scene, or pick an example.")
        return self.workspace.open(choices.scene, choices.clip)
