"""The four ablations of section 6.2 of the thesis, and the one of Generative Rendering's paper.

Parts that users cannot turn off are patched out here, so that the product needs no switch for them.
"""

import itertools
from collections import defaultdict
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch

from benchmarks.cases import CASES
from benchmarks.report import labelled, mean, print_table, save_sheet
from benchmarks.suite import start_trial
from meshreel.diffusion.model import Model
from meshreel.geometry.images import dilate, to_bytes
from meshreel.geometry.noise import screen_noise
from meshreel.geometry.view import see
from meshreel.jobs.evaluation.likeness import Judge
from meshreel.jobs.passes import CPU
from meshreel.methods import canvas, sources
from meshreel.methods.appearance import Appearance
from meshreel.methods.dressing import Wardrobe
from meshreel.methods.plan import Plan

NAMES, FRAMES = ("bear-sway-fur", "teapot-orbit-giraffe", "pillar-spiral-marble"), range(6)
GR = {"method": "generative-rendering"}
TABLES: dict[str, dict[str, dict[str, Any]]] = {
    "components": {
        "per-frame": {"method": "per-frame"},
        "texture-driven noise": {"without": "sources"},
        "and cross-image attention": {"consistency": 0},
        "and feature textures": {},
    },
    "skipped": {"T' = 0": {"denoise": 1}, "T' = 0.4": {}, "T' = 0.7": {"denoise": 0.3}},
    "alpha": {"0": {"consistency": 0}, "0.3": {"consistency": 0.3}, "0.7": {}, "1": {"consistency": 1}},
    "generative-rendering": {
        "without UV noise": GR | {"without": "surface noise"},
        "without post-attention injection": GR | {"consistency": 0},
        "whole": GR,
    },
}


def run(model: Model, judge: Judge, folder: Path) -> None:
    figures: dict[str, list[dict[str, Any]]] = defaultdict(list)
    strips, seams, looks = (defaultdict[str, list[Any]](list) for _ in range(3))
    variants = {str(changes): changes for table in TABLES.values() for changes in table.values()}
    for case in (case for case in CASES if case.name in NAMES):
        trial = start_trial(case, model, judge, frames=FRAMES)
        for key, changes in variants.items():
            with _without(changes.get("without"), model):
                take = trial.take({name: value for name, value in changes.items() if name != "without"})
            figures[key].append(take.figures())
            strips[key] += [take.frames[0], take.frames[1], take.frames[-1]]
        for name, better in (("quality-based writes", canvas.BETTER), ("the first view wins", 1e9)):
            with mock.patch.object(canvas, "BETTER", better):
                job = (trial if better < 2 else start_trial(case, model, judge)).job
                seams[name].append(seam_strength(job.look.appearance, model))
            side = model.native_size
            looks[name].append(job.look.picture()[:side, side : 4 * side])
    for title, table in TABLES.items():
        print(f"\n{title}")
        print_table(
            {
                metric: {name: mean([row[metric] for row in figures[str(changes)]]) for name, changes in table.items()}
                for metric in ("uv_mse", "sharpness", "static_distance")
            }
        )
        rows = [labelled(np.hstack(strips[str(changes)]), f"{title}: {name}") for name, changes in table.items()]
        save_sheet(rows, folder / f"{title}.png")
    print_table({"seam strength": {name: mean(values) for name, values in seams.items()}})
    save_sheet([labelled(np.hstack(tiles), name) for name, tiles in looks.items()], folder / "writes.png")


def _without(part: str | None, model: Model) -> Any:
    if part == "sources":
        return mock.patch.object(sources, "pick_sources", return_value=())
    if part == "surface noise":
        fresh, count = partial(screen_noise, channels=model.latent_channels, device=model.device), itertools.count()
        return mock.patch.object(Plan, "noise", lambda plan, *_: fresh(str(next(count)), plan.levels[0]))
    return nullcontext()


def seam_strength(appearance: Appearance, model: Model) -> float:
    """The texture's gradient where two views' writes meet, over its gradient elsewhere. 1 means no seam."""
    views = [see(source, appearance.source_size, CPU) for source in appearance.sources]
    owners = canvas.Canvas(appearance.sources, views, appearance.atlas, model.level_sizes(appearance.source_size)[0])
    for index, view in enumerate(views):
        colour = torch.rand(3, 1, 1, generator=torch.Generator().manual_seed(index))
        owners.write(index, colour.expand(3, *view.alpha.shape[1:]))
    dressing, on, off = Wardrobe(appearance.objects, [appearance], CPU), [], []
    for index, view in enumerate(views):
        inside = dilate(1 - view.alpha, 2)[0, :-1, :-1].numpy() == 0
        border, slope = (_slope(to_bytes(image)) for image in (owners.render(index), dressing.paint(view)))
        on.append(slope[inside & (border > 20)])
        off.append(slope[inside & (border < 2)])
    return float(np.concatenate(on).mean() / np.concatenate(off).mean())


def _slope(pixels: np.ndarray) -> np.ndarray:
    image = pixels.astype(float)
    return np.hypot(np.diff(image, axis=0)[:, :-1], np.diff(image, axis=1)[:-1]).mean(2)
