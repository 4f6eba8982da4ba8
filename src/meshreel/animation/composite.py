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
from meshreel.animation.detail import BLACK
from meshreel.animation.propagation import Residual
from meshreel.geometry.filters import fill_holes, pixel_centre, resize, sample
from meshreel.geometry.gbuffer import GBuffer
from meshreel.geometry.holdouts import over_caught_shadow
from meshreel.geometry.kernels import CPU, Image, Mask, empty, kernel, launch, ramp, rgb, rgba, struct, upload
from meshreel.geometry.lighting import Lighting
from meshreel.geometry.rasteriser import INFINITE_DEPTH, Raster, filling_face, follower_of
from meshreel.geometry.target import Target, new_target, read_target, store
from meshreel.geometry.texture import Span, Textures, shade_pixel, shade_span, span_of
from meshreel.scene.shading import SRGB_OFFSET

# Light that brings a colour above this is compressed, so that it nears white and never clips.
KNEE = 0.9
# Pixels for each thread that composites on the CPU.
RUN = 16
_Run = wp.types.matrix((RUN, 4), float)

# Takes a frame's G-buffer.
Lighter = Callable[[GBuffer], Lighting]


@wp.struct
class _Surfaces:
    raster: Raster
    textures: Textures
    per_surface: bool
    residual: Residual
    plate: wp.array2d[wp.vec4ub]  # or empty
    matte: Mask  # finer than the raster's coverage; empty before a generated background
    coverage: Mask  # likewise empty


@dataclass(frozen=True, eq=False)
class Compositor:
    """Frames are uint8 [H, W, 3]. Before a transparent background they also have straight alpha."""

    canvas: Canvas
    binding: LookBinding | None = None
    backdrop: Backdrop | None = None
    background: Image | None = None  # what the user wants in place of the backdrop
    is_transparent: bool = False
    lighting: Lighter | None = None  # keyframes never see it, and it leaves the user's background alone
    is_float: bool = False  # frames are then linear and premultiplied, in float32

    def shade(self, gbuffer: GBuffer) -> Image:
        assert self.binding
        return self.binding.shade(gbuffer)

    def static(self, gbuffer: GBuffer) -> Image:
        """The textures over the backdrop."""
        assert self.backdrop
        image = self.shade(gbuffer)
        launch(_under, gbuffer.shape, gbuffer.device, self.backdrop.image(gbuffer), image)
        return image

    def composite(self, gbuffer: GBuffer, residual: Any = None, plate: NDArray[np.uint8] | None = None) -> NDArray[Any]:
        return self.composite_lit(gbuffer, self.lighting and self.lighting(gbuffer), residual, plate)

    def composite_lit(
        self, gbuffer: GBuffer, lighting: Lighting | None, residual: Any = None, plate: NDArray[np.uint8] | None = None
    ) -> NDArray[Any]:
        """From a G-buffer of the frame's size, in one pass. A `plate` [H, W, 4] lies over the textures and backdrop."""
        assert self.binding
        assert self.backdrop
        device = gbuffer.device
        is_generated = self.background is None
        surfaces = struct(
            _Surfaces,
            raster=gbuffer.raster,
            textures=self.binding.textures,
            per_surface=self.binding.is_magnified(gbuffer),
            residual=residual or Residual(),
            plate=None if plate is None else upload(plate, wp.vec4ub, device),
            matte=None if is_generated else gbuffer.matte,
            coverage=None if is_generated else gbuffer.alpha,
        )
        behind = self.background
        if is_generated and not _is_filled(gbuffer):
            behind = self.backdrop.image(gbuffer)
        lights = (lighting.diffuse, lighting.specular, lighting.shadow) if lighting else (None, None, None)
        run = RUN if device == CPU else 1
        return self._frame(_composite, device, surfaces, behind, is_generated, *lights, run, run=run)

    def composite_picture(self, picture: Image, gbuffer: GBuffer, at_frame_size: Callable[[], GBuffer]) -> NDArray[Any]:
        """A picture that the model drew whole, from `gbuffer`."""
        if self.background is None:
            return self._frame(_copy, gbuffer.device, self._enlarged(picture))
        # Pixels on the edge hold some of the model's own background, so they take their neighbours' colour.
        known = empty(gbuffer.shape, float, gbuffer.device)
        launch(_interior, gbuffer.shape, gbuffer.device, gbuffer.alpha, known)
        inner = self._enlarged(fill_holes(picture, known))
        return self._frame(_cut_out, gbuffer.device, inner, at_frame_size().matte, self.background)

    def _enlarged(self, image: Image) -> Image:
        """Cubic up to twice the size, which keeps the detail. From there bilinear sampling is as good."""
        width, height = self.canvas.drawn
        size = self.canvas.frame_size
        drawn = image[:height, :width]
        return resize(drawn, (min(size[0], 2 * width), min(size[1], 2 * height)), is_cubic=size[0] >= width)

    def _frame(self, function: Any, device: str, *arguments: Any, run: int = 1) -> NDArray[Any]:
        shape = self.canvas.frame_size[::-1]
        pixels = new_target((*shape, 4 if self.is_transparent else 3), device, is_float=self.is_float)
        launch(function, (shape[0], -(-shape[1] // run)), device, *arguments, pixels)
        return read_target(pixels)


def _is_filled(gbuffer: GBuffer) -> bool:
    """Whether a set hides all of the backdrop. A GPU draws that in less time than it would take to ask."""
    if gbuffer.device != CPU:
        return False
    samples = gbuffer.raster.samples.numpy()
    return all(rows.max() < INFINITE_DEPTH for rows in (samples[::64], samples))


@wp.func
def _store_over(pixels: Target, x: int, y: int, colour: wp.vec3, alpha: float, behind: Image) -> None:
    """`colour` is premultiplied."""
    result = colour
    if pixels.shape[2] == 4:
        result = colour / wp.max(alpha, 1e-6)
    elif alpha < 1.0:
        result += (1.0 - alpha) * rgb(sample(behind, pixel_centre(x, y, pixels.shape[1], pixels.shape[0])))
    store(pixels, x, y, rgba(result, alpha))


@wp.func
def _lit(colour: wp.vec3, alpha: float, diffuse: Image, specular: Image, x: int, y: int) -> wp.vec3:
    """`colour` is premultiplied. See `Lighting`."""
    if diffuse.shape[0] == 0 or alpha == 0.0:
        return colour
    own = colour * (1.0 / alpha)
    power = wp.cw_mul((own + wp.vec3(SRGB_OFFSET)) * (1.0 / (1.0 + SRGB_OFFSET)), rgb(diffuse[y, x]))
    if specular.shape[0] > 0:
        squares = wp.cw_mul(power, power) + rgb(specular[y, x])
        power = wp.vec3(wp.sqrt(squares[0]), wp.sqrt(squares[1]), wp.sqrt(squares[2]))
    result = power * (1.0 + SRGB_OFFSET) - wp.vec3(SRGB_OFFSET)
    if wp.max(result) > KNEE:
        for channel in range(3):
            knee = wp.max(own[channel], KNEE)
            excess = result[channel] - knee
            if excess > 0.0:
                result[channel] = knee + (1.0 - knee) * excess / (excess + wp.max(1.0 - knee, 1e-6))
    return alpha * wp.max(result, wp.vec3(0.0))


@wp.func
def _plate_at(surfaces: _Surfaces, x: int, y: int) -> wp.vec4:
    value = surfaces.plate[y, x]
    return wp.vec4(float(value[0]), float(value[1]), float(value[2]), float(value[3])) / 255.0


@wp.func
def _in_window(image: wp.array2d[Any], place: wp.vec2i) -> bool:
    return wp.min(place) >= 0 and place[0] < image.shape[1] and place[1] < image.shape[0]


@wp.func(inline=True)
def _with_residual(surfaces: _Surfaces, shaded: wp.vec4, x: int, y: int) -> wp.vec4:
    """Premultiplied. A residual is added to the textures, and is the logarithm of what multiplies a plate."""
    alpha = shaded[3]
    if alpha == 0.0:
        return shaded
    colour = rgb(shaded)
    residual = wp.vec3(0.0)
    place = wp.vec2i(x, y) - surfaces.residual.origin
    if _in_window(surfaces.residual.surface, place):
        residual = rgb(surfaces.residual.surface[place[1], place[0]])
    if surfaces.plate.shape[0] == 0:
        colour += residual
    else:
        plate = _plate_at(surfaces, x, y)
        colour = wp.lerp(colour, alpha * rgb(plate), wp.min(plate[3] / alpha, 1.0))
        for channel in range(3):
            colour[channel] = (colour[channel] + alpha * BLACK) * wp.exp(residual[channel] / alpha) - alpha * BLACK
    return rgba(wp.min(wp.max(colour, wp.vec3(0.0)), wp.vec3(alpha)), alpha)


@wp.func(inline=False)
def _surface_at(surfaces: _Surfaces, x: int, y: int) -> wp.vec4:
    return _with_residual(surfaces, shade_pixel(surfaces.raster, surfaces.textures, surfaces.per_surface, x, y), x, y)


@wp.func
def _coloured_pixel(surfaces: _Surfaces, x: int, y: int) -> wp.vec2i:
    """A pixel that only the matte covers takes the colour of its best covered neighbour."""
    best = wp.vec2i(x, y)
    if surfaces.matte.shape[0] == 0:
        return best
    coverage = surfaces.coverage
    if coverage[y, x] == 0.0 and surfaces.matte[y, x] > 0.0:
        for row in range(wp.max(y - 1, 0), wp.min(y + 2, coverage.shape[0])):
            for column in range(wp.max(x - 1, 0), wp.min(x + 2, coverage.shape[1])):
                if coverage[row, column] > coverage[best[1], best[0]]:
                    best = wp.vec2i(column, row)
    return best


@kernel
def _composite(
    surfaces: _Surfaces,
    behind: Image,
    is_generated: bool,
    diffuse: Image,
    specular: Image,
    shadow: Image,
    run: int,
    pixels: Target,
) -> None:
    """A thread makes a `run` of pixels in a row, which often show one face. Two short loops are quicker than one."""
    y, number = wp.tid()
    count = wp.min(run, pixels.shape[1] - run * number)
    shaded = _Run()
    span = Span()
    span.face = -1
    for index in range(wp.where(surfaces.per_surface, count, 0)):
        x = run * number + index
        face = filling_face(surfaces.raster, x, y)
        if face >= 0 and follower_of(surfaces.raster, face) < 0:
            if face != span.face:
                span = span_of(surfaces.raster, surfaces.textures, face, x, y)
            shaded[index] = shade_span(surfaces.raster, surfaces.textures, span, x, y)
    for index in range(count):
        x = run * number + index
        source = wp.vec2i(x, y)
        surface = shaded[index]
        if surface[3] > 0.0:
            surface = _with_residual(surfaces, surface, x, y)
        else:
            source = _coloured_pixel(surfaces, x, y)
            surface = _surface_at(surfaces, source[0], source[1])
        _finish(surfaces, behind, is_generated, diffuse, specular, shadow, pixels, surface, source, x, y)


@wp.func(inline=True)
def _finish(
    surfaces: _Surfaces,
    behind: Image,
    is_generated: bool,
    diffuse: Image,
    specular: Image,
    shadow: Image,
    pixels: Target,
    shaded: wp.vec4,
    source: wp.vec2i,
    x: int,
    y: int,
) -> None:
    """`shaded` is the surface at the pixel `source`."""
    surface = shaded
    if not is_generated:
        surface = rgba(rgb(surface) * (surfaces.matte[y, x] / wp.max(surface[3], 1e-6)), surfaces.matte[y, x])
    colour = rgb(surface)
    alpha = surface[3]
    if is_generated and alpha < 1.0:
        backdrop = rgb(sample(behind, pixel_centre(x, y, pixels.shape[1], pixels.shape[0])))
        if surfaces.plate.shape[0] > 0:
            plate = _plate_at(surfaces, x, y)
            backdrop = wp.lerp(backdrop, rgb(plate), ramp(plate[3], alpha, 1.0))
        colour += (1.0 - alpha) * backdrop
        alpha = 1.0
    colour = _lit(colour, alpha, diffuse, specular, source[0], source[1])
    place = wp.vec2i(x, y) - surfaces.residual.origin
    if _in_window(surfaces.residual.overhang, place):
        overhang = surfaces.residual.overhang[place[1], place[0]]
        if overhang[2] > 0.0:
            # It has the colour and the light of the pixel that it grows from, and leaves the user's background alone.
            column = x + int(overhang[0])
            row = y + int(overhang[1])
            grown = _lit(rgb(_surface_at(surfaces, column, row)), 1.0, diffuse, specular, column, row)
            colour = wp.lerp(colour, alpha * grown, overhang[2])
    _store_over(pixels, x, y, colour, over_caught_shadow(surfaces.raster, shadow, pixels, x, y, alpha), behind)


@kernel
def _under(behind: Image, image: Image) -> None:
    y, x = wp.tid()
    over = image[y, x]
    image[y, x] = over + (1.0 - over[3]) * sample(behind, pixel_centre(x, y, image.shape[1], image.shape[0]))


@kernel
def _copy(picture: Image, pixels: Target) -> None:
    y, x = wp.tid()
    store(pixels, x, y, sample(picture, pixel_centre(x, y, pixels.shape[1], pixels.shape[0])))


@kernel
def _interior(alpha: Mask, known: Mask) -> None:
    y, x = wp.tid()
    known[y, x] = wp.pow(alpha[y, x], 8.0)


@kernel
def _cut_out(picture: Image, alpha: Mask, behind: Image, pixels: Target) -> None:
    y, x = wp.tid()
    colour = rgb(sample(picture, pixel_centre(x, y, pixels.shape[1], pixels.shape[0])))
    colour = wp.min(wp.max(colour, wp.vec3(0.0)), wp.vec3(1.0))
    _store_over(pixels, x, y, alpha[y, x] * colour, alpha[y, x], behind)
