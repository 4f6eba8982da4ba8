"""Decides a surface's source views and its atlas, from geometry alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from meshreel.config import limits
from meshreel.config.resolve import Config
from meshreel.errors import MeshreelError
from meshreel.geometry.atlas import MOST_SCENERY, Atlas, unwrap_faces
from meshreel.geometry.gbuffer import rasterise
from meshreel.geometry.probes import Probes, probes_of, project_probes
from meshreel.geometry.texture import TEXELS_PER_PIXEL
from meshreel.progress import Progress
from meshreel.scene.arrays import Floats
from meshreel.scene.scene import Pose, Viewpoint
from meshreel.scene.scenery import with_small_floor
from meshreel.texturing.blending import NOTHING_SEEN
from meshreel.texturing.coverage import Choice, Coverage
from meshreel.texturing.ordering import close_first
from meshreel.texturing.surfaces import Surface
from meshreel.texturing.viewpoints import ring_around, side_words

# The most views of each kind that a surface gets, in units of the preset's ring: of the shot at the model's own scale,
# and of tiles for a larger frame. A set gets this many times as many, and may spend all on a long track. So does a
# preset with close views.
SHOT_VIEWS, TILES, SET_TIMES, CLOSE_TIMES = 2, 4, 2, 2
# A part of a larger layer gets no more of the ring than this.
PART_RING = 6
# Tiles are at most this many times finer than the views before them, and are not worth less than this.
LARGEST_ZOOM_STEP, LEAST_ZOOM = 3.0, 1.4
# What needs too many views is tried again this much coarser. A set's own views may be this much wider than the shot's.
COARSER, WIDEST = 0.8, 0.25
# A part of a set that fills less of every frame than this is painted from all round.
SMALL = 0.01
# A surface has at most as many texels as this many views have pixels, and this many in all.
MOST_TEXTURE_PICTURES, MOST_TEXELS = 256, 12e6
# Texels are at most this many times coarser away from the views than in the nearest of them.
COARSEST = 8
# Added to the main prompt in a set's views, which are to show none of its actors.
EMPTY = "empty scenery"
_PROBE_SIZE = (32, 32)


@dataclass(frozen=True, eq=False)
class Views:
    """A surface's new source views."""

    ring: Sequence[Viewpoint] = ()  # denoised together, from noise
    sides: Sequence[str] = ()  # for those
    further: Sequence[Viewpoint] = ()  # one after another, each going on from what is painted
    further_side: str = ""
    tile_count: int = 0  # the last of those, which only refine

    def __len__(self) -> int:
        return len(self.ring) + len(self.further)


def place_all(
    surfaces: Sequence[Surface],
    config: Config,
    earlier: Sequence[Sequence[Viewpoint]] = (),
    room: int = limits.SOURCE_VIEWS,
) -> list[Views]:
    """`earlier` are each surface's views so far. Only where `room` is short does one surface affect another."""
    placed: list[Views] = []
    for index, surface in enumerate(surfaces):
        left = len(surfaces) - index
        own = earlier[index] if earlier else ()
        if room < left and not own:
            raise MeshreelError(f"The look needs over {limits.SOURCE_VIEWS} views. Make one for fewer of the objects.")
        placed.append(_place(surface, config, own, max(room // left, room - 2 * PART_RING * (left - 1))))
        room -= len(placed[-1])
    return placed


def place_given(surfaces: Sequence[Surface], config: Config, given: Sequence[Viewpoint]) -> list[Views]:
    """Each surface takes those of the user's views that see it. Where none does, its own are placed."""
    placed = []
    for surface in surfaces:
        alone = {pose: surface.alone(pose) for pose in {view.pose for view in given}}
        ring = _seeing(surface, [replace(view, pose=alone[view.pose]) for view in given], config.native_size)
        ring = ring[: limits.SOURCE_VIEWS // len(surfaces)]
        placed.append(Views(ring, side_words(ring, config.front)))
    if not any(placed):
        raise MeshreelError(NOTHING_SEEN)
    room = limits.SOURCE_VIEWS // len(surfaces)
    return [views or _place(surface, config, (), room) for surface, views in zip(surfaces, placed, strict=True)]


def _place(surface: Surface, config: Config, earlier: Sequence[Viewpoint], room: int) -> Views:
    placement, coverage = config.preset.placement, Coverage(surface)
    from_shot = (surface.is_set or _surrounds_camera(surface)) and coverage.largest_share > SMALL
    ring = [] if earlier or from_shot else _ring(surface, config)[:room]
    room -= len(ring)
    unit = placement.ring_views * (SET_TIMES if from_shot else 1) * (CLOSE_TIMES if placement.close_views else 1)
    finest = coverage.finest([*earlier, *ring])
    room = min(room, (SHOT_VIEWS + TILES) * unit)
    most = room if from_shot else min(room, SHOT_VIEWS * unit)
    zoom = 1.0
    while not (first := coverage.choose(finest, zoom, most)).is_complete and from_shot and zoom > WIDEST:
        zoom *= COARSER
    size = surface.footage.shot.size_for(config.native_size, 1)
    zoom = math.sqrt(size[0] * size[1]) / config.native_size if first.is_complete and zoom == 1 else 1
    further = first.views if earlier or ring else close_first(coverage, first.views, room - len(first.views))
    tiles = _tiles(coverage, first, zoom, min(room - len(further), TILES * unit))
    side = EMPTY if surface.is_set and not surface.region else ""
    sides = [side] * len(ring) if surface.is_set else side_words(ring, config.front)
    return Views(ring, sides, [*further, *tiles], side, len(tiles))


def _tiles(coverage: Coverage, first: Choice, zoom: float, most: int) -> list[Viewpoint]:
    """From coarse to fine, as far towards `zoom` as `most` tiles can take all of the shot."""
    zoom = min(zoom, 1.5 * math.sqrt(most / max(coverage.largest_share, 1e-3)))
    while zoom >= LEAST_ZOOM:
        choice, tiles = first, list[Viewpoint]()
        for step in np.geomspace(1, zoom, math.ceil(math.log(zoom, LARGEST_ZOOM_STEP)) + 1)[1:]:
            choice = coverage.choose(choice.finest, step, most - len(tiles))
            tiles += choice.views
            if not choice.is_complete:
                break
        if choice.is_complete:
            return tiles
        zoom *= COARSER
    return []


def _surrounds_camera(surface: Surface) -> bool:
    corners = surface.full_pose.object_corners
    eyes = np.stack([frame.camera.position for frame in surface.footage.frames])
    return bool(((corners.min(0) < eyes) & (eyes < corners.max(0))).all())


def _ring(surface: Surface, config: Config) -> list[Viewpoint]:
    """If other faces hide the surface from all sides, they are drawn into it."""
    placement, pose = config.preset.placement, surface.full_pose
    count = placement.ring_views if surface.is_whole or not surface.region else min(placement.ring_views, PART_RING)
    framed = surface.framed(pose)
    ring, close = ring_around(pose, framed)
    ring = ring[:count] + (close if placement.close_views and count == placement.ring_views else [])
    return _seeing(surface, ring, config.native_size) or [replace(view, pose=framed) for view in ring]


def _seeing(surface: Surface, views: Sequence[Viewpoint], side: int) -> list[Viewpoint]:
    owns = surface.owns
    return [view for view in views if owns[probes_of(rasterise(view, (side, side))).faces].any()]


def ring_density(surface: Surface, ring: Sequence[Viewpoint], side: int) -> float:
    """In texels per unit of length, at the middle of the surface in the closest view."""
    densities = [0.0]
    for view in ring:
        centre = surface.framed(view.pose).object_corners.mean(0, keepdims=True)
        probes, pixel_sizes = _pixel_sizes(surface, view, side)
        if len(probes):
            densities.append(TEXELS_PER_PIXEL / float(np.median(pixel_sizes)))
        else:
            depth = 1 if view.camera.is_orthographic else abs(view.camera.to_camera_space(centre)[0, 2])
            densities.append(TEXELS_PER_PIXEL * side * abs(view.camera.camera_to_clip[1, 1]) / (2 * depth))
    return max(densities)


def lay_out(surface: Surface, least: float, views: Sequence[Viewpoint], side: int, progress: Progress) -> Atlas:
    """With `least` texels per unit of length, and more where these views need them."""
    pose = surface.layout_pose
    densities = np.zeros(len(surface.owns))
    densities[surface.faces] = np.maximum(least, _view_densities(surface, pose, views, side))
    if not surface.is_set:
        pose = with_small_floor(pose, MOST_SCENERY)
    return unwrap_faces(pose, densities, min(MOST_TEXELS, MOST_TEXTURE_PICTURES * side**2), progress)


def _view_densities(surface: Surface, pose: Pose, views: Sequence[Viewpoint], side: int) -> Floats:  # [own faces]
    """What the finest view of each face needs. It falls off beyond the views, over a quarter of their width."""
    measured = [_pixel_sizes(surface, view, side) for view in views]
    if not any(len(probes) for probes, _ in measured):
        return np.zeros(len(surface.faces))
    probes = Probes.joined([probes for probes, _ in measured])
    pixel_sizes = np.concatenate([sizes for _, sizes in measured])
    faces = pose.all_faces
    tree = KDTree(np.einsum("pc,pcx->px", probes.weights, pose.vertices[faces[probes.faces]]))
    neighbours = list(range(1, min(8, len(probes)) + 1))
    distances, nearest = tree.query(pose.vertices[faces[surface.faces]].mean(1), neighbours, eps=0.5)
    sizes = np.hypot(pixel_sizes[nearest], 4 * distances / side)
    sizes = np.minimum(sizes, COARSEST * pixel_sizes[nearest]).min(1)
    np.minimum.at(sizes, np.searchsorted(surface.faces, probes.faces), pixel_sizes)
    return TEXELS_PER_PIXEL / sizes


def _pixel_sizes(surface: Surface, view: Viewpoint, side: int) -> tuple[Probes, Floats]:
    """At some points of the surface, in a view of `side` pixels."""
    gbuffer = rasterise(view, _PROBE_SIZE)
    probes = probes_of(gbuffer)
    probes = probes[surface.owns[probes.faces]]
    return probes, project_probes(gbuffer, probes).pixel_size.astype(np.float64) * _PROBE_SIZE[1] / side
