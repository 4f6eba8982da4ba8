"""Light, shadows and fur. Images here have one value for each sample, and colours are premultiplied RGBA."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor

from meshreel.geometry.depth import depth_image
from meshreel.geometry.fragments import Fragments, Projection, fragments_of, project
from meshreel.geometry.gbuffer import SUPERSAMPLING, GBuffer, rasterise_mesh, upload_faces
from meshreel.geometry.normals import corner_normals
from meshreel.geometry.tensors import alpha_of, as_tensor
from meshreel.scene.arrays import Floats
from meshreel.scene.shapes import join
from training.layouts import Layout, Role
from training.materials import Surface, ramp

# Towards the key light, in camera space.
KEY_LIGHT = (-0.45, 0.6, 0.7)
# How far the sun throws a shadow for each unit of height: to the camera's right, and away from it.
SUN_THROW = (0.8, 0.3)


@dataclass(frozen=True, eq=False)
class Samples:
    """What all pictures of one view share. P counts its covered samples."""

    layout: Layout
    gbuffer: GBuffer

    @cached_property
    def fragments(self) -> Fragments:
        return fragments_of(self.gbuffer)

    @cached_property
    def _projection(self) -> Projection:
        return project(self.gbuffer, self.fragments.points)

    @property
    def shape(self) -> torch.Size:
        return torch.Size(self.fragments.grid[::-1])

    @property
    def alpha(self) -> Tensor:  # [1, H, W] in pixels
        return alpha_of(self.gbuffer)

    @cached_property
    def depth(self) -> Tensor:  # [1, H, W] in pixels
        return depth_image(self.gbuffer)

    @cached_property
    def objects(self) -> Tensor:  # [P]
        counts = torch.tensor([len(shape.faces) for _, shape in self.layout.objects])
        return torch.repeat_interleave(counts)[self.fragments.points.faces]

    @cached_property
    def roles(self) -> Tensor:  # [P]
        return torch.tensor([int(role) for role, _ in self.layout.objects])[self.objects]

    @cached_property
    def points(self) -> Tensor:  # [P, 3] in world space
        vertices = torch.tensor(self.layout.pose.vertices).float()
        return self.fragments.points.interpolate(vertices[self.layout.pose.faces])

    @cached_property
    def normals(self) -> Tensor:  # [P, 3] in camera space
        corners = corner_normals(self.gbuffer, crease=0 if self.layout.faceted else math.pi)
        return unit(self.fragments.points.interpolate(as_tensor(corners, "cpu")))

    @cached_property
    def extents(self) -> Tensor:  # [P]: a pixel's height in scene units
        return self._projection.pixel_size

    @cached_property
    def footprints(self) -> Tensor:  # [P, 1]: a pixel's longest extent along the surface
        return (self.extents / self._projection.facing.clamp(min=1e-3))[:, None]

    @cached_property
    def occlusion(self) -> Tensor:  # [P, 1]
        """An actor's creases are darker. It leaves no dark rim on what is behind it."""
        actors = (self.roles == Role.ACTOR).float()[:, None]
        own = actors * self.sampled(_to_samples(self.depth / self.alpha.clamp(min=1e-3)))
        near = self.sampled(_blur(self.fragments.to_image(torch.cat([own, actors], dim=1)), 4 * SUPERSAMPLING))
        return 1 - 0.35 * actors * ramp(near[:, :1] / near[:, 1:].clamp(min=1e-3) - own, 0.01, 0.22)

    @cached_property
    def contact_shadow(self) -> Tensor:  # [P, 1]
        return self.sampled(_blur(self._shadow(np.zeros(3)), 2 * SUPERSAMPLING))

    @cached_property
    def sun_shadow(self) -> Tensor:  # [P, 1]
        right = self.gbuffer.camera.world_to_camera[0, :3]
        throw = SUN_THROW[0] * right + SUN_THROW[1] * np.cross([0, 1, 0], right)
        return self.sampled(F.avg_pool2d(self._shadow(throw), 3, 1, 1, count_include_pad=False))

    def sampled(self, image: Tensor) -> Tensor:  # [C, H, W] or [H, W] -> [P, C]
        return image.reshape(-1, self.shape.numel()).T[self.fragments.cells]

    def _shadow(self, throw: Floats) -> Tensor:  # [3] -> [1, H, W]
        """All that stands on the ground, projected onto it along the light."""
        casters = [shape for role, shape in self.layout.objects if role != Role.GROUND]
        if not casters:
            return torch.zeros(1, *self.shape)
        vertices, faces = join(casters)
        flat = vertices + (vertices[:, 1:2] - self.layout.level) * (throw - [0, 1, 0])
        shadow = fragments_of(rasterise_mesh(flat, upload_faces(faces), self.gbuffer.camera, self.gbuffer.size))
        return shadow.to_image(torch.ones(len(shadow), 1))


def shade(rng: Generator, buffer: Samples, rows: Tensor, surface: Surface, period: float) -> Tensor:  # [4, H, W]
    """The samples `rows` alone, under the key light. The surface's pattern repeats every `period` pixels."""
    pixels = buffer.fragments.cells[rows]
    shape = buffer.shape

    def to_image(values: Tensor) -> Tensor:
        return values.new_zeros(values.shape[1], shape.numel()).index_copy_(1, pixels, values.T).view(-1, *shape)

    normals = buffer.normals[rows]
    if surface.height is not None:
        down, across = torch.gradient(to_image(surface.height)[0] * period * SUPERSAMPLING)
        slope = torch.stack([-across, down, torch.zeros_like(down)], dim=-1).view(-1, 3)[pixels]
        normals = unit(normals + slope.clamp(-0.8, 0.8))
    light = unit(torch.from_numpy(rng.normal(KEY_LIGHT, 0.04)).float())
    diffuse = 0.42 + 0.08 * normals[:, 1:2] + 0.66 * (normals @ light).clamp(min=0)[:, None]
    if surface.metal:
        mirrored = 2 * normals[:, 2:] * normals[:, 1:2] + 0.5 * normals[:, :1].abs()
        diffuse = 0.3 * diffuse + 0.12 + 0.62 * ramp(mirrored, -0.05, 0.3) + 0.35 * ramp(mirrored, -0.55, -0.95)
    highlight = (normals @ unit(light + torch.tensor([0, 0, 1]))).clamp(min=0)[:, None] ** (12 + 50 * surface.gloss)
    colour = surface.colour * diffuse * buffer.occlusion[rows] + 0.7 * surface.gloss * highlight
    if surface.glow is not None:
        colour = colour + surface.glow
    layer = to_image(F.pad(colour.clamp(0, 1), (0, 1), value=1))
    return _grow_fur(rng, layer, to_image(buffer.normals[rows]), period) if surface.furry else layer


def unit(vectors: Tensor) -> Tensor:
    return F.normalize(vectors, dim=-1)


def _to_samples(image: Tensor) -> Tensor:
    return F.interpolate(image[None], scale_factor=SUPERSAMPLING)[0]


def _blur(image: Tensor, factor: int) -> Tensor:  # [C, H, W]
    small = F.avg_pool2d(F.avg_pool2d(image[None], factor), 3, 1, 1, count_include_pad=False)
    return F.interpolate(small, image.shape[1:], mode="bilinear")[0]


def _grow_fur(rng: Generator, layer: Tensor, normals: Tensor, period: float) -> Tensor:  # [4, H, W], [3, H, W]
    """Stack shells of tufts that lean outwards and down, past the silhouette."""
    height, width = layer.shape[1:]
    periods = torch.tensor([width, height]) / (SUPERSAMPLING * period)
    outward = _blur(normals[:2], 8) / _blur(layer[3:], 8).clamp(min=0.02)
    lean = torch.stack([outward[0], 0.55 - outward[1]], dim=-1) * (1.25 / periods)
    columns, rows = (5.5 * periods).round().long().tolist()
    tufts = F.interpolate(torch.from_numpy(rng.random((1, 1, rows, columns))).float(), (height, width), mode="bicubic")
    roots = torch.cat([layer[None], tufts], dim=1)
    straight = F.affine_grid(torch.eye(2, 3)[None], [1, 1, height, width], align_corners=False)
    layer = layer * torch.tensor([0.5, 0.5, 0.5, 1])[:, None, None]
    for length in np.linspace(0.1, 1, 8).tolist():
        shell = F.grid_sample(roots, straight - length * lean, padding_mode="border", align_corners=False)[0]
        cover = ramp(shell[4:], 0.15 + 0.55 * length, 0.3 + 0.55 * length)
        lit = torch.cat([shell[:3] * (0.62 + 0.62 * length) + 0.08 * length * shell[3:4], shell[3:4]])
        layer = lit * cover + layer * (1 - cover * shell[3:4])
    return layer
