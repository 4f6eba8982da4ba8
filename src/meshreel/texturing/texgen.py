"""Stage 1 as published: TexGen with quality-based writes (section 5.2 of the thesis)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from meshreel.config.presets import TexGenConfig
from meshreel.diffusion.attention import Injector, Recorder
from meshreel.diffusion.sampling import Estimate, Step, from_clean, joined, sample
from meshreel.texturing.conditioning import Conditioner
from meshreel.texturing.look import Look, Trajectory
from meshreel.texturing.painting import Layout, Painter
from meshreel.texturing.texgen_texture import TexGenTexture, unseen_cells


def paint_texgen(painter: Painter, layout: Layout, config: TexGenConfig) -> Look:
    model, steps = painter.denoiser, painter.steps
    gbuffers = painter.rasterise(layout.sources)
    views = range(len(gbuffers))
    texture = TexGenTexture(gbuffers, layout.atlas, config.better)
    grid = model.level_sizes(painter.size)[0]
    unseen = [unseen_cells(gbuffers[view], gbuffers[:view], grid, config.better).to(model.device) for view in views]
    conditioning = Conditioner(model, layout.prompt, layout.face_regions)(gbuffers)
    noise = painter.screen_noise(views)
    history: list[Estimate] = []

    def report(step_number: int, view: int) -> None:
        painter.progress("Look", step_number * len(views) + view, len(steps) * len(views))

    def encode(chosen: Sequence[int]) -> Tensor:
        return model.encode(torch.stack([texture.render(view) for view in chosen]).to(model.device))

    def sweep(latents: Tensor, step: Step) -> tuple[Tensor, Estimate]:
        """Paint view after view. Returns the latents as the texture changed them, and the first view's estimate."""
        latents = latents.clone()
        recorder = Recorder()
        first = model.predict(latents[:1], step, conditioning[:1], recorder)
        texture.write(0, model.decode(first.clean)[0])
        injector = Injector({0: recorder.features[0]}, [(0,)])
        for view in views[1:]:
            report(step.number, view)
            one = slice(view, view + 1)
            # The view keeps its own noise, as DDIM does. New noise at each step would average its detail away.
            known = Estimate(encode([view]), (history[-1].noise if history else noise(""))[one]).at(step.alpha)
            latents[one] = torch.where(unseen[view], latents[one], known)
            texture.write(view, model.decode(model.predict(latents[one], step, conditioning[one], injector).clean)[0])
        return latents, first

    def estimate(latents: Tensor, step: Step) -> Estimate:
        """(1 - p) times the model's own estimate and p times the texture's. Whichever has no weight is not computed."""
        latents, first = sweep(latents, step)
        p = step.number / (len(steps) - 1) if len(steps) > 1 else 1.0
        terms = []
        if p < 1:
            rest = painter.batches.map(
                lambda rows: model.predict(latents[rows], step, conditioning[rows]), len(views), 1
            )
            terms.append(joined([first, *rest]))
        if p > 0:
            terms.append(from_clean(latents, encode(views), step.alpha))
        history.append(terms[0].lerp(terms[-1], p))
        report(step.number + 1, 0)
        return history[-1]

    report(0, 0)
    sample(noise, steps, estimate)
    return painter.look(layout, texture.texture, texture.backdrop, Trajectory.of(steps, history))
