"""Hands a run's inputs to stage 1, and reports how well its looks cover its shot."""

import logging
from dataclasses import replace

from meshreel.config.resolve import Config
from meshreel.diffusion.model import Model
from meshreel.io.inputs import Inputs
from meshreel.progress import Progress, silent
from meshreel.scene.shot import Shot
from meshreel.texturing.adoption import adopted
from meshreel.texturing.illustrator import Illustrator
from meshreel.texturing.look import Look
from meshreel.texturing.painting import Painter
from meshreel.texturing.report import Report, report_coverage
from meshreel.texturing.revising import extend_look, repaint_parts, replace_texture
from meshreel.texturing.stage_one import paint_look

log = logging.getLogger(__name__)

# A saved look that has seen less of a shot than this, or covers less of one object than this, is worth extending.
POOR_COVERAGE, POOR_OBJECT = 0.95, 0.5
SUBDIVIDE = "Its faces are too large to hold more detail: subdivide it, and make the look again."


def new_look(inputs: Inputs, model: Model | Illustrator, config: Config, progress: Progress) -> Look:
    """For the objects that the inputs' own looks leave bare."""
    painter = Painter(model, config, progress)
    only = inputs.uncovered if inputs.looks else None
    look = model.recover(lambda: paint_look(painter, inputs.shot, only, inputs.sources, inputs.textures))
    _log_coverage(inputs.shot, look)
    return look


def changed_look(
    inputs: Inputs, model: Model | Illustrator, config: Config, progress: Progress, *, extend: bool
) -> Look:
    """The inputs' look with any of: its texture replaced, parts repainted, and further views for their shot."""
    painter = Painter(model, config, progress)

    def change() -> Look:
        look = adopted(painter, *inputs.looks)
        if inputs.textures:
            look = replace_texture(painter, look, inputs.textures[None])
        if config.parts:
            look = repaint_parts(painter, look, inputs.shot)
        return extend_look(painter, look, inputs.shot) if extend else look

    look = model.recover(change)
    _log_coverage(inputs.shot, look)
    return look


def with_latents(inputs: Inputs, model: Model | Illustrator, config: Config) -> Inputs:
    """Feature injection reads latents of the model's own family, which another model's look gets from its texture."""
    if isinstance(model, Illustrator) or not config.method.has_keyframes:
        return inputs
    looks = tuple(adopted(Painter(model, config, silent), look) for look in inputs.looks)
    return inputs if looks == inputs.looks else replace(inputs, looks=looks)


def checked_coverage(inputs: Inputs) -> dict[Look, Report]:
    """Of each generated look, with a warning where it is poor."""
    reports = {look: report_coverage(inputs.shot, look) for look in inputs.looks if not look.is_painted}
    for look, report in reports.items():
        if report.seen < POOR_COVERAGE:
            log.warning(
                "%s has seen only %.0f%% of this shot, and covers %s. `meshreel look --extend` adds views.",
                *(look.name, 100 * report.seen, _worst(report)),
            )
        elif report.worst_covered < POOR_OBJECT:
            remedy = SUBDIVIDE if report.worst_lacks_texels else "`meshreel look --extend` with this --size adds views."
            log.warning("%s covers only %s at half this shot's resolution. %s", look.name, _worst(report), remedy)
    return reports


def _worst(report: Report) -> str:
    return f"{report.worst_covered:.0%} of {report.worst_name!r}"


def _log_coverage(shot: Shot, look: Look) -> None:
    if log.isEnabledFor(logging.INFO) and not look.is_painted:
        report = report_coverage(shot, look)
        notes = [f"They hold {report.covered:.1%} at half its resolution or more."]
        if report.worst_covered < POOR_COVERAGE:
            notes += [f"The least is {_worst(report)}.", *([SUBDIVIDE] if report.worst_lacks_texels else [])]
        log.info(
            "The look's %d views see %.1f%% of the surface that the shot shows. %s",
            *(len(look.sources), 100 * report.seen, " ".join(notes)),
        )
