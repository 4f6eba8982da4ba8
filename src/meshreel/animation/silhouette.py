"""The overhang: what a model draws past the subject's silhouette, such as fur, as a matte over the static render."""

import warp as wp

from meshreel.config.presets import PropagationConfig
from meshreel.geometry.filters import local_maximum, local_mean, nearest_offsets
from meshreel.geometry.gbuffer import GBuffer
from meshreel.geometry.kernels import Image, Mask, empty, kernel, launch, ramp, rgb, rgba


def signed_distance(gbuffer: GBuffer) -> Mask:
    """In pixels outside the subject's silhouette, and negative inside it."""
    to_inside = nearest_offsets(gbuffer.subject_alpha)
    to_outside = nearest_offsets(gbuffer.subject_alpha, inside=False)
    distance = empty(gbuffer.shape, float, gbuffer.device)
    launch(_sign_distance, gbuffer.shape, gbuffer.device, to_inside, to_outside, distance)
    return distance


def overhang(picture: Image, residual: Image, distance: Mask, radius: int, config: PropagationConfig) -> Image:
    """The part of the residual that has the subject's colour and is joined to it, within `radius` of the silhouette.

    Background that the model merely redrew is left out, as it would show as a glow.
    """
    shape, device = distance.shape, distance.device

    def band(low: float, high: float) -> Mask:
        mask = empty(shape, float, device)
        launch(_band, shape, device, distance, low, high, mask)
        return mask

    beyond = band(radius, wp.inf)
    rim_change = local_mean(residual, band(0.6 * radius, radius), radius)
    subject_colour = local_mean(picture, band(-wp.inf, 0), radius + 2)
    deviations = empty(shape, wp.vec4, device)
    launch(_square_deviation, shape, device, residual, local_mean(residual, beyond, radius), deviations)
    variance = local_mean(deviations, beyond, 2 * radius)
    change = empty(shape, wp.vec4, device)
    thresholds = wp.vec4(config.faint, config.drawn, config.faint_matte, config.drawn_matte)
    launch(_matte, shape, device, picture, residual, rim_change, subject_colour, variance, thresholds, change)
    # Morphological reconstruction of the matte from the silhouette, which drops loose specks.
    joined, spare = band(-wp.inf, 1), empty(shape, float, device)
    for _ in range(radius):
        launch(_reconstruct, shape, device, joined, change, spare)
        joined, spare = spare, joined
    launch(_apply_matte, shape, device, joined, change)
    return change


@wp.func
def overhang_fade(distance: float, radius: float) -> float:
    return ramp(distance, radius, 2.0 / 3.0 * radius)


@wp.func
def offset_length(offset: wp.vec2i) -> float:
    return wp.length(wp.vec2(float(offset[0]), float(offset[1])))


@kernel
def _sign_distance(to_inside: wp.array2d[wp.vec2i], to_outside: wp.array2d[wp.vec2i], distance: Mask) -> None:
    y, x = wp.tid()
    between_centres = offset_length(to_inside[y, x]) - offset_length(to_outside[y, x])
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
    result: Image,
) -> None:
    """The change against the redrawn background, and as its opacity the share of the subject's colour in it."""
    y, x = wp.tid()
    faint = thresholds[0]
    change = rgb(residual[y, x] - rim_change[y, x])
    towards_subject = rgb(subject_colour[y, x] - picture[y, x]) + change
    contrast = wp.length_sq(towards_subject) + faint * faint
    share = wp.dot(change, towards_subject) / contrast
    # Scenery is redrawn all over, which gives some share by chance. Twice its deviation farther out is taken off.
    chance = 2.0 * wp.sqrt(wp.max(variance[y, x][0], 0.0) / contrast)
    opacity = ramp(share - chance, thresholds[2], thresholds[3]) * ramp(wp.max(wp.abs(change)), faint, thresholds[1])
    result[y, x] = rgba(change, opacity)


@kernel
def _reconstruct(joined: Mask, matte: Image, grown: Mask) -> None:
    y, x = wp.tid()
    value = joined[y, x]
    if matte[y, x][3] > value:
        value = wp.min(local_maximum(joined, x, y, 1), matte[y, x][3])
    grown[y, x] = value


@kernel
def _apply_matte(joined: Mask, matte: Image) -> None:
    y, x = wp.tid()
    matte[y, x] = matte[y, x] * wp.min(joined[y, x], matte[y, x][3])
