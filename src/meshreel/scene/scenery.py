"""Tells the subject from the floor and walls around it, which must not set the framing or the range of depth."""

import numpy as np

from meshreel.scene.arrays import Bools, Floats
from meshreel.scene.scene import Pose

# Scenery is at least this many times wider than everything else together.
WIDER = 1.5


def find_scenery(pose: Pose) -> Bools:  # [objects]
    """Level sheets; the upright sheets that stand with them; and rooms, on whose floor the rest stands."""
    low, high = pose.object_bounds
    extents, nothing = high - low, np.zeros(len(low), dtype=bool)
    level = extents[:, 1] < 0.1 * extents[:, [0, 2]].min(1)
    sheets, largest = extents.min(1) < 0.1 * np.median(extents, axis=1), nothing.copy()
    largest[np.where(pose.shown, extents[:, [0, 2]].min(1), -1).argmax()] = True

    def dwarfing(suspects: Bools) -> Bools:
        rest = pose.shown & ~suspects
        return (
            suspects & (extents.max(1) > WIDER * (high[rest].max(0) - low[rest].min(0)).max())
            if rest.any()
            else nothing
        )

    if (dwarfing(largest) & ~level).any() and _is_room(pose, int(largest.argmax())):
        return largest
    return dwarfing(sheets) if (dwarfing(sheets) & level).any() else dwarfing(level)


def room_around(pose: Pose) -> Floats | None:  # [2, 3]
    """The lowest and highest corner of scenery that has walls."""
    (low, high), scenery = pose.object_bounds, find_scenery(pose) & pose.shown
    if not (scenery & ((high - low)[:, 1] >= 0.1 * (high - low)[:, [0, 2]].min(1))).any():
        return None
    return np.stack([low[scenery].min(0), high[scenery].max(0)])


def _is_room(pose: Pose, index: int) -> bool:
    """A body encloses its eyes and teeth too, but has no floor that they stand on."""
    (low, high), rest = pose.object_bounds, pose.shown & (np.arange(len(pose.objects)) != index)
    extent = high[index] - low[index]
    margin = 0.05 * extent[1]
    inside = (low[rest] >= low[index] - margin).all() and (high[rest] <= high[index] + margin).all()
    if not inside or low[rest, 1].min() > low[index, 1] + 2 * margin:
        return False
    corners = pose.object_vertices[index][pose.objects[index].faces]
    a, b, c = corners[(corners[..., 1] < low[index, 1] + margin).all(1)].swapaxes(0, 1)
    return bool(np.abs(np.cross(b - a, c - a)[:, 1]).sum() / 2 > 0.5 * extent[0] * extent[2])
