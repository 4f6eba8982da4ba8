"""Paints what a look's distance and ground lack for a shot. The model reads only the words for the place."""

import logging
from dataclasses import replace

import numpy as np

from meshreel.config.resolve import Config
from meshreel.diffusion.model import Model
from meshreel.progress import Progress, counted
from meshreel.scene.environment import Environment
from meshreel.scene.ground import Site, find_site
from meshreel.scene.shot import Shot
from meshreel.texturing.distant_views import MOST_VIEWS, missing_views
from meshreel.texturing.illustrator import Illustrator
from meshreel.texturing.look import Look
from meshreel.texturing.place_words import Wording, split_prompt
from meshreel.texturing.surroundings import ClosedSurroundings, LatentSurroundings, Surroundings

log = logging.getLogger(__name__)

# A closed model's lens widens until the distance takes fewer views than this. Each costs it a whole picture.
CLOSED_VIEWS = 15


def paint_environment(
    model: Model | Illustrator, look: Look, shot: Shot, config: Config, progress: Progress, site: Site | None = None
) -> Environment:
    """The look's own, with what it lacks for the shot. Other words give a new one."""
    site = _allowed(site or find_site(shot), config)
    wording, environment = _wording(look, config)
    has_horizon = environment.has_horizon if environment else bool(site.ground or site.has_set)
    if isinstance(model, Illustrator) and model.model is None:
        return look.environment or Environment(look.backdrop.mean((0, 1), keepdims=True).astype(np.uint8))
    cameras = []
    if environment is None or environment.words is not None:
        most = CLOSED_VIEWS if isinstance(model, Illustrator) else MOST_VIEWS
        cameras = missing_views(
            shot, site, environment.views if environment else (), has_horizon=has_horizon, most=most
        )
    ground = None if environment and (environment.tile is not None or environment.is_painted) else site.ground
    if environment and not cameras and not ground:
        return environment
    if environment is None and not config.environment:
        log.info("The background is painted from %r. --environment gives it other words.", wording.place)
    given = replace(config, seed=look.provenance.seed), wording, has_horizon
    painter: Surroundings = (
        ClosedSurroundings(model, *given) if isinstance(model, Illustrator) else LatentSurroundings(model, *given)
    )
    total = len(cameras) + bool(ground)
    for camera in counted(iter(cameras), "Background", total, progress):
        environment = painter.with_view(environment, camera) if environment else painter.first_view(camera)
    assert environment
    if ground:
        environment = replace(environment, tile=painter.tile(environment, shot.camera(0)))
        progress("Background", total, total)
    return environment


def picture_count(shot: Shot, config: Config) -> int:
    """How many pictures of the model's own size a new environment takes."""
    site = _allowed(find_site(shot), config)
    return len(missing_views(shot, site, (), has_horizon=bool(site.ground or site.has_set))) + bool(site.ground)


def _allowed(site: Site, config: Config) -> Site:
    return site if config.allows_ground else site._replace(ground=None)


def _wording(look: Look, config: Config) -> tuple[Wording, Environment | None]:
    """The words, and the look's environment if it stands for them."""
    stored = look.environment
    if config.environment:
        return Wording(config.environment, ""), stored if stored and stored.words == config.environment else None
    wording = split_prompt(config.prompt.text)
    if stored is None or wording.place != split_prompt(look.prompt).place:
        return wording, None
    return (wording if stored.words in (None, wording.place) else Wording(str(stored.words), "")), stored
