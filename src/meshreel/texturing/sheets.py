"""The sheet that shows a look."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from meshreel.geometry.gbuffer import rasterise
from meshreel.geometry.kernels import CPU
from meshreel.geometry.texture import bind_pixels, shade
from meshreel.texturing.look import Look

Pixels = NDArray[np.uint8]
MOST_VIEWS = 36


def look_sheet(look: Look, views: int | None = None) -> Pixels:
    """The texture from the source views, or from some of very many."""
    numbers = range(len(look.sources))[:views]
    tiles = _renders(look, numbers[:: math.ceil(len(numbers) / MOST_VIEWS)])
    return contact_sheet(tiles, math.ceil(len(tiles) / math.ceil(len(tiles) / 6)))


def source_picture(look: Look, views: Sequence[int]) -> Pixels:
    """These views in a grid as wide as one of them, to show a model what it is to go on with."""
    columns = math.ceil(math.sqrt(len(views)))
    return np.asarray(Image.fromarray(contact_sheet(_renders(look, views), columns)).reduce(columns))


def _renders(look: Look, views: Sequence[int]) -> list[Pixels]:
    textures = bind_pixels([look.texture], look.atlas.uvs, CPU)
    images = (shade(rasterise(look.sources[view], look.source_size), textures).numpy() for view in views)
    return [(255 * image[..., :3] + (1 - image[..., 3:]) * look.backdrop).round().astype(np.uint8) for image in images]


def candidates_sheet(looks: Sequence[Look]) -> Pixels:
    """A numbered row for each, from its four sides."""
    rows = [Image.fromarray(look_sheet(look, 4)) for look in looks]
    for number, row in enumerate(rows, 1):
        size = max(10, row.height // 10)
        ImageDraw.Draw(row).text(
            (size / 3, size / 6), str(number), "white", font_size=size, stroke_width=1, stroke_fill=0
        )
    return np.vstack([np.asarray(row) for row in rows])


def contact_sheet(tiles: Sequence[Pixels], columns: int) -> Pixels:
    padded = [*tiles, *[np.zeros_like(tiles[0])] * (-len(tiles) % columns)]
    return np.vstack([np.hstack(padded[start : start + columns]) for start in range(0, len(padded), columns)])
