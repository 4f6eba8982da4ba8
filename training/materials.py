"""Solid procedural materials. A pattern repeats about once per unit of the points that it is given."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

Colour = tuple[float, float, float]


@dataclass(frozen=True)
class Surface:
    colour: Tensor  # [P, 3]
    gloss: float = 0.15
    height: Tensor | None = None  # [P, 1], in units of the pattern
    glow: Tensor | None = None  # [P, 3]
    metal: bool = False
    furry: bool = False


@dataclass(frozen=True)
class Material:
    words: tuple[str, ...]
    colour: Colour  # when the prompt names none
    paint: Callable[[Tensor, Tensor], Surface]  # points [P, 3], tint [3]


@cache
def _lattice() -> Tensor:
    return torch.rand(1, 1, 32, 32, 32, generator=torch.Generator().manual_seed(0)) * 2 - 1


def noise(points: Tensor, octaves: int = 1) -> Tensor:  # [P, 3] -> [P, 1], about -1..1
    cell = points.floor()
    within = points - cell
    eased = (cell + within * within * (3 - 2 * within)) * (2 / 31) - 1
    value = F.grid_sample(_lattice(), eased.view(1, 1, 1, -1, 3), padding_mode="reflection", align_corners=True)
    finer = 0.5 * noise(points.roll(1, 1) * 2.1 + 5.3, octaves - 1) if octaves > 1 else 0
    return value.view(-1, 1) + finer


def cells(points: Tensor) -> tuple[Tensor, Tensor, Tensor]:  # [P, 3] -> [P, 1] thrice
    """Voronoi cells: the distance to the nearest seed, the gap to the next nearest, and a value in 0..1 per cell."""
    offsets = torch.cartesian_prod(*[torch.arange(2)] * 3)
    table = _lattice().view(-1, 4)
    corner = points.floor()
    stride = torch.tensor([1, 19, 367])
    index = ((corner.long() * stride).sum(1, keepdim=True) + (offsets * stride).sum(1)) % len(table)
    seeds = table.index_select(0, index.flatten()).view(-1, 8, 4)
    distance = (offsets + 0.27 * seeds[..., :3] - (points - corner)[:, None]).norm(dim=2)
    first, which = distance.min(1, keepdim=True)
    second = distance.scatter(1, which, 9.0).amin(1, keepdim=True)
    return first, second - first, seeds[..., 3].gather(1, which) / 2 + 0.5


def ramp(value: Tensor, low: float, high: float) -> Tensor:
    share = ((value - low) / (high - low)).clamp(0, 1)
    return share * share * (3 - 2 * share)


def mix(a: Tensor | Colour, b: Tensor | Colour, share: Tensor) -> Tensor:
    return torch.as_tensor(a) * (1 - share) + torch.as_tensor(b) * share


def _ink(tint: Tensor) -> Colour:
    """Markings are dark, unless the ground is."""
    return (0.07, 0.05, 0.05) if tint.max() > 0.3 else (0.88, 0.86, 0.8)


def _wood(p: Tensor, tint: Tensor) -> Surface:
    along = p * torch.tensor([1, 0.16, 1])
    rings = torch.sin(7.5 * (p[:, :1] + 0.6 * p[:, 2:]) + 6 * noise(along * 0.8))
    return Surface(tint * (0.98 - 0.42 * ramp(rings, 0.1, 1) + 0.14 * noise(along * 3.5)), gloss=0.3)


def _marble(p: Tensor, tint: Tensor) -> Surface:
    flow = torch.sin(1.3 * p.sum(1, keepdim=True) + 2.2 * noise(p * 0.6, 3)).abs()
    vein: Colour = (0.22, 0.23, 0.28) if tint.min() > 0.7 else (0.95, 0.94, 0.9)
    return Surface(mix(tint, vein, 0.65 * ramp(flow, 0.25, 0.02) + 0.25 * ramp(flow, 0.8, 0)), gloss=0.7)


def _lava(p: Tensor, tint: Tensor) -> Surface:
    _, gap, shade = cells(p * 0.8)
    glow = tint * ramp(gap, 0.27, 0.02) + 0.55 * ramp(gap, 0.09, 0) * (tint + 0.25).clamp(max=0.9)
    return Surface((0.12 + 0.1 * shade) * torch.tensor([1, 0.85, 0.8]), height=0.15 * ramp(gap, 0, 0.4), glow=glow)


def _metal(p: Tensor, tint: Tensor) -> Surface:
    return Surface(tint.expand(len(p), 3), gloss=0.9, height=0.06 * noise(p * 1.3), metal=True)


def _brick(p: Tensor, tint: Tensor) -> Surface:
    course = p[:, 1:2] * 1.35
    run = (p[:, :1] + p[:, 2:]) * 0.55 + 0.5 * course.floor()
    inside = ramp((course % 1 - 0.5).abs(), 0.44, 0.34) * ramp((run % 1 - 0.5).abs(), 0.475, 0.425)
    shade = noise(torch.cat([course.floor(), run.floor(), run * 0], dim=1))
    mortar: Colour = (0.82, 0.79, 0.72) if tint.sum() < 1.7 else (0.3, 0.28, 0.27)
    return Surface(mix(mortar, tint * (0.9 + 0.17 * shade), inside), gloss=0.05, height=0.03 * inside)


def _tiger(p: Tensor, tint: Tensor) -> Surface:
    across = p * torch.tensor([0.45, 0.9, 0.45])
    stripe = torch.sin(6.3 * p[:, 1:2] + 3 * noise(across)) + 0.55 * noise(across * 1.5 + 9)
    coat = mix(tint, (1, 0.93, 0.8), 0.45 * ramp(noise(p * 0.4), 0.1, 0.8))
    return Surface(mix(coat, _ink(tint), ramp(stripe, 0.3, 0.6)))


def _zebra(p: Tensor, tint: Tensor) -> Surface:
    stripe = torch.sin(7 * p[:, 1:2] + 4.5 * noise(p * 0.33))
    return Surface(mix(tint, _ink(tint), ramp(stripe, -0.15, 0.15)))


def _leopard(p: Tensor, tint: Tensor) -> Surface:
    distance = cells(p * 1.1)[0] + 0.06 * noise(p * 3)
    return Surface(mix(mix(tint, _ink(tint), ramp(distance, 0.5, 0.43)), tint * 0.7, ramp(distance, 0.29, 0.22)))


def _giraffe(p: Tensor, tint: Tensor) -> Surface:
    _, gap, shade = cells(p * 0.85)
    return Surface(mix((0.96, 0.9, 0.75), tint * (0.75 + 0.25 * shade), ramp(gap, 0.08, 0.15)))


def _stone(p: Tensor, tint: Tensor) -> Surface:
    _, gap, shade = cells(p * 0.85)
    colour = tint * (0.7 + 0.45 * shade) * (0.25 + 0.75 * ramp(gap, 0.01, 0.14))
    return Surface(colour, height=0.14 * ramp(gap, 0, 0.35))


def _ice(p: Tensor, tint: Tensor) -> Surface:
    _, gap, shade = cells(p * 0.6)
    colour = mix(tint * (0.7 + 0.3 * shade), (0.96, 0.99, 1), 0.85 * ramp(gap, 0.1, 0) + 0.15 * shade)
    return Surface(colour * 0.75, gloss=1, glow=colour * 0.25)


def _moss(p: Tensor, tint: Tensor) -> Surface:
    clumps = noise(p * 2.2)
    growth = ramp(noise(p * 0.7, 2), -0.35, -0.15)
    return Surface(mix((0.5, 0.48, 0.45), tint * (0.85 + 0.4 * clumps), growth), 0.03, 0.07 * growth * (1.5 + clumps))


def _rust(p: Tensor, tint: Tensor) -> Surface:
    decay = noise(p * 0.8, 3)
    crust = mix((0.72, 0.36, 0.13), (0.3, 0.13, 0.07), ramp(decay, 0.1, 0.6))
    return Surface(mix(tint, crust, ramp(decay, -0.02, 0.1)), gloss=0.35)


def _camouflage(p: Tensor, tint: Tensor) -> Surface:
    pale = mix(tint, tint * 0.4 + torch.tensor([0.55, 0.5, 0.38]), ramp(noise(p, 2), 0.15, 0.24))
    return Surface(mix(pale, tint * 0.35, ramp(noise(p + 11, 2), 0.22, 0.31)), gloss=0.05)


def _fur(p: Tensor, tint: Tensor) -> Surface:
    return Surface(tint * (1 + 0.15 * noise(p * 0.6)), gloss=0, furry=True)


def plain(p: Tensor, tint: Tensor) -> Surface:
    """What a colour alone gives."""
    return Surface(tint * (0.97 + 0.07 * noise(p * 0.9, 2)), gloss=0.2)


MATERIALS = (
    Material(("wood", "wooden"), (0.72, 0.46, 0.23), _wood),
    Material(("marble",), (0.93, 0.92, 0.9), _marble),
    Material(("lava", "magma"), (1.0, 0.3, 0.03), _lava),
    Material(("gold", "golden"), (1.0, 0.74, 0.22), _metal),
    Material(("chrome", "steel", "silver", "metal"), (0.8, 0.84, 0.9), _metal),
    Material(("brick", "bricks"), (0.7, 0.26, 0.17), _brick),
    Material(("tiger", "stripes", "striped"), (0.97, 0.52, 0.1), _tiger),
    Material(("zebra",), (0.95, 0.94, 0.9), _zebra),
    Material(("leopard", "spots", "spotted"), (0.92, 0.7, 0.33), _leopard),
    Material(("giraffe",), (0.66, 0.35, 0.12), _giraffe),
    Material(("stone", "rock"), (0.62, 0.6, 0.57), _stone),
    Material(("ice", "crystal"), (0.42, 0.74, 0.95), _ice),
    Material(("moss", "mossy"), (0.3, 0.55, 0.13), _moss),
    Material(("rust", "rusty"), (0.4, 0.56, 0.6), _rust),
    Material(("camouflage",), (0.36, 0.44, 0.22), _camouflage),
    Material(("fur", "furry"), (0.74, 0.46, 0.22), _fur),
)

COLOURS: dict[str, Colour] = {
    "red": (0.85, 0.13, 0.11),
    "orange": (0.98, 0.5, 0.1),
    "yellow": (0.97, 0.85, 0.17),
    "green": (0.18, 0.68, 0.25),
    "blue": (0.16, 0.38, 0.92),
    "purple": (0.56, 0.24, 0.8),
    "pink": (0.98, 0.52, 0.7),
    "white": (0.94, 0.94, 0.93),
    "black": (0.17, 0.17, 0.19),
    "brown": (0.5, 0.3, 0.16),
}
