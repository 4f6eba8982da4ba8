"""Time, network passes and peak memory of whole renders, beside diffusers' pipeline frame by frame, in one run."""

import platform
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import torch

import meshreel
from benchmarks.peer import config_for, frame_by_frame, load_pipeline, load_unet_model
from benchmarks.report import print_table
from benchmarks.shots import FRAMES, PROMPT, SHOTS
from meshreel.config.prompt import Prompt
from meshreel.diffusion.model import Model
from meshreel.diffusion.store import FeatureStore
from meshreel.scene.shot import make_shot


@dataclass(frozen=True)
class Cost:
    seconds: float
    network_seconds: float
    peak_bytes: int
    passes: int


def now(device: torch.device) -> float:
    if device.type != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter()


def watch(owner: Any, device: torch.device, work: Callable[[], object]) -> Cost:
    """`owner` is a Model or a pipeline. Memory is the GPU's on CUDA, and the process's elsewhere."""
    totals: Counter[str] = Counter()
    starts: list[float] = []
    vaes = filter(None, (owner.vae, getattr(owner, "small_vae", None)))
    networks = [owner.unet, owner.controlnet, *(part for vae in vaes for part in (vae.encoder, vae.decoder))]
    hooks = [owner.unet.conv_in.register_forward_hook(lambda _, __, output: totals.update(passes=len(output)))]
    for network in networks:
        hooks.append(network.register_forward_pre_hook(lambda *_: starts.append(now(device))))
        hooks.append(
            network.register_forward_hook(lambda *_: totals.update(ns=round(1e9 * (now(device) - starts.pop()))))
        )
    peak, done = 0, threading.Event()

    def sample_memory() -> None:
        nonlocal peak
        while not done.wait(0.02):
            peak = max(peak, psutil.Process().memory_info().rss)

    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
    threading.Thread(target=sample_memory, daemon=True).start()
    started = now(device)
    work()
    seconds = now(device) - started
    done.set()
    for hook in hooks:
        hook.remove()
    peak = torch.cuda.max_memory_allocated() if device.type == "cuda" else peak
    return Cost(seconds, totals["ns"] / 1e9, peak, totals["passes"])


def _ours(model: Model, shot: str, presets: Sequence[str], folder: Path) -> dict[str, tuple[Cost, Cost]]:
    """One look, of the first preset, serves them all."""
    (scene, options), path, costs = SHOTS[shot], folder / "a.look", {}
    options = {**options, "model": model, "preset": presets[0]}
    look = watch(model, model.device, lambda: meshreel.make_look(scene(), PROMPT, **options).save(path))
    for preset in presets:
        options["preset"] = preset
        model.features, video = (
            FeatureStore(model.device),
            meshreel.render(scene(), look=path, **options),
        )
        costs[f"{shot}, {preset}"] = look, watch(model, model.device, lambda video=video: video.save(folder / "a.mp4"))  # type: ignore[misc]
    return costs


def run(name: str, device: str | None, presets: Sequence[str], side: int | None, peer_frames: int) -> None:
    """`side` stands in for the model's native size. diffusers' frames all cost the same, so a few tell its time."""
    model, costs = load_unet_model(name, device), dict[str, tuple[Cost, Cost]]()
    model.is_large = False  # no forecast
    if side:
        model.unet.register_to_config(sample_size=side // model.vae_factor)
    target, dtype, side, prompt = model.device, model.dtype, model.native_size, Prompt(PROMPT, "", model.guidance, 1)
    steps = config_for(model, preset=presets[0]).step_count
    with tempfile.TemporaryDirectory() as folder:
        for shot in [*SHOTS][:1] * (target.type != "cpu") + [*SHOTS]:  # a GPU picks and loads its kernels on first use
            costs |= _ours(model, shot, presets, Path(folder))
        del model
        pipeline, orbit = load_pipeline(name, target, dtype), make_shot(SHOTS["orbit"][0](), size=(side, side))
        numbers = range(peer_frames)
        video = meshreel.Video(numbers, orbit.fps, lambda: frame_by_frame(pipeline, orbit, numbers, prompt, steps))
        for _ in range(1 + (target.type != "cpu")):
            peer = watch(pipeline, target, lambda: video.save(Path(folder) / "peer.mp4"))
    hardware = (
        torch.cuda.get_device_name(target)
        if target.type == "cuda"
        else f"{platform.machine()}, {torch.get_num_threads()} threads"
    )
    theirs = peer.seconds * FRAMES / peer_frames
    print(f"{name} at {side} px in {dtype} on {hardware}, torch {torch.__version__}.")
    print(f"diffusers: {theirs:.0f} s for {FRAMES} frames, from {peer_frames}; {peer.peak_bytes / 1e9:.2f} GB.")
    print(f"It takes {steps} steps, as {presets[0]} does.")
    columns: dict[str, Callable[[Cost, Cost], float]] = {
        "times faster, both stages": lambda look, frames: theirs / (look.seconds + frames.seconds),
        "times faster, saved look": lambda _, frames: theirs / frames.seconds,
        "share outside the networks": lambda a, b: (
            1 - (a.network_seconds + b.network_seconds) / (a.seconds + b.seconds)
        ),
        "passes, look": lambda look, _: look.passes,
        "passes, frames": lambda _, frames: frames.passes,
        "frames a second": lambda _, frames: FRAMES / frames.seconds,
        "peak GB": lambda look, frames: max(look.peak_bytes, frames.peak_bytes) / 1e9,
    }
    print_table({title: {row: value(*pair) for row, pair in costs.items()} for title, value in columns.items()})
