"""Passes and the lens against Cycles, and what they cost."""

import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import median
from typing import Any
from unittest.mock import patch

import numpy as np
import OpenEXR

import meshreel
from benchmarks.report import Row, labelled, print_table, save_sheet
from benchmarks.truth.delivery_facts import DELIVERY_FRAME, DELIVERY_SIZE, FIRST
from benchmarks.truth.reference import run_in_blender
from meshreel.animation import finishing
from meshreel.animation.finishing import Finisher
from meshreel.animation.painted import pipeline
from meshreel.apps.demo import KEYS, KEYS_SCENE, KEYS_SECONDS
from meshreel.config.finish import Finish, Lens
from meshreel.geometry.gbuffer import rasterise
from meshreel.scene.frame import NO_DEPTH, Channel, Frame
from meshreel.scene.shot import make_shot

LENSES = {"motion": Lens(f_stop=0), "defocus": Lens(shutter=0), "both": Lens()}
TIMED_SIZE, TIMED_FRAMES = (1280, 720), range(12, 18)
TIMED: dict[str, dict[str, Any]] = {
    "Plain": {},
    "Floats and all passes": {"passes": "all"},
    "--shutter 0.5": {"shutter": 0.5},
    "--f-stop 1.4": {"f_stop": 1.4},
}


def run(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    run_in_blender("delivery", "write_passes", folder)
    run_in_blender("delivery", "write_blurs", folder)
    print_table({"Against Cycles": pass_errors(folder)})
    print_table(blur_errors(folder))
    print_table(costs(folder))


def read_exr(path: Path) -> dict[str, Channel]:
    """From all its parts."""
    parts = OpenEXR.File(str(path), separate_channels=True).parts
    return {name: channel.pixels for part in parts for name, channel in part.channels.items()}


def our_passes(folder: Path) -> Mapping[str, Channel]:
    """Through a file, which stays as ours.exr."""
    scene = folder / "scene.blend"
    video = meshreel.preview(scene, size=DELIVERY_SIZE, first_frame=FIRST, frames=DELIVERY_FRAME, passes="all")
    return read_exr(video.save(folder / "ours.exr"))


def pass_errors(folder: Path) -> Row:
    ours = our_passes(folder)
    theirs = {name.removeprefix("ViewLayer."): plane for name, plane in read_exr(folder / "passes.exr").items()}
    shown = (theirs["Depth.Z"] < NO_DEPTH / 2) | (ours["Z"] < NO_DEPTH / 2)
    # Cycles' second vector points from the next frame to this one, with Y up.
    motion = np.hypot(ours["motion.X"] + theirs["Vector.Z"], ours["motion.Y"] - theirs["Vector.W"])
    uv = np.hypot(ours["uv.U"] - theirs["UV.U"], ours["uv.V"] - theirs["UV.V"])
    return {
        "Longest vector, px": float(np.hypot(theirs["Vector.Z"], theirs["Vector.W"])[shown].max()),
        "Vectors within 0.1 px, % of surface pixels": 100 * float((motion[shown] < 0.1).mean()),
        "Depth within 0.1%, %": 100 * float((np.abs(ours["Z"] / theirs["Depth.Z"] - 1)[shown] < 1e-3).mean()),
        "UVs within 0.001, %": 100 * float((uv[shown] < 1e-3).mean()),
    }


def blur_errors(folder: Path) -> dict[str, Row]:
    """Cycles' sharp picture goes through our lens, so that only the blur differs."""

    def picture(name: str) -> Frame:
        channels = read_exr(folder / f"{name}.exr")
        return Frame(np.dstack([channels[letter] for letter in "RGB"]))

    def decibels(first: Frame, second: Frame) -> float:
        return float(10 * np.log10(255**2 / np.square(first.pixels() - second.pixels().astype(float)).mean()))

    shot = make_shot(meshreel.load_scene(folder / "lens.blend"), size=DELIVERY_SIZE)
    gbuffer = rasterise(shot.viewpoint(DELIVERY_FRAME - FIRST), DELIVERY_SIZE)
    sharp = picture("sharp")
    columns: dict[str, Row] = {}
    strips = []
    for name, lens in LENSES.items():
        ours = Finisher(shot, Finish(lens=lens))(sharp.colour, gbuffer, None)
        theirs = picture(name)
        columns[name] = {"Our lens, dB": decibels(ours, theirs), "No blur, dB": decibels(sharp, theirs)}
        strips.append(np.hstack([labelled(ours.pixels(), f"{name}: ours"), labelled(theirs.pixels(), "Cycles")]))
    save_sheet(strips, folder / "lens.png")
    return columns


def costs(folder: Path) -> dict[str, Row]:
    """Processor time for a frame, writing aside: the median over frames, which are made in turns in one thread."""
    shot: dict[str, Any] = {"size": TIMED_SIZE, "duration": KEYS_SECONDS, "frames": TIMED_FRAMES}
    look = folder / "yard.look"
    if not look.exists():
        meshreel.make_look(KEYS_SCENE, keys=KEYS, duration=KEYS_SECONDS).save(look)
    columns: dict[str, Row] = {}
    sources: dict[str, dict[str, Any]] = {"Keys": {"keys": KEYS}, "A look from keys": {"look": look}}
    for title, source in sources.items():
        videos = {name: meshreel.render(KEYS_SCENE, **source, **shot, **extra) for name, extra in TIMED.items()}
        streams = {name: video.frames() if video.delivery.passes else iter(video) for name, video in videos.items()}
        with patch.object(finishing, "map_frames", _in_turn), patch.object(pipeline, "map_frames", _in_turn):
            rounds = [{name: _seconds(stream) for name, stream in streams.items()} for _ in TIMED_FRAMES]
        columns[title] = {f"{name}, ms": 1000 * median(each[name] for each in rounds[1:]) for name in TIMED}
    return columns


def _in_turn(work: Any, tasks: Any, size: object) -> Iterator[Any]:
    return map(work, tasks)


def _seconds(frames: Iterator[object]) -> float:
    started = time.process_time()
    next(frames)
    return time.process_time() - started
