"""Where a view sees given points of the surface, if it does."""

from dataclasses import dataclass

import torch
from torch import Tensor

from meshreel.geometry.raster import Size, SurfacePoints
from meshreel.geometry.view import SUPERSAMPLING, View, to_clip

# Surface steeper than this, in depth per unit across the picture, counts as this steep.
STEEPEST = 10.0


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

    samples = _cells(places, (view.size[0] * SUPERSAMPLING, view.size[1] * SUPERSAMPLING))
    front = view.fragments.face.flatten().index_select(0, samples)
    front_depth = view.fragments.depth.flatten().index_select(0, samples)
    # The far side of a thin slab is within any tolerance, but it is turned the other way.
    same_side = view.sides[front] * view.sides.index_select(0, points.faces) > 0
    close = (depth - front_depth).abs() <= depth_per_pixel
    return Sighting(places, depth, facing, depth_per_pixel, in_frame & ((front == points.faces) | (close & same_side)))


def _cells(places: Tensor, size: Size) -> Tensor:
    width, height = size
    return (places[:, 1] * height).long().clamp(0, height - 1) * width + (places[:, 0] * width).long().clamp(
        0, width - 1
    )
