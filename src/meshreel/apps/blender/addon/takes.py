"""The output folder: numbered takes, and repainted looks."""

import itertools
from pathlib import Path
from typing import Any

import bpy

from .recorders.recording import RefusalError


def frames_of(take: Path, file_format: str = "png") -> list[Path]:
    frames = (path for path in take.glob(f"*.{file_format}") if path.stem.isdecimal())
    return sorted(frames, key=lambda path: int(path.stem))


def latest_frame(scene: Any) -> Path | None:
    """The current frame in the latest take."""
    if not (take := scene.meshreel.latest_take):
        return None
    path = Path(bpy.path.abspath(take), f"{scene.frame_current:04}.png")
    return path if path.is_file() else None


def write_png(exr: Path) -> None:
    """Beside it, to watch and to paint on: an older sequencer reads no EXR with passes, and no brush paints on one."""
    image, settings = bpy.data.images.load(str(exr)), bpy.data.scenes.new("meshreel")
    try:
        settings.view_settings.view_transform = "Standard"
        settings.render.dither_intensity = 0
        settings.render.image_settings.color_mode = "RGBA"
        image.save_render(str(exr.with_suffix(".png")), scene=settings)
    finally:
        bpy.data.batch_remove([image, settings])


def next_take(options: Any) -> Path:
    """The first folder without finished frames: a cancelled take goes on, and no finished one is overwritten."""
    folder = _output(options)
    takes = (folder / f"take-{number:03}" for number in itertools.count(1))
    return next(take for take in takes if not (frames_of(take) or frames_of(take, "exr")))


def next_look(options: Any, name: str) -> Path:
    folder = _output(options) / "looks"
    paths = (folder / f"{bpy.path.clean_name(name)}-{number:03}.look" for number in itertools.count(1))
    return next(path for path in paths if not path.exists())


def stored(path: Path) -> str:
    """Relative if it lies in the file's folder, so that the two can move together."""
    home = Path(bpy.data.filepath).parent
    return f"//{path.relative_to(home).as_posix()}" if bpy.data.filepath and path.is_relative_to(home) else str(path)


def _output(options: Any) -> Path:
    if not bpy.data.filepath and (not options.folder or options.folder.startswith("//")):
        raise RefusalError("Save the file first, or pick an output folder.")
    return Path(bpy.path.abspath(options.folder or "//meshreel")).expanduser().absolute()
