"""Hands a run's inputs to stage 1, and reports how well its looks cover its shot."""

import logging

from meshreel.config.resolve import Config
from meshreel.diffusion.model import Model
from meshreel.io.inputs import Inputs
from meshreel.progress import Progress
from meshreel.scene.shot import Shot
from meshreel.texturing.coverage import Coverage
from meshreel.texturing.look import Look
from meshreel.texturing.multiview import replace_texture
from meshreel.texturing.painting import Painter
from meshreel.texturing.stage_one import extend_look, paint_look

log = logging.getLogger(__name__)

# A saved look that has seen less of a shot than this is worth extending.
POOR_COVERAGE = 0.95


def new_look(inputs: Inputs, model: Model, config: Config, progress: Progress) -> Look:
    """For the objects that the inputs' own looks leave bare."""
    painter = Painter(model, config, progress)
    only = inputs.uncovered if inputs.looks else None
    look = model.recover(lambda: paint_look(painter, inputs.shot, only, inputs.sources, inputs.textures))
    _report_coverage(inputs.shot, look)
    return look


def changed_look(inputs: Inputs, model: Model, config: Config, progress: Progress, *, extend: bool) -> Look:
    """The inputs' look with its texture replaced, or with further views for their shot, or both."""
    painter = Painter(model, config, progress)

    def change() -> Look:
        (look,) = inputs.looks
        if inputs.textures:
            look = replace_texture(painter, look, inputs.textures[None])
        return extend_look(painter, look, inputs.shot) if extend else look

    look = model.recover(change)
    _report_coverage(inputs.shot, look)
    return look


def warn_of_poor_coverage(inputs: Inputs) -> None:
    for look in inputs.looks:
        if (share := _share_seen(inputs.shot, look)) < POOR_COVERAGE:
            log.warning(
                "%s has seen only %.0f%% of this shot. `meshreel look --extend` adds views.", look.name, 100 * share
            )


def _share_seen(shot: Shot, look: Look) -> float:
    return Coverage.of_look(shot, look).share_seen(look.sources)


def _report_coverage(shot: Shot, look: Look) -> None:
    if log.isEnabledFor(logging.INFO):
        share = 100 * _share_seen(shot, look)
        log.info("The look's %d views see %.1f%% of the surface that the shot shows.", len(look.sources), share)
