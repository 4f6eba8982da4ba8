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

from PIL import Image

import meshreel

SIZE = (1920, 1080)
SCENES = {"character in a set": 0, "500,000 triangles": 500_000}
CLAY_FRAMES, PEER_CLAY_FRAMES = 24, 4
UNLIT, SUN, PAINTED = "between keys", "-40,35", (0, 12, 24, 36, 47)


def run(model: str, device: str | None, frames: int, peer: Path | None) -> None:
    from benchmarks.report import print_table

    rows: dict[str, dict[str, float | None]] = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, triangles in SCENES.items():
            # Each checkout makes its own look, in its own format.
            job: dict[str, Any] = {"triangles": triangles, "model": model, "device": device, "frames": frames}
            ours = job | {"folder": f"{folder}/{triangles}"}
            one, every = _measured(ours | {"cores": 1}), _measured(ours)
            theirs = peer and _measured(
                job | {"folder": f"{folder}/peer {triangles}", "cores": 1, "is_peer": True}, peer
            )
            for kind, times in one.items():
                # The peer has neither light nor painted keys, so its unlit frame stands for those.
                other = theirs[kind if kind in theirs else UNLIT]["processor"] if theirs else None
                rows[f"{name}: {kind}"] = {
                    "processor seconds": times["processor"],
                    "the peer's": other,
                    "times less": other and other / times["processor"],
                    "frames a second, all cores": 1 / every[kind]["wall"],
                    "times one core's": times["wall"] / every[kind]["wall"],
                }
    print_table({column: {name: row[column] for name, row in rows.items()} for column in next(iter(rows.values()))})


def _measured(job: dict[str, Any], checkout: Path | None = None) -> dict[str, dict[str, float]]:
    root = Path(__file__).parents[1]
    paths = [(checkout or root) / "src", root, *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths)), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "benchmarks.frames", json.dumps(job)]
    return json.loads(subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout)


def _measure(job: dict[str, Any]) -> dict[str, dict[str, float]]:
    """Seconds for each frame. Planning, fitting light and making keyframes ready count; drawing them does not."""
    from benchmarks.sets import character_in_set

    if "cores" in job:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: job["cores"]])
    scene, folder, is_peer = character_in_set(job["triangles"]), Path(job["folder"]), "is_peer" in job
    model = meshreel.load_model(job["model"], device=job["device"])
    if not folder.exists():
        folder.mkdir()
        meshreel.make_look(scene, "moss", model=model, preset="draft").save(folder / "a.look")
    options: dict[str, Any] = {"look": meshreel.load_look(folder / "a.look"), "model": model, "size": SIZE}
    unlit: dict[str, Any] = {} if is_peer else {"light": "none"}
    videos = {
        "clay": meshreel.preview(scene, size=SIZE, frames=range(PEER_CLAY_FRAMES if is_peer else CLAY_FRAMES)),
        UNLIT: meshreel.render(scene, frames=range(job["frames"]), **options, **unlit),
    }
    if not is_peer:
        videos["between keys, lit"] = meshreel.render(scene, frames=range(job["frames"]), light=SUN, **options)
        keys = _painted_keys(scene, folder / "keys")
        videos["between painted keys, lit"] = meshreel.render(scene, keys=keys, device=job["device"])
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


def _painted_keys(scene: Any, folder: Path) -> Path:
    """Lit clay stands in for paintings."""
    if not folder.exists():
        folder.mkdir()
        for number in PAINTED:
            (pixels,) = meshreel.preview(scene, size=SIZE, light=SUN, frames=number)
            Image.fromarray(pixels).save(folder / f"{number:05}.png")
    return folder


def _replay_networks(model: Any, warm_up: Iterable[object]) -> None:
    """From now on, each network gives its first answer for pictures of that size again, in no time."""
    estimates = []
    predict = model.predict

    def recorded(*arguments: Any, **options: Any) -> Any:
        estimates.append(predict(*arguments, **options))
        return estimates[-1]

    model.predict = recorded
    for name in ("encode", "decode"):
        setattr(model, name, _replaying(getattr(model, name)))
    list(warm_up)
    model.predict = lambda latents, *_, **__: type(estimates[0])(latents, latents)


def _replaying(function: Any) -> Any:
    answers: dict[Any, Any] = {}

    def replayed(batch: Any, **options: Any) -> Any:
        if batch.shape[1:] not in answers:
            answers[batch.shape[1:]] = function(batch[:1], **options)
        return answers[batch.shape[1:]].repeat(len(batch), 1, 1, 1)

    return replayed


if __name__ == "__main__":
    print(json.dumps(_measure(json.loads(sys.argv[1]))))
