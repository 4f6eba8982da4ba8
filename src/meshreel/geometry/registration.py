"""Undoes the shift, scale and gentle warp that an image model gives a key, by aligning its edges with the geometry's.

A warp says where in the picture each point of the geometry is found. Lengths are in the pixels of a reduced picture.
"""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np
import warp as wp
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage, sparse
from scipy.spatial import KDTree

from meshreel.geometry.edges import Edges, find_edges
from meshreel.geometry.filters import pixel_centre, sample, store
from meshreel.geometry.gbuffer import GBuffer
from meshreel.geometry.kernels import CPU, empty, kernel, launch, rgb, rgba, upload
from meshreel.scene.arrays import Floats, Ints

# Pictures are reduced to about the area of a square this wide.
SIDE = 480
LEAST_POINTS, MOST_POINTS = 60, 1400
# What is searched: shifts as a share of the longer side, scales along each axis, and turns in radians.
MOST_SHIFT = 0.04
SCALES, TURNS = (0, -0.02, 0.02, -0.04, 0.04), (0, -0.02, 0.02)
# Prior deviations: of the affine part and of each bump, as shares of the longer side; and of an outline's width.
AFFINE_PRIOR, BUMP_PRIOR, OUTLINE_PRIOR = 0.02, 0.005, 1.5
BUMPS = 6  # along the longer side
# Outlines and fur move an object's edges by the same distance all round, up to this.
WIDEST_OUTLINE = 8
# Creases and borders often do not show, so they count for less than silhouettes.
INNER_WEIGHT = 0.3
# A warp is applied only if it scores this much, and this many times what the key does as it is.
LEAST_SCORE, LEAST_RATIO = 0.25, 1.5
# Few points match by chance, so the least score rises by this over the square root of their number.
CHANCE = 1.2
# The work stops early where even a sharp render would not score enough, or the search finds under this share of it.
PERFECT_SCORE, COARSE_SHARE = 0.85, 0.7


def register(pixels: NDArray[np.uint8], gbuffer: GBuffer) -> NDArray[np.uint8]:  # [H, W, 4], with straight alpha
    """Without clear evidence of a warp, the very same array."""
    warp = estimate_warp(pixels, gbuffer)
    if warp is None:
        return pixels
    result = empty(pixels.shape, wp.uint8, CPU)
    launch(_resample, pixels.shape[:2], CPU, upload(pixels, wp.vec4ub, CPU), upload(warp, wp.vec2, CPU), result)
    return result.numpy()


def estimate_warp(pixels: NDArray[np.uint8], gbuffer: GBuffer) -> NDArray[np.float32] | None:  # [h, w, 2]
    """Offsets in the key's pixels, at the centres of a grid over the picture."""
    factor = max(1, round(math.sqrt(math.prod(gbuffer.size)) / SIDE))
    edges = find_edges(gbuffer, 2 * factor, MOST_POINTS)
    if len(edges) < LEAST_POINTS:
        return None
    size = np.array(gbuffer.size) / factor
    matcher = _Matcher(replace(edges, points=edges.points / factor), orientation_field(pixels, factor), size)
    needed = max(LEAST_SCORE + CHANCE / math.sqrt(len(edges)), LEAST_RATIO * matcher.score(np.zeros(2)))
    if needed > PERFECT_SCORE:
        return None
    start, coarse_score = matcher.search()
    if coarse_score < COARSE_SHARE * needed:
        return None
    coefficients = matcher.refine(start)
    score = matcher.score(_basis(matcher.edges.points, size) @ coefficients)
    if score < needed:
        return None
    columns, rows = ((np.arange(count := math.ceil(side / 4)) + 0.5) * side / count for side in size)
    grid = np.stack(np.meshgrid(columns, rows), -1)
    return (factor * _basis(grid.reshape(-1, 2), size) @ coefficients).reshape(grid.shape).astype(np.float32)


def orientation_field(pixels: NDArray[np.uint8], factor: int) -> NDArray[np.complex64]:  # [h, w]
    """The gradient with its angle doubled, so that light and dark may change sides, over the contrast around it."""
    reduced = np.asarray(Image.fromarray(pixels).convert("RGBa").reduce(factor))
    planes = np.pad(reduced.transpose(2, 0, 1), ((0, 0), (1, 1), (1, 1)), "edge").astype(np.int16, order="C")
    across = planes[:, :, 2:] - planes[:, :, :-2]
    down = planes[:, 2:] - planes[:, :-2]
    dx = (across[:, :-2] + 2 * across[:, 1:-1] + across[:, 2:]).astype(np.float32)
    dy = (down[..., :-2] + 2 * down[..., 1:-1] + down[..., 2:]).astype(np.float32)
    xx, yy, xy = (np.einsum("chw,chw->hw", *pair) for pair in ((dx, dx), (dy, dy), (dx, dy)))
    contrast = np.sqrt(np.abs(ndimage.uniform_filter(xx + yy, 9)))
    scale = 1 / (np.sqrt(xx + yy + 1) * (2 * contrast + 20))  # a step of 3 levels in 255 is half seen
    return (xx - yy) * scale + np.complex64(2j) * (xy * scale)


def _basis(points: Floats, size: Floats) -> Floats:  # [P, 2] -> [P, K]
    """Affine terms and a grid of Gaussian bumps, each scaled by its prior."""
    side = size.max()
    centred = (points - size / 2) / side
    spacing = 1 / (BUMPS - 1)
    bumps = []
    for axis in range(2):
        count = math.ceil(size[axis] / side / spacing - 0.01) + 1
        bumps.append(np.exp(-((centred[:, axis, None] / spacing - np.arange(count) + (count - 1) / 2) ** 2)))
    grid = (bumps[0][:, :, None] * bumps[1][:, None]).reshape(len(points), -1)
    return side * np.c_[np.full(len(points), AFFINE_PRIOR), AFFINE_PRIOR * centred, BUMP_PRIOR * grid]


def _sums(groups: Ints, weights: Floats) -> sparse.csr_array:  # [groups, P]
    return sparse.csr_array((weights, (np.unique(groups, return_inverse=True)[1], np.arange(len(groups)))))


@dataclass(frozen=True, eq=False)
class _Matcher:
    edges: Edges
    field: NDArray[np.complex64]
    size: Floats  # [2]

    @property
    def weights(self) -> Floats:  # [P]
        weights = np.where(self.edges.is_occluding, 1, INNER_WEIGHT)
        return weights / weights.sum()

    @property
    def turns(self) -> NDArray[np.complex64]:  # [P]
        """Times the field, the real part is about 1 on an edge of the point's direction, and 0 on average in noise."""
        return ((self.edges.normals @ [1, -1j]) ** 2).astype(np.complex64)

    def profiles(self, offsets: Floats, reach: int) -> Floats:  # [P, 2] -> [P, 2 reach + 1]
        """The response along each point's normal."""
        steps = np.arange(-reach, reach + 1)[:, None]
        x, y = np.moveaxis((self.edges.points + offsets - 0.5)[:, None] + steps * self.edges.normals[:, None], 2, 0)
        return (ndimage.map_coordinates(self.field, [y, x], order=1) * self.turns[:, None]).real

    def score(self, offsets: Floats) -> float:
        """The mean response, where each object may have an outline. Edges that all lie to one side are no outline."""
        edges = self.edges
        profiles = self.profiles(offsets, WIDEST_OUTLINE)
        # A line that is drawn on an inner edge has two sides.
        profiles = np.where(edges.is_occluding[:, None], profiles, (profiles + profiles[:, ::-1]) / 2)
        sums = _sums(2 * edges.objects + edges.is_occluding, self.weights)
        outwards = edges.normals @ [1, 1j] * edges.is_occluding
        outwards -= (sums.T > 0) @ (sums @ outwards / sums.sum(1))
        outlined = sums @ profiles - np.abs(sums @ (outwards[:, None] * profiles))
        plain = sums @ profiles[:, WIDEST_OUTLINE]
        return float(np.maximum(plain, outlined[:, WIDEST_OUTLINE - 3 :].max(1)).sum())

    def search(self) -> tuple[Floats, float]:  # [P, 2] offsets, and their score
        """The best affine warp of a coarse grid of them, in which each tile of points may give a little."""
        points = self.edges.points
        reach = math.ceil(MOST_SHIFT * self.size.max() / 2)
        margin = math.ceil(0.03 * self.size.max() / 2)
        height, width = self.field.shape
        halved = sum(self.field[y : height - 1 + y : 2, x : width - 1 + x : 2] for y in (0, 1) for x in (0, 1)) / 4
        side = 2 * (reach + margin) + 1
        windows = sliding_window_view(np.pad(halved, (reach + margin, reach + margin + 1)), (side, side))
        columns, rows = (points // 2).astype(int).T
        responses = (windows[rows, columns].reshape(len(points), -1) * self.turns[:, None]).real
        tiles = _sums(points * 12 // self.size.max() @ [1, 12], self.weights.astype(np.float32))
        volumes = ndimage.maximum_filter((tiles @ responses).reshape(-1, side, side), (1, 3, 3))
        shifted = sliding_window_view(volumes, (2 * reach + 1,) * 2, (1, 2))
        centres = tiles @ points / tiles.sum(1)[:, None] - self.size / 2
        matrices = [np.array([[x, turn], [-turn, y]]) for x, y, turn in itertools.product(SCALES, SCALES, TURNS)]
        corners = (centres @ matrices / 2).round().clip(-margin, margin).astype(int) + margin
        scores = np.array([shifted[np.arange(len(centres)), y, x].sum(0) for x, y in corners.swapaxes(1, 2)])
        best, row, column = np.unravel_index(scores.argmax(), scores.shape)
        offsets = (points - self.size / 2) @ matrices[best] + 2 * (np.array([column, row]) - reach)
        return offsets, float(scores.max())

    def refine(self, offsets: Floats) -> Floats:  # [P, 2] -> [K, 2]
        """Iterated closest edges, within a shrinking reach: robust least squares on distances along the normals."""
        edges = self.edges
        normals = edges.normals
        basis = _basis(edges.points, self.size)
        names, counts = np.unique(edges.objects[edges.is_occluding], return_counts=True)
        outlines = OUTLINE_PRIOR * ((edges.objects[:, None] == names[counts >= 20]) & edges.is_occluding[:, None])
        design = np.c_[(basis[:, :, None] * normals[:, None]).reshape(len(edges), -1), outlines]
        # A stretch of an edge finds its match in texture where one point would not.
        distances, near = KDTree(edges.points).query(edges.points, 10)
        cosines = (normals[near] * normals[:, None]).sum(2)
        kinship = cosines**8 * (distances < 20) * (edges.objects[near] == edges.objects[:, None])
        for reach in (12, 10, 8, 6, 4, 3, 2, 2):
            profiles = self.profiles(offsets, reach + 1)[near]
            profiles = np.where(cosines[..., None] > 0, profiles, profiles[..., ::-1])
            steps, strengths = _peaks(np.einsum("pn,pnt->pt", kinship / kinship.sum(1, keepdims=True), profiles))
            targets = (offsets * normals).sum(1) + steps
            errors = steps / 2
            for _ in range(3):
                tolerance = reach / 4
                weights = strengths**2 / (tolerance**2 + errors**2) / 4 * np.where(edges.is_occluding, 1, INNER_WEIGHT)
                weighted = design.T * weights
                solution = np.linalg.solve(weighted @ design + np.eye(len(weighted)), weighted @ targets)
                errors = design @ solution - targets
            coefficients = solution[: 2 * basis.shape[1]].reshape(-1, 2)
            offsets = basis @ coefficients + normals * (outlines @ solution[coefficients.size :])[:, None]
        return coefficients


def _peaks(profiles: Floats) -> tuple[Floats, Floats]:  # [P, T] -> [P], [P]
    """Each row's peak, by a parabola, from its middle; and its height. The nearer of two alike wins."""
    steps = np.arange(1, profiles.shape[1] - 1) - profiles.shape[1] // 2
    best = (profiles[:, 1:-1] * (1 - 0.4 * (steps / steps[-1]) ** 2)).argmax(1)
    before, peak, after = np.take_along_axis(profiles, best[:, None] + np.arange(3), 1).T
    fraction = (after - before) / (2 * np.maximum(2 * peak - before - after, 1e-6))
    return steps[best] + fraction.clip(-0.5, 0.5), np.maximum(peak, 0)


@wp.func
def _catmull_rom(t: float) -> wp.vec4:
    s = 1.0 - t
    return 0.5 * wp.vec4(-t * s * s, 2.0 + t * t * (3.0 * t - 5.0), 2.0 + s * s * (3.0 * s - 5.0), -s * t * t)


@kernel
def _resample(pixels: wp.array2d[wp.vec4ub], warp: wp.array2d[wp.vec2], result: wp.array3d[wp.uint8]) -> None:
    """Bicubic and premultiplied, repeating the border."""
    y, x = wp.tid()
    height = pixels.shape[0]
    width = pixels.shape[1]
    source = wp.vec2(float(x), float(y)) + sample(warp, pixel_centre(x, y, width, height))
    left = int(wp.floor(source[0]))
    top = int(wp.floor(source[1]))
    across = _catmull_rom(source[0] - float(left))
    down = _catmull_rom(source[1] - float(top))
    total = wp.vec4(0.0)
    for row in range(4):
        for column in range(4):
            texel = wp.vec4(pixels[wp.clamp(top + row - 1, 0, height - 1), wp.clamp(left + column - 1, 0, width - 1)])
            total += rgba(rgb(texel), 1.0) * (texel[3] * across[column] * down[row])
    store(result, x, y, rgba(rgb(total) / wp.max(total[3], 1e-3), total[3]) / 255.0)
