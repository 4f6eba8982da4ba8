"""The two shots that speed is measured on. Neither repeats a frame, so no loop is saved."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import meshreel

FRAMES, PROMPT = 96, "tiger stripes in snow"


def _still() -> meshreel.Scene:
    return replace(meshreel.load_scene("example:walk"), duration=0.0)


def _walk() -> meshreel.Scene:
    """Along a curve, so that the figure turns by 60 degrees as it goes."""
    from scipy.spatial.transform import Rotation

    walk = meshreel.load_scene("example:walk")

    def motion(time: float) -> Any:
        vertices, shown = walk.motion(walk.clip_time(time))
        return Rotation.from_euler("y", 15 * time, degrees=True).apply(vertices - [3, 0, 0]), shown

    return replace(walk, motion=motion, duration=4.0, rig=None)


SHOTS: dict[str, tuple[Callable[[], meshreel.Scene], dict[str, Any]]] = {
    "orbit": (_still, {"camera": "orbit"}),
    "walk": (_walk, {"camera": "follow"}),
}
