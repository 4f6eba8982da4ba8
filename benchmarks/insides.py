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
from meshreel.animation.baselines import generative_rendering
from meshreel.animation.correspondence import surface_tokens
from meshreel.animation.feature_injection import FeatureInjection
from meshreel.animation.stage_two import StageTwo
from meshreel.diffusion.attention import Features, Recorder
from meshreel.diffusion.model import Model
from meshreel.diffusion.sampling import sample
from meshreel.evaluation.likeness import Judge
from meshreel.geometry.fragments import fragments_of
from meshreel.geometry.gbuffer import GBuffer
from meshreel.geometry.quality import view_quality
from meshreel.geometry.tensors import image_tensor, to_bytes
from meshreel.io.video import Pixels

SHOWN = range(0, FRAMES, 4)


class Inspector:
    """One case, with its look, opened up."""

    def __init__(self, stage: object) -> None:
        assert isinstance(stage, StageTwo)  # a closed model has no insides to show
        self.stage = stage
        self.size = stage.plan.canvas.size
        self.levels = stage.model.level_sizes(self.size)
        self.halfway = stage.steps[len(stage.steps) // 2]
        self.gbuffers = [stage.rasterise(number) for number in SHOWN]

    def features(self, numbers: Sequence[int]) -> Sequence[Features]:
        """Halfway through the schedule, with the pictures attending to each other."""
        stage, model = self.stage, self.stage.model
        gbuffers = [stage.rasterise(number) for number in numbers]
        conditioning, recorder = stage.conditioner(gbuffers), Recorder(len(numbers))
        steps = stage.steps[: self.halfway.number]
        latents = sample(stage.noise.of(numbers, gbuffers), steps, lambda z, step: model.predict(z, step, conditioning))
        model.predict(latents, self.halfway, conditioning, recorder)
        return recorder.features

    def static(self, gbuffer: GBuffer) -> Pixels:
        return to_bytes(image_tensor(self.stage.compositor.static(gbuffer), "cpu"))

    def tiles(self, tokens: Tensor) -> Pixels:  # [B, L, 3]
        width, height = next(size for size in self.levels if size[0] * size[1] == tokens.shape[1])
        grids = F.interpolate(tokens.mT.unflatten(2, (height, width)), self.size[::-1])
        return np.hstack([to_bytes(grid) for grid in grids])

    def layers(self) -> list[Pixels]:
        features = self.features(SHOWN)
        strips = [labelled(self.tiles(principal_colours(features, n)), f"layer {n}") for n in features[0]]
        return [labelled(np.hstack([self.static(gbuffer) for gbuffer in self.gbuffers]), "the shot"), *strips]

    def keyframes(self, seed: int) -> Pixels:
        """Three keyframes' features in the last layer, and beside them what the frames receive. Black is nothing."""
        keys = generative_rendering.choose_keyframes(FRAMES, seed, self.halfway)
        features, sources = self.features(keys), [self.stage.rasterise(key) for key in keys]
        colours, rendered = principal_colours(features, max(features[0])), []
        for gbuffer in self.gbuffers:
            maps = generative_rendering.feature_texture(surface_tokens(gbuffer, self.levels), sources, colours.device)
            index, weights = maps[colours.shape[1]]
            rendered.append((colours.flatten(0, 1)[index] * weights[..., None]).sum(1))
        left = labelled(self.tiles(colours), f"seed {seed}: keyframes {keys}")
        return np.hstack([left, labelled(self.tiles(torch.stack(rendered)), f"rendered to frames {list(SHOWN)}")])

    def quality(self) -> Pixels:
        samples = {gbuffer: fragments_of(gbuffer) for gbuffer in self.gbuffers}
        logs = {
            own: -(-view_quality(gbuffer, self.stage.noise.uvs, own.points)).clamp(min=1e-12).log()
            for gbuffer, own in samples.items()
        }
        every = torch.cat(list(logs.values()))[::7]
        low, high = every.quantile(every.new_tensor([0.02, 1]))
        greys = [own.resolve(((log - low) / (high - low))[:, None]) for own, log in logs.items()]
        return labelled(np.hstack([to_bytes(grey.expand(3, -1, -1)) for grey in greys]), "view quality: white is best")

    def picks(self) -> list[Pixels]:
        injection = FeatureInjection(self.stage)
        sources = [views.gbuffers[view] for views, view in injection.sources]
        columns = [[frame, *(sources[pick] for pick in injection.select(frame)[0])] for frame in self.gbuffers]
        blank = np.zeros((*self.size[::-1], 3), np.uint8)
        return [
            labelled(
                np.hstack([self.static(column[row]) if row < len(column) else blank for column in columns]),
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
        Inspector(start_trial(cases[name], model, judge).render({}).stage())
        for name in ("bear-orbit-tiger", "bear-zoom-leopard")
    )
    save_sheet(orbit.layers(), folder / "features.png")
    save_sheet([*map(orbit.keyframes, range(3)), zoom.keyframes(0)], folder / "keyframes.png")
    save_sheet([zoom.quality(), *zoom.picks(), *orbit.picks()], folder / "sources.png")
