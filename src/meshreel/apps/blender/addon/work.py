"""The add-on's two jobs. Undo replaces the scene while meshreel runs, so they find it again afterwards."""

import json
import tempfile
import time
from collections.abc import Generator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import bpy

from . import child, results
from .jobs import REDRAWING, Report, Steps
from .panel import DEFAULTS
from .recorders.blender import record_scene
from .recorders.blender_simulations import Playback, refill_caches
from .recorders.blender_switches import render_resolution, rendered_objects_shown
from .recorders.recording import INDEX, Limits, Recording, RefusalError


def render(scene: Any, program: str) -> Steps:
    options, first, render, identity = scene.meshreel, scene.frame_start, scene.render, scene.session_uid
    if scene.camera is None:
        raise RefusalError("The scene has no active camera.")
    if not (options.prompt.strip() or options.look):
        raise RefusalError("Write a prompt, or pick a look.")
    take, scale = _next_take(options), render.resolution_percentage / 100
    width, height = (
        int(render.resolution_x * scale * render.pixel_aspect_x / render.pixel_aspect_y),
        int(render.resolution_y * scale),
    )
    settings = {
        "prompt": options.prompt,
        "model": bpy.path.abspath(options.model.strip()),
        "look": bpy.path.abspath(options.look),
        "preset": options.quality,
        "seed": "" if options.look and not options.seed else options.seed,  # a look has its own
        "size": f"{width}x{height}",
        "background": "transparent" * options.transparent,
        "output": f"{take / 'new'}/",
    }
    with _scratch() as folder:
        project = yield from _record(folder, settings)
        said = yield from child.run([program, "render", project, f"--save-look={take / 'take.look'}"], folder)
    made = sorted((take / "new").glob("*.png"), key=lambda path: int(path.stem))
    frames = [path.replace(take / f"{first + index:04}.png") for index, path in enumerate(made)]
    (take / "new").rmdir()
    scene = _scene(identity)
    if (take / "take.look").exists() and not settings["look"]:
        scene.meshreel.latest_look = str(take / "take.look")
    results.add_strip(scene, frames, first)
    return f"{len(frames)} frames are in the sequencer, and in {take}\n{said}"


def apply_look(scene: Any, program: str) -> Steps:
    look = Path(bpy.path.abspath(scene.meshreel.look or scene.meshreel.latest_look))
    first, identity = scene.frame_start, scene.session_uid
    with _scratch() as folder:
        project = yield from _record(folder, {"look": str(look)})
        said = yield from child.run([program, "export", project, "-o", str(folder / "copy.glb")], folder)
        name = results.add_copy(_scene(identity), folder / "copy.glb", look.stem, first)
    return f"The copy is in the collection {name}. To see it, hide the originals and use Material Preview.\n{said}"


def _scene(identity: int) -> Any:
    for scene in bpy.data.scenes:
        if scene.session_uid == identity:
            return scene
    raise RefusalError("The scene was deleted meanwhile. Any frames are in the output folder.")


@contextmanager
def _scratch() -> Generator[Path, None, None]:
    with tempfile.TemporaryDirectory(prefix="meshreel-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def _next_take(options: Any) -> Path:
    """The first folder without finished frames: a cancelled take goes on, and no finished one is overwritten."""
    if not bpy.data.filepath and (not options.folder or options.folder.startswith("//")):
        raise RefusalError("Save the file first, or pick an output folder.")
    folder, number = Path(bpy.path.abspath(options.folder or "//meshreel")).expanduser().absolute(), 1
    while any((folder / f"take-{number:03}").glob("*.png")):
        number += 1
    return folder / f"take-{number:03}"


def _record(folder: Path, settings: dict[str, Any]) -> Steps:
    """Returns the path of a project file for the scene and the settings."""
    with rendered_objects_shown():
        yield from _reported(record_scene(Recording(folder, Limits(*DEFAULTS["limits"])), render_resolution))
        yield from _reported(refill_caches())
    # A JSON string is a TOML string too.
    lines = [f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in settings.items() if value != ""]
    (folder / "shot.toml").write_text("".join([f'scene = "{INDEX}"\n', *lines]), "utf-8")
    return str(folder / "shot.toml")


def _reported(frames: Playback) -> Generator[Report, None, None]:
    due = 0.0
    with closing(frames):
        for task, done, count in frames:
            if time.monotonic() > due:
                yield Report(f"{task}: {done} of {count}", done / count, reading=True)
                due = time.monotonic() + REDRAWING / 2
