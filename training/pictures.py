"""Lit pictures of random layouts, with the depth image that meshreel itself would give the model."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor

from meshreel.geometry.gbuffer import SUPERSAMPLING, rasterise
from meshreel.geometry.kernels import Size
from meshreel.scene.camera import look_at
from meshreel.scene.scene import Viewpoint
from training.backgrounds import BACKGROUNDS, STUDIO, backdrop, sky
from training.layouts import Layout, Role, random_layout
from training.materials import COLOURS, MATERIALS, Colour, Surface, mix, plain, ramp
from training.shading import Samples, shade

SIZE = 128
VAE_FACTOR = 4
PICTURES_PER_LAYOUT = 3
# The share of the pictures whose objects have prompts of their own.
REGIONAL = 0.3
# A pattern repeats at about this many pixels. The ground's is foreshortened, so it is larger.
PERIODS = {Role.GROUND: 26.0, Role.SET: 15.0, Role.ACTOR: 13.0}
BARE_FLOOR = (0.62, 0.63, 0.66)


class Picture(NamedTuple):
    colour: Tensor  # [3, H, W] uint8
    depth: Tensor  # [1, H, W] float16
    label: Tensor  # [3]: material, colour and background; -1 where the prompt names none
    region: Tensor  # [1, h, w] float16: the share of each latent that the label describes


@dataclass(frozen=True)
class Prompt:
    """A label, and the surface that it stands for in one picture."""

    material: int
    colour: int
    background: int
    paint: Callable[[Tensor, Tensor], Surface]
    tint: Colour

    @property
    def label(self) -> Tensor:
        return torch.tensor([self.material, self.colour, self.background])


def pictures(seed: int, size: Size = (SIZE, SIZE)) -> Iterator[Picture]:
    """An endless, repeatable stream."""
    rng = np.random.default_rng(seed)
    while True:
        if rng.random() < 0.05:
            yield _empty(random_prompt(rng, int(rng.integers(len(BACKGROUNDS)))), size)
        buffer = rasterised(random_layout(rng), size)
        if buffer.alpha.mean() < 0.03 or buffer.layout.camera.position[1] < _lowest_eye(buffer.layout):
            continue
        for _ in range(PICTURES_PER_LAYOUT):
            prompts, owners = _random_prompts(rng, buffer.layout)
            image = paint(rng, buffer, prompts, owners)
            described = int(rng.choice(np.union1d(owners[buffer.objects].unique(), [0])))
            region = _region(buffer, owners, described)
            yield Picture(_quantised(image), buffer.depth.half(), prompts[described].label, region.half())


def rasterised(layout: Layout, size: Size) -> Samples:
    return Samples(layout, rasterise(Viewpoint(layout.pose, layout.camera), size))


def random_prompt(rng: Generator, background: int) -> Prompt:
    material = int(rng.integers(len(MATERIALS)))
    colour = int(rng.integers(len(COLOURS)))
    full = Prompt(material, colour, background, MATERIALS[material].paint, list(COLOURS.values())[colour])
    natural = replace(full, colour=-1, tint=MATERIALS[material].colour)
    choices = [full, natural, replace(full, material=-1, paint=plain), replace(natural, material=-1)]
    return choices[rng.choice(len(choices), p=[0.42, 0.42, 0.1, 0.06])]


def paint(rng: Generator, buffer: Samples, prompts: list[Prompt], owners: Tensor) -> Tensor:  # -> [3, H, W]
    """`owners` [objects] picks each object's prompt. The first prompt also words what lies behind them all."""
    layers = torch.zeros(4, *buffer.shape)
    groups = buffer.roles * len(prompts) + owners[buffer.objects]
    for group in groups.unique().tolist():
        role, owner = divmod(group, len(prompts))
        rows = (groups == group).nonzero().squeeze(1)
        if role == Role.GROUND:
            layer = _ground(rng, buffer, rows, prompts[owner])
        else:
            layer = _solid(rng, buffer, rows, prompts[owner], Role(role))
        layers = layer + (1 - layer[3:]) * layers
    layers = F.avg_pool2d(layers, SUPERSAMPLING)
    return layers[:3] + (1 - layers[3:]) * _behind(rng, buffer, prompts[0])


def _lowest_eye(layout: Layout) -> float:
    return layout.level + 0.15 if layout.objects[0][0] == Role.GROUND else -math.inf


def _random_prompts(rng: Generator, layout: Layout) -> tuple[list[Prompt], Tensor]:
    roles = torch.tensor([int(role) for role, _ in layout.objects])
    is_floor = Role.GROUND in roles and rng.random() < (0.4 if Role.SET in roles else 0.1)
    main = random_prompt(rng, STUDIO if is_floor else int(rng.integers(len(BACKGROUNDS))))
    if rng.random() > REGIONAL:
        return [main], torch.zeros_like(roles)
    # A part's own prompt seldom names a background.
    prompts = [main, *(random_prompt(rng, STUDIO if rng.random() < 0.75 else main.background) for _ in range(2))]
    if len(roles.unique()) > 1 and rng.random() < 0.6:
        return prompts, torch.from_numpy(rng.permutation(len(Role)))[roles]
    return prompts, torch.from_numpy(rng.integers(len(prompts), size=len(roles)))


def _solid(rng: Generator, buffer: Samples, rows: Tensor, prompt: Prompt, role: Role) -> Tensor:
    period = PERIODS[role] * math.exp(rng.uniform(-0.1, 0.15))
    points = buffer.points[rows]
    if role == Role.ACTOR:
        period *= max(0.75, buffer.layout.zoom) ** 0.5
        # Bricks and grain run along x + z. Turned to lie across the picture, they show on every side of a body.
        x, _, z = -buffer.layout.camera.forward
        points = points @ torch.tensor(look_at(np.zeros(3), math.atan2(x, z) + math.pi / 4, 0, 1)[:3, :3].T).float()
    pattern = points / (period * buffer.extents[rows].median()) + _offset(rng)
    return shade(rng, buffer, rows, prompt.paint(pattern, torch.tensor(prompt.tint)), period)


def _ground(rng: Generator, buffer: Samples, rows: Tensor, prompt: Prompt) -> Tensor:
    """A terrain in the sun, or a floor under soft light."""
    period = PERIODS[Role.GROUND] * math.exp(rng.uniform(-0.15, 0.15))
    length = period * buffer.extents[rows].quantile(0.3)
    pattern = buffer.points[rows][:, [0, 2, 1]] / length + _offset(rng)
    landscape = BACKGROUNDS[prompt.background].landscape
    if landscape:
        surface = landscape.terrain(pattern)
    elif prompt.material == prompt.colour == -1:
        surface = plain(pattern, torch.tensor(BARE_FLOOR))
    else:
        surface = prompt.paint(pattern, torch.tensor(prompt.tint))
    layer = shade(rng, buffer, rows, surface, PERIODS[Role.ACTOR])
    colour = buffer.sampled(layer[:3])
    # A pattern that is finer than the pixels fades to its mean.
    footprints = buffer.footprints / length
    colour[rows] = mix(colour[rows], colour[rows].mean(0), ramp(footprints[rows], 0.2, 0.8))
    colour[rows] *= 1 - (0.2 if landscape else 0.4) * buffer.contact_shadow[rows]
    if landscape:
        colour[rows] *= 1 - torch.tensor([0.48, 0.45, 0.36]) * buffer.sun_shadow[rows]
        colour[rows] = mix(colour[rows], landscape.haze, 0.3 * ramp(footprints[rows].log(), -1, 3))
    layer.flatten(1)[:3, buffer.fragments.cells[rows]] = colour[rows].T
    return layer


def _offset(rng: Generator) -> Tensor:
    return torch.from_numpy(rng.uniform(0, 30, 3)).float()


def _behind(rng: Generator, buffer: Samples, prompt: Prompt) -> Tensor:  # [3, H, W] or [3, H, 1]
    """A sky only where the depth image shows a ground that reaches the horizon."""
    background = BACKGROUNDS[prompt.background]
    width, height = buffer.gbuffer.size
    ground = (buffer.roles == Role.GROUND).sum() / buffer.shape.numel()
    if not (background.landscape and buffer.layout.has_horizon and ground > 0.04):
        return backdrop(background, height)
    camera = buffer.gbuffer.camera
    slope = np.clip(math.tan(math.asin(np.clip(camera.forward[1], -1, 1))), -100, 100)  # it may look straight down
    horizon = float(height / 2 * (1 + slope * camera.camera_to_clip[1, 1]))
    across = torch.arange(width) / SIZE + rng.uniform(0, 30)
    return sky(background.landscape, across, (horizon - torch.arange(height)) / SIZE)


def _region(buffer: Samples, owners: Tensor, prompt: int) -> Tensor:  # [1, h, w]
    """Where a blend of regional prompts uses this one: on its objects and just past them, or behind all if first."""
    own = F.avg_pool2d(buffer.fragments.resolve((owners[buffer.objects] == prompt).float()[:, None]), VAE_FACTOR)
    empty = 1 - F.avg_pool2d(buffer.alpha, VAE_FACTOR)
    return own + (empty if prompt == 0 else empty * F.max_pool2d(own, 3, 1, 1))


def _empty(prompt: Prompt, size: Size) -> Picture:
    width, height = size
    image = backdrop(BACKGROUNDS[prompt.background], height).expand(-1, -1, width)
    depth = torch.zeros(1, height, width).half()
    return Picture(_quantised(image), depth, prompt.label, 1 + depth[:, ::VAE_FACTOR, ::VAE_FACTOR])


def _quantised(image: Tensor) -> Tensor:
    return (image.clamp(0, 1) * 255).round().byte()
