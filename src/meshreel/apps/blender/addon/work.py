"""The add-on's jobs. Undo replaces the scene while meshreel runs, so they find it again afterwards."""

import tempfile
from collections.abc import Generator, Iterable
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import bpy

from . import child, compositor, keys, objects, project, results, takes, windows
from .jobs import Report, Steps
from .preferences import program, workflow_flags
from .recorders.recording import RefusalError

NOTHING_TO_WORD = "--look covers every object"


def render(scene: Any) -> Steps:
    options, identity = scene.meshreel, scene.session_uid
    settings, command = project.shot_settings(scene), [program(), "render"]
    take, look, prompt = takes.next_take(options), bpy.path.abspath(options.look), options.prompt.strip()
    settings |= {
        "background": "transparent" if options.transparent else "",
        "passes": "all" if options.file_format == "exr" else "",
        "output": str(take / f"####.{options.file_format}"),
    }
    has_look = bool(look) or any(objects.value_of(item, "look") for item in objects.with_options(scene.objects))
    if is_generated := bool(prompt or has_look):
        settings |= project.model_settings(options, has_look=has_look) | {"prompt": prompt}
        command += workflow_flags()
    # In the take's folder, since a stopped render goes on only if its keys are where they were.
    notes = keys.write_keys(scene, take / "keys", strokes_only=is_generated)
    if takes.frames_of(take / "keys"):
        settings["keys"] = str(take / "keys")
    elif not is_generated:
        raise RefusalError("\n".join(["Write a prompt, pick a look, or paint a key.", *notes]))
    with _scratch() as folder:
        recording = yield from project.record(folder)
        if is_generated:
            settings |= project.object_settings(recording, look)
        if makes_look := is_generated and not look and recording.has_bare_meshes:
            command.append(f"--save-look={take / 'take.look'}")
        said = yield from _run_render(command, settings, folder)
    linear = takes.frames_of(take, "exr")
    for done, path in enumerate(linear):
        yield Report("Writing PNG copies", done / len(linear))
        takes.write_png(path)
    scene = _found(bpy.data.scenes, identity)
    if makes_look:
        scene.meshreel.latest_look = takes.stored(take / "take.look")
    return "\n".join([_add_take(scene, take, linear), *notes, said])


def _run_render(command: list[str], settings: dict[str, Any], folder: Path) -> Steps:
    """Words are for objects without a look. Only meshreel can tell whether there are any, and it says so at once."""
    try:
        return (yield from _run(command, settings, folder))
    except RefusalError as error:
        if NOTHING_TO_WORD not in str(error):
            raise
    return (yield from _run(command, settings | {"part": []}, folder))


def _add_take(scene: Any, take: Path, linear: list[Path]) -> str:
    frames = takes.frames_of(take)
    scene.meshreel.latest_take = takes.stored(take)
    results.add_strip(scene, frames, int(frames[0].stem))
    if linear:
        compositor.add_take(scene, linear)
    places = "the compositor, the sequencer" if linear else "the sequencer"
    return f"{len(frames)} frames are in {places}, and in {take}"


def paint_over_clay(scene: Any) -> Steps:
    frame, identity = scene.frame_current, scene.session_uid
    if not scene.frame_start <= frame <= scene.frame_end:
        raise RefusalError(f"Frame {frame} is outside the frame range.")
    settings, command = project.shot_settings(scene) | {"frames": frame}, [program(), "preview"]
    with _scratch() as folder:
        yield from project.record(folder)
        yield from _run([*command, f"--output={folder / 'clay'}/"], settings, folder)
        (clay,) = takes.frames_of(folder / "clay")
        return _paint(_found(bpy.data.scenes, identity), frame, clay)


def paint_over_take(scene: Any) -> Steps:
    if not (picture := takes.latest_frame(scene)):
        raise RefusalError(f"The latest take has no frame {scene.frame_current}.")
    yield from ()  # a job of no steps, so that it reports as the others do
    return _paint(scene, scene.frame_current, picture)


def _paint(scene: Any, frame: int, picture: Path) -> str:
    """A key that is there already is opened as it is."""
    key = keys.key_at(scene, frame) or keys.add_key(scene, frame, picture)
    windows.show_painting(key.painting)
    return f"Paint frame {frame} in the Image Editor, then press Render."


def repaint(scene: Any, item: Any) -> Steps:
    """Its words are painted into a copy of the look that it has, which becomes its own."""
    options, identity, giver = scene.meshreel, item.session_uid, objects.giver_of(item, "look")
    look = objects.value_of(giver, "look") if giver else bpy.path.abspath(options.look)
    words, path = objects.value_of(item, "words"), takes.next_look(options, item.name)
    settings = project.shot_settings(scene) | project.model_settings(options, has_look=True)
    command = [program(), "look", f"--look={Path(look).absolute()}", f"--output={path}", *workflow_flags()]
    with _scratch() as folder:
        recording = yield from project.record(folder, worded=item)
        if not recording.words:
            raise RefusalError(f"Nothing that renders takes its words from {item.name!r}.")
        settings["part"] = list(recording.words.items())
        said = yield from _run(command, settings, folder)
    item = _found(bpy.data.objects, identity)
    item.meshreel.look = takes.stored(path)
    return f"{item.name} now has the look {path.name}, painted as {words!r}. Press Render.\n{said}"


def apply_look(scene: Any) -> Steps:
    look = bpy.path.abspath(scene.meshreel.look or scene.meshreel.latest_look)
    first, identity, command = scene.frame_start, scene.session_uid, [program(), "export"]
    with _scratch() as folder:
        recording = yield from project.record(folder)
        settings = project.object_settings(recording, look)
        said = yield from _run([*command, f"--output={folder / 'copy.glb'}"], settings, folder)
        name = results.add_copy(_found(bpy.data.scenes, identity), folder / "copy.glb", Path(look).stem, first)
    return f"The copy is in the collection {name}. To see it, hide the originals and use Material Preview.\n{said}"


def _run(command: list[str], settings: dict[str, Any], folder: Path) -> Steps:
    return child.run([*command, project.write_project(folder, settings)], folder)


def _found(blocks: Iterable[Any], identity: int) -> Any:
    for block in blocks:
        if block.session_uid == identity:
            return block
    raise RefusalError("What this was for has been deleted meanwhile. Any result is in the output folder.")


@contextmanager
def _scratch() -> Generator[Path, None, None]:
    with tempfile.TemporaryDirectory(prefix="meshreel-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)
