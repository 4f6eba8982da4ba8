"""An FBX take: the time that it covers, and its curves as keys."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import ufbx
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation

from .fbx_handles import items, kept, lineage, matrix
from .recording import Recording

TRANSFORM = {"translation": "Lcl Translation", "rotation": "Lcl Rotation", "scale": "Lcl Scaling"}

Keys = list[tuple[float, ArrayLike]]  # seconds from the take's start, and values
Tracks = dict[tuple[int, str], Keys]
Curves = dict[int, dict[str, list[Any]]]  # by element and property


@dataclass(eq=False)
class Take:
    name: str
    anim: Any
    curves: Curves  # the top layer's last
    channels: Curves  # only the top layer's, with None for a channel without keys
    start: float  # in the file's seconds
    duration: float
    times: list[float]  # of its frames, from its start
    is_cyclic: bool  # a curve goes on past its keys
    tracks: Tracks = field(default_factory=dict)

    def changing(self, element: Any) -> set[str]:
        """The names of the element's properties that do not hold one value throughout."""
        properties = self.curves.get(element.element_id, {})
        return {name for name, curves in properties.items() if any(map(_changes, curves))}

    def moves(self, node: Any) -> bool:
        return not self.changing(node).isdisjoint(TRANSFORM.values())

    def number(self, element: Any, name: str, time: float, default: float) -> float:
        """A property that the top layer with keys for it overrides."""
        if curves := self.curves.get(element.element_id, {}).get(name):
            return float(curves[-1].evaluate(self.start + time, default))
        return default

    def to_world(self, node: Any, time: float) -> NDArray[np.float64]:  # [4, 4]
        result = np.eye(4)
        for link in lineage(node).values():
            local = kept(ufbx.evaluate_transform(self.anim, link, self.start + time))
            # The binding's transform_to_matrix crashes.
            axes = Rotation.from_quat(local.rotation).as_matrix() * local.scale
            result = matrix([*axes.T, local.translation]) @ result
        return result


def read_takes(scene: Any, fps: float, recording: Recording) -> Iterator[Take]:
    """With the tracks of their nodes' transforms."""
    nodes = items(scene.nodes)
    for stack in items(scene.anim_stacks):
        by_element, channels = _curves(stack)
        curves = [curve for properties in by_element.values() for group in properties.values() for curve in group]
        if not curves:
            continue  # Mixamo writes an empty take before the real one
        start, end = _span(stack, curves)
        times = [frame / fps for frame in recording.frames(0, (end - start) * fps)]
        is_cyclic = any(_goes_on(curve, side) for curve in curves for side in ("pre", "post"))
        take = Take(stack.name, kept(stack.anim), by_element, channels, start, max(0, end - start), times, is_cyclic)
        for baked in items(kept(ufbx.bake_anim(scene, take.anim, resample_rate=2 * fps)).nodes):
            for path, keys in _transform_keys(take, nodes[baked.typed_id], baked).items():
                take.tracks[baked.typed_id, path] = keys
        yield take


def _curves(stack: Any) -> tuple[Curves, Curves]:
    """A take's `curves` and `channels`."""
    found: Curves = {}
    channels: Curves = {}
    for layer in items(stack.layers):
        for prop in items(layer.anim_props):
            stated = items(kept(prop.anim_value).curves)
            keyed = [curve if curve and len(kept(curve.keyframes)) else None for curve in stated]
            if any(keyed):
                element = kept(prop.element).element_id
                found.setdefault(element, {}).setdefault(prop.prop_name, []).extend(filter(None, keyed))
                channels.setdefault(element, {})[prop.prop_name] = keyed
    return found, channels


def _span(stack: Any, curves: list[Any]) -> tuple[float, float]:
    """From the first key to the last, within the take's range. A curve that cycles runs to that range's end."""
    # A lone key holds its value for all time, so it says nothing of when the motion is.
    timed = [curve for curve in curves if curve.min_time < curve.max_time] or curves
    start = min(curve.min_time for curve in timed)
    end = max(curve.max_time for curve in timed)
    if stack.time_begin < stack.time_end:
        if any(_goes_on(curve, "pre") for curve in timed):
            start = min(start, stack.time_begin)
        if any(_goes_on(curve, "post") for curve in timed):
            end = max(end, stack.time_end)
        if stack.time_begin < end and start < stack.time_end:
            return max(start, stack.time_begin), min(end, stack.time_end)
    return start, end


def _transform_keys(take: Take, node: Any, baked: Any) -> dict[str, Keys]:
    if not take.is_cyclic:
        return {
            path: [(key.time - take.start, key.value) for key in items(getattr(baked, f"{path}_keys"))]
            for path in TRANSFORM
        }
    # ufbx bakes only as far as the keys reach.
    times = np.linspace(0, take.duration, 2 * len(take.times) - 1).tolist()
    poses = [kept(ufbx.evaluate_transform(take.anim, node, take.start + time)) for time in times]
    return {path: [(time, getattr(pose, path)) for time, pose in zip(times, poses, strict=True)] for path in TRANSFORM}


def _changes(curve: Any) -> bool:
    return bool(curve.max_value - curve.min_value > 1e-4 + 1e-6 * abs(curve.max_value))


def _goes_on(curve: Any, side: str) -> bool:
    return _changes(curve) and kept(getattr(curve, f"{side}_extrapolation")).mode != ufbx.ExtrapolationMode.CONSTANT
