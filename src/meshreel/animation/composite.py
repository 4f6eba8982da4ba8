"""Puts a frame together at its own size: the textures, the residual, the overhang and the background."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import warp as wp
from numpy.typing import NDArray

from meshreel.animation.backdrop import Backdrop
from meshreel.animation.binding import LookBinding
from meshreel.animation.canvas import Canvas
from meshreel.animation.propagation import Residual
from meshreel.geometry.filters import fill_holes, pixel_centre, resize, sample, store
from meshreel.geometry.gbuffer import GBuffer, coverage_at
from meshreel.geometry.kernels import Array, Image, Mask, empty, full, kernel, launch, rgb, rgba
from meshreel.geometry.rasteriser import Raster
from meshreel.geometry.texture import Textures, shade_pixel

# For a frame's G-buffer, an image of its size whose RGB multiplies the frame's sRGB colours.
Lighting = Callable[[GBuffer], Image]


@dataclass(frozen=True, eq=False)
class Compositor:
    """Frames are uint8 [H, W, 3]. Before a transparent background they also have straight alpha."""

    canvas: Canvas
    binding: LookBinding | None = None
    backdrop: Backdrop | None = None
    background: Image | None = None  # what the user wants in place of the backdrop
    is_transparent: bool = False
    lighting: Lighting | None = None  # keyframes never see it, and it leaves the user's background alone

    def shade(self, gbuffer: GBuffer) -> Image:
        assert self.binding
        return self.binding.shade(gbuffer)

    def static(self, gbuffer: GBuffer) -> Image:
        """The textures over the backdrop."""
        assert self.backdrop
        image = self.shade(gbuffer)
        launch(_under, gbuffer.shape, gbuffer.device, self.backdrop.image(gbuffer), image)
        return image

    def composite(self, gbuffer: GBuffer, residual: Residual | None = None) -> NDArray[np.uint8]:
        """From a G-buffer of the frame's size, in one pass."""
        assert self.binding
        assert self.backdrop
        if residual is None:
            surface = overhang = wp.zeros((1, 1), wp.vec4, device=gbuffer.device)
        else:
            surface = self._enlarged(residual.surface)
            overhang = self._enlarged(residual.overhang)
        is_generated = self.background is None
        behind = self.backdrop.image(gbuffer) if is_generated else self.background
        texturing = self.binding.textures, self.binding.is_magnified(gbuffer)
        light = self.lighting(gbuffer) if self.lighting else wp.ones((1, 1), wp.vec4, device=gbuffer.device)
        layers = surface, overhang, behind, is_generated, light
        return self._frame(_composite, gbuffer.device, gbuffer.raster, gbuffer.scenery, *texturing, *layers)

    def composite_picture(
        self, picture: Image, gbuffer: GBuffer, at_frame_size: Callable[[], GBuffer]
    ) -> NDArray[np.uint8]:
        """A picture that the model drew whole, from `gbuffer`."""
        if self.background is None:
            return self._frame(_copy, gbuffer.device, self._enlarged(picture))
        # Pixels on the edge hold some of the model's own background, so they take their neighbours' colour.
        known = empty(gbuffer.shape, float, gbuffer.device)
        launch(_interior, gbuffer.shape, gbuffer.device, gbuffer.alpha, known)
        inner = self._enlarged(fill_holes(picture, known))
        return self._frame(_cut_out, gbuffer.device, inner, at_frame_size().alpha, self.background)

    def _enlarged(self, image: Image) -> Image:
        """Cubic up to twice the size, which keeps the detail. From there bilinear sampling is as good."""
        width, height = self.canvas.drawn
        size = self.canvas.frame_size
        drawn = image[:height, :width]
        return resize(drawn, (min(size[0], 2 * width), min(size[1], 2 * height)), is_cubic=size[0] >= width)

    def _frame(self, function: Any, device: str, *arguments: Any) -> NDArray[np.uint8]:
        shape = self.canvas.frame_size[::-1]
        pixels: Array = full((*shape, 4 if self.is_transparent else 3), 0, wp.uint8, device)
        launch(function, shape, device, *arguments, pixels)
        return pixels.numpy()


@wp.func
def _store_over(pixels: wp.array3d[wp.uint8], x: int, y: int, colour: wp.vec3, alpha: float, behind: Image) -> None:
    """`colour` is premultiplied."""
    result = colour
    if pixels.shape[2] == 4:
        result = colour / wp.max(alpha, 1e-6)
    elif alpha < 1.0:
        result += (1.0 - alpha) * rgb(sample(behind, pixel_centre(x, y, pixels.shape[1], pixels.shape[0])))
    store(pixels, x, y, rgba(result, alpha))


@wp.func
def _lit(colour: wp.vec3, alpha: float, light: wp.vec3) -> wp.vec3:
    """`colour` is premultiplied. Light above 1 brings it ever nearer to white, and never past."""
    result = wp.cw_mul(colour, light)
    for channel in range(3):
        if light[channel] > 1.0:
            headroom = wp.max(alpha - colour[channel], 1e-6)
            added = result[channel] - colour[channel]
            result[channel] = colour[channel] + added * headroom / wp.sqrt(headroom * headroom + added * added)
    return result


@kernel
def _composite(
    raster: Raster,
    scenery: wp.array[wp.bool],
    textures: Textures,
    per_surface: bool,
    surface: Image,
    overhang: Image,
    behind: Image,
    is_generated: bool,
    light: Image,
    pixels: wp.array3d[wp.uint8],
) -> None:
    y, x = wp.tid()
    centre = pixel_centre(x, y, pixels.shape[1], pixels.shape[0])
    coverage = coverage_at(raster, scenery, x, y)
    alpha = coverage[0]
    colour = wp.vec3(0.0)
    if alpha > 0.0:
        colour = rgb(shade_pixel(raster, textures, per_surface, x, y) + alpha * sample(surface, centre))
        colour = wp.min(wp.max(colour, wp.vec3(0.0)), wp.vec3(alpha))
    # Before a background that the model never saw, the overhang would show as a halo.
    past_subject = wp.where(is_generated, 1.0, alpha) - coverage[1]
    if past_subject > 0.0:
        colour += past_subject * rgb(sample(overhang, centre))
    if is_generated and alpha < 1.0:
        colour += (1.0 - alpha) * rgb(sample(behind, centre))
        alpha = 1.0
    own_light = light[wp.min(y, light.shape[0] - 1), wp.min(x, light.shape[1] - 1)]
    _store_over(pixels, x, y, _lit(colour, alpha, rgb(own_light)), alpha, behind)


@kernel
def _under(behind: Image, image: Image) -> None:
    y, x = wp.tid()
    over = image[y, x]
    image[y, x] = over + (1.0 - over[3]) * sample(behind, pixel_centre(x, y, image.shape[1], image.shape[0]))


@kernel
def _copy(picture: Image, pixels: wp.array3d[wp.uint8]) -> None:
    y, x = wp.tid()
    store(pixels, x, y, sample(picture, pixel_centre(x, y, pixels.shape[1], pixels.shape[0])))


@kernel
def _interior(alpha: Mask, known: Mask) -> None:
    y, x = wp.tid()
    known[y, x] = wp.pow(alpha[y, x], 8.0)


@kernel
def _cut_out(picture: Image, alpha: Mask, behind: Image, pixels: wp.array3d[wp.uint8]) -> None:
    y, x = wp.tid()
    colour = rgb(sample(picture, pixel_centre(x, y, pixels.shape[1], pixels.shape[0])))
    colour = wp.min(wp.max(colour, wp.vec3(0.0)), wp.vec3(1.0))
    _store_over(pixels, x, y, alpha[y, x] * colour, alpha[y, x], behind)
