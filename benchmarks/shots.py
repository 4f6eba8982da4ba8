"""The shots that speed is measured on. None repeats a frame, but the walk repeats its gait."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

import meshreel
from meshreel.scene.clips import Clip
from meshreel.scene.examples import EXAMPLES
from meshreel.scene.tracks import Track

FRAMES, PROMPT = 96, "tiger stripes in snow"


def _still() -> meshreel.Scene:
    return replace(meshreel.load_scene("example:walk"), duration=0.0)


def _walk() -> meshreel.Scene:
    """Along a curve, so that the figure turns by 60 degrees as it goes."""
    walk = meshreel.load_scene("example:walk")

    def motion(time: float) -> Any:
        vertices, shown = walk.motion(walk.clip_time(time))
        return Rotation.from_euler("y", 15 * time, degrees=True).apply(vertices - [3, 0, 0]), shown

    return replace(walk, motion=motion, duration=4.0, rig=None)


def _dance() -> meshreel.Scene:
    """Every joint swings at a rate of its own, and no two rates have a common period, so no pose comes back."""
    asset = EXAMPLES["walk"]()
    times, rng, tracks = np.linspace(0, 4, 4 * FRAMES), np.random.default_rng(0), {}
    for node in range(len(asset.rig.nodes)):
        rates, phases = rng.uniform(0.2, 0.9, 3), rng.uniform(0, 2 * np.pi, 3)
        angles = np.sin(2 * np.pi * rates * times[:, None] + phases) * (
            [0.1, 0.9, 0.1] if node == 0 else [0.5, 0.2, 0.2]
        )
        tracks[node, "rotation"] = Track(times, Rotation.from_rotvec(angles).as_quat(), is_rotation=True)
    return replace(asset, clips=[Clip("Dance", tracks)]).play("dance", [])


SHOTS: dict[str, tuple[Callable[[], meshreel.Scene], dict[str, Any]]] = {
    "orbit": (_still, {"camera": "orbit"}),
    "walk": (_walk, {"camera": "follow"}),
    "dance": (_dance, {"camera": "fixed"}),
}
