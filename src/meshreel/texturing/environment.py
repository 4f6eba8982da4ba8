"""Paints the distance, view by view, and the ground's tile. The model reads only the words for the place."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from meshreel.config.resolve import Config
from meshreel.diffusion.families import schedule
from meshreel.diffusion.model import Model
from meshreel.diffusion.sampling import Estimate, Step, from_clean, last_steps, sample
from meshreel.geometry.depth import depth_image
from meshreel.geometry.gbuffer import rasterise
from meshreel.geometry.kernels import CPU
from meshreel.geometry.noise import screen_noise
from meshreel.geometry.panorama import Panorama, coverage, pixel_rays, screen_to_ray, span, view_span
from meshreel.geometry.tensors import image_tensor, resize, to_bytes
from meshreel.progress import Progress, counted
from meshreel.scene.camera import Camera, look_at, perspective
from meshreel.scene.environment import DistantView, Environment
from meshreel.scene.framing import FIELD_OF_VIEW
from meshreel.scene.ground import Site, find_site
from meshreel.scene.scene import Pose, SceneObject, Viewpoint
from meshreel.scene.shapes import grid
from meshreel.scene.shot import Shot
from meshreel.texturing.conditioning import Conditioner
from meshreel.texturing.distant_views import missing_views, ray_to_screen
from meshreel.texturing.look import Look
from meshreel.texturing.place_words import Wording, split_prompt

log = logging.getLogger(__name__)

# The shares of the schedule that turn a blur into a picture, and that add detail to one and keep its layout.
DENOISE, REFINE = 0.85, 0.6
# Added to the words, as a source view's side is.
DISTANCE = "distant scenery"
UPWARDS = "looking up"
FROM_ABOVE = "bare ground seen from straight above, even texture"
# A view keeps the colours that it starts from, blurred by these shares of its height and its width.
COLOUR_REACH = (0.08, 0.2)
# This share of a picture of the ground, at each edge, repeats the tile's other edge.
TILE_MARGIN = 1 / 8
# A tile moves by these shares of its side at each step, so that it has no edge and no middle.
TILE_SHIFTS = (0.382, 0.245)
# The tile takes the colour that the distance has this far under the horizon.
JOIN_DIP = math.radians(3)
SPHERE_ROWS = 360


def paint_environment(
    model: Model, look: Look, shot: Shot, config: Config, progress: Progress, site: Site | None = None
) -> Environment:
    """The look's own, with what it lacks for the shot. Other words give a new one."""
    site = _allowed(site or find_site(shot), config)
    wording, environment = _wording(look, config)
    has_horizon = environment.has_horizon if environment else bool(site.ground or site.has_set)
    cameras = []
    if environment is None or environment.words is not None:
        cameras = missing_views(shot, site, environment.views if environment else (), has_horizon=has_horizon)
    ground = None if environment and (environment.tile is not None or environment.is_painted) else site.ground
    if environment and not cameras and not ground:
        return environment
    if environment is None and not config.environment:
        log.info("The background is painted from %r. --environment gives it other words.", wording.place)
    painter = _Painter(model, config, wording, look.provenance.seed, has_horizon=has_horizon)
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


class _Painter:
    def __init__(self, model: Model, config: Config, wording: Wording, seed: int, *, has_horizon: bool) -> None:
        # A model with a short list of words draws no subject without its depth, and is only misled by its name.
        unwanted = [config.prompt.negative, "" if model.words else wording.subject]
        negative = ", ".join(filter(None, unwanted))
        prompt = replace(config.prompt, text=wording.place, negative=negative, regional_texts=(), reference=None)
        self._conditioner = Conditioner(model, prompt, sides=[DISTANCE, UPWARDS, FROM_ABOVE])
        self._model = model
        self._steps = schedule(model, config)
        self._words = wording.place
        self._seed = seed
        self._has_horizon = has_horizon
        self._size = model.native_size, model.native_size
        self._cells = model.native_size // model.vae_factor

    def first_view(self, camera: Camera) -> Environment:
        """From noise alone. Its rows' mean colours fill the sphere, from which all other views start."""
        conditioning = self._conditioner.for_depths(self._depth(camera), [DISTANCE])
        latents = sample(
            self._noise("first", self._cells), self._steps, lambda x, step: self._model.predict(x, step, conditioning)
        )
        pixels = to_bytes(self._model.decode(latents)[0])
        sphere = _sphere_of(pixels, camera, has_horizon=self._has_horizon)
        view = DistantView(pixels, ray_to_screen(camera))
        return Environment(sphere, (view,), words=self._words, has_horizon=self._has_horizon)

    def with_view(self, environment: Environment, camera: Camera) -> Environment:
        """Differential diffusion (Levin and Fried 2023): a latent is held to what is known down to its own level."""
        to_ray = screen_to_ray(camera)
        rays = pixel_rays(to_ray, (self._cells, self._cells))
        near = tuple(view for view in environment.views if coverage([view.ray_to_screen], rays).any())
        as_fine = [view.ray_to_screen for view in near if view_span(view) < 1.1 * span(to_ray)]
        # With no horizon to hold it, a model would paint another landscape into the sky.
        is_sky = self._has_horizon and rays[..., 1].min() > 0
        is_known = np.ones(rays.shape[:2]) if is_sky else coverage([view.ray_to_screen for view in near], rays)
        freedom = (DENOISE + (REFINE - DENOISE) * is_known) * (1 - coverage(as_fine, rays))
        steps = last_steps(self._steps, float(freedom.max()))
        free_below = torch.tensor(freedom / max(freedom.max(), 1e-6) * steps[0].level).float().to(self._model.device)
        start = self._encoded(image_tensor(Panorama(replace(environment, views=near), CPU)(to_ray, self._size), CPU))
        conditioning = self._conditioner.for_depths(self._depth(camera), [UPWARDS if is_sky else DISTANCE])

        def estimate(latents: Tensor, step: Step) -> Estimate:
            clean = self._model.predict(latents, step, conditioning).clean
            is_held = free_below <= 0.9 * step.level
            return from_clean(latents, start.where(is_held, _in_colours_of(start, clean, is_held)), step.alpha)

        name = " ".join(str(round(1000 * value)) for value in (*camera.forward, span(to_ray)))
        picture = self._model.decode(sample(self._noise(name, self._cells), steps, estimate, start))[0]
        height, width = environment.views[0].pixels.shape[:2] if environment.views else self._size
        view = DistantView(
            to_bytes(resize(picture.to(self._model.geometry_device), (width, height))), ray_to_screen(camera)
        )
        return replace(environment, views=(*environment.views, view))

    def tile(self, environment: Environment, shot_camera: Camera) -> NDArray[np.uint8]:
        """Seamless by noise rolling (Vecchio et al. 2023), and of the colour of the land that it fades into."""
        x, _, z = -shot_camera.forward
        far_land = Camera(look_at(np.zeros(3), math.atan2(x, z), JOIN_DIP, 0), perspective(JOIN_DIP / 3, 24), 0.01)
        colour = image_tensor(Panorama(environment, CPU)(screen_to_ray(far_land), (96, 4)), CPU).mean((1, 2), True)
        above = Camera(look_at(np.zeros(3), 0, math.pi / 2, 0), perspective(FIELD_OF_VIEW), near=0.01)
        conditioning = self._conditioner.for_depths(_plain_depth(above, self._size), [FROM_ABOVE])
        margin = round(TILE_MARGIN * self._cells)
        cells = self._cells - 2 * margin

        def estimate(latents: Tensor, step: Step) -> Estimate:
            down, across = (round(share * cells * step.number) for share in TILE_SHIFTS)
            wrapped = F.pad(latents.roll((down, across), (2, 3)), [margin] * 4, "circular")
            clean = F.pad(self._model.predict(wrapped, step, conditioning).clean, [-margin] * 4)
            return from_clean(latents, clean.roll((-down, -across), (2, 3)), step.alpha)

        start = self._encoded(colour.expand(-1, *self._size)).mean((2, 3), True)
        latents = sample(self._noise("ground", cells), last_steps(self._steps, DENOISE), estimate, start)
        picture = self._model.decode(F.pad(latents, [margin] * 4, "circular"))[0].cpu()
        picture = F.pad(picture, [-margin * self._model.vae_factor] * 4)
        return to_bytes(picture - picture.mean((1, 2), True) + colour)

    def _depth(self, camera: Camera) -> Tensor:  # [1, 1, H, W]
        return _plain_depth(camera, self._size) if self._has_horizon else torch.zeros(1, 1, *self._size)

    def _encoded(self, picture: Tensor) -> Tensor:  # [3, H, W] -> [1, C, h, w]
        return self._model.encode(picture[None].to(self._model.device))

    def _noise(self, name: str, cells: int) -> Callable[[str], Tensor]:
        model = self._model
        key = f"{self._seed} surroundings {name}"
        return lambda draw: screen_noise(key + draw, (cells, cells), model.latent_channels, model.device)[None]


def _in_colours_of(start: Tensor, clean: Tensor, is_held: Tensor) -> Tensor:  # [1, C, h, w] twice, [h, w]
    """With the start's lowest frequencies, above all near what is held, so that neighbouring views share one sky."""
    places = torch.linspace(0, 1, len(is_held), device=clean.device)
    down, across = (torch.exp(-0.5 * ((places[:, None] - places) / reach) ** 2) for reach in COLOUR_REACH)
    weights = is_held.float() + 0.3
    return clean + down @ (weights * (start - clean)) @ across / (down @ weights @ across)


def _plain_depth(camera: Camera, size: tuple[int, int]) -> Tensor:  # [1, 1, H, W]
    """Of an empty plain, a metre under a camera at the origin."""
    plain = grid(np.array([[[x, -1.0, z] for x in (-2000, 2000)] for z in (-2000, 2000)]))
    pose = Pose((SceneObject("Plain", plain.faces, 4),), plain.vertices, np.ones(1, bool))
    return depth_image(rasterise(Viewpoint(pose, camera), size))[None]


def _sphere_of(pixels: NDArray[np.uint8], camera: Camera, *, has_horizon: bool) -> NDArray[np.uint8]:  # [rows, 1, 3]
    """A blur that depends on the elevation alone. It keeps the horizon, and no other edge."""
    elevations = math.asin(camera.forward[1]) - np.arctan(
        span(screen_to_ray(camera)) * np.linspace(-0.5, 0.5, len(pixels))
    )
    wanted = math.pi * (0.5 - (np.arange(SPHERE_ROWS) + 0.5) / SPHERE_ROWS)
    offsets = wanted.clip(elevations[-1], elevations[0])[:, None] - elevations
    weights = np.exp(-0.5 * (offsets / (0.06 * np.ptp(elevations))) ** 2)
    if has_horizon:
        weights *= (wanted[:, None] > 0) == (elevations > 0)
    return (weights @ pixels.mean(1) / weights.sum(1, keepdims=True)).round().astype(np.uint8)[:, None]
