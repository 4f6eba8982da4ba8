"""Keys as a look's texture and background."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import warp as wp
from numpy.typing import NDArray

from meshreel.animation.painted.contours import find_edges
from meshreel.animation.painted.holes import fill_holes
from meshreel.animation.painted.maps import FrameMaps, LitFrame, Point, WeightedKey, is_inside, project
from meshreel.animation.painted.pipeline import Keys, PaintedShot, Pixels
from meshreel.animation.painted.plan import Share
from meshreel.animation.painted.propagation import colour_in, propagate, showing_pixel
from meshreel.geometry import filters
from meshreel.geometry.gbuffer import rasterise
from meshreel.geometry.kernels import CPU, kernel, launch, upload
from meshreel.geometry.panorama import pixel_rays, screen_to_ray
from meshreel.geometry.probes import Probes, probes_of, project_probes, upload_probes
from meshreel.scene.arrays import Floats
from meshreel.scene.environment import DistantView, Environment
from meshreel.scene.shading import SRGB_OFFSET

# A view of the background is this much wider than its key, as it fades out towards its border.
WIDER = 1.35
MOST_VIEWS, MOST_VIEW_ROWS, SPHERE_ROWS = 12, 720, 32
# An object gets the resolution at which all but this share of its pixels are sharp.
SOFT_SHARE = 0.1


def key_densities(painted: PaintedShot, numbers: Sequence[int]) -> Floats:  # [objects]
    """In pixels per unit of length. What no key sees gets the least of the others'."""
    shot = painted.shot
    size = shot.size_near(96, 1, painted.size[0] / painted.size[1])
    owners = np.repeat(np.arange(len(shot.scene.objects)), [len(o.faces) for o in shot.scene.objects])
    densities = np.zeros(len(shot.scene.objects))
    for number in numbers:
        gbuffer = rasterise(shot.viewpoint(number), size)
        probes = probes_of(gbuffer, size)
        seen = painted.size[1] / size[1] / project_probes(gbuffer, probes).pixel_size
        for owner in np.unique(owners[probes.faces]):
            densities[owner] = max(densities[owner], np.quantile(seen[owners[probes.faces] == owner], 1 - SOFT_SHARE))
    return np.where(densities > 0, densities, densities[densities > 0].min(initial=np.inf))


def bake_keys(painted: PaintedShot, numbers: Sequence[int], texels: Probes) -> NDArray[np.float32]:  # [T, 4]
    """Each texel's sRGB albedo from the keys that see it most finely, and its opacity. One key is held at a time."""
    keys, device = Keys(painted), painted.device
    sums = wp.zeros(len(texels), wp.vec4, device=device)
    opacities = wp.zeros(len(texels), float, device=device)
    inputs = upload(painted.shot.scene.faces.astype(np.int32), wp.vec3i, device), *upload_probes(texels, device)
    for number in numbers:
        key = keys.prepare(number)
        weighted = keys.weighted(key.camera, [(key.maps, key.camera, Share(number, 1, True, (0, 0)))])
        launch(_bake, len(texels), device, keys.blank_maps(), weighted, *inputs, sums, opacities)
    total = sums.numpy()
    return np.c_[_to_srgb(total[:, :3] / total[:, 3:].clip(1e-30)), opacities.numpy()]


def bake_background(painted: PaintedShot, numbers: Sequence[int]) -> tuple[Pixels, Environment | None]:
    """The first key's, and if it is fixed to the world, all of it."""
    keys = Keys(painted)
    first = _background(painted, keys, numbers[0], 1.0)[0]
    if not painted.sky_turns:
        return first, None
    spread = [numbers[index] for index in np.unique(np.linspace(0, len(numbers) - 1, MOST_VIEWS).astype(int))]
    views = [DistantView(*_background(painted, keys, number, WIDER)) for number in spread]
    sphere = np.zeros((SPHERE_ROWS, 2 * SPHERE_ROWS, 4), np.float32)
    for view in views:
        small = view.pixels[::8, ::8]
        x, y, z = np.moveaxis(pixel_rays(np.linalg.inv(view.ray_to_screen).astype(float), small.shape[1::-1]), 2, 0)
        rows = (np.arccos(y) / np.pi * SPHERE_ROWS).astype(int).clip(0, SPHERE_ROWS - 1)
        columns = ((np.arctan2(x, -z) / np.pi + 1) * SPHERE_ROWS).astype(int) % (2 * SPHERE_ROWS)
        np.add.at(sphere, (rows, columns), np.dstack([small, np.ones(small.shape[:2])]))
    # What no key shows is like the rest of its row, since skies change most with height.
    sphere += 1e-3 * sphere.mean(1, keepdims=True) / sphere[..., 3:].mean(1, keepdims=True).clip(1e-9)
    known = upload((sphere[..., 3] > 0).astype(np.float32), float, CPU)
    filled = filters.fill_holes(upload(sphere / sphere[..., 3:].clip(1e-9), wp.vec4, CPU), known).numpy()
    return first, Environment(filled[..., :3].round().astype(np.uint8), tuple(views))


def _background(painted: PaintedShot, keys: Keys, number: int, wider: float) -> tuple[Pixels, Floats]:
    """A key's view with every object taken away, and the matrix from a ray to its screen coordinates."""
    viewpoint = painted.shot.viewpoint(number)
    camera = viewpoint.camera.with_aspect(painted.size[0] / painted.size[1])
    camera = replace(camera, camera_to_clip=np.diag([1 / wider, 1 / wider, 1, 1]) @ camera.camera_to_clip)
    pose = replace(viewpoint.pose, shown=np.zeros_like(viewpoint.pose.shown))
    gbuffer = rasterise(replace(viewpoint, pose=pose, camera=camera), painted.size, painted.device)
    maps = keys.blank_maps()
    maps.raster = gbuffer.raster
    frame = LitFrame(gbuffer, find_edges(gbuffer, maps.owners), maps)
    shares = keys.prepared(painted.plan.shares(number))
    weighted = keys.weighted(gbuffer.camera, [(key.maps, key.camera, share) for key, share in shares.items()])
    albedo = propagate(frame, weighted, frame.edges.nearest(1), with_sky=True)
    fill_holes(frame, albedo, with_sky=True, across_objects=False)
    shrink = min(1, MOST_VIEW_ROWS / min(painted.size))
    small = filters.resize(albedo, (round(shrink * painted.size[0]), round(shrink * painted.size[1])))
    pixels = (255 * _to_srgb(small.numpy()[..., :3])).round().astype(np.uint8)
    return pixels, np.linalg.inv(screen_to_ray(gbuffer.camera)).astype(float)


def _to_srgb(colours: NDArray[np.float32]) -> NDArray[np.float32]:
    return ((1 + SRGB_OFFSET) * colours - SRGB_OFFSET).clip(0, 1)


@kernel
def _bake(
    frame: FrameMaps,
    keys: wp.array[WeightedKey],
    corners: wp.array[wp.vec3i],
    faces: wp.array[int],
    weights: wp.array[wp.vec3],
    sums: wp.array[wp.vec4],
    opacities: wp.array[float],
) -> None:
    texel = wp.tid()
    key = keys[0]
    point = Point()
    point.face = faces[texel]
    point.owner = frame.owners[point.face]
    point.corners = corners[point.face]
    point.weights = weights[texel]
    point.w = 1.0
    point.area = 1.0  # so that the resolution is the face's area in the key
    seen = project(frame, point, key)
    if is_inside(seen.position, key.maps.albedo):
        pixel = showing_pixel(key.maps, seen, point.owner)
        if pixel[0] >= 0 and key.maps.guides[pixel[1], pixel[0]].confidence > 0.0:
            guide = key.maps.guides[pixel[1], pixel[0]]
            colour = wp.max(colour_in(key.maps, seen, point.owner, pixel, frame.config.cubic), wp.vec4(0.0))
            # A shadow has lost some of its colour's precision.
            quality = wp.clamp(wp.abs(seen.resolution), 1e-6, 1e12) * guide.light
            sums[texel] = sums[texel] + guide.confidence * quality * quality * colour
            opacities[texel] = wp.max(opacities[texel], wp.min(colour[3], 1.0))
