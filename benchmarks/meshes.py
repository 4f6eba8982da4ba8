"""Loading, previewing and unwrapping, as meshes grow. Each row runs in a process of its own."""

import multiprocessing
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import meshreel
from benchmarks.report import print_table
from meshreel.scene.scene import Scene
from meshreel.scene.shapes import torus


def run() -> None:
    rows = {}
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        for triangles in (10_000, 100_000, 1_000_000):
            path = Path(folder) / f"{triangles}.obj"
            pool.submit(_write, path, triangles).result()
            rows[f"{triangles:,} triangles"] = (
                pool.submit(_time, path).result() | pool.submit(_time_again, path).result()
            )
    print_table({column: {name: row[column] for name, row in rows.items()} for column in next(iter(rows.values()))})


def _write(path: Path, triangles: int) -> None:
    """A bumpy ring, as OBJ: the slowest format to read."""
    ring = torus(1, 0.5, round(triangles**0.5))
    with path.open("w") as file:
        np.savetxt(file, ring.vertices + 0.03 * np.sin(9 * ring.vertices[:, [1, 2, 0]]), "v %.6f %.6f %.6f")
        np.savetxt(file, ring.faces + 1, "f %d %d %d")


def _time(path: Path) -> dict[str, float]:
    """The first frame includes loading, and importing torch. Memory is the process's peak so far."""
    started = time.perf_counter()
    scene = meshreel.load_scene(path)
    loaded, frames = time.perf_counter(), (frame for frame in meshreel.preview(scene))
    next(frames)
    first = time.perf_counter()
    frames.close()  # or the next frames, which are made ahead, would count as unwrapping
    before = _peak_gigabytes()
    return {
        "load, s": loaded - started,
        "first frame, s": first - started,
        "GB to preview": before,
        "unwrap, s": _time_unwrap(scene, path.parent),
        "GB to unwrap": _peak_gigabytes(),
    }


def _time_again(path: Path) -> dict[str, float]:
    return {"unwrap in a later run, s": _time_unwrap(meshreel.load_scene(path), path.parent)}


def _time_unwrap(scene: Scene, cache: Path) -> float:
    os.environ["MESHREEL_CACHE"] = str(cache)
    started = time.perf_counter()
    from meshreel.geometry.atlas import unwrap

    unwrap([scene.pose(0)], 300)
    return time.perf_counter() - started


def _peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # Linux counts in kilobytes
