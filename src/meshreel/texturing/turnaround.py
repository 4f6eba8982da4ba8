"""A surface's first views, drawn by a closed model as one sheet, so that they agree."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from meshreel.config.prompt import Prompt
from meshreel.diffusion.closed.request import Picture
from meshreel.geometry.kernels import Size
from meshreel.geometry.tensors import alpha_of, to_bytes
from meshreel.scene.arrays import Floats
from meshreel.scene.shading import SRGB_OFFSET
from meshreel.texturing.blending import Blend
from meshreel.texturing.blurring import blur_within
from meshreel.texturing.illustrator import Illustrator
from meshreel.texturing.painting import Painter
from meshreel.texturing.requests import Draft, redraw
from meshreel.texturing.surface_view import SurfaceView

MOST_VIEWS = 4
# Round each view, as a share of what it shows.
MARGIN = 0.04
# A sheet has at most about this many times the model's own area, and this aspect either way.
LARGEST_AREA, WIDEST = 1.5, 2.0
# A model lights each view for itself. What is coarser than this share of a view is blended with these soft weights.
LIGHT_SCALE, SOFT_EXPONENT = 1 / 6, 1.0

type Window = tuple[int, int, int, int]  # left, top, width and height


@dataclass(frozen=True)
class SheetLayout:
    """Square views of one side. Each has a cell of the sheet, which shows a window of it."""

    size: Size  # of the sheet
    view_side: int
    cells: Sequence[Window]  # in the sheet
    corners: Sequence[tuple[int, int]]  # the top left of each cell in its view, which may lie outside that

    @staticmethod
    def of(alphas: Sequence[Tensor], multiple: int) -> "SheetLayout":  # [1, S, S] each, at the model's size
        """In as many rows as show the views largest. The sheet's sides are multiples of `multiple`."""
        side = alphas[0].shape[1]
        boxes = np.stack([_box(alpha[0]) for alpha in alphas])
        extents = boxes[:, 1] - boxes[:, 0]
        extents = np.minimum(extents + 2 * MARGIN * extents.max(), 1)
        shelves = (np.array_split(extents, rows) for rows in range(1, len(alphas) + 1))
        rows = min(shelves, key=lambda rows: _within_aspect(_extent(rows)).prod())
        shape = _within_aspect(_extent(rows))
        shape *= math.sqrt(np.clip(shape.prod(), 1, LARGEST_AREA) / shape.prod())
        width, height = (np.maximum(1, (shape * side / multiple).round()).astype(int) * multiple).tolist()
        view_side = int(min(side, *(np.array([width, height]) / _extent(rows))))
        cells = [
            (left, top, across, down)
            for row, (top, down) in zip(rows, _shares([row[:, 1].max() for row in rows], height), strict=True)
            for left, across in _shares(row[:, 0].tolist(), width)
        ]
        corners = (boxes.mean(1) * view_side - np.array(cells)[:, 2:] / 2).round().astype(int).tolist()
        return SheetLayout((width, height), view_side, cells, [(x, y) for x, y in corners])

    def joined(self, pictures: Sequence[Tensor]) -> Tensor:  # [C, view side, view side] each -> [C, H, W]
        sheet = pictures[0].new_empty(len(pictures[0]), *self.size[::-1])
        for picture, (left, top, width, height), corner in zip(pictures, self.cells, self.corners, strict=True):
            sheet[:, top : top + height, left : left + width] = _window(picture, (*corner, width, height))
        return sheet

    def split(self, sheet: Tensor) -> list[Tensor]:
        return [
            _window(_window(sheet, cell), (-x, -y, self.view_side, self.view_side))
            for cell, (x, y) in zip(self.cells, self.corners, strict=True)
        ]


def paint_sheet(
    painter: Painter,
    prompt: Prompt,
    layout: SheetLayout,
    views: Sequence[SurfaceView],
    sides: Sequence[str],
    blend: Blend,
    base: Tensor | None,
) -> tuple[Tensor, Tensor, Picture]:
    """The texture, a plain backdrop and the sheet. `views` have the layout's size."""
    assert isinstance(painter.model, Illustrator)
    drafts = [Draft.in_clay(view.gbuffer, view.depth) for view in views]
    if base is not None:
        drafts = [
            Draft.of(view.gbuffer, render + 0.5 * (1 - alpha_of(view.gbuffer)), False, view.depth)
            for view, render in zip(views, blend.render(base), strict=True)
        ]
    draft = Draft(*(layout.joined([getattr(own, part) for own in drafts]) for part in vars(drafts[0])))
    strength = 1 if base is None else painter.config.repaint
    sheet = redraw(painter.model, painter.config, prompt, draft, name="sheet", strength=strength, side=_words(sides))
    pictures = torch.stack(layout.split(sheet))
    # The views stand too close for any picture of the background to be left between them.
    is_behind = draft.depth[0] == draft.depth.min()
    backdrop = sheet[:, is_behind].median(1).values[:, None, None].repeat(1, *painter.size)
    if base is not None and not strength:
        return base, backdrop, to_bytes(sheet)
    sharp = painter.texturing.final_exponent
    # One step of back-projection, as for further views.
    errors = pictures - blend.render(blend.texture(pictures, sharp))
    texture = blend.texture(pictures + errors * torch.stack([view.own_alpha.floor() for view in views]), sharp)
    # Two-band blending (Brown and Lowe 2007), by ratio as light acts.
    pixels = LIGHT_SCALE * layout.view_side
    coarse = torch.stack(
        [blur_within(p * v.own_alpha, v.own_alpha, pixels) for p, v in zip(pictures, views, strict=True)]
    )
    texture *= (blend.texture(coarse, SOFT_EXPONENT) + SRGB_OFFSET) / (blend.texture(coarse, sharp) + SRGB_OFFSET)
    return texture.clamp(0, 1), backdrop, to_bytes(sheet)


def _words(sides: Sequence[str]) -> str:
    if len(sides) == 1:
        return sides[0]
    order = f": {', '.join(sides)}" if all(sides) and len(set(sides)) > 1 else ""
    return f"turnaround sheet, the same subject in {len(sides)} views{order}"


def _box(alpha: Tensor) -> Floats:  # [S, S] -> [2, 2]: the low and the high corner, in screen coordinates
    places = np.argwhere(alpha.numpy())[:, ::-1] if alpha.any() else np.zeros((1, 2))
    return np.stack([places.min(0), places.max(0) + 1]) / len(alpha)


def _extent(rows: Sequence[Floats]) -> Floats:  # [views, 2] each -> [2]
    return np.array([max(row[:, 0].sum() for row in rows), sum(row[:, 1].max() for row in rows)])


def _within_aspect(extent: Floats) -> Floats:  # [2]
    return np.maximum(extent, extent.max() / WIDEST)


def _shares(weights: Sequence[float], length: int) -> list[tuple[int, int]]:
    """The start and the length of each."""
    ends = (np.cumsum([0, *weights]) / sum(weights) * length).round().astype(int).tolist()
    return [(start, end - start) for start, end in itertools.pairwise(ends)]


def _window(picture: Tensor, window: Window) -> Tensor:
    """Beyond the picture, its border repeats."""
    left, top, width, height = window
    rows = torch.arange(top, top + height).clamp(0, picture.shape[1] - 1)
    columns = torch.arange(left, left + width).clamp(0, picture.shape[2] - 1)
    return picture[:, rows[:, None], columns]
