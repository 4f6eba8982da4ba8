"""Each stage's time, peak memory and network passes, beside diffusers' pipeline frame by frame.

Every row runs in a process of its own, so that its peak memory is its own. Loading the model is not timed.
"""

import multiprocessing
import platform
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import psutil
import torch

import meshreel
from benchmarks.peer import frame_by_frame, load_pipeline
from meshreel.diffusion.devices import choose_device, geometry_device
from meshreel.geometry.raster import rasterise
from meshreel.geometry.view import gather_corners, to_clip
from meshreel.jobs import stages
from meshreel.methods.features import SourceFeatures
from meshreel.methods.placement import automatic_sources
from meshreel.scene.framing import aimed_camera
from meshreel.scene.shapes import torus
from meshreel.scene.shot import make_shot

SCENE, CAMERA, PROMPT = "example:walk", "orbit", "tiger stripes in snow"


@dataclass(frozen=True)
class Trial:
    model: str
    device: str | None
    frames: int  # the last ones of the orbit, which lie between the first two source views
    steps: int
    look_steps: int
    views: int | None


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int
    counts: Counter[str]  # pictures through each network
    feature_seconds: float = 0.0


def now(device: torch.device) -> float:
    if device.type != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter()


def watch(networks: Any, work: Callable[[], object]) -> Cost:
    """`networks` is a Model or a pipeline. Memory is the GPU's on CUDA, and the process's elsewhere."""
    if networks.device.type != "cpu":
        work()  # a GPU picks and loads its kernels on first use
    counts: Counter[str] = Counter()
    parts = {"passes": networks.unet.conv_in, "encodes": networks.vae.encoder, "decodes": networks.vae.decoder}
    for name, part in parts.items():
        part.register_forward_hook(lambda _, __, output, name=name: counts.update({name: len(output)}))
    peak, done = 0, threading.Event()

    def sample_memory() -> None:
        nonlocal peak
        while not done.wait(0.02):
            peak = max(peak, psutil.Process().memory_info().rss)

    threading.Thread(target=sample_memory, daemon=True).start()
    started = now(networks.device)
    work()
    seconds = now(networks.device) - started
    done.set()
    return Cost(seconds, torch.cuda.max_memory_allocated() if networks.device.type == "cuda" else peak, counts)


def stage_one(trial: Trial, look: Path) -> Cost:
    model = meshreel.load_model(trial.model, device=trial.device)
    with mock.patch.object(stages, "automatic_sources", lambda shot: automatic_sources(shot)[: trial.views]):
        return watch(
            model,
            lambda: meshreel.make_look(SCENE, PROMPT, model=model, camera=CAMERA, steps=trial.look_steps).save(look),
        )


def stage_two(trial: Trial, look: Path) -> Cost:
    model, extract, extracting = meshreel.load_model(trial.model, device=trial.device), SourceFeatures.__call__, [0.0]

    def timed(*arguments: Any) -> Any:
        started = now(model.device)
        features = extract(*arguments)
        extracting.append(now(model.device) - started)
        return features

    def work() -> None:
        extracting.clear()
        meshreel.render(SCENE, look=look, model=model, camera=CAMERA, steps=trial.steps, frames=_numbers(trial)).save(
            look.with_suffix(".mp4")
        )

    with mock.patch.object(SourceFeatures, "__call__", timed):
        cost = watch(model, work)
    return Cost(cost.seconds, cost.peak_bytes, cost.counts, sum(extracting))


def peer(trial: Trial, look: Path) -> Cost:
    pipeline, appearance = load_pipeline(trial.model, choose_device(trial.device)), meshreel.load_look(look).appearance
    shot = make_shot(meshreel.load_scene(SCENE), CAMERA, size=appearance.source_size)
    video = meshreel.Video(
        _numbers(trial),
        shot.fps,
        lambda: frame_by_frame(pipeline, shot, _numbers(trial), appearance.guide, trial.steps),
    )
    return watch(pipeline, lambda: video.save(look.with_suffix(".mp4")))


def _numbers(trial: Trial) -> range:
    return range(make_shot(meshreel.load_scene(SCENE)).frame_count)[-trial.frames :]


def raster_seconds(triangles: int, device: torch.device) -> float:
    """A ring that fills a 512 px picture, from vertices to depth, faces and barycentrics. The median of five."""
    ring, camera = torus(1, 0.6, round(triangles**0.5) + 1), aimed_camera(np.zeros(3), 0.5, 0.9, 7)
    faces, times = torch.from_numpy(ring.faces).to(device), []
    for _ in range(5):
        started = now(device)
        points = torch.from_numpy(camera.to_camera_space(ring.vertices)).float().to(device)
        rasterise(gather_corners(to_clip(camera, points), faces), (512, 512), camera.near)
        times.append(now(device) - started)
    return sorted(times)[2]


def unet_seconds(trial: Trial, look: Path) -> float:
    """One picture through the U-Net alone, at the model's native size. The quicker of two."""
    model = meshreel.load_model(trial.model, device=trial.device)
    side, times = model.native_size // model.vae_factor, []
    latent = torch.randn(1, model.latent_channels, side, side).to(model.device, model.dtype)
    for _ in range(2):
        text, started = model.embed(PROMPT, "", 1), now(model.device)
        model.unet(latent, 500, text)
        times.append(now(model.device) - started)
    return min(times)


def run(trial: Trial) -> None:
    device = choose_device(trial.device)
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        look = Path(folder) / "benchmark.look"
        costs = []
        for row in (stage_one, stage_two, peer):
            costs.append(pool.submit(row, trial, look).result())
            print(f"{row.__name__}: {costs[-1]}", file=sys.stderr, flush=True)
        one, two, theirs = costs
        one_pass = pool.submit(unet_seconds, trial, look).result()
    hardware = (
        torch.cuda.get_device_name(device)
        if device.type == "cuda"
        else f"{platform.machine()}, {torch.get_num_threads()} threads"
    )
    print(f"{trial}\n{device}: {hardware}; torch {torch.__version__}\n")
    print("| | Seconds | Time against diffusers | Peak memory | Passes | Encodes | Decodes |\n" + "|---" * 7 + "|")
    for name, cost in {"Stage 1": one, "Stage 2": two, "diffusers": theirs}.items():
        share, gigabytes = cost.seconds / theirs.seconds, cost.peak_bytes / 1e9
        counts = " | ".join(str(cost.counts[key]) for key in ("passes", "encodes", "decodes"))
        print(f"| {name} | {cost.seconds:.1f} | {share:.2f} | {gigabytes:.2f} GB | {counts} |")
    further = (two.seconds - two.feature_seconds) / theirs.seconds
    print(f"\nEach further frame (stage 2 without its source features) takes {further:.2f} of one of diffusers'.")
    for triangles in (10_000, 100_000, 1_000_000):
        seconds = raster_seconds(triangles, geometry_device(device))
        print(f"{triangles:,} triangles at 512 px: {seconds * 1000:.0f} ms, {seconds / one_pass:.1%} of a U-Net pass.")
