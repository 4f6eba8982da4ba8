"""Tells the subject from the floor and walls around it, which must not set the framing or the range of depth."""

from dataclasses import replace

import numpy as np

from meshreel.scene.arrays import Bools, Floats
from meshreel.scene.scene import Pose

# Scenery is at least this many times wider than everything else together.
WIDER = 1.5
# The same, for a floor that is one object with the subject. A brim or a tray is no floor.
JOINED_WIDER = 3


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


def scenery_vertices(pose: Pose) -> Bools:  # [V]
    """Those of `find_scenery`'s objects, or else of a floor that is one object with the subject."""
    scenery = find_scenery(pose)
    return np.repeat(scenery, [o.vertex_count for o in pose.objects]) if scenery.any() else _joined_floor(pose)


def with_small_floor(pose: Pose, most: float) -> Pose:
    """A floor that is one object with the subject, shrunk to at most `most` times the subject's area."""
    if find_scenery(pose).any() or not (floor := _joined_floor(pose)).any():
        return pose
    a, b, c = pose.vertices[pose.faces.T]
    subject_area, floor_area = np.bincount(floor[pose.faces[:, 0]], np.linalg.norm(np.cross(b - a, c - a), axis=1))
    centre = pose.vertices[floor].mean(0)
    shrunk = centre + (pose.vertices - centre) * np.sqrt(min(1, most * subject_area / floor_area))
    return replace(pose, vertices=np.where(floor[:, None], shrunk, pose.vertices))


def _joined_floor(pose: Pose) -> Bools:  # [V]
    """The widest object's loose parts that reach its rim, and those that rise no higher, if they are a floor."""
    low, high = pose.object_bounds
    widths = np.where(pose.shown, (high - low)[:, [0, 2]].min(1), 0)
    index = int(widths.argmax())
    width = widths[index]
    nothing = np.zeros(len(pose.vertices), bool)
    if high[index, 1] - low[index, 1] >= width / 2:
        return nothing
    widest = pose.objects[index]
    points = pose.object_vertices[index]
    tops = np.full(widest.islands.max() + 1, -np.inf)
    np.maximum.at(tops, widest.islands, points[:, 1])
    on_rim = (np.minimum(points - low[index], high[index] - points)[:, [0, 2]] < 1e-4 * width).any(1)
    level = tops[widest.islands[on_rim]].max()
    own = tops[widest.islands] <= level + 1e-4 * width
    if own.all() or level - low[index, 1] > 0.1 * width:
        return nothing
    counts = [o.vertex_count for o in pose.objects]
    floor = np.repeat(np.arange(len(counts)) == index, counts)
    floor[np.flatnonzero(floor)] = own
    subject = pose.vertices[np.repeat(pose.shown, counts) & ~floor]
    is_wide = width > JOINED_WIDER * np.ptp(subject, axis=0).max()
    corners = points[widest.faces[own[widest.faces[:, 0]]]]
    return floor if is_wide and _covers(corners, high[index] - low[index]) else nothing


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
    return _covers(corners[(corners[..., 1] < low[index, 1] + margin).all(1)], extent)


def _covers(corners: Floats, extent: Floats) -> bool:  # [F, 3, 3], [3]
    """Whether these triangles, seen from above, fill over half of a box."""
    a, b, c = corners.swapaxes(0, 1)
    return bool(np.abs(np.cross(b - a, c - a)[:, 1]).sum() / 2 > 0.5 * extent[0] * extent[2])
