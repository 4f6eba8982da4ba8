"""How finely source views have seen what a shot shows of a surface, and which tiles of its frames would see more."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from meshreel.geometry.gbuffer import GBuffer, rasterise
from meshreel.geometry.probes import Probes, Projection, probes_of, project_probes
from meshreel.scene.arrays import Bools, Floats, Ints
from meshreel.scene.scene import Viewpoint, joined_faces
from meshreel.texturing.surfaces import Surface, objects_of

# Along each side of a frame, or of the surface's box in it. A set has many frames, and so fewer probes in each.
PROBES, SET_PROBES = 48, 36
SOURCE_SIDE = 192
# A view's resolution counts for less over this share of its side towards its border.
BORDER = 0.08
# A source sees a point sharply if its pixel there covers at most this many times the area of the frame's own.
SOFTEST = 2.0
# Nothing can be baked from a view in which the surface faces the picture less than this.
GRAZING = 0.05
# A tile becomes a view for this share of soft surface in it, or this share of an actor's or a set's that is unseen.
SOFT, UNSEEN, SET_UNSEEN = 0.25, 0.08, 0.02
# So do others, until no more than this share of an actor is unseen in the whole shot.
UNSEEN_IN_ALL = 0.012
# The earliest tile that is this new goes first, so that each overlaps the one before it.
NEW = 0.6
# Neighbouring tiles of a frame overlap by this share of their side.
OVERLAP = 0.2

# In a frame, which is 2 high and has its origin in the middle: the lowest and the highest corner.
Box = Floats  # [2, 2]


@dataclass(frozen=True, eq=False)
class Choice:
    views: list[Viewpoint]  # in the order of the shot
    finest: Floats  # with those
    is_complete: bool  # nothing large was left for want of views


class Coverage:
    """Probes, spread evenly over what a shot's frames show of one surface.

    A picture's resolution at a probe is a footprint: the share of the probe's face that the whole picture would
    cover at that scale. At a zoom of 1, a tile has the frame's area.
    """

    def __init__(self, surface: Surface) -> None:
        self._aspect = surface.footage.aspect
        self._is_set = surface.is_set
        self._frames: list[tuple[Viewpoint, Box, slice]] = []
        owns, vertices = surface.owns, np.unique(joined_faces(surface.objects)[surface.faces])
        counts = [o.vertex_count for o in surface.objects]
        parts = [Probes(np.zeros(0, np.int32), np.zeros((0, 3), np.float32))]
        columns = [np.zeros((0, 5))]
        frames = surface.frames()
        for frame in frames:
            shown = vertices[np.repeat(frame.pose.shown, counts)[vertices]]
            if (box := self._box(frame, frame.pose.vertices[shown])) is not None:
                probes, measures = self._probe(frame, box, owns)
                start = sum(map(len, parts))
                self._frames.append((frame, box, slice(start, start + len(probes))))
                parts.append(probes)
                columns.append(measures)
        self.probes = Probes.joined(parts)
        self.objects: Ints = objects_of(surface.objects, self.probes.faces)
        measures = np.concatenate(columns)
        self._places = measures[:, :2]
        self.footprints: Floats = measures[:, 2]  # of the frame's
        self.areas: Floats = measures[:, 3]  # in the frame
        self.shares: Floats = self.areas / (4 * self._aspect * max(1, len(frames)))  # of all the frames
        self._surface_areas = self.areas / measures[:, 4].clip(min=0.15)  # a pixel shows more surface at a slant

    @property
    def largest_share(self) -> float:
        """Of a frame that the surface fills."""
        return max((float(self.areas[rows].sum()) for *_, rows in self._frames), default=0) / (4 * self._aspect)

    def finest(self, sources: Sequence[Viewpoint]) -> Floats:  # [P]
        """The least footprint among the views that see each probe, or infinity."""
        finest = np.full(len(self.probes), np.inf)
        for source in sources if len(finest) else ():
            gbuffer = rasterise(source, (SOURCE_SIDE, SOURCE_SIDE))
            projection = project_probes(gbuffer, self.probes)
            rows = np.flatnonzero(projection.visible)
            footprints = _footprints(gbuffer, projection)[rows] / border_weights(projection.coordinates[rows])
            finest[rows] = np.minimum(finest[rows], footprints)
        return finest

    def choose(self, finest: Floats, zoom: float, most: int) -> Choice:
        """Tiles at one zoom, greedily, after views that reached `finest`."""
        tiles, holds, sides = self._tiles(zoom)
        wanted = self.footprints / zoom**2
        sizes = np.maximum(holds @ self.areas, sides**2 / 4)
        chosen: list[int] = []
        while tiles:
            unseen = np.isinf(finest)
            lacking = holds @ (self.areas * (finest > SOFTEST * wanted)) / sizes
            if len(chosen) == most:
                return Choice([tiles[index] for index in sorted(chosen)], finest, bool(lacking.max() < NEW))
            needs = lacking / SOFT + holds @ (self.areas * unseen) / sizes / (SET_UNSEEN if self._is_set else UNSEEN)
            least_gain = 0.0
            if needs.max() < 1:
                missed, least_gain = self._missed(unseen)
                needs = holds @ (self._surface_areas * missed)
            best = int(np.where(lacking >= NEW, np.inf, needs).argmax())
            if not needs[best]:
                break
            reached = np.minimum(finest, self.finest([tiles[best]]))
            own = holds[[best]].indices
            reached[own] = np.minimum(reached[own], wanted[own])
            if self._surface_areas @ (unseen & np.isfinite(reached)) < least_gain:
                break
            chosen.append(best)
            finest = reached
        return Choice([tiles[index] for index in sorted(chosen)], finest, True)

    def _missed(self, unseen: Bools) -> tuple[Bools, float]:
        """Unseen probes that are worth a view though they fill no tile, and the area that such a view must add."""
        counts = np.bincount(self.objects)
        mostly_unseen = (np.bincount(self.objects, unseen) > counts / 2) & (counts > 4)
        if mostly_unseen.any():
            return unseen & mostly_unseen[self.objects], 0.0
        allowed = UNSEEN_IN_ALL * self._surface_areas.sum()
        return unseen & (not self._is_set and self._surface_areas @ unseen > allowed), 0.1 * allowed

    def _tiles(self, zoom: float) -> tuple[list[Viewpoint], Any, Floats]:
        """Square crops that cover the surface in each frame, the probes [tiles, P] that each holds, and their sides."""
        tiles, members, sides = [], [], []
        for frame, box, rows in self._frames:
            extent = box[1] - box[0]
            side = min(2 * math.sqrt(self._aspect) / zoom, 1.15 * extent.max())
            counts = np.ceil((extent / side - 1.02) / (1 - OVERLAP)).clip(0).astype(int) + 1
            slack = np.where(counts > 1, (extent - side) / 2, 0)
            xs, ys = (np.linspace(-own, own, count) for own, count in zip(slack, counts, strict=True))
            for centre in box.mean(0) + np.array([(x, y) for y in ys for x in xs]):
                inside = np.flatnonzero(np.abs(self._places[rows] - centre).max(1) < side / 2)
                if len(inside):
                    tiles.append(self._cropped(frame, centre, np.array([side, side])))
                    members.append(inside + rows.start)
                    sides.append(side)
        starts = np.cumsum([0, *map(len, members)])
        columns = np.concatenate([np.zeros(0, int), *members])
        holds = sparse.csr_array((np.ones(len(columns)), columns, starts), shape=(len(tiles), len(self.probes)))
        return tiles, holds, np.array(sides)

    def _box(self, frame: Viewpoint, points: Floats) -> Box | None:
        """Of the points, within the frame."""
        whole = np.array([[-self._aspect, -1], [self._aspect, 1]])
        camera = frame.camera.with_aspect(self._aspect)
        clip = np.c_[camera.to_camera_space(points), np.ones(len(points))] @ camera.camera_to_clip.T
        if (clip[:, 2] <= camera.near).any():
            return whole if (clip[:, 2] > camera.near).any() else None
        places = clip[:, :2] / clip[:, 3:] * whole[1]
        box = np.clip([places.min(0), places.max(0)], *whole)
        return box if (box[1] > box[0]).all() else None

    def _probe(self, frame: Viewpoint, box: Box, owns: Bools) -> tuple[Probes, Floats]:
        """With each probe's place, footprint, area and facing [P, 5]."""
        extent, count = box[1] - box[0], SET_PROBES if self._is_set else PROBES
        cell = max(math.sqrt(extent.prod()), extent.max() / 4) / count
        columns, rows = np.maximum(1, (extent / cell).round()).astype(int).tolist()
        extent = cell * np.array([columns, rows])
        gbuffer = rasterise(self._cropped(frame, box.mean(0), extent), (columns, rows))
        probes = probes_of(gbuffer, gbuffer.size)
        projection = project_probes(gbuffer, probes)
        places = box.mean(0) + (projection.coordinates - 0.5) * extent * [1, -1]
        footprints = _footprints(gbuffer, projection) * 4 * self._aspect / extent.prod()
        measures = np.c_[places, footprints, np.full(len(probes), cell**2), projection.facing]
        kept = owns[probes.faces] & (projection.facing > GRAZING)
        return probes[kept], measures[kept]

    def _cropped(self, frame: Viewpoint, centre: Floats, extent: Floats) -> Viewpoint:
        camera = frame.camera.with_aspect(self._aspect)
        crop = np.diag([2 * self._aspect / extent[0], 2 / extent[1], 1, 1])
        crop[:2, 3] = -2 * centre / extent
        return replace(frame, camera=replace(camera, camera_to_clip=crop @ camera.camera_to_clip, is_film=False))


def border_weights(coordinates: Any) -> Any:  # [P, 2] -> [P], as arrays or tensors
    """They fade towards a picture's border, so that a view leaves no outline."""
    x, y = ((0.5 - abs(coordinates - 0.5)) / BORDER).clip(0.05, 1).T
    return (x + y - abs(x - y)) / 2


def _footprints(gbuffer: GBuffer, projection: Projection[NDArray[Any]]) -> Floats:  # [P]
    areas = np.square(projection.pixel_size, dtype=np.float64) * math.prod(gbuffer.size)
    return areas / np.maximum(projection.facing * projection.face_areas, 1e-30)
