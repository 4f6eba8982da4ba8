"""Fits a picture that a closed model returned to the one that it was given: first its place, and then its colours."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage, optimize, signal
from torch import Tensor

from meshreel.geometry.registration import orientation_field
from meshreel.geometry.tensors import dilate, fill_holes, resize, to_bytes
from meshreel.scene.arrays import Floats
from meshreel.texturing.blurring import blur_within

# Pictures are compared at about this side, and at this many points.
SIDE, MOST_POINTS = 256, 4000
RIM = 4  # pixels
# What is searched: shifts as a share of the longer side, and scales.
MOST_SHIFT, SCALES = 0.1, np.linspace(0.88, 1.12, 9)
# A warp that moves the picture by `MOST_SHIFT` must correlate this much better than none. That settles a stripe.
PRIOR = 0.15
# A warp is applied if it correlates this well, and this much better than none, and moves this many pixels.
LEAST_CORRELATION, LEAST_GAIN, LEAST_PIXELS = 0.3, 0.04, 0.4
# A change of contrast is undone up to this factor, and only as far as colours vary by more than `FLAT`.
MOST_CONTRAST, FLAT = 1.5, 0.02
# Contrast is measured at this share of the side, and colours are matched down to this one.
CONTRAST_SCALE, COLOUR_SCALE = 1 / 16, 1 / 10
# Fine detail is smaller than this many pixels, about one latent pixel.
DETAIL = 8


def registered(picture: Tensor, start: Tensor, depth: Tensor, unknown: Tensor | bool = False) -> Tensor:
    """With its edges where those of `start` [3, H, W] and `depth` [1, H, W] are.

    What was pushed out of the picture comes from `start`, or where that is `unknown` from the border.
    """
    height, width = picture.shape[1:]
    factor = max(1, round(math.sqrt(height * width) / SIDE))
    images = picture, start, depth.expand_as(start)
    drawn, *guides = (orientation_field(to_bytes(F.pad(i, (0, 0, 0, 0, 0, 1), value=1)), factor) for i in images)
    matrix = _find_affine(drawn, guides[0] + guides[1])
    if matrix is None:
        return picture
    places = np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1) + 0.5 - (width / 2, height / 2)
    offsets = places @ matrix[:2] + factor * matrix[2]
    if np.abs(offsets).max() < LEAST_PIXELS:
        return picture
    grid = torch.tensor((places + offsets) / (width / 2, height / 2)).to(picture)
    warped = F.grid_sample(picture[None], grid[None], "bicubic", "border", align_corners=False)[0]
    return torch.where((grid.abs() < 1).all(2) | unknown, warped.clamp(0, 1), start)


def _find_affine(drawn: np.ndarray, guide: np.ndarray) -> Floats | None:  # [h, w] twice -> [3, 2]
    """A point (x, y) from the middle of the guide is drawn (x, y, 1) @ this further on."""
    size = np.array(guide.shape[::-1])
    reach = MOST_SHIFT * size.max()
    drawn, guide = (ndimage.gaussian_filter(field, 0.7) for field in (drawn, guide))
    # A picture that was moved has an edge along its border, which matches nothing.
    strengths = np.pad(np.abs(guide)[RIM:-RIM, RIM:-RIM], RIM)
    rows, columns = np.nonzero(strengths > 0.2 * strengths.max())
    if len(rows) < size.max() / 2:
        return None
    stride = len(rows) // MOST_POINTS + 1
    rows, columns = rows[::stride], columns[::stride]
    wanted = guide[rows, columns] / np.linalg.norm(guide[rows, columns])
    units = np.array([[2 / size.max()], [2 / size.max()], [1]])  # so that each parameter is in pixels
    points = np.c_[columns + 0.5 - size[0] / 2, rows + 0.5 - size[1] / 2, np.ones(len(rows))] * units.T
    fields = drawn, *np.gradient(drawn)[::-1]

    def loss(parameters: Floats, expected: Floats | float = 0) -> tuple[float, Floats]:
        """The prior less the normalised correlation, and its gradient."""
        x, y = (points @ parameters.reshape(3, 2)).T
        found, *slopes = (ndimage.map_coordinates(field, [rows + y, columns + x], order=1) for field in fields)
        norm = np.linalg.norm(found) + 1e-9
        correlation = np.vdot(wanted, found).real / norm
        gradient = points.T @ ((wanted - correlation * found / norm).conj() * np.array(slopes)).real.T / norm
        prior = PRIOR * (parameters - expected) / reach**2
        return float(prior @ (parameters - expected) - correlation), 2 * prior - gradient.ravel()

    guess = min([np.zeros(6), *(_best_shift(drawn, guide, s, reach) for s in SCALES)], key=lambda p: loss(p)[0])
    best = optimize.minimize(loss, guess, (guess,), jac=True, method="L-BFGS-B", options={"maxfun": 20, "maxls": 4})
    if -loss(best.x)[0] < max(LEAST_CORRELATION, LEAST_GAIN - loss(np.zeros(6))[0]):
        return None
    return units * best.x.reshape(3, 2)


def _best_shift(drawn: np.ndarray, guide: np.ndarray, scale: float, reach: float) -> Floats:  # [6]
    """By cross-correlation with the guide at this scale."""
    middle = (np.array(guide.shape) - 1) / 2
    scaled = ndimage.affine_transform(guide, np.eye(2) / scale, middle * (1 - 1 / scale), order=1)
    margin = math.ceil(reach)
    sums = signal.correlate(np.pad(drawn, margin), scaled, "valid", "fft").real
    shifts = np.arange(-margin, margin + 1)
    sums *= 1 - PRIOR * (shifts[:, None] ** 2 + shifts**2) / reach**2
    row, column = np.unravel_index(sums.argmax(), sums.shape)
    growth = (scale - 1) * max(guide.shape) / 2
    return np.array([growth, 0, 0, growth, shifts[column], shifts[row]])


def colour_matched(picture: Tensor, start: Tensor, known: Tensor, *, locally: bool = True) -> Tensor:
    """With the mean and contrast of `start` where that is `known` [1, H, W]. The rest changes as its neighbours do."""
    if not known.any():
        return picture
    cells = _cells(known, CONTRAST_SCALE)
    weights = resize(known, cells)
    moments = []
    for image in (picture, start):
        coarse = resize(image * known, cells) / weights.clamp(min=1e-6)
        mean = (coarse * weights).sum((1, 2), True) / weights.sum()
        moments.append((mean, ((coarse - mean).square() * weights).sum((1, 2), True) / weights.sum() + FLAT**2))
    (mean, variance), (wanted_mean, wanted_variance) = moments
    picture = wanted_mean + (picture - mean) * (wanted_variance / variance).sqrt().clamp(
        1 / MOST_CONTRAST, MOST_CONTRAST
    )
    if locally:
        cells = _cells(known, COLOUR_SCALE)
        weights = resize(known, cells)
        errors = resize((start - picture) * known, cells) / weights.clamp(min=1e-6)
        picture = picture + resize(fill_holes(errors, (4 * weights).clamp(max=1)), (known.shape[2], known.shape[1]))
    return picture.clamp(0, 1)


def detail_matched(picture: Tensor, start: Tensor, known: Tensor, own: Tensor, enlarged: float = 1) -> Tensor:
    """Each redraw loses some contrast in fine detail, which would add up from view to view.

    The `own` pixels [1, H, W] get back the gradients that `start` had where it is `known`, before it was `enlarged` in
    area. A picture that has them already stays as it is.
    """
    inside = 1 - dilate(1 - known, 1)
    energy, wanted = (sum((g * inside).square().sum() for g in torch.gradient(i, dim=(1, 2))) for i in (picture, start))
    gain = min(MOST_CONTRAST, math.sqrt(max(1, min(enlarged, MOST_CONTRAST) * float(wanted) / (float(energy) + 1e-6))))
    coarse = blur_within(picture * own, own, DETAIL)
    return (picture + (gain - 1) * own * (picture - coarse)).clamp(0, 1)


def _cells(image: Tensor, scale: float) -> tuple[int, int]:
    height, width = image.shape[1:]
    cell = scale * math.sqrt(height * width)
    return max(1, round(width / cell)), max(1, round(height / cell))
