"""A frame's light, with soft shadows and ambient occlusion.

Light is found on a grid of cells. Rays are interleaved, so that neighbours take different directions and a small blur
gives each cell all of them. Shadow rays are spent only where a coarser grid finds a shadow's edge.
"""

from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
import warp as wp
from numpy.typing import NDArray

from meshreel.geometry.gbuffer import SUPERSAMPLING, GBuffer
from meshreel.geometry.holdouts import FIRST_CATCHER
from meshreel.geometry.kernels import Image, empty, kernel, launch, ramp, rgb, rgba, struct, upload
from meshreel.geometry.light_transport import (
    LIGHT_SAMPLES,
    Emitter,
    diffuse_lobe,
    emitters_of,
    incident,
    openness,
    sees_light,
    specular_lobe,
)
from meshreel.geometry.occluders import Occluders, Tracer, without_catchers
from meshreel.geometry.surfels import (
    GROUND,
    NOTHING,
    Surfel,
    Viewer,
    cell_surfels,
    is_one_surface,
    surfel_at,
    towards_eye,
    viewer_of,
)
from meshreel.geometry.upsampling import upsample, upsample_shadow
from meshreel.scene.arrays import Floats
from meshreel.scene.lights import Light, Lights
from meshreel.scene.shading import SRGB_POWER, Response, Shading, material_groups
from meshreel.scene.shot import Shot

# The grid has at most about this many cells, and ambient occlusion is found at about this many of them.
MOST_CELLS, MOST_OCCLUSION_CELLS = 600_000, 36_000
FINEST_OCCLUSION = 3  # cells
# One bit of a word each. A frame takes those that are brightest at its camera.
MOST_LIGHTS = 31
# A light casts no shadows where it gives less than this share of `Shading.level`.
FAINT = 0.01
# The length of the bent normal where nothing is in the way.
MEAN_COSINE = 2 / 3
LUMINANCE = wp.constant(wp.vec3(0.2126, 0.7152, 0.0722))


@dataclass(frozen=True, eq=False)
class Lighting:
    """colour = sqrt((albedo * diffuse) ** 2 + specular), with colours as powers of light: see `SRGB_POWER`."""

    diffuse: Image
    specular: Image | None = None
    shadow: Image | None = None  # the shares that are blocked: of the direct light, and with catchers of all light


@wp.struct
class _Sky:
    fill: wp.vec3
    ambient: wp.vec3
    gradient: wp.mat33
    reach: float
    level: float
    distance: wp.vec3
    open_ground: wp.vec3  # the light of a generated ground where nothing shadows it
    responses: wp.array2d[float]  # [materials, 6]: amount, hardness, specular and roughness
    face_responses: wp.array[int]


@wp.struct
class _Grids:
    surfels: wp.array2d[Surfel]
    lit: wp.array2d[int]  # every second cell: a bit for each light that its one ray reached
    uncertain: wp.array2d[int]  # likewise: for each light about which its neighbours disagree
    occlusion: Image  # every `occlusion_step`th cell
    occlusion_step: int
    step: int  # pixels to a cell


class Illuminator:
    """Lights any frames of a shot, in any threads. The tracer's ground takes shadows too."""

    def __init__(self, shot: Shot, shading: Shading, tracer: Tracer, baked: NDArray[np.float32] | None = None) -> None:
        """`baked` [F, 3] is light that the textures hold already, which is divided out."""
        self._baked = None if baked is None else upload(baked, wp.vec3, tracer.device)
        self._scene = shot.scene
        self._has_catchers = any(o.is_shadow_catcher for o in shot.scene.objects)
        self._shading = shading
        self._tracer = tracer
        names, groups = material_groups(shot.scene.objects)
        responses = [astuple(shading.responses.get(name, Response())) for name in names] + [astuple(Response())]
        table = np.array([[a, h, *specular, r] for a, h, specular, r in responses], np.float32)
        self._is_glossy = bool(table[:, 2:5].any())
        self._responses = upload(table, float, tracer.device)
        self._face_responses = upload(groups.astype(np.int32), wp.int32, tracer.device)

    def shade(self, gbuffer: GBuffer, *, antialiased: bool = False, with_shadow: bool = False) -> Lighting:
        """A pixel has the light of its first sample, or if `antialiased` the mean of all its surfaces'.

        A scene with shadow catchers always gets its `shadow`.
        """
        assert gbuffer.pose
        device = gbuffer.device
        lights = self._shading.with_scene(
            self._scene.lights and self._scene.lights(self._scene.clip_time(gbuffer.time))
        )
        emitters = emitters_of(_brightest(lights.direct, gbuffer.camera.position), self._tracer.origin, device)
        hierarchies = self._tracer.hierarchies(gbuffer.pose, gbuffer.time)
        viewer = viewer_of(gbuffer, self._tracer)
        viewer.baked = self._baked
        sky = self._sky(lights)
        grids = self._trace(viewer, gbuffer.shape, hierarchies.occluders, emitters, sky)
        shape = grids.surfels.shape
        noisy = empty(shape, wp.vec4, device)
        specular = empty(shape if self._is_glossy else (0, 0), wp.vec4, device)
        with_shadow = with_shadow or self._has_catchers
        shadow = empty(shape if with_shadow else (0, 0), wp.vec4, device)
        inputs = viewer, hierarchies.occluders, emitters, sky, grids
        launch(_shade_cells, shape, device, *inputs, noisy, specular, shadow)
        diffuse = empty(shape, wp.vec4, device)
        launch(_smooth_and_encode, shape, device, grids, noisy, diffuse)

        def at_pixels(cells: Image, *, is_even: bool = False) -> Image:
            if grids.step == 1 and not antialiased:
                return cells
            pixels = empty(gbuffer.shape, wp.vec4, device)
            function, threads = (
                (upsample_shadow, gbuffer.shape) if is_even else (upsample, (shape[0] + 1, shape[1] + 1))
            )
            launch(function, threads, device, viewer, cells, grids.step, antialiased, pixels)
            return pixels

        if with_shadow:  # into the buffer that the diffuse light has left
            launch(_smooth, shape, device, grids, shadow, noisy)
        highlights = at_pixels(specular) if self._is_glossy else None
        shadows = at_pixels(noisy, is_even=not self._has_catchers) if with_shadow else None
        return Lighting(at_pixels(diffuse), highlights, shadows)

    def _sky(self, lights: Lights) -> Any:
        shading = self._shading
        suns = [np.multiply(sun.colour, max(0, -sun.direction[1])) for sun in lights.direct if sun.kind == "sun"]
        open_ground = sum(suns, np.add(shading.fill, lights.ambient) + np.multiply(shading.gradient[1], MEAN_COSINE))
        return struct(
            _Sky,
            fill=wp.vec3(shading.fill),
            ambient=wp.vec3(lights.ambient),
            gradient=wp.mat33(np.transpose(shading.gradient)),
            reach=shading.reach,
            level=shading.level,
            distance=wp.vec3(shading.distance),
            open_ground=wp.vec3(open_ground.clip(1e-6)),
            responses=self._responses,
            face_responses=self._face_responses,
        )

    @staticmethod
    def _trace(viewer: Any, pixels: tuple[int, int], occluders: Any, emitters: Any, sky: Any) -> Any:
        device = emitters.device
        step = int(np.ceil(np.sqrt(np.prod(pixels) / MOST_CELLS)))
        shape = _coarser(pixels, step)
        occlusion_step = max(FINEST_OCCLUSION, int(np.ceil(np.sqrt(np.prod(shape) / MOST_OCCLUSION_CELLS))))
        grids = struct(
            _Grids,
            surfels=cell_surfels(viewer, shape, step),
            lit=empty(_coarser(shape, 2), wp.int32, device),
            uncertain=empty(_coarser(shape, 2), wp.int32, device),
            occlusion=empty(_coarser(shape, occlusion_step), wp.vec4, device),
            occlusion_step=occlusion_step,
            step=step,
        )
        launch(_find_shadows, grids.lit.shape, device, occluders, emitters, sky.level, grids)
        launch(_find_shadow_edges, grids.lit.shape, device, grids)
        interleaved = empty(grids.occlusion.shape, wp.vec4, device)
        launch(_trace_occlusion, interleaved.shape, device, occluders, sky, grids, interleaved)
        launch(_smooth_occlusion, interleaved.shape, device, interleaved, grids)
        return grids


def _coarser(shape: tuple[int, int], step: int) -> tuple[int, int]:
    return -(-shape[0] // step), -(-shape[1] // step)


def _brightest(lights: tuple[Light, ...], eye: Floats) -> list[Light]:
    def brightness(light: Light) -> float:
        return max(light.colour) / (1 if light.kind == "sun" else 1 + np.sum((light.position - eye) ** 2))

    return sorted((light for light in lights if any(light.colour)), key=brightness, reverse=True)[:MOST_LIGHTS]


@wp.func
def _shadowing(emitter: Emitter, arriving: wp.vec4, level: float) -> float:
    """How much a light's shadows count at a point."""
    return float(emitter.casts_shadows) * ramp(arriving[3] * wp.max(emitter.colour), FAINT * level, 2.0 * FAINT * level)


@wp.func
def _occluders_of(occluders: Occluders, surfel: Surfel) -> Occluders:
    if surfel.face <= FIRST_CATCHER:
        return without_catchers(occluders)
    return occluders


@kernel
def _find_shadows(occluders: Occluders, emitters: wp.array[Emitter], level: float, grids: _Grids) -> None:
    y, x = wp.tid()
    # Staggered, so that a thin shadow cannot lie between its rows or its columns.
    row = wp.min(2 * y + x % 2, grids.surfels.shape[0] - 1)
    column = wp.min(2 * x + y % 2, grids.surfels.shape[1] - 1)
    surfel = grids.surfels[row, column]
    lit = int(-1)
    if surfel.face != NOTHING:
        for light in range(emitters.shape[0]):
            emitter = emitters[light]
            arriving = incident(emitter, surfel.position)
            if _shadowing(emitter, arriving, level) > 0.0:
                is_lit = wp.dot(surfel.normal, rgb(arriving)) > 0.0
                if is_lit:
                    is_lit = sees_light(_occluders_of(occluders, surfel), emitter, surfel.position, x % 4 + 4 * (y % 4))
                if not is_lit:
                    lit = lit ^ (1 << light)
    grids.lit[y, x] = lit


@kernel
def _find_shadow_edges(grids: _Grids) -> None:
    y, x = wp.tid()
    some = int(0)
    every = int(-1)
    for row in range(wp.max(y - 1, 0), wp.min(y + 3, grids.lit.shape[0])):
        for column in range(wp.max(x - 1, 0), wp.min(x + 3, grids.lit.shape[1])):
            some = some | grids.lit[row, column]
            every = every & grids.lit[row, column]
    grids.uncertain[y, x] = some ^ every


@kernel
def _trace_occlusion(occluders: Occluders, sky: _Sky, grids: _Grids, interleaved: Image) -> None:
    y, x = wp.tid()
    surfel = grids.surfels[grids.occlusion_step * y, grids.occlusion_step * x]
    interleaved[y, x] = wp.vec4(0.0)
    if surfel.face != NOTHING and wp.max(sky.ambient) > 0.0:
        interleaved[y, x] = openness(_occluders_of(occluders, surfel), surfel, sky.reach, x % 2 + 2 * (y % 2), 4)


@wp.func
def _blurred(values: Image, surfels: wp.array2d[Surfel], step: int, x: int, y: int, width: int) -> wp.vec4:
    """A box of 2 or a tent of 3 on one surface. Either weighs the four cells of an interleaving alike."""
    own = surfels[step * y, step * x]
    total = wp.vec4(0.0)
    weights = float(0.0)
    for row in range(wp.max(y - 1, 0), wp.min(y - 1 + width, values.shape[0])):
        for column in range(wp.max(x - 1, 0), wp.min(x - 1 + width, values.shape[1])):
            if is_one_surface(own, surfels[step * row, step * column]):
                weight = wp.where(width == 2, 1.0, float((2 - wp.abs(row - y)) * (2 - wp.abs(column - x))))
                total += weight * values[row, column]
                weights += weight
    return total / weights


@kernel
def _smooth_occlusion(interleaved: Image, grids: _Grids) -> None:
    y, x = wp.tid()
    grids.occlusion[y, x] = _blurred(interleaved, grids.surfels, grids.occlusion_step, x, y, 3)


@wp.func
def _occlusion_at(occluders: Occluders, sky: _Sky, grids: _Grids, surfel: Surfel, x: int, y: int) -> wp.vec4:
    """From the coarse grid, or by rays of its own on a surface that is too thin for that."""
    step = grids.occlusion_step
    left = x // step
    top = y // step
    across = float(x - step * left) / float(step)
    down = float(y - step * top) / float(step)
    total = wp.vec4(0.0)
    weights = float(0.0)
    for corner in range(4):
        column = wp.min(left + corner % 2, grids.occlusion.shape[1] - 1)
        row = wp.min(top + corner // 2, grids.occlusion.shape[0] - 1)
        if is_one_surface(surfel, grids.surfels[step * row, step * column]):
            weight = wp.where(corner % 2 == 0, 1.0 - across, across) * wp.where(corner < 2, 1.0 - down, down) + 1e-3
            total += weight * grids.occlusion[row, column]
            weights += weight
    if weights > 0.0:
        return total / weights
    return openness(occluders, surfel, sky.reach, 0, 4)


@wp.func
def _visibility(
    viewer: Viewer, occluders: Occluders, emitter: Emitter, surfel: Surfel, step: int, x: int, y: int
) -> float:
    """Four rays from round the cell's far corner, so that after the box filter a hard shadow is antialiased too."""
    seen = float(0.0)
    for ray in range(4):
        column = SUPERSAMPLING * step * x + step + ray * step // 2
        row = SUPERSAMPLING * step * y + step + (2 * (1 - ray % 2) + ray // 2) * step // 2
        near = surfel_at(viewer, column, row)
        position = wp.where(is_one_surface(surfel, near), near.position, surfel.position)
        if sees_light(occluders, emitter, position, (5 * ray + 4 * (x % 2) + 8 * (y % 2)) % LIGHT_SAMPLES):
            seen += 0.25
    return seen


@kernel
def _shade_cells(
    viewer: Viewer,
    all_occluders: Occluders,
    emitters: wp.array[Emitter],
    sky: _Sky,
    grids: _Grids,
    diffuse: Image,
    specular: Image,
    shadow: Image,
) -> None:
    y, x = wp.tid()
    surfel = grids.surfels[y, x]
    light = sky.distance
    highlight = wp.vec3(0.0)
    direct = float(0.0)
    blocked = float(0.0)
    darkening = float(0.0)
    if surfel.face != NOTHING:
        occluders = _occluders_of(all_occluders, surfel)
        material = sky.responses.shape[0] - 1
        if surfel.face >= 0:
            material = sky.face_responses[surfel.face]
        gloss = wp.vec3(sky.responses[material, 2], sky.responses[material, 3], sky.responses[material, 4])
        occlusion = _occlusion_at(occluders, sky, grids, surfel, x, y)
        light = sky.fill + sky.ambient * occlusion[3] + sky.gradient * rgb(occlusion)
        from_open_sky = sky.fill + sky.ambient + sky.gradient * (MEAN_COSINE * surfel.normal)
        indirect = wp.dot(wp.where(wp.max(sky.ambient) > 0.0, from_open_sky, light), LUMINANCE)
        for index in range(emitters.shape[0]):
            emitter = emitters[index]
            arriving = incident(emitter, surfel.position)
            lobe = diffuse_lobe(surfel.normal, rgb(arriving), sky.responses[material, 1])
            shadowing = _shadowing(emitter, arriving, sky.level)
            seen = float((grids.lit[y // 2, x // 2] >> index) & 1)
            if lobe * shadowing > 0.0 and (grids.uncertain[y // 2, x // 2] >> index) & 1 != 0:
                seen = _visibility(viewer, occluders, emitter, surfel, grids.step, x, y)
            colour = emitter.colour * (arriving[3] * wp.lerp(1.0, seen, shadowing))
            light += lobe * colour
            unblocked = lobe * arriving[3] * wp.dot(emitter.colour, LUMINANCE)
            direct += unblocked
            blocked += unblocked * shadowing * (1.0 - seen)
            if lobe * seen * wp.max(gloss) > 0.0:
                eye = towards_eye(viewer, surfel)
                highlight += specular_lobe(surfel.normal, rgb(arriving), eye, sky.responses[material, 5]) * colour
        highlight = wp.cw_mul(highlight, gloss)
        darkening = wp.clamp((direct + indirect - wp.dot(light, LUMINANCE)) / wp.max(direct + indirect, 1e-9), 0.0, 1.0)
        light = wp.lerp(wp.vec3(sky.level), light, sky.responses[material, 0])
        if surfel.face == GROUND:  # its picture is lit already, and must meet the distance without a seam
            light = wp.cw_mul(sky.distance, wp.cw_div(light, sky.open_ground))
        elif surfel.face <= FIRST_CATCHER:
            light = (1.0 - darkening) * sky.distance
        else:
            light /= surfel.baked
    if shadow.shape[0] > 0:
        shadow[y, x] = wp.vec4(blocked / wp.max(direct, FAINT * sky.level), darkening, 0.0, surfel.depth)
    diffuse[y, x] = rgba(light, surfel.depth)
    if specular.shape[0] > 0:
        specular[y, x] = rgba(wp.min(highlight, wp.vec3(2.0)), surfel.depth)


@wp.func
def _smoothed(grids: _Grids, noisy: Image, x: int, y: int) -> wp.vec4:
    """It keeps its depth."""
    if grids.uncertain[y // 2, x // 2] == 0:
        return noisy[y, x]
    return rgba(rgb(_blurred(noisy, grids.surfels, 1, x, y, 2)), noisy[y, x][3])


@kernel
def _smooth_and_encode(grids: _Grids, noisy: Image, diffuse: Image) -> None:
    y, x = wp.tid()
    light = _smoothed(grids, noisy, x, y)
    for channel in range(3):
        light[channel] = wp.pow(wp.max(light[channel], 1e-4), 1.0 / SRGB_POWER)
    diffuse[y, x] = light


@kernel
def _smooth(grids: _Grids, noisy: Image, smooth: Image) -> None:
    y, x = wp.tid()
    smooth[y, x] = _smoothed(grids, noisy, x, y)
