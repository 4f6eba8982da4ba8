"""The add-on's jobs, as generators that do a little at each tick, so that Blender stays responsive."""

import json
import os
import subprocess
import sys
import tempfile
import textwrap
import time
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import bpy

from .recorders.blender import record_frames
from .recorders.recording import INDEX, Recording, RefusalError

NOT_FOUND = "meshreel was not found. Install it, and give its path in the add-on's preferences."
NO_WINDOW: dict[str, Any] = {"creationflags": 0x08000000} if sys.platform == "win32" else {}
WAIT = 0.1

# Yields what is going on, the share of it that is done, and the seconds to wait. Returns its last word.
Steps = Generator[tuple[str, float, float], None, str]


class Job:
    latest: ClassVar["Job | None"] = None

    def __init__(self, steps: Steps) -> None:
        self._steps: Steps | None = steps
        self.status, self.share, self.failed, Job.latest = "Starting", 0.0, False, self

    @staticmethod
    def running() -> bool:
        return bool(Job.latest and Job.latest._steps)

    @staticmethod
    def stop() -> None:
        if Job.latest and (steps := Job.latest._steps):
            Job.latest._steps, Job.latest.status = None, "Cancelled"
            steps.close()

    def step(self) -> float | None:
        """Seconds until the next step, or None at the end."""
        steps, self._steps = self._steps, None
        try:
            if steps:
                self.status, self.share, pause = next(steps)
                self._steps = steps
                return pause
        except StopIteration as end:
            self.status = end.value
        except (RefusalError, OSError, ReferenceError, RuntimeError) as error:
            self.status, self.failed = str(error), True
        return None

    def finish(self) -> None:
        while (pause := self.step()) is not None:
            time.sleep(pause)


def render(scene: Any, program: str) -> Steps:
    options, first, render = scene.meshreel, scene.frame_start, scene.render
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
        "model": bpy.path.abspath(options.model),
        "look": bpy.path.abspath(options.look),
        "preset": options.quality,
        "seed": options.seed,
        "size": f"{width}x{height}",
        "background": "transparent" * options.transparent,
        "output": f"{take / 'new'}/",
    }
    with _scratch() as folder:
        yield from _record(scene, folder, settings)
        yield from _run([program, "render", str(folder / "shot.toml"), f"--save-look={take / 'take.look'}"], folder)
    frames = sorted((take / "new").glob("*.png"), key=lambda path: int(path.stem))
    names = [path.replace(take / f"{first + index:04}.png").name for index, path in enumerate(frames)]
    (take / "new").rmdir()
    if (take / "take.look").exists() and not settings["look"]:
        scene.meshreel.latest_look = str(take / "take.look")
    _add_strip(scene, take, names, first)
    return f"{len(names)} frames are in the sequencer, and in {take}"


def apply_look(scene: Any, program: str) -> Steps:
    look, first = bpy.path.abspath(scene.meshreel.look or scene.meshreel.latest_look), scene.frame_start
    with _scratch() as folder:
        yield from _record(scene, folder, {"look": look})
        yield from _run([program, "export", str(folder / "shot.toml"), "-o", str(folder / "copy.glb")], folder)
        before = set(bpy.data.objects)
        with bpy.context.temp_override(**_window()):
            bpy.ops.import_scene.gltf(filepath=str(folder / "copy.glb"), import_pack_images=True)
    # The copy stands where the objects do, and must not get into the next render.
    collection = bpy.data.collections.new(f"meshreel {Path(look).stem}")
    collection.hide_render = True
    scene.collection.children.link(collection)
    for item in set(bpy.data.objects) - before:
        for home in item.users_collection:
            home.objects.unlink(item)
        collection.objects.link(item)
        for owner in filter(None, (item, getattr(item.data, "shape_keys", None))):
            _start_at(owner.animation_data, first)
    return f"The copy is in the collection {collection.name}"


def wrapped(text: str, pixels: int) -> list[str]:
    return textwrap.wrap(text, max(20, int(pixels / 8 / bpy.context.preferences.system.ui_scale)))


@contextmanager
def _scratch() -> Generator[Path, None, None]:
    with tempfile.TemporaryDirectory(prefix="meshreel-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def _next_take(options: Any) -> Path:
    """The first folder without finished frames: a cancelled take goes on, and no finished one is overwritten."""
    if not bpy.data.filepath and (not options.folder or options.folder.startswith("//")):
        raise RefusalError("Save the file first, or pick an output folder.")
    folder, number = Path(bpy.path.abspath(options.folder or "//meshreel")).absolute(), 1
    while any((folder / f"take-{number:03}").glob("*.png")):
        number += 1
    return folder / f"take-{number:03}"


def _record(scene: Any, folder: Path, settings: dict[str, Any]) -> Generator[tuple[str, float, float], None, None]:
    current, count, due = (scene.frame_current, scene.frame_subframe), scene.frame_end - scene.frame_start + 1, 0.0
    try:
        for done, _ in enumerate(record_frames(Recording(folder)), 1):
            if time.monotonic() > due:
                yield f"Reading the scene: {done} of {count}", done / count, 0.0
                due = time.monotonic() + WAIT
    finally:
        scene.frame_set(current[0], subframe=current[1])
    # A JSON string is a TOML string too.
    lines = [f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in settings.items() if value != ""]
    (folder / "shot.toml").write_text("".join([f'scene = "{INDEX}"\n', *lines]), "utf-8")


def _run(command: list[str], folder: Path) -> Generator[tuple[str, float, float], None, None]:
    environment = os.environ | {"MESHREEL_PROGRESS": "json", "PYTHONUTF8": "1"}
    with (folder / "log").open("wb") as log, (folder / "log").open("rb") as reader:
        try:
            child = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=log, env=environment, **NO_WINDOW
            )
        except OSError as error:
            raise RefusalError(NOT_FOUND) from error
        try:
            status, share, said, unread, ended = "Starting meshreel", 0.0, [""], b"", False
            while not ended:
                ended = child.poll() is not None
                *lines, unread = (unread + reader.read()).split(b"\n")
                for line in (line.decode(errors="replace").strip() for line in lines):
                    if line.startswith('{"task"'):
                        report = json.loads(line)
                        status, share = report["text"], report["done"] / max(1, report["total"])
                    elif line:
                        said.append(status := line)
                yield status, share, WAIT * (not ended)
        finally:
            child.kill()  # its finished frames are safe on disk
            child.wait()
    if child.returncode:
        start = max((index for index, line in enumerate(said) if line.startswith("meshreel: ")), default=len(said) - 1)
        raise RefusalError(
            " ".join(said[start:]).replace(f"{folder}{os.sep}", "")
            or f"meshreel stopped with status {child.returncode}."
        )


def _add_strip(scene: Any, folder: Path, names: list[str], first: int) -> None:
    editor = scene.sequence_editor or scene.sequence_editor_create()
    strips = editor.strips if hasattr(editor, "strips") else editor.sequences  # renamed in 4.4
    channel = max((strip.channel for strip in strips), default=0) + 1
    strip = strips.new_image(f"meshreel {folder.name}", str(folder / names[0]), channel, first)
    for name in names[1:]:
        strip.elements.append(name)


def _start_at(animation: Any, frame: int) -> None:
    """glTF counts from frame 0. The importer leaves each action in a muted track too, where it can be moved."""
    for track in animation.nla_tracks if animation else ():
        animation.action, track.mute = None, False
        for strip in track.strips:
            strip.extrapolation, strip.frame_start_ui = "HOLD", frame


def _window() -> dict[str, Any]:
    """A timer runs outside any window, and the importer needs one."""
    return dict(zip(["window"], bpy.context.window_manager.windows, strict=False))
