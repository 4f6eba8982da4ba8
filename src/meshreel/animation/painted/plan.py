"""Which keys a frame takes, and how much of each."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from meshreel.animation.painted.cuts import segments
from meshreel.geometry.gbuffer import rasterise
from meshreel.geometry.kernels import Size
from meshreel.geometry.probes import Probes, probes_of, project_probes
from meshreel.scene.shot import Shot

# Keys that one frame takes. Paint-overs are each a different part of the picture, so it takes more of them.
MOST_KEYS, MOST_PAINT_OVERS = 6, 12
# Among many keys, this many before and after are searched for surface that the nearest do not show.
WINDOW = 24
# A key that is not the nearest on its side has this share of the weight that its time would give it.
FARTHER = 0.5
# On its own frame, in place of an infinite one.
OWN_WEIGHT = 1e9
_PROBE_SIDE, _KEY_SIDE, _PROBED_FRAMES = 32, 96, 6


@dataclass(frozen=True)
class Share:
    key: int
    weight: float
    is_nearest: bool
    tone_shares: tuple[float, float]  # of the way to the keys before and after it


class KeyPlan:
    """All frames between two keys take the same ones, so none comes or goes with a jump."""

    def __init__(self, shot: Shot, keys: Sequence[int], size: Size, *, are_paint_overs: bool = False) -> None:
        self._shot = shot
        self._keys = sorted(keys)
        self._aspect = size[0] / size[1]
        self._are_paint_overs = are_paint_overs
        # A paint-over mends a surface in every frame that shows it.
        self._segments = [range(shot.frame_count)] if are_paint_overs else segments(shot)
        self._keys_in = lru_cache(4)(self._find_keys)
        self._between = lru_cache(4)(self._keys_between)
        key_size = shot.size_near(_KEY_SIDE, 1, self._aspect)
        self._thumbnail = lru_cache(4 * WINDOW)(lambda key: rasterise(shot.viewpoint(key), key_size))

    @property
    def unpainted_segments(self) -> list[range]:
        """They borrow the keys of the rest of the shot."""
        return [frames for frames in self._segments if not self._keys_in(frames)]

    def shares(self, number: int) -> list[Share]:
        """The nearest first. Between two keys the weights are those of a cross-fade."""
        frames = self._segment(number)
        keys = self._keys_in(frames) or self._keys
        index = bisect.bisect_right(keys, number)
        before = keys[index - 1] if index else None
        after = keys[index] if index < len(keys) else None
        late = 0.0 if before is None or after is None else (number - before) / (after - before)
        start = max(frames.start, before or 0)
        shares = []
        for key in self._between(range(start, min(frames.stop, after or frames.stop)), before, after):
            weight = OWN_WEIGHT if key == number else 1 / abs(key - number)
            if key in (before, after):
                is_between = before is not None and after is not None
                tone_shares = (0.0, late) if key == before else (1 - late if is_between else 0.0, 0.0)
                shares.append(Share(key, weight, True, tone_shares))
            else:
                shares.append(Share(key, FARTHER * weight, False, (0.0, 1.0) if key < number else (1.0, 0.0)))
        return shares

    def neighbours(self, key: int) -> tuple[int | None, int | None]:
        keys = [] if self._are_paint_overs else self._keys_in(self._segment(key))
        index = bisect.bisect_left(keys, key)
        return keys[index - 1] if index else None, keys[index + 1] if index + 1 < len(keys) else None

    def _segment(self, number: int) -> range:
        return self._segments[bisect.bisect_right(self._segments, number, key=lambda frames: frames.start) - 1]

    def _find_keys(self, frames: range) -> list[int]:
        return self._keys[bisect.bisect_left(self._keys, frames.start) : bisect.bisect_left(self._keys, frames.stop)]

    def _keys_between(self, frames: range, before: int | None, after: int | None) -> list[int]:
        nearest = [key for key in (before, after) if key is not None]
        keys = self._keys_in(self._segment(frames.start)) or self._keys
        middle = bisect.bisect_left(keys, nearest[0])
        around = keys[max(0, middle - WINDOW) : middle + WINDOW + 2]
        others = sorted(set(around) - set(nearest), key=lambda key: (min(abs(key - near) for near in nearest), key))
        if self._are_paint_overs:
            return (nearest + others)[:MOST_PAINT_OVERS]
        return nearest + self._covering(frames, nearest, others)

    def _covering(self, frames: range, nearest: list[int], others: list[int]) -> list[int]:
        """Greedily, those that show most of what these frames show and the nearest keys do not."""
        if len(nearest) + len(others) <= MOST_KEYS - 2:
            return others
        size = self._shot.size_near(_PROBE_SIDE, 1, self._aspect)
        numbers = frames[:: -(-len(frames) // _PROBED_FRAMES)]
        probes = Probes.joined([probes_of(rasterise(self._shot.viewpoint(number), size)) for number in numbers])
        for key in nearest:
            probes = probes[~project_probes(self._thumbnail(key), probes).visible]
        chosen = others[:1]
        if len(probes):
            seen = np.array([project_probes(self._thumbnail(key), probes).visible for key in others])
            seen &= ~seen[0]
            while len(nearest) + len(chosen) < MOST_KEYS and seen.any():
                best = int(seen.sum(1).argmax())
                chosen.append(others[best])
                seen &= ~seen[best]
        return chosen
