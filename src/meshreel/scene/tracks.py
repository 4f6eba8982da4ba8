"""Keyframed values, interpolated as in appendix C of the glTF 2.0 specification."""

from dataclasses import dataclass

import numpy as np

from meshreel.scene.arrays import Floats

INTERPOLATIONS = ("STEP", "LINEAR", "CUBICSPLINE")


@dataclass(frozen=True, eq=False)
class Track:
    """Holds its first value before the first key and its last after the last."""

    times: Floats  # [K], ascending
    values: Floats  # [K, C], or [K, 3, C] as (in-tangent, value, out-tangent) for a cubic spline
    interpolation: str = "LINEAR"
    is_rotation: bool = False

    def __call__(self, time: float) -> Floats:  # [C]
        keys = self.values[:, 1] if self.interpolation == "CUBICSPLINE" else self.values
        # Key times are float32, so a step keyed on a frame may be stored just after that frame's time.
        slack = 1e-6 * max(1.0, abs(time)) if self.interpolation == "STEP" else 0.0
        after = int(np.searchsorted(self.times, time + slack, side="right"))
        before = max(after - 1, 0)
        if after in (0, len(keys)) or self.interpolation == "STEP":
            return keys[before]
        span = self.times[after] - self.times[before]
        share = (time - self.times[before]) / span
        if self.interpolation == "CUBICSPLINE":
            leaving, arriving = span * self.values[before, 2], span * self.values[after, 0]
            return _hermite(keys[before], leaving, keys[after], arriving, share)
        if self.is_rotation:
            return _slerp(keys[before], keys[after], share)
        return keys[before] + share * (keys[after] - keys[before])


def _hermite(start: Floats, leaving: Floats, end: Floats, arriving: Floats, s: float) -> Floats:
    return start + s * s * (3 - 2 * s) * (end - start) + s * (1 - s) * ((1 - s) * leaving - s * arriving)


def _slerp(start: Floats, end: Floats, share: float) -> Floats:
    """Along the shorter arc. The result is normalised when it becomes a matrix."""
    cosine = float(start @ end)
    arc = np.arccos(min(abs(cosine), 1.0)) / np.pi
    first, second = (1 - share) * np.sinc((1 - share) * arc), share * np.sinc(share * arc)
    return (first * start + np.copysign(second, cosine) * end) / np.sinc(arc)
