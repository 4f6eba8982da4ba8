"""The sheet that shows a look."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image, ImageDraw

from meshreel.geometry.images import from_bytes, to_bytes
from meshreel.geometry.texture import build_mipmaps, render_map
from meshreel.geometry.view import see
from meshreel.jobs.passes import CPU
from meshreel.jobs.video import Pixels
from meshreel.methods.appearance import Appearance


def look_sheet(appearance: Appearance, views: int | None = None) -> Pixels:
    """The texture from every source view."""
    tiles = _tiles(appearance, views)
    return contact_sheet(tiles, math.ceil(len(tiles) / math.ceil(len(tiles) / 6)))


def candidates_sheet(appearances: Sequence[Appearance]) -> Pixels:
    """A numbered row for each, from its four sides."""
    rows = [Image.fromarray(look_sheet(appearance, 4)) for appearance in appearances]
    for number, row in enumerate(rows, 1):
        size = max(10, row.height // 10)
        ImageDraw.Draw(row).text(
            (size / 3, size / 6), str(number), "white", font_size=size, stroke_width=1, stroke_fill=0
        )
    return np.vstack([np.asarray(row) for row in rows])


def _tiles(appearance: Appearance, count: int | None) -> list[Pixels]:
    mipmaps, backdrop = build_mipmaps(from_bytes(appearance.texture, CPU)), from_bytes(appearance.backdrop, CPU)
    views = (see(source, appearance.source_size, CPU) for source in appearance.sources[:count])
    uvs = torch.tensor(appearance.atlas.uvs)
    maps = (render_map(view, uvs, appearance.atlas.size) for view in views)
    return [to_bytes(render(mipmaps, backdrop)) for render in maps]


def contact_sheet(tiles: Sequence[Pixels], columns: int) -> Pixels:
    padded = [*tiles, *[np.zeros_like(tiles[0])] * (-len(tiles) % columns)]
    return np.vstack([np.hstack(padded[start : start + columns]) for start in range(0, len(padded), columns)])
