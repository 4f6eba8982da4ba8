"""Steadiness and sharpness over an orbit, beside diffusers' pipeline frame by frame."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import meshreel
from benchmarks.peer import frame_by_frame, load_pipeline, load_unet_model
from meshreel.diffusion.families import THESIS_STEPS
from meshreel.evaluation.metrics import measure
from meshreel.scene.shot import make_shot
from meshreel.texturing.sheets import contact_sheet

# None of these was used in choosing a constant of the method.
PROMPTS = (
    "ice at night",
    "purple camouflage in a desert",
    "zebra",
    "moss in snow",
    "pink chrome",
    "blue brick in the sky",
)
SCENES = ("example:turntable", "example:walk")
PEER, OURS = "diffusers, frame by frame", "`standard`"
TAKES: dict[str, dict[str, Any]] = {
    "`thesis`, `--consistency 0`": {"preset": "thesis", "consistency": 0},
    "`thesis`": {"preset": "thesis"},
    OURS: {"preset": "standard"},
    "`standard`'s static texture": {"preset": "standard", "method": "static-texture"},
}


def run(name: str, device: str | None, frames: int, prompts: Sequence[str], sheet: Path) -> None:
    """Prompts take the scenes in turn, held in their first pose. The camera turns 3.75 degrees a frame."""
    model = load_unet_model(name, device)
    pipeline, numbers = load_pipeline(name, model.device), range(frames)
    scores: dict[str, list[tuple[float, ...]]] = {method: [] for method in (PEER, *TAKES)}
    tiles = []
    for seed, prompt in enumerate(prompts):
        scene = replace(meshreel.load_scene(SCENES[seed % len(SCENES)]), duration=0.0)
        looks = {
            preset: meshreel.make_look(scene, prompt, model=model, seed=seed, preset=preset)
            for preset in ("thesis", "standard")
        }
        published = looks["thesis"]
        shot = make_shot(scene, size=published.source_size)
        videos = {PEER: list(frame_by_frame(pipeline, shot, numbers, published.full_prompt, THESIS_STEPS, seed))}
        for method, options in TAKES.items():
            look = looks[options["preset"]]
            videos[method] = list(
                meshreel.render(scene, look=look, model=model, frames=numbers, light="none", **options)
            )
        for method, video in videos.items():
            metrics = measure(video, shot, published.atlas)
            scores[method].append((metrics.uv_mse or 0, metrics.sharpness or 0))
        tiles += [videos[method][index] for method in (PEER, OURS) for index in (0, 1, frames // 2, -1)]
        print(f"{prompt}: " + "; ".join(f"{m} {s[-1][0]:.5f}, {s[-1][1]:.3f}" for m, s in scores.items()), flush=True)
    sheet.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(contact_sheet(tiles, 8)).save(sheet)

    means = {method: np.mean(rows, axis=0) for method, rows in scores.items()}
    print("\n| | UV-MSE | Times steadier | Sharpness | Share of diffusers' |\n|---|---|---|---|---|")
    for method, (mse, sharpness) in means.items():
        times, share = means[PEER][0] / mse, sharpness / means[PEER][1]
        print(f"| {method} | {mse:.5f} | {times:.2f} | {sharpness:.3f} | {share:.2f} |")
    print(f"\nFrames are in {sheet}: diffusers on the left, `standard` on the right.")
