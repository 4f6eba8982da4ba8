"""Each preset beside `thesis`, with one look, on orbits and on deforming shapes."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

import meshreel
from benchmarks.cases import SUBJECTS
from benchmarks.report import labelled, mean, print_table, save_sheet
from meshreel.diffusion.model import Model
from meshreel.diffusion.store import FeatureStore
from meshreel.evaluation.trial import Trial
from meshreel.progress import silent
from meshreel.runtime.render import Render

FRAMES = range(16)
# Doing nothing wins every measure of steadiness, so the static texture stands beside the presets.
STATIC = "static texture"
TAKES = {name: {"preset": name} for name in ("thesis", "high", "standard", "draft")}
TAKES |= {STATIC: {"method": "static-texture"}}
SHOTS = {
    "orbit": [("snowman", "giraffe in a desert"), ("vase", "green marble in snow"), ("crate", "gold at night")],
    "deformation": [("worm", "leopard in a forest"), ("pillar", "stone in the sky"), ("ball", "rust")],
}


def run(model: Model, folder: Path) -> None:
    ratios: dict[str, dict[str, list[Any]]] = {}
    strips: dict[str, list[Any]] = {name: [] for name in TAKES}
    for kind, shots in SHOTS.items():
        for subject, prompt in shots:
            scene = replace(SUBJECTS[subject](), duration=float(kind != "orbit"))
            look = meshreel.make_look(scene, prompt, model=model)
            trial, takes = (
                Trial(Render.of(scene, None, look, model, silent, {"frames": FRAMES, "light": "none"}), None),
                {},
            )
            for preset, changes in TAKES.items():
                model.features = FeatureStore(model.device)
                takes[preset] = take = trial.take(changes)
                strips[preset].append(take.frames[3])
                ours, theirs = (vars(t.metrics) for t in (take, takes["thesis"]))
                row = {
                    "times steadier": theirs["residual_uv_mse"] / ours["residual_uv_mse"]
                    if preset != STATIC
                    else np.inf,
                    "share of sharpness": ours["sharpness"] / theirs["sharpness"],
                    "share of change 10 apart": ours["residual_drift"] / theirs["residual_drift"],
                    "UV-MSE": ours["uv_mse"],
                    "distance from static": ours["static_distance"],
                    "times faster": takes["thesis"].frame_seconds / take.frame_seconds,
                }
                print(subject, preset, {name: round(value, 4) for name, value in row.items()}, flush=True)
                for column, value in row.items():
                    ratios.setdefault(column, {}).setdefault(f"{kind}, {preset}", []).append(value)
    means = {column: {name: mean(values) or 0 for name, values in rows.items()} for column, rows in ratios.items()}
    print_table(means)
    save_sheet([labelled(np.hstack(tiles), preset) for preset, tiles in strips.items()], folder / "presets.png")
    _plot(means, folder / "time-quality.png")


def _plot(means: dict[str, dict[str, float]], path: Path) -> None:
    """Flicker against time, both on logarithmic axes."""
    image = Image.new("RGB", (640, 380), "white")
    pen = ImageDraw.Draw(image)

    def place(time: float, flicker: float) -> tuple[float, float]:
        return 70 + 110 * np.log2(time * 8), 40 - 70 * np.log2(flicker)

    for power in range(5):
        share, label = 2.0**-power, f"1/{2**power}" if power else "1"
        x, y = place(share, share)
        pen.line([(70, y), (620, y)], "#e4e4e4")
        pen.text((62, y), label, "black", anchor="rm", font_size=12)
        if power < 4:
            pen.line([(x, 20), (x, 330)], "#e4e4e4")
            pen.text((x, 338), label, "black", anchor="mt", font_size=12)
    pen.text((345, 362), "time for the frames, as a share of thesis's", "black", anchor="mm", font_size=13)
    pen.text(
        (8, 4), "flicker, likewise (blue: orbits, orange: deformation; in brackets, sharpness)", "black", font_size=13
    )
    for name, faster in means["times faster"].items():
        if name.endswith(STATIC):  # it has no residual, and so no place on these axes
            continue
        (x, y), colour = (
            place(1 / faster, 1 / means["times steadier"][name]),
            "#1f5fbf" if "orbit" in name else "#c75b00",
        )
        pen.circle((x, y), 4, colour)
        pen.text(
            (x + 7, y) if "orbit" in name else (x, y - 6),
            f"{name.partition(', ')[2]} ({means['share of sharpness'][name]:.2f})",
            colour,
            anchor="lt" if "orbit" in name else "rb",
            font_size=12,
        )
    image.save(path)
