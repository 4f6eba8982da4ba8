"""Where a view sees given points of the surface, if it does."""

from dataclasses import dataclass

import torch
from torch import Tensor

from meshreel.geometry.raster import SurfacePoints
from meshreel.geometry.view import View, to_clip, unit

# Surface steeper than this, in depth per unit across the picture, counts as this steep.
STEEPEST = 10.0
# Faces within this many pixels of each other count as one sheet.
ONE_SHEET = 0.005


@dataclass(frozen=True, eq=False)
class Sighting:
    places: Tensor  # [P, 2] as (x, y) in 0..1 from the top left
    depth: Tensor  # [P]
    facing: Tensor  # [P], see View.facing
    depth_per_pixel: Tensor  # [P], how far the point's own surface may recede within one pixel
    visible: Tensor  # [P]


def sight(view: View, points: SurfacePoints) -> Sighting:
    """The depth tolerance is measured in pixels and grows with the slope, so it suits a scene of any size."""
    positions = points.interpolate(view.corners)
    x, y, depth, w = to_clip(view.camera, positions).unbind(1)
    places = torch.stack([0.5 + 0.5 * x / w, 0.5 - 0.5 * y / w], dim=1).nan_to_num(-1).clamp(-1, 2)
    in_frame = ((places >= 0) & (places < 1)).all(1) & (depth >= view.camera.near) & (depth <= view.camera.far)
    facing = view.facing(points.faces, positions)
    depth_per_pixel = view.pixel_extent(depth) * facing.reciprocal().clamp(max=STEEPEST)

    height, width = view.fragments.face.shape
    samples = (places[:, 1] * height).long().clamp(0, height - 1) * width + (places[:, 0] * width).long().clamp(
        0, width - 1
    )
    front = view.fragments.face.flatten().index_select(0, samples)
    close = (depth - view.fragments.depth.flatten().index_select(0, samples)).abs() <= depth_per_pixel
    # The far side of a thin slab is within any tolerance, but it is turned the other way. So are the doubles that make
    # a sheet two-sided, which lie in the front face's plane, and flipped neighbours, which run an edge the same way.
    turned = (close & (view.sides[front] * view.sides.index_select(0, points.faces) <= 0)).nonzero().squeeze(1)
    gaps = (unit(view.normals[front[turned]]) * (positions[turned] - view.corners[front[turned], 0])).sum(1).abs()
    meets = view.faces[front[turned], :, None] == view.faces[points.faces[turned], None]
    flipped = (meets & meets.roll((1, 1), (1, 2))).flatten(1).any(1)
    close[turned] = flipped | (gaps < ONE_SHEET * view.pixel_extent(depth[turned]))
    return Sighting(places, depth, facing, depth_per_pixel, in_frame & ((front == points.faces) | close))
