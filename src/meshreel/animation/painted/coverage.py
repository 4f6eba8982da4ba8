"""Samples of a shot's pixels, and which of them a key at a given frame would see well."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import warp as wp
from numpy.typing import NDArray

from meshreel.geometry.gbuffer import GBuffer, rasterise, side_seen
from meshreel.geometry.kernels import CPU, empty, kernel, launch
from meshreel.geometry.panorama import screen_to_ray
from meshreel.geometry.probes import Probes, read_cells, upload_probes
from meshreel.geometry.projection import project_point
from meshreel.geometry.rasteriser import Raster, depth_of, face_of
from meshreel.scene.arrays import Bools, Floats, Ints
from meshreel.scene.shot import Shot

# A key sees a point well if its pixels there need stretching by at most this much, in any direction.
MOST_STRETCH = 2.0
# Actors count for half of a frame, but none of its pixels for more than this many.
MOST_EMPHASIS = 50.0
# Frames are rasterised, and sampled, at the areas of squares this wide.
_RASTER_SIDE, _GRID_SIDE = 200, 64
# A short shot's frames are posed and rasterised only once.
_KEPT_FRAMES, _KEPT_FACES = 32, 1_000_000


@dataclass(frozen=True, eq=False)
class Samples:
    """Each stands for an equal share of the shot. One of the background has face -1, and its direction as weights."""

    probes: Probes
    frames: Ints  # [P], where each was taken
    pixel_size: NDArray[np.float32]  # [P], in its own frame
    facing: NDArray[np.float32]  # [P], negative from behind

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, rows: Bools | Ints) -> "Samples":
        return Samples(self.probes[rows], self.frames[rows], self.pixel_size[rows], self.facing[rows])


class Coverage:
    def __init__(self, shot: Shot, aspect: float, *, with_background: bool = True) -> None:
        size = Shot.size_near(_RASTER_SIDE, 1, aspect)

        @lru_cache(min(_KEPT_FRAMES, _KEPT_FACES // len(shot.scene.faces)))
        def gbuffer_at(number: int) -> GBuffer:
            return rasterise(shot.viewpoint(number), size, aspect=aspect)

        self._rasterise = gbuffer_at
        self._grid = Shot.size_near(_GRID_SIDE, 1, aspect)
        self._with_background = with_background
        objects = shot.scene.objects
        self._objects = np.repeat(np.arange(len(objects)), [len(o.faces) for o in objects])
        bounds = np.array([np.hstack(viewpoint.pose.object_bounds) for viewpoint in shot.spread(4)])
        self._moves = ~np.isclose(bounds, bounds[0], rtol=0).all((0, 2))

    def samples(self, numbers: Sequence[int], each: int) -> Samples:
        probes, frames, seen = [], [], []
        for number in numbers:
            gbuffer = self._rasterise(number)
            probes.append(self._pick(gbuffer, each, np.random.default_rng(number)))
            frames.append(np.full(len(probes[-1]), number))
            seen.append(_project(gbuffer, probes[-1]))
        pixel_size, facing = np.concatenate(seen)[:, 2:4].T
        return Samples(Probes.joined(probes), np.concatenate(frames), pixel_size, facing)

    def seen(self, number: int, samples: Samples, unpainted: Bools | None = None) -> Bools:  # [P]
        """`unpainted` [h, w], of any size, is where the key is transparent."""
        u, v, pixel_size, facing, visible = _project(self._rasterise(number), samples.probes).T
        # Foreshortening stretches only one direction, so a gain in it makes up for no distance.
        slant = np.maximum(np.abs(samples.facing) / np.maximum(np.abs(facing), 1e-9), 1)
        seen = (visible > 0) & (facing * samples.facing > 0) & (pixel_size * slant <= MOST_STRETCH * samples.pixel_size)
        if unpainted is not None:
            height, width = unpainted.shape
            seen[seen] = ~unpainted[(v[seen] * height).astype(int), (u[seen] * width).astype(int)]
        return seen

    def _pick(self, gbuffer: GBuffer, count: int, random: np.random.Generator) -> Probes:
        """Stratified importance sampling of a grid of cells."""
        width, height = self._grid
        faces, weights, _, is_subject = (array.numpy() for array in read_cells(gbuffer, self._grid))
        faces = faces.ravel()
        total = np.cumsum(self._importance(faces, is_subject.ravel()))
        strata = (np.arange(count) + random.random(count)) / count
        cells = np.searchsorted(total, total[-1] * strata, "right") if total[-1] else np.zeros(0, int)
        centres = np.stack([(cells % width + 0.5) / width, (cells // width + 0.5) / height, np.ones(len(cells))], 1)
        rays = (centres @ screen_to_ray(gbuffer.camera).T).astype(np.float32)
        return Probes(faces[cells], np.where(faces[cells, None] < 0, rays, weights.reshape(-1, 3)[cells]))

    def _importance(self, faces: Ints, is_subject: Bools) -> Floats:  # [cells] each
        """An object counts by the square root of its area. Actors are what moves, or else all but the scenery."""
        is_surface = faces >= 0
        objects = np.where(is_surface, self._objects[faces] + 1, 0)
        importance = np.where(is_surface | self._with_background, np.bincount(objects)[objects] ** -0.5, 0)
        is_actor = is_surface & is_subject & (self._moves[objects - 1] | ~self._moves.any())
        if is_actor.any():
            importance[is_actor] *= max(1, importance[~is_actor].sum() / importance[is_actor].sum())
        return np.minimum(importance, MOST_EMPHASIS * importance.mean())


def _project(gbuffer: GBuffer, probes: Probes) -> NDArray[np.float32]:  # [P, 5]
    rows = empty((len(probes), 5), float, CPU)
    ray_to_screen = wp.mat33(np.linalg.inv(screen_to_ray(gbuffer.camera)))
    launch(_project_samples, len(probes), CPU, gbuffer.raster, ray_to_screen, *upload_probes(probes, CPU), rows)
    return rows.numpy()


@kernel
def _project_samples(
    raster: Raster, ray_to_screen: wp.mat33, faces: wp.array[int], weights: wp.array[wp.vec3], rows: wp.array2d[float]
) -> None:
    """Gives u, v, the pixel size, the signed facing, and whether it is visible."""
    index = wp.tid()
    face = faces[index]
    screen = ray_to_screen * weights[index]
    coordinates = wp.vec2(screen[0], screen[1]) / wp.max(screen[2], 1e-9)
    pixel_size = wp.where(raster.is_orthographic, 1.0, raster.pixel_height)
    facing = float(1.0)
    depth = float(0.0)
    visible = bool(False)
    if face >= 0:
        point = project_point(raster, face, weights[index])
        coordinates = point.coordinates
        pixel_size = point.pixel_size
        facing = point.facing * side_seen(raster, point.face)
        depth = -point.position[2]
        visible = point.visible
    if wp.min(coordinates) >= 0.0 and wp.max(coordinates) < 1.0:
        y = int(coordinates[1] * float(raster.samples.shape[0]))
        x = int(coordinates[0] * float(raster.samples.shape[1]))
        if face < 0:
            visible = screen[2] > 0.0 and face_of(raster.samples[y, x]) < 0
        elif depth >= raster.near and depth <= raster.far and depth < depth_of(raster.samples[y, x]):
            visible = facing != 0.0  # this small raster misses the rim of a thin limb, which a key does not
    rows[index, 0] = coordinates[0]
    rows[index, 1] = coordinates[1]
    rows[index, 2] = pixel_size
    rows[index, 3] = facing
    rows[index, 4] = wp.where(visible, 1.0, 0.0)
