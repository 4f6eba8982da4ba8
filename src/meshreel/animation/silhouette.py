"""The overhang: what a model draws past an actor's silhouette, such as fur, as a matte."""

import warp as wp

from meshreel.animation.detail import subtract
from meshreel.config.presets import PropagationConfig
from meshreel.geometry.filters import local_maximum, local_mean, nearest_offsets
from meshreel.geometry.kernels import Image, Mask, empty, kernel, launch, ramp, rgb

# A VAE spreads any colour this many pixels past an edge.
BLEED = 1.25
# An overhang reaches as far as its matte is above this.
VISIBLE = 0.1


def signed_distance(alpha: Mask, reach: int) -> Mask:
    """In pixels outside the silhouette, and negative inside it. Beyond `reach` it may be too large."""
    to_inside = nearest_offsets(alpha, reach)
    to_outside = nearest_offsets(alpha, reach, inside=False)
    distance = empty(alpha.shape, float, alpha.device)
    launch(_sign_distance, alpha.shape, alpha.device, to_inside, to_outside, distance)
    return distance


def overhang_matte(
    picture: Image, start: Image, distance: Mask, radius: int, config: PropagationConfig
) -> tuple[Mask, float]:
    """What has the subject's colour and is joined to it, within `radius` of the silhouette; and how far that reaches.

    Background that the model merely redrew is left out, as it would show as a glow.
    """
    shape, device = distance.shape, distance.device

    def band(low: float, high: float) -> Mask:
        mask = empty(shape, float, device)
        launch(_band, shape, device, distance, low, high, mask)
        return mask

    residual = empty(shape, wp.vec4, device)
    launch(subtract, shape, device, picture, start, residual)
    rim_change = local_mean(residual, band(0.6 * radius, radius), radius)
    subject_colour = local_mean(picture, band(-wp.inf, 0), radius + 2)
    deviations = empty(shape, wp.vec4, device)
    beyond = band(radius, wp.inf)
    launch(_square_deviation, shape, device, residual, local_mean(residual, beyond, radius), deviations)
    variance = local_mean(deviations, beyond, 2 * radius)
    loose = empty(shape, float, device)
    thresholds = wp.vec4(config.faint, config.drawn, config.faint_matte, config.drawn_matte)
    launch(_matte, shape, device, picture, residual, rim_change, subject_colour, variance, thresholds, loose)
    # Morphological reconstruction of the matte from the silhouette, which drops loose specks.
    joined, spare = band(-wp.inf, 1), empty(shape, float, device)
    for _ in range(radius):
        launch(_reconstruct, shape, device, joined, loose, spare)
        joined, spare = spare, joined
    reach = wp.zeros(1, float, device=device)
    launch(_finish, shape, device, joined, distance, float(radius), spare, reach)
    return spare, float(reach.numpy()[0])


@wp.func
def _offset_length(offset: wp.vec2i) -> float:
    return wp.length(wp.vec2(float(offset[0]), float(offset[1])))


@kernel
def _sign_distance(to_inside: wp.array2d[wp.vec2i], to_outside: wp.array2d[wp.vec2i], distance: Mask) -> None:
    y, x = wp.tid()
    between_centres = _offset_length(to_inside[y, x]) - _offset_length(to_outside[y, x])
    distance[y, x] = between_centres - 0.5 * wp.sign(between_centres)


@kernel
def _band(distance: Mask, low: float, high: float, mask: Mask) -> None:
    y, x = wp.tid()
    mask[y, x] = wp.where(distance[y, x] > low and distance[y, x] < high, 1.0, 0.0)


@kernel
def _square_deviation(values: Image, means: Image, squares: Image) -> None:
    y, x = wp.tid()
    squares[y, x] = wp.vec4(wp.length_sq(rgb(values[y, x] - means[y, x])))


@kernel
def _matte(
    picture: Image,
    residual: Image,
    rim_change: Image,
    subject_colour: Image,
    variance: Image,
    thresholds: wp.vec4,
    result: Mask,
) -> None:
    """The share of the subject's colour in the change against the redrawn background."""
    y, x = wp.tid()
    faint = thresholds[0]
    change = rgb(residual[y, x] - rim_change[y, x])
    towards_subject = rgb(subject_colour[y, x] - picture[y, x]) + change
    contrast = wp.length_sq(towards_subject) + faint * faint
    share = wp.dot(change, towards_subject) / contrast
    # A background is redrawn all over, which gives some share by chance. Twice its deviation farther out is taken off.
    chance = 2.0 * wp.sqrt(wp.max(variance[y, x][0], 0.0) / contrast)
    opacity = ramp(share - chance, thresholds[2], thresholds[3]) * ramp(wp.max(wp.abs(change)), faint, thresholds[1])
    result[y, x] = opacity * wp.min(share, 1.0)


@kernel
def _reconstruct(joined: Mask, matte: Mask, grown: Mask) -> None:
    y, x = wp.tid()
    value = joined[y, x]
    if matte[y, x] > value:
        value = wp.min(local_maximum(joined, x, y, 1), matte[y, x])
    grown[y, x] = value


@kernel
def _finish(joined: Mask, distance: Mask, radius: float, matte: Mask, reach: wp.array[float]) -> None:
    """Next to the silhouette, it keeps only the roots of what grows farther. The rest would be a halo."""
    y, x = wp.tid()
    value = joined[y, x] * ramp(distance[y, x], radius, 2.0 / 3.0 * radius)
    if distance[y, x] < BLEED:
        farther = float(0.0)
        for row in range(wp.max(y - 2, 0), wp.min(y + 3, matte.shape[0])):
            for column in range(wp.max(x - 2, 0), wp.min(x + 3, matte.shape[1])):
                if distance[row, column] >= BLEED:
                    farther = wp.max(farther, joined[row, column])
        value = wp.min(value, farther)
    matte[y, x] = value
    if value > VISIBLE:
        wp.atomic_max(reach, 0, distance[y, x] + 1.0)
