"""Carries what keyframes add to the static render along the surface, to the frames between them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from meshreel.geometry.images import box_blur, dilate, fill_holes, from_bytes, to_bytes
from meshreel.geometry.raster import SurfacePoints
from meshreel.geometry.sampling import sample_at
from meshreel.geometry.view import SUPERSAMPLING, View
from meshreel.geometry.visibility import STEEPEST, sight
from meshreel.methods.batches import Batches
from meshreel.methods.composing import Composer, Residual
from meshreel.methods.keyframes import Keyframes
from meshreel.methods.per_frame import Draw
from meshreel.methods.plan import halo_radius

# Past the silhouette, smaller changes of colour than the first are the VAE's, and from the second on the model's own.
FAINT, DRAWN = 0.03, 0.1
# Likewise, for the share of the subject's colour in a pixel.
SUBJECT_SHARES = (0.08, 0.25)
# Surface that keyframes see with less weight than this in all takes its neighbours' residual.
LEAST_WEIGHT = 0.01
# A halo that keyframes show with less than this fades away.
LEAST_HALO_WEIGHT = 0.4
# Fine detail is strengthened by this factor at most.
MOST_GAIN = 1.5


@dataclass(frozen=True, eq=False)
class Key:
    view: View
    surface: (
        Tensor  # [5, H, W]: the residual and the picture's contrast, times how far a pixel can be trusted, and that
    )
    halo: Tensor  # [4, H, W]: the residual outside the subject, likewise
    distance: Tensor  # [1, H, W]: pixels outside the subject's silhouette, and negative inside it


def carry_frames(
    composer: Composer, keyframes: Keyframes, draw: Draw, numbers: Sequence[int], batches: Batches
) -> Iterator[Tensor]:
    """Keyframes are denoised shortly before their first use, and let go after their last."""
    plan, pictures = composer.plan, dict[int, NDArray[np.uint8]]()
    weights = [keyframes.weights(number) for number in numbers]
    last_use = {key: index for index, blend in enumerate(weights) for key in blend}
    order = list(last_use)

    def denoise(rows: slice) -> None:
        pictures.update(zip(order[rows], map(to_bytes, draw([plan.view(key) for key in order[rows]])), strict=True))

    @lru_cache(plan.preset.most_blended + 2)
    def key_at(number: int) -> Key:
        view = plan.view(number)
        return make_key(view, from_bytes(pictures[number], plan.device), composer.static(view))

    work = batches.map(denoise, len(order))
    for index, (number, blend) in enumerate(zip(numbers, weights, strict=True)):
        while not blend.keys() <= pictures.keys():
            next(work)
        view = plan.view(number)
        paint, full = composer.paint(view), plan.full_view(view, number)
        residual = carry(view, paint, {key_at(key): share for key, share in blend.items()}) if blend else None
        yield composer.carried(full, paint if full is view else composer.paint(full), residual)
        for key in blend:
            if last_use[key] == index:
                del pictures[key]


def make_key(view: View, picture: Tensor, static: Tensor) -> Key:
    subject, radius, residual = view.subject_alpha, halo_radius(view.size), picture - static
    inside = (subject[0] > 0.5).cpu().numpy()
    signed = _distances(~inside) - _distances(inside) + np.where(inside, 0.5, -0.5)
    distance = torch.from_numpy(signed).float().to(residual.device)[None]
    # Over scenery too, what lies just past the subject belongs to it, and must not stay behind when it moves on.
    halo_share, outside = _fade(distance, radius) * (subject == 0), (1 - subject) ** 4
    surface = torch.cat([residual * (1 - halo_share), _detail(picture, view)[1]])
    trust = _trust(view, radius) * (1 - 0.9 * halo_share)
    halo = _overhang(picture, static, distance, radius)
    return Key(view, torch.cat([surface * trust, trust]), torch.cat([halo * outside, outside]), distance)


def _trust(view: View, radius: int) -> Tensor:  # [1, H, W]
    """A pixel at an edge in depth mixes two things, which part when the view changes."""
    depth = view.fragments.depth[None]
    far, near = F.max_pool2d(depth.nan_to_num(posinf=0), SUPERSAMPLING), -F.max_pool2d(-depth, SUPERSAMPLING)
    edges = (dilate(far, 1) + dilate(-near, 1) > 2 * STEEPEST * view.pixel_extent(far)).float() * (view.alpha > 0)
    return view.alpha**8 * (1 - 0.9 * edges) * (1 - 0.7 * dilate(edges, max(1, radius // 8)))


def _overhang(picture: Tensor, static: Tensor, distance: Tensor, radius: int) -> Tensor:  # [3, H, W]
    """What the subject has grown past its silhouette. Background that was merely redrawn would show as a glow."""
    residual, beyond = picture - static, (distance > radius).float()
    behind = static + _local_mean(residual, ((distance > 0.6 * radius) & (distance < radius)).float(), radius)
    own, change = _local_mean(picture, (distance < 0).float(), radius + 2) - behind, picture - behind
    # The share of the subject's colour in each pixel, as in matting.
    contrast = own.square().sum(0, keepdim=True) + FAINT**2
    share = (change * own).sum(0, keepdim=True) / contrast
    # Scenery is redrawn all over, which gives some share by chance. Twice its deviation farther out is not believed.
    redrawn = (residual - _local_mean(residual, beyond, radius)).square().sum(0, keepdim=True)
    chance = 2 * (_local_mean(redrawn, beyond, 2 * radius).clamp(min=0) / contrast).sqrt()
    opacity = _ramp(share - chance, *SUBJECT_SHARES) * _ramp(change.abs().amax(0, keepdim=True), FAINT, DRAWN)
    return change * _attached(opacity, (distance < 1).float(), radius)


def _attached(opacity: Tensor, root: Tensor, reach: int) -> Tensor:  # [1, H, W] each
    """No pixel is stronger than the weakest on its best way to the root, so loose specks drop out."""
    for _ in range(reach):
        root = root.maximum(dilate(root, 1).minimum(opacity))
    return root.minimum(opacity)


def carry(view: View, paint: Tensor, keys: Mapping[Key, float]) -> Residual:
    """`paint` is the view's own render of the texture."""
    (width, height), radius = view.size, halo_radius(view.size)
    pixels, points, own_places = _pixel_points(view)
    own, size = sight(view, points), own_places.new_tensor(view.size)
    # A pixel's point lies on one of its samples, a little off its centre.
    offsets = own_places - own.places
    ring, distances, outwards, anchors = _ring(view, radius, pixels)
    surface, halo = own_places.new_zeros(5, len(pixels)), own_places.new_zeros(4, len(ring))
    for key, weight in keys.items():
        sighting = sight(key.view, points)
        places = sighting.places + offsets
        scales = (view.pixel_extent(own.depth) / key.view.pixel_extent(sighting.depth)).nan_to_num(1).clamp(0.25, 4)
        # A keyframe counts less where it saw the surface at more of a slant, and near its border.
        squarely = (sighting.facing / own.facing.clamp(min=0.05)).nan_to_num(0).clamp(max=1).square()
        border = (torch.minimum(places, 1 - places).amin(1) * 30 + 0.1).clamp(0, 1)
        surface += _sample(key.surface, places) * (weight * squarely * border * sighting.visible)

        # The halo hangs on the nearest point of the subject, and slides out or in to the keyframe's own silhouette.
        wanted = distances * scales[anchors]
        reach = wanted + 0.5
        for _ in range(3):
            spots = places[anchors] + outwards * reach[:, None] / size
            miss = wanted - _sample(key.distance, spots)[0]
            reach = reach + miss.clamp(-radius / 2, radius / 2)
        doubt = miss.square() / 2 + ((reach - wanted) / (radius / 3)).square()
        grown = _sample(key.halo, spots)
        halo += grown / grown[3].clamp(min=0.01) * (weight * border[anchors] * (-doubt).exp())

    def image(rows: Tensor, values: Tensor) -> Tensor:
        return values.new_zeros(len(values), height * width).index_copy_(1, rows, values).view(-1, height, width)

    known = image(pixels, (surface[4:] / LEAST_WEIGHT).clamp(max=1))
    inner, contrast = fill_holes(image(pixels, surface[:4] / surface[4:].clamp(min=1e-9)), known).split(3)
    # Keyframes differ in their finest detail, which a blend of them dulls. It gets back the contrast that they had.
    detail, dulled = _detail(paint + inner, view)
    inner = inner + detail * (((contrast + FAINT**2 / 10) / (dulled + FAINT**2 / 10)).sqrt().clamp(1, MOST_GAIN) - 1)
    outer = image(ring, halo[:3] / halo[3:].clamp(min=LEAST_HALO_WEIGHT) * _fade(distances, radius))
    outside = (view.subject_alpha <= 0.5).float()
    return Residual(inner, outer + (1 - outside) * _local_mean(outer, outside, 1))


def _local_mean(values: Tensor, weights: Tensor, radius: int) -> Tensor:  # [C, H, W], [1, H, W]
    sums = box_blur(torch.cat([values * weights, weights]), radius)
    return sums[:-1] / sums[-1:].clamp(min=1e-3)


def _ramp(values: Tensor, low: float, high: float) -> Tensor:
    return ((values - low) / (high - low)).clamp(0, 1)


def _detail(picture: Tensor, view: View) -> tuple[Tensor, Tensor]:  # [3, H, W], [1, H, W]
    """What is finer than a few pixels inside the silhouette, and its mean square round each pixel."""
    inside, radius = (view.alpha == 1).float(), max(1, halo_radius(view.size) // 8)
    detail = (picture - _local_mean(picture, inside, 2 * radius)) * inside
    return detail, _local_mean(detail.square().mean(0, keepdim=True), inside, 6 * radius).clamp(min=0)


def _pixel_points(view: View) -> tuple[Tensor, SurfacePoints, Tensor]:
    """The pixels [P] that show any surface, a point of it for each, and their centres [P, 2] in 0..1."""
    pixels, samples = view.first_samples
    centres = torch.stack([pixels % view.size[0], pixels // view.size[0]], dim=1) + 0.5
    return pixels, view.fragments.points_at(samples), centres / centres.new_tensor(view.size)


def _ring(view: View, radius: int, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The pixels [R] just past the subject, their distances and directions from it, and its nearest among `pixels`."""
    outside = (view.subject_alpha[0] <= 0.5).cpu().numpy()
    distances, nearest = ndimage.distance_transform_edt(outside, return_indices=True)
    y, x = np.nonzero(outside & (distances <= radius) & ~outside.all())
    (top, left), lengths, width = nearest[:, y, x], distances[y, x], view.size[0]
    ring, anchors = (torch.from_numpy(flat).long().to(pixels.device) for flat in (y * width + x, top * width + left))
    steps = (
        torch.from_numpy(np.stack([lengths - 0.5, (x - left) / lengths, (y - top) / lengths], 1))
        .float()
        .to(pixels.device)
    )
    return ring, steps[:, 0], steps[:, 1:], torch.searchsorted(pixels, anchors)


def _distances(mask: np.ndarray) -> np.ndarray:
    """From each pixel of the mask to the nearest one outside it."""
    return np.full(mask.shape, 1e4) if mask.all() else ndimage.distance_transform_edt(mask)


def _fade(distance: Tensor, radius: int) -> Tensor:
    return _ramp(distance, radius, 2 / 3 * radius)


def _sample(image: Tensor, places: Tensor) -> Tensor:  # [C, H, W], [P, 2] -> [C, P]
    return sample_at(image, places[None])[:, 0]
