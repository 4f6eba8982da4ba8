"""The offline demonstrations: the pocket model beside the clay, and a shot from three painted keys."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from meshreel.api import preview, render
from meshreel.io.delivery import Delivery
from meshreel.io.keys import find_keys
from meshreel.io.video import Pixels, Video
from meshreel.progress import Progress, silent

SCENE, PROMPT = "example:walk", "tiger stripes in snow"
HEIGHT = 4  # degrees: low, so that the horizon shows
PANEL, CAPTION = 320, 28
KEYS_SCENE, KEYS = "example:yard", Path(__file__).with_name("demo_keys")
KEYS_SIZE, KEYS_SECONDS = (1280, 720), 2.5  # up to the cut


def demo(progress: Progress = silent) -> Video:
    size = PANEL, PANEL
    result = render(SCENE, PROMPT, model="pocket", size=size, height=HEIGHT, progress=progress)
    clay = preview(SCENE, size=size, height=HEIGHT)

    def frames() -> Iterator[Pixels]:
        for painted, grey in zip(result, clay, strict=True):
            yield np.hstack([_captioned(grey, "clay input"), _captioned(painted, f'pocket model: "{PROMPT}"')])

    return replace(result, make_frames=frames, resumable=None, delivery=Delivery())


def keys_demo(progress: Progress = silent) -> Video:
    """The result, over a strip of the clay and the keys."""
    keys = find_keys(KEYS)
    small = KEYS_SIZE[0] // 4, KEYS_SIZE[1] // 4
    strip = [_captioned(keys.read(number, small)[..., :3], f"key for frame {number}") for number in keys.paths]
    result = render(KEYS_SCENE, keys=KEYS, size=KEYS_SIZE, duration=KEYS_SECONDS, progress=progress)
    clay = preview(KEYS_SCENE, size=small, duration=KEYS_SECONDS)

    def frames() -> Iterator[Pixels]:
        for number, (painted, grey) in enumerate(zip(result, clay, strict=True)):
            yield np.vstack([painted, np.hstack([_captioned(grey, f"clay input, frame {number}"), *strip])])

    return replace(result, make_frames=frames, delivery=Delivery())


def _captioned(pixels: Pixels, caption: str) -> Pixels:
    height, width = pixels.shape[:2]
    panel = Image.new("RGB", (width, height + CAPTION))
    panel.paste(Image.fromarray(pixels))
    ImageDraw.Draw(panel).text((width / 2, height + CAPTION / 2), caption, fill="white", anchor="mm", font_size=15)
    return np.asarray(panel)
