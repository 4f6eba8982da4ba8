"""The pictures that the page asks for: clay, guides, and the libraries' thumbnails."""

import io
import threading
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image, ImageFilter

from meshreel.apps.studio.fields import CLAY, keywords
from meshreel.apps.studio.records import View
from meshreel.apps.studio.scenes import Scenes, aspect_of
from meshreel.config.options import Settings
from meshreel.io.encoders import Pixels, png_bytes
from meshreel.io.files import replacing
from meshreel.runtime.guides import GUIDE_MULTIPLE, GUIDE_SIDE

if TYPE_CHECKING:
    from meshreel.geometry.gbuffer import GBuffer
    from meshreel.geometry.passes import Pass

THUMBNAIL = (640, 240)
SELECTION = (255, 160, 40)
PICKING_SIDE = 512


class Clay:
    """Single frames of any view, in any order. The geometry's kernels are loaded on first use."""

    def __init__(self, scenes: Scenes) -> None:
        self._scenes = scenes
        self._preparing = threading.Lock()
        self._drawer = lru_cache(4)(self._make_drawer)

    def frame(self, view: View, number: int, side: int, selected: str = "") -> Image.Image:
        """With the area of a square of that side, and an outline round the `selected` object or material."""
        from meshreel.geometry.picking import named_pixels

        gbuffer = self._rasterise(view, number, self._size(view, side))
        image = Image.fromarray(self._draw(view, "clay", gbuffer))
        if selected:
            mask = Image.fromarray(named_pixels(gbuffer, selected)).convert("L")
            image.paste(SELECTION, mask=mask.point(lambda value: value // 4))
            image.paste(SELECTION, mask=mask.filter(ImageFilter.FIND_EDGES))
        return image

    def guide(self, view: View, number: int, kind: str) -> bytes:
        size = self._scenes.shot(view).size_for(GUIDE_SIDE, GUIDE_MULTIPLE)
        return png_bytes(self._draw(view, kind, self._rasterise(view, number, size)), "")

    def pick(self, view: View, number: int, x: float, y: float) -> tuple[str, str] | None:
        from meshreel.geometry.picking import names_at

        return names_at(self._rasterise(view, number, self._size(view, PICKING_SIDE)), x, y)

    def _size(self, view: View, side: int) -> tuple[int, int]:
        shot = self._scenes.shot(view)
        return shot.size_near(side, 1, aspect_of(shot))

    def _rasterise(self, view: View, number: int, size: tuple[int, int]) -> "GBuffer":
        from meshreel.geometry.gbuffer import rasterise

        shot = self._scenes.shot(view)
        return rasterise(shot.viewpoint(shot.select(range(number, number + 1))[0]), size)

    def _draw(self, view: View, kind: str, gbuffer: "GBuffer") -> Pixels:
        with self._preparing:
            drawer = self._drawer(view.only(CLAY).model_dump_json(), kind)
        return drawer(gbuffer)

    def _make_drawer(self, text: str, kind: str) -> "Pass":
        from meshreel.geometry.passes import pass_drawer

        view = View.model_validate_json(text)
        return pass_drawer(self._scenes.shot(view), kind, Settings(**keywords(view.options)).light)


def encoded(image: Image.Image) -> tuple[bytes, str]:
    """For the screen, and quickly. Gives the bytes and their media type."""
    file, has_alpha = io.BytesIO(), image.mode == "RGBA"
    if has_alpha:
        image.save(file, "PNG", compress_level=1)
    else:
        image.save(file, "JPEG", quality=90)
    return file.getvalue(), "image/png" if has_alpha else "image/jpeg"


def thumbnail(path: Path, draw: Callable[[], Image.Image]) -> Path:
    """It is drawn once, and kept at `path`."""
    if not path.exists():
        image = draw().convert("RGB")
        image.thumbnail(THUMBNAIL)
        with replacing(path) as partial:
            image.save(partial, "JPEG", quality=88)
    return path
