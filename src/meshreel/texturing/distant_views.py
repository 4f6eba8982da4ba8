"""Which views of the distance a shot needs. They lie on a lattice, so shots that look one way get the same views."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from meshreel.geometry.gbuffer import rasterise
from meshreel.geometry.ground_plane import fade_dip, shows_ground
from meshreel.geometry.panorama import (
    INNER,
    coverage,
    inverse,
    ordinary_focus,
    pixel_rays,
    screen_to_ray,
    span,
    view_span,
)
from meshreel.scene.arrays import Floats
from meshreel.scene.camera import Camera, look_at, perspective
from meshreel.scene.environment import DistantView
from meshreel.scene.ground import Site
from meshreel.scene.scene import Viewpoint
from meshreel.scene.shot import Shot

# A look is often made before the frame's size is chosen, so views are painted for a frame at least this wide.
ASPECT = 16 / 9
RAYS = (32, 18)
# The most cameras that are sampled, and the most triangles that are drawn for them.
MOST_CAMERAS, MOST_TRIANGLES = 256, 1_000_000
# Spans are heights over focal lengths. A view's is this many times the shot's, so that one row of them fills a frame.
SPARE = 1.15
SPANS = (0.02, 1.5)
# The lattice's lenses are this factor apart. A view serves a camera whose span is at most `COARSEST` times less.
LENS_STEP = math.sqrt(2)
COARSEST = 1.45
# A shot gets wider lenses until it needs no more views than this, or than `FEW_VIEWS` if it barely shows the sky.
MOST_VIEWS, FEW_VIEWS = 32, 10
BARELY = 0.1  # of the frame's height
COVERED = 0.8


class Sight(NamedTuple):
    """What one camera sees of the distance."""

    rays: Floats  # [R, 3] of unit length
    span: float


@dataclass(frozen=True)
class Lattice:
    """Rings of views for each lens. Angles are in radians, and azimuths grow from -Z towards +X."""

    span: float
    azimuth: float
    elevation: float | None  # of the middle ring. None keeps the horizon a quarter of the way up its views

    @staticmethod
    def through(view: DistantView, *, has_horizon: bool) -> "Lattice":
        azimuth, elevation = _angles(inverse(view.ray_to_screen) @ [0.5, 0.5, 1])
        return Lattice(view_span(view), float(azimuth), None if has_horizon else float(elevation))

    def lens_for(self, span: float) -> int:
        return round(math.log(np.clip(SPARE * span, *SPANS) / self.span, LENS_STEP))

    def cameras(self, lens: int, rays: Floats) -> list[Camera]:
        """The nearest view to each ray, from the middle ring outwards.

        In the middle ring, every second view is painted alone and the others join two of those. Their content then
        does not depend on which shot asked first, and no colour drifts along the ring.
        """
        azimuths, elevations = _angles(rays)
        rows = np.round((elevations - self._elevation(lens, 0)) / self._row_step(lens)).astype(int)
        cells = set()
        for row in np.unique(rows).tolist():
            count = self.column_count(lens, row)
            columns = np.unique(np.round((azimuths[rows == row] - self.azimuth) * count / math.tau).astype(int))
            if row == 0:
                columns = np.r_[columns, columns[columns % 2 == 1] - 1, columns[columns % 2 == 1] + 1]
            cells |= {(row, column % count) for column in columns.tolist()}
        return [self.camera(lens, *cell) for cell in sorted(cells, key=lambda c: (abs(c[0]), c[0], c[1] % 2, c[1]))]

    def camera(self, lens: int, row: int, column: int) -> Camera:
        azimuth = self.azimuth + math.tau * column / self.column_count(lens, row)
        placement = look_at(np.zeros(3), -azimuth, -self._elevation(lens, row), 0)
        return Camera(placement, perspective(2 * math.atan(self._half_span(lens))), near=0.01)

    def column_count(self, lens: int, row: int) -> int:
        """An even number whose opaque parts meet at the ring's widest."""
        across, up = (self._half_span(lens) * (1 - 2 * border) for border in INNER)
        elevation = abs(self._elevation(lens, row))
        half_angle = math.atan2(across, math.cos(elevation) + up * math.sin(elevation))
        return 2 * math.ceil(math.pi / 2 / half_angle)

    def _half_span(self, lens: int) -> float:
        return self.span * LENS_STEP**lens / 2

    def _row_step(self, lens: int) -> float:
        across, up = (self._half_span(lens) * (1 - 2 * border) for border in INNER)
        return 2 * math.atan(up / math.hypot(1, across))

    def _elevation(self, lens: int, row: int) -> float:
        middle = math.atan(self._half_span(lens) / 2) if self.elevation is None else self.elevation
        return float(np.clip(middle + row * self._row_step(lens), -math.pi / 2, math.pi / 2))


def missing_views(
    shot: Shot, site: Site, views: Sequence[DistantView], *, has_horizon: bool, most: int = MOST_VIEWS
) -> list[Camera]:
    """In the order of painting. Without `views` there is at least one, through which the lattice runs."""
    sights = _sights(shot, site)
    is_sliver = site.ground and all(sight.rays[:, 1].max(initial=0) < BARELY * sight.span for sight in sights)
    for widening in (LENS_STEP**power for power in itertools.count()):
        widened = [Sight(sight.rays, min(widening * sight.span, SPANS[1])) for sight in sights]
        lattice = _new_lattice(widened, has_horizon=has_horizon)
        cameras = _uncovered(lattice, widened, [ray_to_screen(first := lattice.camera(0, 0, 0))])
        if len(cameras) < (FEW_VIEWS if is_sliver else most) or widened[-1].span == SPANS[1]:
            break
    if not views:
        return [first, *cameras]
    return _uncovered(Lattice.through(views[0], has_horizon=has_horizon), widened, [v.ray_to_screen for v in views])


def ray_to_screen(camera: Camera) -> Floats:  # [3, 3]
    return inverse(screen_to_ray(camera))


def _new_lattice(sights: Sequence[Sight], *, has_horizon: bool) -> Lattice:
    """For the widest lens. Its first look falls on a view that joins two others, which makes three in all."""
    rays = next((sight.rays for sight in sights if len(sight.rays)), np.array([[0.0, 0, -1]]))
    azimuth, elevation = map(float, _angles(rays.mean(0)))
    lattice = Lattice(float(np.clip(SPARE * sights[0].span, *SPANS)), azimuth, None if has_horizon else elevation)
    return replace(lattice, azimuth=azimuth - math.tau / lattice.column_count(0, 0))


def _uncovered(lattice: Lattice, sights: Sequence[Sight], known: Sequence[Floats]) -> list[Camera]:
    matrices = list(known)
    spans = [span(inverse(matrix)) for matrix in matrices]
    cameras = []
    for lens, group in itertools.groupby(sights, lambda sight: lattice.lens_for(sight.span)):
        alike = list(group)
        coarsest = COARSEST * max(alike[-1].span, SPANS[0])
        rays = np.concatenate([sight.rays for sight in alike])
        serving = [matrix for matrix, own in zip(matrices, spans, strict=True) if own <= coarsest]
        for camera in lattice.cameras(lens, rays[coverage(serving, rays) < COVERED]):
            matrix = ray_to_screen(camera)
            if not np.isclose(matrices, matrix, atol=1e-6).all((1, 2)).any():
                cameras.append(camera)
                matrices.append(matrix)
                spans.append(span(screen_to_ray(camera)))
    return cameras


def _sights(shot: Shot, site: Site) -> list[Sight]:
    """From the widest lens to the longest, without what the ground or the set hides."""
    count = np.clip(MOST_TRIANGLES // len(shot.scene.faces), 17, MOST_CAMERAS) if site.has_set else MOST_CAMERAS
    times = np.unique(np.linspace(0, shot.frame_count - 1, count).round()) / float(shot.fps)
    focus = ordinary_focus(shot.camera(0))
    sights = []
    for time in times.tolist():
        camera = shot.camera(time)
        camera = camera.with_aspect(shot.size[0] / shot.size[1]) if shot.size else camera
        camera = replace(camera, is_film=False).with_aspect(max(camera.aspect, ASPECT))
        to_ray = screen_to_ray(camera, focus)
        rays = pixel_rays(to_ray, RAYS)
        is_seen = np.ones(rays.shape[:2], bool)
        if site.ground and shows_ground(site.ground, camera):
            down = -camera.forward[1] if camera.is_orthographic else -rays[..., 1]
            is_seen &= down < 0.6 * fade_dip(site.ground, camera)
        if site.has_set:
            is_seen &= rasterise(Viewpoint(shot.scene.pose(time), camera), RAYS, aspect=camera.aspect).alpha.numpy() < 1
        sights.append(Sight(rays[is_seen], span(to_ray)))
    return sorted(sights, key=lambda sight: -round(sight.span, 6))


def _angles(rays: Floats) -> tuple[Floats, Floats]:  # [..., 3] -> azimuths and elevations
    x, y, z = np.moveaxis(rays, -1, 0)
    return np.arctan2(x, -z), np.arctan2(y, np.hypot(x, z))
