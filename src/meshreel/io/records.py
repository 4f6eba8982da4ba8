"""The record of how an output was made, which its comment holds."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import av
from PIL import Image

from meshreel.config.options import DELIVERY, OUTPUT, SHOT, Settings
from meshreel.errors import MeshreelError
from meshreel.io.encoders import FORMATS, Codec
from meshreel.io.exr import exr_attributes
from meshreel.io.outputs import EXR
from meshreel.scene.shot import Shot


def shot_record(shot: Shot, settings: Mapping[str, str]) -> dict[str, object]:
    scene = {"scene": shot.scene.name, "clips": shot.scene.playing}
    return {"meshreel": version("meshreel"), **scene, "settings": {"fps": str(shot.fps), **settings}}


def settings_record(shot: Shot, settings: Settings) -> dict[str, object]:
    """For a render without a model."""
    return shot_record(shot, shot_settings(settings) | {"background": Path(settings.background).name})


def shot_settings(settings: Settings) -> dict[str, str]:
    """A file goes by its name alone."""
    return replace(settings, audio=settings.audio and Path(settings.audio).name).as_text((SHOT, OUTPUT, DELIVERY))


def read_record(path: Path) -> dict[str, Any] | None:
    """None for a file that meshreel did not write, or that is not there."""
    try:
        if isinstance(codec := FORMATS.get(path.suffix.lower()), Codec):
            with path.open("rb") as file, av.open(file, "r", format=codec.container) as container:
                tags: Mapping[Any, Any] = container.metadata
        elif path.suffix.lower() == EXR:
            tags = {"comment": exr_attributes(path)["comments"]}
        else:
            with Image.open(path, formats=("PNG", "GIF")) as image:
                tags = image.info
        record = json.loads({str(key).lower(): value for key, value in tags.items()}["comment"])
    except (OSError, KeyError, ValueError, RuntimeError, av.FFmpegError, Image.DecompressionBombError):
        return None
    return record if isinstance(record, dict) and {"meshreel", "settings"} <= record.keys() else None


def check_keeps_frames(path: Path, record: Mapping[str, Any], numbers: Sequence[int]) -> None:
    """A range may not replace other frames of the same render, as the jobs of a farm would with one video file."""
    old = read_record(path)
    if old is None or _without_range(old) != _without_range(record):
        return
    held = old["settings"].get("frames")
    if held is None or not all(number in numbers for number in Settings(frames=held).frames or ()):
        raise MeshreelError(
            f"Cannot write {path}: it holds {f'frames {held}' if held else 'all the frames'} of this render, "
            "which would be lost.\nGive each range a name of its own, or one folder for all, as in -o frames/."
        )


def _without_range(record: Mapping[str, Any]) -> dict[str, Any]:
    """Nor with what differs between the machines of a farm."""
    settings = record.get("settings", {})
    kept = {name: value for name, value in settings.items() if name not in ("frames", "device", "batch_size")}
    return {**record, "settings": kept}
