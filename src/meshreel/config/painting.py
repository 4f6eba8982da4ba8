"""The constants with which painted keys are propagated. They were set on the benchmark against a path tracer."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PaintConfig:
    cubic: float = -0.6  # Keys's parameter
    # A key's weight is that of its time, times its confidence, times its resolution squared.
    like_light: float = 0.06  # it halves where its light differs from the frame's by this share of their sum
    sharp_light: float = 0.05  # and where its own light does so across a few pixels, as at a shadow's edge
    enough: float = 0.4  # farther keys are asked where the nearest ones have less quality than this
    # In pixels from an edge: the rim, and those that hold some of the other side's colour.
    rim: float = 1.1
    spill: float = 0.8
    made_up: float = 0.02  # the confidence of the latter, which take their colour from farther in
    loose: float = 0.004  # of the picture's height: behind an edge, a painting may hold the occluder's colour this far
    slack: float = 0.2  # an edge is placed only this well. Within that, a key's own antialiasing is the better guide
    most_slide: float = 0.008  # of the picture's height: a silhouette that has slid farther is another one
    carried: float = 0.3  # the rim is taken only this far out, where what lies behind it has moved
    # Past a silhouette, a difference of colour under `faint` is chance, and from `drawn` on it is an opaque stroke.
    faint: float = 0.06
    drawn: float = 0.16
    blocks_from: int = 500_000  # pixels: a larger frame is gathered in blocks wherever it is smooth
