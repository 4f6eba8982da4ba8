"""Processor time of a 1080p frame outside the networks, and the frame rate on one core and on all.

It uses only the public API, in a process of its own, so that it also measures another checkout as the peer.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import meshreel

SIZE = (1920, 1080)
SCENES = {"character in a set": 0, "500,000 triangles": 500_000}
CLAY_FRAMES, PEER_CLAY_FRAMES = 24, 4


def run(model: str, device: str | None, frames: int, peer: Path | None) -> None:
    from benchmarks.report import print_table
    from benchmarks.sets import character_in_set

    rows: dict[str, dict[str, float | None]] = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, triangles in SCENES.items():
            look = str(Path(folder, "a.look"))
            meshreel.make_look(character_in_set(triangles), "moss", model=model, device=device, preset="draft").save(
                look
            )
            job: dict[str, Any] = {"triangles": triangles, "look": look, "model": model, "device": device}
            job |= {"frames": frames, "clay": CLAY_FRAMES}
            one, every = _measured(job | {"cores": 1}), _measured(job)
            theirs = peer and _measured(job | {"cores": 1, "clay": PEER_CLAY_FRAMES}, peer)
            for kind in ("clay", "between keys"):
                rows[f"{name}: {kind}"] = {
                    "processor seconds": one[kind]["processor"],
                    "the peer's": theirs[kind]["processor"] if theirs else None,
                    "times less": theirs[kind]["processor"] / one[kind]["processor"] if theirs else None,
                    "frames a second, all cores": 1 / every[kind]["wall"],
                    "times one core's": one[kind]["wall"] / every[kind]["wall"],
                }
    print_table({column: {name: row[column] for name, row in rows.items()} for column in next(iter(rows.values()))})


def _measured(job: dict[str, Any], checkout: Path | None = None) -> dict[str, dict[str, float]]:
    root = Path(__file__).parents[1]
    paths = [(checkout or root) / "src", root, *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths)), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "benchmarks.frames", json.dumps(job)]
    return json.loads(subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout)


def _measure(job: dict[str, Any]) -> dict[str, dict[str, float]]:
    """Seconds for each frame. Planning, and making keyframes ready, count; drawing them does not."""
    from benchmarks.sets import character_in_set

    if "cores" in job:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: job["cores"]])
    scene, look = character_in_set(job["triangles"]), meshreel.load_look(job["look"])
    model = meshreel.load_model(job["model"], device=job["device"])
    options: dict[str, Any] = {"look": look, "model": model, "size": SIZE}
    if hasattr(meshreel.Settings, "light"):  # an older peer computes none
        options["light"] = "none"
    videos = {
        "clay": meshreel.preview(scene, size=SIZE, frames=range(job["clay"])),
        "between keys": meshreel.render(scene, frames=range(job["frames"]), **options),
    }
    _replay_networks(model, meshreel.render(scene, frames=0, **options))
    next(iter(meshreel.preview(scene, size=SIZE, frames=0)))
    result = {}
    for kind, video in videos.items():
        processor, wall = time.process_time(), time.perf_counter()
        count = sum(1 for _ in video)
        result[kind] = {
            "processor": (time.process_time() - processor) / count,
            "wall": (time.perf_counter() - wall) / count,
        }
    return result


def _replay_networks(model: Any, warm_up: Iterable[object]) -> None:
    """From now on, each network gives its first answer for pictures of that size again, in no time."""
    from meshreel.diffusion.sampling import Estimate

    for name in ("encode", "decode"):
        setattr(model, name, _replaying(getattr(model, name)))
    list(warm_up)
    model.predict = lambda latents, *_: Estimate(latents, latents)


def _replaying(function: Any) -> Any:
    answers: dict[Any, Any] = {}

    def replayed(batch: Any, **options: Any) -> Any:
        if batch.shape[1:] not in answers:
            answers[batch.shape[1:]] = function(batch[:1], **options)
        return answers[batch.shape[1:]].repeat(len(batch), 1, 1, 1)

    return replayed


if __name__ == "__main__":
    print(json.dumps(_measure(json.loads(sys.argv[1]))))
