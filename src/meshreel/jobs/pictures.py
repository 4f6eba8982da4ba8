"""The sheet that shows a look."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from meshreel.geometry.images import from_bytes, to_bytes
from meshreel.geometry.texture import build_mipmaps, render_map
from meshreel.geometry.view import see
from meshreel.jobs.passes import CPU
from meshreel.jobs.video import Pixels
from meshreel.methods.appearance import Appearance


def look_sheet(appearance: Appearance) -> Pixels:
    """The texture from every source view."""
    mipmaps, backdrop = build_mipmaps(from_bytes(appearance.texture, CPU)), from_bytes(appearance.backdrop, CPU)
    views = (see(source, appearance.source_size, CPU) for source in appearance.sources)
    uvs = torch.tensor(appearance.atlas.uvs)
    maps = (render_map(view, uvs, appearance.atlas.size) for view in views)
    tiles = [to_bytes(render(mipmaps, backdrop)) for render in maps]
    return contact_sheet(tiles, math.ceil(len(tiles) / math.ceil(len(tiles) / 6)))


def contact_sheet(tiles: Sequence[Pixels], columns: int) -> Pixels:
    padded = [*tiles, *[np.zeros_like(tiles[0])] * (-len(tiles) % columns)]
    return np.vstack([np.hstack(padded[start : start + columns]) for start in range(0, len(padded), columns)])
