"""What a shot's keys say of it as a whole: its light, and how its background moves."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from meshreel.animation.painted.light_fit import fit_light
from meshreel.animation.painted.pairs import Pairs, Sample, neighbours, same_points
from meshreel.animation.painted.sky import sky_homography
from meshreel.geometry.exposure import occlusion_reach
from meshreel.geometry.gbuffer import rasterise
from meshreel.geometry.kernels import CPU, Size
from meshreel.geometry.occluders import Tracer
from meshreel.scene.shading import FLAT, Shading, material_groups
from meshreel.scene.shot import Shot

# Keys are read at no more than the area of a square this wide, and at most this many pairs of them.
SIDE, MOST_PAIRS = 400, 5
PAIRS, HINTS = 4500, 1500
# Something has moved between two keys if it went this share of its own size.
MOVED = 0.05


@dataclass(frozen=True)
class Analysis:
    shading: Shading
    sky_turns: bool


def analyse(
    shot: Shot, keys: Sequence[int], size: Size, picture: Callable[[int, Size], NDArray[np.uint8]], *, lit: bool = True
) -> Analysis:
    """It runs on the CPU, so that every machine finds the same."""
    if size[0] * size[1] > SIDE**2:
        size = shot.size_near(SIDE, 1, size[0] / size[1])
    tracer = Tracer(shot, CPU)
    stride = max(1, len(keys) // (2 * MOST_PAIRS))  # keys that are close in time show little change
    chosen = _spread(list(itertools.pairwise(keys[::stride])), MOST_PAIRS)
    numbers = sorted({*itertools.chain(*chosen), keys[0]})
    samples = {n: Sample(rasterise(shot.viewpoint(n), size), picture(n, size), tracer) for n in numbers}
    couples = [(samples[first], samples[second]) for first, second in chosen]
    sky_turns = sum(itertools.starmap(_evidence_of_turning, couples)) >= 0
    if not lit:
        return Analysis(FLAT, sky_turns)
    reach = occlusion_reach(shot)
    parts = [same_points(*couple, PAIRS // len(couples), levels=_is_steady(shot, *couple)) for couple in couples]
    moves = any(part and _has_moved(*couple, reach) for part, couple in zip(parts, couples, strict=True))
    groups = material_groups(shot.scene.objects)[1]
    alone = _spread(list(samples.values()), 2)
    # Shadows that stand still cancel between keys, but place a light best. They may also be paint.
    for sample in alone:
        part = neighbours(sample, groups, (HINTS if moves else PAIRS) // len(alone))
        parts.append(part.as_hints() if part and moves else part)
    found = [part for part in parts if part]
    return Analysis(fit_light(Pairs.joined(found), shot.scene, reach) if found else FLAT, sky_turns)


def _spread[Item](items: Sequence[Item], most: int) -> list[Item]:
    return [items[index] for index in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]


def _has_moved(first: Sample, second: Sample, reach: float) -> bool:
    assert first.gbuffer.pose
    assert second.gbuffer.pose
    return bool(np.abs(first.gbuffer.pose.vertices - second.gbuffer.pose.vertices).max() > MOVED * reach)


def _is_steady(shot: Shot, first: Sample, second: Sample) -> bool:
    lights, scene = shot.scene.lights, shot.scene
    return not lights or lights(scene.clip_time(first.gbuffer.time)) == lights(scene.clip_time(second.gbuffer.time))


def _evidence_of_turning(first: Sample, second: Sample) -> float:
    """How much better two backgrounds match by direction than by pixel. Where they share no direction, by chance."""
    width, height = size = first.gbuffer.size
    here, there = (sample.is_clear & (sample.gbuffer.alpha.numpy() == 0) for sample in (first, second))
    rows, columns = (index[::7] for index in np.nonzero(here & there))
    if not len(rows):
        return 0.0
    colours = first.colours[rows, columns]
    x, y, w = sky_homography(first.gbuffer.camera, second.gbuffer.camera, size) @ [columns, rows, np.ones_like(rows)]
    x, y = (np.where(w > 1e-6, value / w.clip(1e-6), -1).round().astype(int) for value in (x, y))
    shared = (x >= 0) & (x < width) & (y >= 0) & (y < height) & there[y.clip(0, height - 1), x.clip(0, width - 1)]
    if shared.mean() < 0.1:
        by_chance = np.abs(colours - second.colours[rows[::-1], columns[::-1]]).mean()
        return float(np.abs(colours - second.colours[rows, columns]).mean() - by_chance / 2)
    by_pixel = np.abs(colours - second.colours[rows, columns])[shared].mean()
    return float(by_pixel - np.abs(colours[shared] - second.colours[y[shared], x[shared]]).mean())
