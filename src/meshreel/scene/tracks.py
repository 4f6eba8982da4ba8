"""Keyframed values, interpolated as in appendix C of the glTF 2.0 specification."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from meshreel.scene.arrays import Floats

INTERPOLATIONS = ("STEP", "LINEAR", "CUBICSPLINE")


@dataclass(frozen=True, eq=False)
class Track:
    """Holds its first value before the first key and its last after the last."""

    times: Floats  # [K], ascending
    values: Floats  # [K, C], or [K, 3, C] as (in-tangent, value, out-tangent) for a cubic spline
    interpolation: str = "LINEAR"  # one of glTF's, or MATRIX for flat 4 x 4 transforms
    is_rotation: bool = False

    @property
    def keys(self) -> Floats:  # [K, C]
        return self.values[:, 1] if self.interpolation == "CUBICSPLINE" else self.values

    @property
    def moves(self) -> bool:
        return any(not np.allclose(value, self.values[0], 1e-5, 1e-5) for value in self.values[1:])

    def __call__(self, time: float) -> Floats:  # [C]
        keys = self.keys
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
        if self.interpolation == "MATRIX":
            return _between_matrices(keys[before].reshape(4, 4), keys[after].reshape(4, 4), share).ravel()
        if self.is_rotation:
            return _slerp(keys[before], keys[after], share)
        return keys[before] + share * (keys[after] - keys[before])


def _hermite(start: Floats, leaving: Floats, end: Floats, arriving: Floats, s: float) -> Floats:
    return start + s * s * (3 - 2 * s) * (end - start) + s * (1 - s) * ((1 - s) * leaving - s * arriving)


def _between_matrices(start: Floats, end: Floats, share: float) -> Floats:  # [4, 4] each
    """Turns along the arc, where a straight blend would shrink things. What is left of the change is blended."""
    if not 1e-6 < share < 1 - 1e-6:
        return end if share > 0.5 else start
    left, _, right = np.linalg.svd(end[:3, :3] @ start[:3, :3].T)
    turn = Rotation.from_matrix(left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right)
    result, stretched = start + share * (end - start), turn.as_matrix().T @ end[:3, :3]
    part = Rotation.from_rotvec(share * turn.as_rotvec()).as_matrix()
    result[:3, :3] = part @ (start[:3, :3] + share * (stretched - start[:3, :3]))
    return result


def _slerp(start: Floats, end: Floats, share: float) -> Floats:
    """Along the shorter arc. The result is normalised when it becomes a matrix."""
    cosine = float(start @ end)
    arc = np.arccos(min(abs(cosine), 1.0)) / np.pi
    first, second = (1 - share) * np.sinc((1 - share) * arc), share * np.sinc(share * arc)
    return (first * start + np.copysign(second, cosine) * end) / np.sinc(arc)
