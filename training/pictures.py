"""Lit pictures of random subjects, with the depth image that meshreel itself would give the model."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor

from meshreel.geometry.clay import shading_normals
from meshreel.geometry.depth import depth_image
from meshreel.geometry.view import SUPERSAMPLING, View, gather_corners, see_mesh, unit
from meshreel.scene.camera import Camera, look_at, perspective
from meshreel.scene.shapes import Shape, ellipsoid, join
from training.materials import BACKDROPS, COLOURS, MATERIALS, Surface, mix, ramp
from training.subjects import random_subject

SIZE = 128
SAMPLES = SIZE * SUPERSAMPLING
MATERIALS_PER_SUBJECT = 3


class Picture(NamedTuple):
    colour: Tensor  # [3, H, W] uint8
    depth: Tensor  # [1, H, W] float16
    label: Tensor  # [3]: material, colour (-1 for the material's own) and backdrop


def pictures(seed: int) -> Iterator[Picture]:
    """An endless, repeatable stream."""
    rng = np.random.default_rng(seed)
    while True:
        faceted = rng.random() < 0.15
        subject = random_subject(rng, 8 if faceted else 28)
        if rng.random() < 0.08:
            floor = ellipsoid([4, 0.02, 4], squareness=6).moved([0, subject.vertices[:, 1].min(), 0])
            subject = join([subject, floor])
        zoom = rng.uniform(0.95, 1.45) if rng.random() < 0.65 else math.exp(rng.uniform(0.3, 1.2))
        view = see_mesh(*subject, _random_camera(rng, subject, zoom), (SIZE, SIZE), torch.device("cpu"))
        if view.alpha.mean() < 0.05:
            continue
        depth = depth_image(view).half()
        points = view.fragments.points.interpolate(gather_corners(torch.tensor(subject.vertices).float(), view.faces))
        normals = shading_normals(view, crease=0 if faceted else math.pi)
        for _ in range(MATERIALS_PER_SUBJECT):
            material, backdrop = int(rng.integers(len(MATERIALS))), int(rng.integers(len(BACKDROPS)))
            colour = int(rng.integers(len(COLOURS))) if rng.random() < 0.55 else -1
            tint = torch.tensor(list(COLOURS.values())[colour] if colour >= 0 else MATERIALS[material].colour)
            period = 13 * zoom**0.6 * math.exp(rng.uniform(-0.2, 0.3))  # pixels
            pattern = points * (zoom * SIZE / 2 / period) + torch.from_numpy(rng.uniform(0, 30, 3)).float()
            surface = MATERIALS[material].paint(pattern, tint)
            layer = _shade(rng, view, surface, normals, depth, period)
            if surface.furry:
                layer = _grow_fur(rng, layer, view.fragments.to_image(normals), period)
            layer = F.avg_pool2d(layer, SUPERSAMPLING)
            image = layer[:3] + (1 - layer[3:]) * _backdrop(backdrop)
            yield Picture((image.clamp(0, 1) * 255).round().byte(), depth, torch.tensor([material, colour, backdrop]))


def _random_camera(rng: Generator, subject: Shape, zoom: float) -> Camera:
    yfov = math.radians(rng.uniform(22, 45))
    spot = subject.vertices[rng.integers(len(subject.vertices))].clip(-1, 1)
    target = spot * max(0, 1 - 1.2 / zoom) + rng.normal(0, 0.05, 3)
    elevation = rng.normal(0.2, 0.2) if rng.random() < 0.85 else rng.uniform(-1.3, 1.3)
    pose = look_at(target, rng.uniform(0, 2 * math.pi), elevation, 1 / math.sin(yfov / 2))
    return Camera(pose, perspective(2 * math.atan(math.tan(yfov / 2) / zoom)), near=0.05)


def _blur(image: Tensor, factor: int) -> Tensor:  # [C, H, W] -> [C, SAMPLES, SAMPLES]
    small = F.avg_pool2d(F.avg_pool2d(image[None], factor), 3, 1, 1, count_include_pad=False)
    return F.interpolate(small, (SAMPLES, SAMPLES), mode="bilinear")[0]


def _shade(rng: Generator, view: View, surface: Surface, normals: Tensor, depth: Tensor, period: float) -> Tensor:
    """Premultiplied RGBA samples, under a key light above and to the left of the camera."""
    fragments = view.fragments
    if surface.height is not None:
        down, across = torch.gradient(fragments.to_image(surface.height)[0] * period * SUPERSAMPLING)
        slope = torch.stack([-across, down, torch.zeros_like(down)], dim=-1).view(-1, 3)[fragments.pixels]
        normals = unit(normals + slope.clamp(-0.8, 0.8))
    light = unit(torch.from_numpy(rng.normal([-0.45, 0.6, 0.7], 0.06)).float())
    diffuse = 0.42 + 0.08 * normals[:, 1:2] + 0.66 * (normals @ light).clamp(min=0)[:, None]
    if surface.metal:
        mirrored = 2 * normals[:, 2:] * normals[:, 1:2] + 0.5 * normals[:, :1].abs()
        diffuse = 0.3 * diffuse + 0.12 + 0.62 * ramp(mirrored, -0.05, 0.3) + 0.35 * ramp(mirrored, -0.55, -0.95)
    surroundings = _blur(depth.float(), 4) / _blur(view.alpha, 4).clamp(min=1e-3)
    own = F.interpolate((depth / view.alpha.clamp(min=1e-3))[None], scale_factor=SUPERSAMPLING)[0]
    occlusion = 1 - 0.35 * ramp((surroundings - own).flatten()[fragments.pixels, None], 0.01, 0.22)
    highlight = (normals @ unit(light + torch.tensor([0, 0, 1]))).clamp(min=0)[:, None] ** (12 + 50 * surface.gloss)
    colour = surface.colour * diffuse * occlusion + 0.7 * surface.gloss * highlight
    if surface.glow is not None:
        colour = colour + surface.glow
    return fragments.to_image(F.pad(colour.clamp(0, 1), (0, 1), value=1))


def _grow_fur(rng: Generator, layer: Tensor, normals: Tensor, period: float) -> Tensor:  # [4, S, S], [3, S, S]
    """Stack shells of tufts that lean outwards and down, past the silhouette."""
    outward = _blur(normals[:2], 8) / _blur(layer[3:], 8).clamp(min=0.02)
    lean = torch.stack([outward[0], 0.55 - outward[1]], dim=-1) * (1.25 * period / SIZE)
    count = round(5.5 * SIZE / period)
    tufts = torch.from_numpy(rng.random((1, 1, count, count))).float()
    tufts = F.interpolate(tufts, (SAMPLES, SAMPLES), mode="bicubic")
    roots = torch.cat([layer[None], tufts], dim=1)
    straight = F.affine_grid(torch.eye(2, 3)[None], [1, 1, SAMPLES, SAMPLES], align_corners=False)
    layer = layer * torch.tensor([0.5, 0.5, 0.5, 1])[:, None, None]
    for height in np.linspace(0.1, 1, 8).tolist():
        shell = F.grid_sample(roots, straight - height * lean, padding_mode="border", align_corners=False)[0]
        cover = ramp(shell[4:], 0.15 + 0.55 * height, 0.3 + 0.55 * height)
        lit = torch.cat([shell[:3] * (0.62 + 0.62 * height) + 0.08 * height * shell[3:4], shell[3:4]])
        layer = lit * cover + layer * (1 - cover * shell[3:4])
    return layer


def _backdrop(index: int) -> Tensor:  # [3, H, 1]
    top, bottom = list(BACKDROPS.values())[index]
    return mix(top, bottom, torch.linspace(0, 1, SIZE)[:, None]).T[..., None]
