"""Pictures of what goes on inside: figures 3.9, 4.2 to 4.4, 5.2 and 5.3 of the thesis."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.cases import CASES, FRAMES
from benchmarks.report import labelled, save_sheet
from benchmarks.suite import start_trial
from meshreel.diffusion.attention import Features, Recorder
from meshreel.diffusion.ddim import sample
from meshreel.diffusion.model import Model
from meshreel.geometry.images import to_bytes
from meshreel.geometry.quality import view_quality
from meshreel.geometry.view import View
from meshreel.jobs.evaluation.likeness import Judge
from meshreel.jobs.job import Job
from meshreel.jobs.video import Pixels
from meshreel.methods import generative_rendering
from meshreel.methods.correspondence import surface_tokens
from meshreel.methods.dressing import Wardrobe

SHOWN = range(0, FRAMES, 4)


class Inspector:
    """One case, with its look, opened up."""

    def __init__(self, model: Model, job: Job) -> None:
        self.model, self.job, self.steps = model, job, model.schedule(job.settings.steps or 15)
        renderer = job.renderer(job.looks)
        self.plan, self.prompter, self.static = renderer.plan, renderer.prompter, renderer.composer.static
        self.uvs = Wardrobe(job.shot.scene.objects, [job.look.appearance], self.plan.device).uvs
        self.sources = renderer.draw.sources
        self.views = [self.plan.view(number) for number in SHOWN]

    def features(self, views: Sequence[View]) -> Sequence[Features]:
        """Halfway through the schedule, with the pictures attending to each other."""
        model, conditioning, half = self.model, self.prompter(views), len(self.steps) // 2
        noise, recorder = self.plan.noises(views), Recorder(len(views))
        latents = sample(noise, self.steps[:half], lambda z, step: model.predict(z, step, conditioning))
        model.predict(latents, self.steps[half], conditioning, recorder)
        return recorder.features

    def tiles(self, tokens: Tensor) -> Pixels:  # [B, L, 3]
        width, height = next(size for size in self.plan.levels if size[0] * size[1] == tokens.shape[1])
        grids = F.interpolate(tokens.mT.unflatten(2, (height, width)), self.plan.size[::-1])
        return np.hstack([to_bytes(grid) for grid in grids])

    def layers(self) -> list[Pixels]:
        features = self.features(self.views)
        strips = [labelled(self.tiles(principal_colours(features, n)), f"layer {n}") for n in features[0]]
        return [labelled(np.hstack([to_bytes(self.static(v)) for v in self.views]), "the shot"), *strips]

    def keyframes(self, seed: int) -> Pixels:
        """Three keyframes' features in the last layer, and beside them what the frames receive. Black is nothing."""
        keys = generative_rendering.choose_keyframes(FRAMES, seed, self.steps[len(self.steps) // 2])
        views = [self.plan.view(key) for key in keys]
        features = self.features(views)
        colours, rendered = principal_colours(features, max(features[0])), []
        for view in self.views:
            maps = generative_rendering.feature_texture(surface_tokens(view, self.plan.levels), views, colours.device)
            index, weights = maps[colours.shape[1]]
            rendered.append((colours.flatten(0, 1)[index] * weights[..., None]).sum(1))
        left = labelled(self.tiles(colours), f"seed {seed}: keyframes {keys}")
        return np.hstack([left, labelled(self.tiles(torch.stack(rendered)), f"rendered to frames {list(SHOWN)}")])

    def quality(self) -> Pixels:
        logs = [-(-view_quality(v, self.uvs, v.fragments.points)).clamp(min=1e-12).log() for v in self.views]
        low, high = torch.cat(logs)[::7].quantile(logs[0].new_tensor([0.02, 1]))
        greys = [
            view.resolve(((log - low) / (high - low))[:, None]) for view, log in zip(self.views, logs, strict=True)
        ]
        return labelled(np.hstack([to_bytes(grey.expand(3, -1, -1)) for grey in greys]), "view quality: white is best")

    def picks(self) -> list[Pixels]:
        sources = self.sources
        picked = [[sources.views[pick] for pick in sources.guide(view).picks] for view in self.views]
        columns = [[view, *picks] for view, picks in zip(self.views, picked, strict=True)]
        blank = np.zeros((*self.plan.size[::-1], 3), np.uint8)
        return [
            labelled(
                np.hstack([to_bytes(self.static(c[row])) if row < len(c) else blank for c in columns]),
                "a picked source view" if row else "frame",
            )
            for row in range(max(map(len, columns)))
        ]


def principal_colours(features: Sequence[Features], layer: int) -> Tensor:  # [B, L, 3] in 0..1
    tokens = torch.stack([picture[layer].output[-1].transpose(0, 1).flatten(1) for picture in features]).float()
    tokens = tokens - tokens.mean((0, 1))
    scores = tokens @ torch.linalg.svd(tokens.flatten(0, 1), full_matrices=False).Vh[:3].T
    return (0.5 + scores / (4 * scores.std((0, 1)))).clamp(0, 1)


def run(model: Model, judge: Judge, folder: Path) -> None:
    cases = {case.name: case for case in CASES}
    orbit, zoom = (
        Inspector(model, start_trial(cases[name], model, judge).job)
        for name in ("bear-orbit-tiger", "bear-zoom-leopard")
    )
    save_sheet(orbit.layers(), folder / "features.png")
    save_sheet([*map(orbit.keyframes, range(3)), zoom.keyframes(0)], folder / "keyframes.png")
    save_sheet([zoom.quality(), *zoom.picks(), *orbit.picks()], folder / "sources.png")
