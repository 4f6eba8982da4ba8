"""Peak memory as a clip grows longer, and one long render at 1080p. Each runs in a process of its own."""

import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

import meshreel
from benchmarks.report import print_table
from benchmarks.shots import PROMPT
from meshreel.scene.framing import aimed_camera

KEY_SIZE = (192, 108)


def _scene(frames: int) -> meshreel.Scene:
    """A walk, seen by a camera that circles and rises, so that no frame repeats another."""
    walk = meshreel.load_scene("example:walk")
    cameras = {"Spiral": lambda t: aimed_camera(np.array([0, 0.85, 0]), 1.5 * t, 0.1 + 0.02 * t, 5, 16 / 9)}
    return replace(walk, motion=lambda t: walk.motion(walk.clip_time(t)), duration=frames / 24, cameras=cameras)


def _render(look: Path, device: str | None, frames: int, size: str | None) -> dict[str, float]:
    started = time.perf_counter()
    meshreel.render(_scene(frames), look=look, device=device, size=size).save(look.with_suffix(".mp4"))
    return _usage(started, frames)


def _render_keys(folder: Path, count: int) -> dict[str, float]:
    """A key on every second frame, of clay."""
    scene = _scene(2 * count)
    keys = folder / f"{count}-keys"
    meshreel.preview(scene, size=KEY_SIZE, frames=range(0, 2 * count, 2)).save(keys)
    started = time.perf_counter()
    meshreel.render(scene, keys=keys).save(folder / "keys.mp4")
    return _usage(started, 2 * count)


def _usage(started: float, frames: int) -> dict[str, float]:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3  # Linux counts in kilobytes
    return {"peak MB": peak, "seconds a frame": (time.perf_counter() - started) / frames}


def _look(look: Path, model: str, device: str | None) -> None:
    meshreel.make_look(_scene(48), PROMPT, model=model, device=device).save(look)


def run(model: str, device: str | None) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        look, rows = Path(folder) / "a.look", {}
        for count in (100, 1000):
            rows[f"{count} keys"] = pool.submit(_render_keys, Path(folder), count).result()
        pool.submit(_look, look, model, device).result()
        for frames, size in ((48, None), (480, None), (720, "1920x1080")):
            rows[f"{frames} frames at {size or 'native size'}"] = pool.submit(
                _render, look, device, frames, size
            ).result()
            print(rows, flush=True)
    print_table({column: {name: row[column] for name, row in rows.items()} for column in next(iter(rows.values()))})
