"""Turns the opacity that a file gives to a material into an alpha test, in the same way for every format."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

from meshreel.errors import MeshreelError
from meshreel.io.images import read_image
from meshreel.io.scenes.files import MissingFileError
from meshreel.scene.materials import Channel, Cutout, ImageFile, Material, Opacity
from meshreel.scene.names import listing
from meshreel.scene.scene import SceneObject

log = logging.getLogger(__name__)

# A larger picture is reduced to this side, and one with hard-edged texels is enlarged to about the second.
LONGEST_SIDE = 4096
HARD_EDGED_SIDE = 1024
# Of all the cut-outs in a scene.
MOST_TEXELS = 64 * LONGEST_SIDE**2
# In levels of 255: an opacity below this is none, and one that varies by no more is even.
FAINT = 4
# Glass is looked for in blocks, of which this many span a picture.
BLOCKS = 64
# How the pictures begin that renderers read and meshreel does not: OpenEXR, Radiance, KTX and Photoshop.
_UNREAD = (b"v/1\x01", b"#?", b"\xabKTX", b"8BPS")


def with_cutouts(objects: Sequence[SceneObject]) -> tuple[SceneObject, ...]:
    """A picture that is missing, or of an unread kind, leaves its surface whole with a notice."""
    cutter = _Cutter()
    cut = tuple(map(cutter.object, objects))
    for cause, names in cutter.left_whole.items():
        log.warning("%s is drawn without its cut-out. %s", listing(list(dict.fromkeys(names))), cause)
    return cut


class _Cutter:
    def __init__(self) -> None:
        self.left_whole: dict[str, list[str]] = {}  # the names of materials, by the cause
        self._texels = 0
        self._material = cache(self._cut)
        self._alpha = cache(self._decode)

    def object(self, o: SceneObject) -> SceneObject:
        if not any(material.opacity for material in o.materials) or (o.uvs is None and not o.uv_sets):
            return o
        try:
            materials = [self._material(m) if len(o.faces_of(slot)) else m for slot, m in enumerate(o.materials)]
        except MeshreelError as error:
            raise MeshreelError(f"{error}\nOr leave that object out (--hide {o.name!r}).") from error
        return replace(o, materials=tuple(materials))

    def _cut(self, material: Material) -> Material:
        if not (opacity := material.opacity):
            return material
        try:
            alpha = self._alpha(opacity.texture.file, opacity.channel, opacity.curve, opacity.texture.is_nearest)
        except MissingFileError as error:
            self.left_whole.setdefault(str(error), []).append(material.name)
            return material
        except MeshreelError as error:
            raise MeshreelError(f"The cut-out of {material.name!r}: {error}") from error
        return replace(material, cutout=_alpha_test(alpha, opacity))

    def _decode(self, file: ImageFile, channel: Channel, curve: bytes, is_nearest: bool) -> NDArray[np.uint8]:
        data = file()
        if data.startswith(_UNREAD):
            raise MissingFileError("Its picture is of a kind that meshreel does not read. Save it as PNG.")
        plane = _channel(read_image(data, "its picture"), channel).point(list(curve))
        if max(plane.size) > LONGEST_SIDE:
            plane = plane.reduce(-(-max(plane.size) // LONGEST_SIDE))
        elif is_nearest and (zoom := HARD_EDGED_SIDE // max(plane.size)):
            plane = plane.resize((zoom * plane.width, zoom * plane.height), Image.Resampling.NEAREST)
        self._texels += plane.width * plane.height
        if self._texels > MOST_TEXELS:
            raise MeshreelError(f"The scene's cut-outs are over the limit of {MOST_TEXELS:,} texels. Scale them down.")
        return np.asarray(plane)


def _channel(image: Image.Image, channel: Channel) -> Image.Image:
    if channel == "alpha or grey":
        channel = "alpha" if np.asarray(image.getchannel("A")).min() < 255 else "grey"
    return image.convert("L") if channel == "grey" else image.getchannel(channel[0].upper())


def _alpha_test(alpha: NDArray[np.uint8], opacity: Opacity) -> Cutout | None:
    """None if it would cut nothing."""
    cutoff = _blended_cutoff(alpha) if opacity.cutoff is None else opacity.cutoff
    mapping = opacity.texture.mapping
    cuts_outside = "clip" in mapping.wrap and cutoff > 0
    return Cutout(alpha, cutoff, mapping) if cuts_outside or alpha.min() / 255 < cutoff else None


def _blended_cutoff(alpha: NDArray[np.uint8]) -> float:
    """Half the opacity of the faintest surface: a soft edge is cut at its middle, and a pane of glass stays whole.

    A pane is 3 x 3 blocks with no hole, whose means are even. The slope of a soft edge is not, nor are hairs.
    """
    block = np.maximum(np.array(alpha.shape) // BLOCKS, 1)
    rows, columns = alpha.shape // block
    blocks = alpha[: rows * block[0], : columns * block[1]].reshape(rows, block[0], columns, block[1])
    means = np.where(blocks.min((1, 3)) > FAINT, blocks.mean((1, 3)), np.nan)
    windows = sliding_window_view(means, (min(3, rows), min(3, columns)))
    panes = windows.min((2, 3))[np.ptp(windows, axis=(2, 3)) <= FAINT]
    opaque = float(alpha.max())
    return float(panes[panes < 0.6 * opaque].min(initial=opaque)) / 2 / 255
