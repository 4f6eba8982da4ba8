"""What the studio's buttons do. Nothing here knows of the page."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import meshreel
from meshreel.apps.studio.runner import Runner, Task
from meshreel.apps.studio.workspace import Workspace, needs_look
from meshreel.config.options import FRAMES, LOOK, OUTPUT, SHOT, options_in
from meshreel.errors import MeshreelError
from meshreel.scene.shot import make_shot

# The preview is quick: small, and of this many frames at most.
PREVIEW_SIDE, PREVIEW_FRAMES = 256, 48
# A look's picture shows it from this many sides.
SIDES = 4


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
        """The first pose in clay, for the page to turn. The viewer would redraw a moving one without pause."""
        pose = self._scene(choices).pose(0)
        still = meshreel.scene_from_arrays(
            pose.vertices, pose.faces[pose.faces.any(1)] if pose.shown.any() else pose.all_faces
        )
        return meshreel.export(still, None, self.workspace.folder / "cache/scene.glb")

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

    def looks(self, choices: Choices, count: int, task: Task) -> str:
        """Each joins the task's, with its picture, as soon as it is made."""
        scene, options = self._scene(choices), choices.of(SHOT, LOOK)
        meshreel.make_candidates(scene, choices.prompt, count, **options)  # mistakes show before a model loads
        model = self.runner.model(choices.model, task)
        for look in meshreel.make_candidates(
            scene, choices.prompt, count, model=model, progress=task.progress, **options
        ):
            task.looks.append((self.workspace.add_look(look), look.picture(views=SIDES)))
        return "Pick a look, and press Render."

    def render(self, choices: Choices, look: str | None, task: Task) -> str:
        """With the picked look, or else with a new one."""
        workspace, scene, options = self.workspace, self._scene(choices), choices.of(SHOT, OUTPUT, LOOK, FRAMES)
        meshreel.Settings(**options)  # mistakes show before a look is made
        if look is None:
            self.looks(choices, 1, task)
            look = task.looks[0][0]
        saved, model = meshreel.load_look(workspace.folder / look), self.runner.model(choices.model, task)
        if needs_look(options):
            video = meshreel.render(scene, look=saved, model=model, progress=task.progress, **options)
        else:  # the take is for comparing with the look, and has its words and its model
            video = meshreel.render(scene, saved.prompt, model=model, progress=task.progress, **options)
        typed = ({"clip": choices.clip} if choices.clip else {}) | options
        typed |= {} if model.name == saved.provenance.model and needs_look(options) else {"model": choices.model}
        take = workspace.new_take(choices.scene, look, saved.prompt, typed)
        path = video.save(workspace.folder / take.video, watch=task.show)
        with suppress(MeshreelError):  # a long vertex cache has no GLB, and the take is no worse for that
            meshreel.export(scene, saved, path.with_suffix(".glb"))
        workspace.keep(take)
        return "Done. The take is below."

    def picture(self, look: str) -> Any:
        return meshreel.load_look(self.workspace.folder / look).picture(views=SIDES)

    def _scene(self, choices: Choices) -> meshreel.Scene:
        if choices.scene not in [name for _, name in self.workspace.scenes()]:
            raise MeshreelError("Drop a scene, or pick an example.")
        return self.workspace.open(choices.scene, choices.clip)
