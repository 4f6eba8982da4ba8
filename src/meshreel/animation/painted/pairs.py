"""The evidence for the light in a shot's keys: pairs of points that have one albedo.

Those are one point of the surface in two keys or, where nothing moves, neighbours of one material in one key.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from meshreel.animation.painted.contours import NO_EDGE, face_owners, find_edges
from meshreel.geometry.gbuffer import GBuffer
from meshreel.geometry.kernels import CPU
from meshreel.geometry.light_transport import LightProbes
from meshreel.geometry.occluders import Tracer
from meshreel.geometry.probes import Probes, project_probes, read_cells
from meshreel.geometry.surfels import probe_surfels, viewer_of
from meshreel.scene.arrays import Bools, Ints
from meshreel.scene.shading import SRGB_OFFSET, SRGB_POWER

Values = NDArray[np.float32]

# Errors of colour under this count by their square, and larger ones by their size.
SOFT = 0.02
# Pairs are drawn with a chance that grows with their difference, from the first of these to the second.
DIFFERENCES = (0.01, 0.15)
# Neighbours are up to this share of the picture's height apart.
NEIGHBOURS = 0.08
LEAST_FACING = 0.2
# A hint counts for this share of a pair, as paint can pass for light in it.
HINT = 0.25


@dataclass(frozen=True, eq=False)
class Sample:
    """A key, small."""

    gbuffer: GBuffer
    pixels: NDArray[np.uint8]  # [H, W, 4]
    tracer: Tracer

    @cached_property
    def colours(self) -> Values:  # [H, W, 3]
        """A little blurred, so that resampling them changes little."""
        colours = (self.pixels[..., :3] / np.float32(255) + SRGB_OFFSET) / (1 + SRGB_OFFSET)
        return ndimage.gaussian_filter(colours, (0.5, 0.5, 0), radius=1)

    @cached_property
    def is_clear(self) -> Bools:  # [H, W]
        """Painted, and away from edges."""
        assert self.gbuffer.pose
        nearest = find_edges(self.gbuffer, face_owners(self.gbuffer.pose, CPU)).nearest(2).numpy()
        return (nearest == NO_EDGE) & ndimage.minimum_filter(self.pixels[..., 3] == 255, 3)

    @cached_property
    def cells(self) -> tuple[Probes, tuple[int, int]]:
        """Every second pixel, with the face -1 where there is none, and their grid's shape."""
        width, height = self.gbuffer.size
        faces, weights = (array.numpy() for array in read_cells(self.gbuffer, (width // 2, height // 2))[:2])
        return Probes(faces.ravel(), weights.reshape(-1, 3)), faces.shape

    def colours_at(self, probes: Probes) -> tuple[Values, Bools]:  # [P, 3], and whether each is seen clearly
        seen = project_probes(self.gbuffer, probes)
        places = (seen.coordinates * self.gbuffer.size - 0.5).clip(0, np.subtract(self.gbuffer.size, 1)).T[::-1]
        channels = [ndimage.map_coordinates(self.colours[..., c], places, order=1) for c in range(3)]
        is_clear = self.is_clear[tuple(places.round().astype(int))]
        return np.stack(channels, axis=1), seen.visible & is_clear & (seen.facing > LEAST_FACING)

    def light_probes(self, probes: Probes) -> LightProbes:
        viewer, hierarchies = self._traced
        return LightProbes(viewer, probe_surfels(viewer, probes), hierarchies, self.tracer.origin)

    @cached_property
    def _traced(self) -> tuple[Any, Any]:
        assert self.gbuffer.pose
        return viewer_of(self.gbuffer, self.tracer), self.tracer.hierarchies(self.gbuffer.pose)


@dataclass(frozen=True, eq=False)
class Pairs:
    """N of them, from several pairs of views. The first axis of 2 is a pair's two ends."""

    views: Sequence[tuple[LightProbes, LightProbes]]
    times: Sequence[tuple[float, float]]
    colours: Values  # [2, N, 3], as powers of light
    weights: Values  # [N]: how many pixels each stands for
    faces: Ints  # [N]
    hints: Values  # [N]: likewise, for pairs that help to place a light, but cannot show that there is one

    @staticmethod
    def joined(parts: Sequence["Pairs"]) -> "Pairs":
        return Pairs(
            [views for part in parts for views in part.views],
            [times for part in parts for times in part.times],
            np.concatenate([part.colours for part in parts], axis=1),
            np.concatenate([part.weights for part in parts]),
            np.concatenate([part.faces for part in parts]),
            np.concatenate([part.hints for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.weights)

    def as_hints(self) -> "Pairs":
        return replace(self, weights=self.hints, hints=HINT * self.weights)

    def thinned(self, step: int) -> tuple["Pairs", Ints]:
        """Every `step`th, and their rows."""
        counts = [len(first.surfels) for first, _ in self.views]
        rows = np.flatnonzero(np.concatenate([np.arange(count) % step == 0 for count in counts]))
        views = [(_thinned(first, step), _thinned(second, step)) for first, second in self.views]
        return Pairs(
            views, self.times, self.colours[:, rows], self.weights[rows], self.faces[rows], self.hints[rows]
        ), rows

    def measure(self, function: Callable[[LightProbes, float], Values], axis: int = 0) -> Values:  # [2, ...]
        """`function` takes a view and its time, and gives values whose `axis` runs over the view's points."""
        ends = [[function(v[end], t[end]) for v, t in zip(self.views, self.times, strict=True)] for end in (0, 1)]
        return np.stack([np.concatenate(parts, axis=axis) for parts in ends])

    def errors(self, light: Values) -> Values:  # [2, N, 3] -> [N, 3]
        """By how much one end's colour is missed, if it is made from the other's under this linear light."""
        ratios = np.log(self.colours[0] / self.colours[1]) - np.log(light[0] / light[1]) / SRGB_POWER
        return ratios * self.colours.mean(0)

    def losses(self, light: Values) -> Values:  # [2, N, 3] -> [N]
        return self.weights * soft_absolute(self.errors(light)).mean(1)


def soft_absolute(errors: Values) -> Values:
    return np.sqrt(errors * errors + np.float32(SOFT * SOFT)) - np.float32(SOFT)


def same_points(first: Sample, second: Sample, count: int, *, levels: bool) -> Pairs | None:
    """With `levels`, a change of exposure or tint from one painting to the other is taken out."""
    probes = first.cells[0][first.cells[0].faces >= 0]
    return _drawn(first, second, probes, probes, count, levels=levels)


def neighbours(key: Sample, groups: Ints, count: int) -> Pairs | None:
    """`groups` [F] are the faces' materials."""
    probes, (height, width) = key.cells
    offsets = np.random.default_rng(0).uniform(-1, 1, (2, len(probes))) * NEIGHBOURS * height
    rows, columns = (np.indices((height, width)).reshape(2, -1) + offsets).round().astype(int)
    others = probes[rows.clip(0, height - 1) * width + columns.clip(0, width - 1)]
    alike = (probes.faces >= 0) & (others.faces >= 0) & (groups[probes.faces] == groups[others.faces])
    return _drawn(key, key, probes[alike], others[alike], count, levels=False)


def _drawn(first: Sample, second: Sample, here: Probes, there: Probes, count: int, *, levels: bool) -> Pairs | None:
    """By systematic importance sampling."""
    (colours, is_clear), (others, is_clear_there) = first.colours_at(here), second.colours_at(there)
    usable = np.flatnonzero(is_clear & is_clear_there)
    if not len(usable):
        return None
    if levels:
        others = others * np.median(colours[usable] / others[usable], axis=0)
    chances = np.abs(colours[usable] - others[usable]).max(1).clip(*DIFFERENCES).astype(np.float64)
    chances = (chances * count / chances.sum()).clip(max=1)
    drawn = np.flatnonzero(np.diff(np.floor(np.r_[0, chances.cumsum()] + 0.5)))
    drawn = np.random.default_rng(0).permutation(drawn)
    rows = usable[drawn]
    return Pairs(
        [(first.light_probes(here[rows]), second.light_probes(there[rows]))],
        [(first.gbuffer.time, second.gbuffer.time)],
        np.stack([colours[rows], others[rows]]),
        (1 / chances[drawn]).astype(np.float32),
        here.faces[rows].astype(np.int64),
        np.zeros(len(rows), np.float32),
    )


def _thinned(probes: LightProbes, step: int) -> LightProbes:
    return replace(probes, surfels=probes.surfels[::step])
