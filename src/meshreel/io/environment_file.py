"""A look's ground and distance, as they stand in its file."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meshreel.config import limits
from meshreel.scene.environment import DistantView, Environment

TENSORS: dict[str, tuple[str, tuple[str | int, ...]]] = {
    "surroundings": ("uint8", ("surroundings height", "surroundings width", 3)),
    "surroundings.views": ("uint8", ("distant views", "distant height", "distant width", 3)),
    "surroundings.ray_to_screen": ("float64", ("distant views", 3, 3)),
    "surroundings.tile": ("uint8", ("tile side", "tile side", 3)),
}
MOST_VIEWS = 4096
# How often the strip of format 2 goes round the horizon.
STRIP_REPEATS = 3


def environment_header(environment: Environment) -> dict[str, Any]:
    return {
        "words": environment.words,
        "horizon": environment.has_horizon,
        "repeats": environment.repeats,
    }


def environment_arrays(environment: Environment) -> dict[str, NDArray[Any]]:
    arrays: dict[str, NDArray[Any]] = {"surroundings": environment.sphere}
    if environment.views:
        arrays["surroundings.views"] = np.stack([view.pixels for view in environment.views])
        arrays["surroundings.ray_to_screen"] = np.stack([view.ray_to_screen for view in environment.views])
    if environment.tile is not None:
        arrays["surroundings.tile"] = environment.tile
    return arrays


def build_environment(header: Mapping[str, Any], tensors: Mapping[str, NDArray[Any]]) -> Environment:
    if "pitch" in header:
        return Environment(_strip_as_sphere(tensors["surroundings"], float(header["pitch"])), repeats=STRIP_REPEATS)
    if header["repeats"] not in (1, STRIP_REPEATS):
        raise ValueError("its surroundings repeat too often")
    words = None if header["words"] is None else str(header["words"])[: limits.PROMPT_CHARACTERS]
    tile = tensors.get("surroundings.tile")
    return Environment(
        tensors["surroundings"], _views(tensors), tile, words, bool(header["horizon"]), int(header["repeats"])
    )


def _views(tensors: Mapping[str, NDArray[Any]]) -> tuple[DistantView, ...]:
    if "surroundings.views" not in tensors:
        return ()
    matrices = tensors["surroundings.ray_to_screen"]
    if len(matrices) > MOST_VIEWS or not (np.linalg.cond(matrices) < 1e6).all():
        raise ValueError("it has too many views of the distance, or one without a lens")
    return tuple(map(DistantView, tensors["surroundings.views"], matrices))


def _strip_as_sphere(strip: NDArray[np.uint8], pitch: float) -> NDArray[np.uint8]:
    """A strip's rows spread out by tanh from the middle one, at `pitch`. The outer ones fade to their mean."""
    if not math.isfinite(pitch):
        raise ValueError("its surroundings have no pitch")
    height, width = strip.shape[:2]
    outer = ((np.abs(np.linspace(-1, 1, height, dtype=np.float32)) - 0.8) / 0.2).clip(0, 1)[:, None, None]
    colours = strip + outer * (strip.mean(1, keepdims=True, dtype=np.float32) - strip)
    count = min(STRIP_REPEATS * width // 2, 6 * height)
    elevations = math.pi * (0.5 - (np.arange(count, dtype=np.float32) + 0.5) / count)
    up = np.tanh((elevations - pitch) * STRIP_REPEATS * width / (math.pi * height))
    share, row = np.modf((height * (1 - up) / 2 - 0.5).clip(0, height - 1))
    upper = colours[row.astype(int)]
    lower = colours[np.minimum(row.astype(int) + 1, height - 1)]
    return np.roll((upper + share[:, None, None] * (lower - upper)).round().astype(np.uint8), width // 2, axis=1)
