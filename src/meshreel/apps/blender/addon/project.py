"""The scene and the panel's options, as a recording and a project file in a scratch folder."""

import json
import math
import time
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Any

import bpy

from .jobs import REDRAWING, Report
from .model_names import is_workflow
from .objects import GroupedRecording
from .options import DEFAULTS
from .recorders.blender import record_scene
from .recorders.blender_simulations import Playback, refill_caches
from .recorders.blender_switches import render_resolution, rendered_objects_shown
from .recorders.recording import INDEX, RefusalError


def shot_settings(scene: Any) -> dict[str, Any]:
    if scene.camera is None:
        raise RefusalError("The scene has no active camera.")
    render, options = scene.render, scene.meshreel
    scale = render.resolution_percentage / 100
    width = int(render.resolution_x * scale * render.pixel_aspect_x / render.pixel_aspect_y)
    return {
        "size": f"{width}x{int(render.resolution_y * scale)}",
        "first_frame": scene.frame_start,
        "light": _sun(options) if options.light == "sun" else options.light,
    }


def _sun(options: Any) -> str:
    colour = bytes(round(255 * channel) for channel in options.sun_colour).hex()
    return f"{math.degrees(options.sun_angle):.2f},{math.degrees(options.sun_height):.2f},{colour}"


def model_settings(options: Any, *, has_look: bool) -> dict[str, Any]:
    model = bpy.path.abspath(options.model.strip())
    if is_workflow(model):
        raise RefusalError(
            "A .blend cannot have a workflow run. Empty Model, and pick the workflow in the add-on's preferences."
        )
    return {
        "model": model,
        "preset": options.quality,
        "seed": "" if has_look and not options.seed else options.seed,  # a look has its own
    }


def object_settings(recording: GroupedRecording, look: str) -> dict[str, Any]:
    """`look` is the scene's."""
    if len(recording.words) > DEFAULTS["parts"]:
        raise RefusalError(
            f"The objects have {len(recording.words)} different words, over the limit of {DEFAULTS['parts']}."
        )
    looks = [f"{group}={path}" for group, path in recording.looks.items()]
    return {"look": [look, *looks] if look else looks, "part": list(recording.words.items())}


def record(folder: Path, worded: Any = None) -> Generator[Report, None, GroupedRecording]:
    recording = GroupedRecording(folder, worded)
    with rendered_objects_shown():
        yield from _reported(record_scene(recording, render_resolution))
        yield from _reported(refill_caches())
    return recording


def _reported(frames: Playback) -> Generator[Report, None, None]:
    due = 0.0
    with closing(frames):
        for task, done, count in frames:
            if time.monotonic() > due:
                yield Report(f"{task}: {done} of {count}", done / count, reading=True)
                due = time.monotonic() + REDRAWING / 2


def write_project(folder: Path, settings: dict[str, Any]) -> str:
    """All that comes from the .blend goes through this file, so meshreel trusts it no more than any project file."""
    given = {name: value for name, value in ({"scene": INDEX} | settings).items() if value not in ("", [])}
    # JSON's strings, numbers and arrays are TOML's too.
    lines = [f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in given.items()]
    (folder / "shot.toml").write_text("".join(lines), "utf-8")
    return str(folder / "shot.toml")
