"""The pictures of the distance and of the ground, by a denoiser or by a closed model."""

import math
from abc import ABC, abstractmethod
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
from meshreel.geometry.gbuffer import GBuffer, rasterise
from meshreel.geometry.kernels import CPU
from meshreel.geometry.noise import screen_noise
from meshreel.geometry.panorama import Panorama, coverage, pixel_rays, screen_to_ray, span, view_span
from meshreel.geometry.tensors import image_tensor, resize, to_bytes
from meshreel.scene.arrays import Floats
from meshreel.scene.camera import Camera, look_at, perspective
from meshreel.scene.environment import DistantView, Environment
from meshreel.scene.framing import FIELD_OF_VIEW
from meshreel.scene.scene import Pose, SceneObject, Viewpoint
from meshreel.scene.shapes import grid
from meshreel.texturing.conditioning import Conditioner
from meshreel.texturing.distant_views import ray_to_screen
from meshreel.texturing.illustrator import Illustrator
from meshreel.texturing.place_words import Wording
from meshreel.texturing.requests import Draft, redraw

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
# What a closed model starts its first view from, above and below the horizon.
SKY_GREY, LAND_GREY = 0.65, 0.4
# Of a closed model's picture, this share at each edge is not used.
BORDER = 0.04


class Surroundings(ABC):
    def __init__(self, side: int, config: Config, wording: Wording, has_horizon: bool, *, names_subject: bool) -> None:
        negative = ", ".join(filter(None, [config.prompt.negative, wording.subject if names_subject else ""]))
        self._prompt = replace(config.prompt, text=wording.place, negative=negative, regional_texts=(), reference=None)
        self._config = config
        self._has_horizon = has_horizon
        self._size = side, side

    def first_view(self, camera: Camera) -> Environment:
        """From nothing. Its rows' mean colours fill the sphere, from which all other views start."""
        pixels = to_bytes(self._draw_first(camera))
        sphere = _sphere_of(pixels, camera, has_horizon=self._has_horizon)
        view = DistantView(pixels, ray_to_screen(camera))
        return Environment(sphere, (view,), words=self._prompt.text, has_horizon=self._has_horizon)

    def with_view(self, environment: Environment, camera: Camera) -> Environment:
        to_ray = screen_to_ray(camera)
        rays = pixel_rays(to_ray, (self._cells, self._cells))
        near = tuple(view for view in environment.views if coverage([view.ray_to_screen], rays).any())
        as_fine = [view.ray_to_screen for view in near if view_span(view) < 1.1 * span(to_ray)]
        # With no horizon to hold it, a model would paint another landscape into the sky.
        is_sky = self._has_horizon and rays[..., 1].min() > 0
        is_known = np.ones(rays.shape[:2]) if is_sky else coverage([view.ray_to_screen for view in near], rays)
        freedom = (DENOISE + (REFINE - DENOISE) * is_known) * (1 - coverage(as_fine, rays))
        start = image_tensor(Panorama(replace(environment, views=near), CPU)(to_ray, self._size), CPU)
        name = " ".join(str(round(1000 * value)) for value in (*camera.forward, span(to_ray)))
        picture = self._draw_view(camera, start, freedom, name, UPWARDS if is_sky else DISTANCE)
        height, width = environment.views[0].pixels.shape[:2] if environment.views else self._size
        view = DistantView(to_bytes(resize(picture.cpu(), (width, height))), ray_to_screen(camera))
        return replace(environment, views=(*environment.views, view))

    def tile(self, environment: Environment, shot_camera: Camera) -> NDArray[np.uint8]:
        """Seamless, and of the colour of the land that it fades into."""
        x, _, z = -shot_camera.forward
        far_land = Camera(look_at(np.zeros(3), math.atan2(x, z), JOIN_DIP, 0), perspective(JOIN_DIP / 3, 24), 0.01)
        colour = image_tensor(Panorama(environment, CPU)(screen_to_ray(far_land), (96, 4)), CPU).mean((1, 2), True)
        above = Camera(look_at(np.zeros(3), 0, math.pi / 2, 0), perspective(FIELD_OF_VIEW), near=0.01)
        picture = self._draw_tile(colour.expand(-1, *self._size), _plain(above, self._size))
        return to_bytes(picture - picture.mean((1, 2), True) + colour)

    @property
    @abstractmethod
    def _cells(self) -> int:
        """The side of the grid on which a view's freedom is given."""

    @abstractmethod
    def _draw_first(self, camera: Camera) -> Tensor: ...

    @abstractmethod
    def _draw_view(self, camera: Camera, start: Tensor, freedom: Floats, name: str, side: str) -> Tensor:
        """`freedom` [cells, cells] is the share of the schedule in which each place may depart from `start`."""

    @abstractmethod
    def _draw_tile(self, start: Tensor, plain: GBuffer) -> Tensor: ...

    def _depth(self, camera: Camera) -> Tensor:  # [1, H, W]
        return depth_image(_plain(camera, self._size)) if self._has_horizon else torch.zeros(1, *self._size)


class LatentSurroundings(Surroundings):
    def __init__(self, model: Model, config: Config, wording: Wording, has_horizon: bool) -> None:
        # A model with a short list of words draws no subject without its depth, and is only misled by its name.
        super().__init__(model.native_size, config, wording, has_horizon, names_subject=not model.words)
        self._conditioner = Conditioner(model, self._prompt, sides=[DISTANCE, UPWARDS, FROM_ABOVE])
        self._model = model
        self._steps = schedule(model, config)

    @property
    def _cells(self) -> int:
        return self._model.native_size // self._model.vae_factor

    def _draw_first(self, camera: Camera) -> Tensor:
        conditioning = self._conditioner.for_depths(self._depth(camera)[None], [DISTANCE])
        latents = sample(
            self._noise("first", self._cells), self._steps, lambda x, step: self._model.predict(x, step, conditioning)
        )
        return self._model.decode(latents)[0]

    def _draw_view(self, camera: Camera, start: Tensor, freedom: Floats, name: str, side: str) -> Tensor:
        """Differential diffusion (Levin and Fried 2023): a latent is held to what is known down to its own level."""
        steps = last_steps(self._steps, float(freedom.max()))
        free_below = torch.tensor(freedom / max(freedom.max(), 1e-6) * steps[0].level).float().to(self._model.device)
        start = self._encoded(start)
        conditioning = self._conditioner.for_depths(self._depth(camera)[None], [side])

        def estimate(latents: Tensor, step: Step) -> Estimate:
            clean = self._model.predict(latents, step, conditioning).clean
            is_held = free_below <= 0.9 * step.level
            return from_clean(latents, start.where(is_held, _in_colours_of(start, clean, is_held)), step.alpha)

        return self._model.decode(sample(self._noise(name, self._cells), steps, estimate, start))[0]

    def _draw_tile(self, start: Tensor, plain: GBuffer) -> Tensor:
        """By noise rolling (Vecchio et al. 2023)."""
        conditioning = self._conditioner.for_depths(depth_image(plain)[None], [FROM_ABOVE])
        margin = round(TILE_MARGIN * self._cells)
        cells = self._cells - 2 * margin

        def estimate(latents: Tensor, step: Step) -> Estimate:
            down, across = (round(share * cells * step.number) for share in TILE_SHIFTS)
            wrapped = F.pad(latents.roll((down, across), (2, 3)), [margin] * 4, "circular")
            clean = F.pad(self._model.predict(wrapped, step, conditioning).clean, [-margin] * 4)
            return from_clean(latents, clean.roll((-down, -across), (2, 3)), step.alpha)

        start = self._encoded(start).mean((2, 3), True)
        latents = sample(self._noise("ground", cells), last_steps(self._steps, DENOISE), estimate, start)
        picture = self._model.decode(F.pad(latents, [margin] * 4, "circular"))[0].cpu()
        return F.pad(picture, [-margin * self._model.vae_factor] * 4)

    def _encoded(self, picture: Tensor) -> Tensor:  # [3, H, W] -> [1, C, h, w]
        return self._model.encode(picture[None].to(self._model.device))

    def _noise(self, name: str, cells: int) -> Callable[[str], Tensor]:
        model = self._model
        key = f"{self._config.seed} surroundings {name}"
        return lambda draw: screen_noise(key + draw, (cells, cells), model.latent_channels, model.device)[None]


class ClosedSurroundings(Surroundings):
    def __init__(self, model: Illustrator, config: Config, wording: Wording, has_horizon: bool) -> None:
        super().__init__(model.native_size, config, wording, has_horizon, names_subject=True)
        self._model = model

    @property
    def _cells(self) -> int:
        return self._size[0]

    def _draw_first(self, camera: Camera) -> Tensor:
        start = torch.where(self._depth(camera) > 0, LAND_GREY, SKY_GREY).expand(3, -1, -1)
        return self._ask(self._draft(camera, start, torch.tensor(True)), "first", 1, DISTANCE)

    def _draw_view(self, camera: Camera, start: Tensor, freedom: Floats, name: str, side: str) -> Tensor:
        """What is known fades into the new picture, which takes its colours, and elsewhere the sphere's."""
        free = torch.tensor(freedom / max(freedom.max(), 1e-6)).float()[None]
        draft = self._draft(camera, start, free > REFINE / DENOISE)
        picture = self._ask(draft, name, float(freedom.max()), side)
        return start.lerp(_in_colours_of(start[None], picture[None], free[0] < 0.5)[0], free)

    def _draw_tile(self, start: Tensor, plain: GBuffer) -> Tensor:
        """The picture's margins fade into each other, with weights that keep the variance."""
        picture = self._ask(Draft.of(plain, start, True), "ground", DENOISE, FROM_ABOVE)
        picture = F.pad(picture, [-round(BORDER * self._size[0])] * 4)
        # A model may light the ground unevenly.
        picture = picture - resize(resize(picture, (3, 3)), (len(picture[0]),) * 2)
        overlap = round(TILE_MARGIN * self._size[0])
        angles = (torch.arange(overlap) + 0.5) / overlap * math.pi / 2
        for _ in range(2):
            joint = picture[..., :overlap] * angles.sin() + picture[..., -overlap:] * angles.cos()
            picture = torch.cat([joint, picture[..., overlap:-overlap]], 2).transpose(1, 2)
        return picture

    def _draft(self, camera: Camera, start: Tensor, unknown: Tensor) -> Draft:
        draft = Draft.of(_plain(camera, self._size), start, unknown, self._depth(camera))
        return draft if self._has_horizon else replace(draft, normal=torch.full_like(start, 0.5))

    def _ask(self, draft: Draft, name: str, strength: float, side: str) -> Tensor:
        """A bare horizon is too little to register by, so a border that the model may have left is mirrored over."""
        picture = redraw(
            self._model,
            self._config,
            self._prompt,
            draft,
            name=f"surroundings {name}",
            strength=strength,
            side=side,
            registers=not draft.unknown.all(),
        )
        border = round(BORDER * self._size[0])
        return F.pad(F.pad(picture, [-border] * 4), [border] * 4, "reflect")


def _in_colours_of(start: Tensor, clean: Tensor, is_held: Tensor) -> Tensor:  # [1, C, h, w] twice, [h, w]
    """With the start's lowest frequencies, above all near what is held, so that neighbouring views share one sky."""
    places = torch.linspace(0, 1, len(is_held), device=clean.device)
    down, across = (torch.exp(-0.5 * ((places[:, None] - places) / reach) ** 2) for reach in COLOUR_REACH)
    weights = is_held.float() + 0.3
    return clean + down @ (weights * (start - clean)) @ across / (down @ weights @ across)


def _plain(camera: Camera, size: tuple[int, int]) -> GBuffer:
    """An empty plain, a metre under a camera at the origin."""
    plain = grid(np.array([[[x, -1.0, z] for x in (-2000, 2000)] for z in (-2000, 2000)]))
    pose = Pose((SceneObject("Plain", plain.faces, 4),), plain.vertices, np.ones(1, bool))
    return rasterise(Viewpoint(pose, camera), size)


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
