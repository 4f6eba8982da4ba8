"""The offline demonstration: clay beside the pocket model's result."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw

from meshreel.api import preview, render
from meshreel.io.video import Pixels, Video
from meshreel.progress import Progress, silent

SCENE, PROMPT = "example:walk", "tiger stripes in snow"
PANEL = 320


def demo(progress: Progress = silent) -> Video:
    result, clay = render(SCENE, PROMPT, model="pocket", progress=progress), preview(SCENE, size=(PANEL, PANEL))

    def frames() -> Iterator[Pixels]:
        for painted, grey in zip(result, clay, strict=True):
            yield np.hstack([_panel(grey, "clay input"), _panel(painted, f'pocket model: "{PROMPT}"')])

    return replace(result, make_frames=frames, resumable=None)


def _panel(pixels: Pixels, caption: str) -> Pixels:
    panel = Image.new("RGB", (PANEL, PANEL + 28))
    panel.paste(Image.fromarray(pixels).resize((PANEL, PANEL), Image.Resampling.LANCZOS))
    ImageDraw.Draw(panel).text((PANEL / 2, PANEL + 14), caption, fill="white", anchor="mm", font_size=15)
    return np.asarray(panel)
