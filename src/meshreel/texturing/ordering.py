"""The order of a new set's views. A model continues a picture better than it enlarges one, so close views go first."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from meshreel.scene.arrays import Floats
from meshreel.scene.scene import Viewpoint
from meshreel.texturing.coverage import Coverage

# A view goes before another if it sees what they share this many times more finely, along a line.
FINER = 1.15
# Between a close view and the next wider one, the scale changes in steps of no more than this, and in this many.
LARGEST_STEP, MOST_STEPS = 1.8, 4
# Views are compared at about this many probes.
COMPARED = 10_000


def close_first(coverage: Coverage, views: Sequence[Viewpoint], room: int) -> list[Viewpoint]:
    """Otherwise they keep their order. Up to `room` wider crops of close views join them to the rest."""

    def measured(view: Viewpoint) -> Floats:
        return coverage.finest([view])[:: len(coverage.probes) // COMPARED + 1]

    footprints = {view: measured(view) for view in views}
    bridges = [_widened(view, factor) for view in views for factor in _steps(footprints[view], footprints.values())]
    footprints |= {view: measured(view) for view in bridges[:room]}
    ordered: list[Viewpoint] = []
    for view, own in footprints.items():
        coarser = (place for place, other in enumerate(ordered) if _scale(footprints[other], own) > FINER)
        ordered.insert(next(coarser, len(ordered)), view)
    return ordered


def _steps(own: Floats, others: Iterable[Floats]) -> list[float]:
    """The factors by which a view is widened towards the closest of the wider views that hold most of it."""
    seen = np.isfinite(own)
    scales = [_scale(other, own) for other in others if 2 * np.isfinite(other[seen]).sum() > seen.sum()]
    scale = min((scale for scale in scales if scale > FINER), default=1)
    count = min(MOST_STEPS, math.ceil(math.log(scale, LARGEST_STEP)))
    return [min(scale ** (step / count), LARGEST_STEP**step) for step in range(1, count)]


def _scale(one: Floats, other: Floats) -> float:
    """How many times larger one view's pixels are than the other's, on what both see."""
    shared = np.isfinite(one) & np.isfinite(other)
    return math.sqrt(np.median(one[shared] / other[shared])) if shared.any() else 1.0


def _widened(view: Viewpoint, factor: float) -> Viewpoint:
    to_clip = np.diag([1 / factor, 1 / factor, 1, 1]) @ view.camera.camera_to_clip
    return replace(view, camera=replace(view.camera, camera_to_clip=to_clip))
