"""The four ablations of section 6.2 of the thesis, and the one of Generative Rendering's paper."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.cases import CASES
from benchmarks.report import labelled, mean, print_table, save_sheet
from benchmarks.suite import start_trial
from meshreel.config.presets import PRESETS, TexGenConfig
from meshreel.diffusion.model import Model
from meshreel.evaluation.likeness import Judge
from meshreel.geometry.fragments import render_texture
from meshreel.geometry.gbuffer import rasterise
from meshreel.geometry.kernels import CPU
from meshreel.geometry.tensors import alpha_of, dilate, to_bytes
from meshreel.geometry.texture import bind_pixels
from meshreel.texturing.look import Look
from meshreel.texturing.texgen_texture import TexGenTexture

NAMES, FRAMES = ("bear-sway-fur", "teapot-orbit-giraffe", "pillar-spiral-marble"), range(6)
GR = {"method": "generative-rendering"}
THESIS = PRESETS["thesis"]
WITHOUT = {
    None: THESIS,
    "sources": replace(THESIS, injection=replace(THESIS.injection, most_sources=0)),
    "surface noise": replace(THESIS, noise="independent"),
}
WRITES = {"quality-based writes": TexGenConfig(), "the first view wins": TexGenConfig(better=1e9)}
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
            options = {name: value for name, value in changes.items() if name != "without"}
            take = trial.take(options, WITHOUT[changes.get("without")])
            figures[key].append(take.figures())
            strips[key] += [take.frames[0], take.frames[1], take.frames[-1]]
        for name, texturing in WRITES.items():
            look = trial.render({}, replace(THESIS, texturing=texturing)).make_look()
            seams[name].append(seam_strength(look, texturing))
            side = model.native_size
            looks[name].append(look.picture()[:side, side : 4 * side])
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


def seam_strength(look: Look, config: TexGenConfig) -> float:
    """The texture's gradient where two views' writes meet, over its gradient elsewhere. 1 means no seam."""
    gbuffers = [rasterise(source, look.source_size) for source in look.sources]
    owners = TexGenTexture(gbuffers, look.atlas, config.better)
    for index, gbuffer in enumerate(gbuffers):
        colour = torch.rand(3, 1, 1, generator=torch.Generator().manual_seed(index))
        owners.write(index, colour.expand(3, *gbuffer.shape))
    textures, on, off = bind_pixels([look.texture], look.atlas.uvs, CPU), [], []
    for index, gbuffer in enumerate(gbuffers):
        inside = dilate(1 - alpha_of(gbuffer), 2)[0, :-1, :-1].numpy() == 0
        border, slope = (_slope(to_bytes(image)) for image in (owners.render(index), render_texture(gbuffer, textures)))
        on.append(slope[inside & (border > 20)])
        off.append(slope[inside & (border < 2)])
    return float(np.concatenate(on).mean() / np.concatenate(off).mean())


def _slope(pixels: np.ndarray) -> np.ndarray:
    image = pixels.astype(float)
    return np.hypot(np.diff(image, axis=0)[:, :-1], np.diff(image, axis=1)[:-1]).mean(2)
