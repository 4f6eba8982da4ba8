"""How well a look covers a shot, object by object."""

import math
from dataclasses import dataclass

import numpy as np

from meshreel.scene.arrays import Floats
from meshreel.scene.shot import Shot
from meshreel.texturing.coverage import Coverage
from meshreel.texturing.look import Look
from meshreel.texturing.patches import texel_areas
from meshreel.texturing.surfaces import surfaces_of, views_of

# Surface is covered if the look holds it at half the frame's resolution or more, which is this much in area.
COARSEST = 4.0
# An object with less than this share of the frames is not named as the worst.
NOTICEABLE = 1e-3


@dataclass(frozen=True)
class Report:
    """Shares of the pixels in which the shot shows the look's objects."""

    seen: float
    covered: float
    worst_name: str
    worst_covered: float
    worst_lacks_texels: bool  # more views would not help it


def report_coverage(shot: Shot, look: Look) -> Report:
    side = look.source_size[1]
    pixels = math.prod(shot.size_for(side, 1))
    sums = np.zeros((4, len(look.objects)))
    for surface in surfaces_of(look, shot):
        coverage = Coverage(surface)
        finest = coverage.finest([look.sources[view] for view in views_of(surface, look)])
        allowed = COARSEST * coverage.footprints / pixels
        has_texels = 2 * texel_areas(look.atlas, coverage.probes.faces) * allowed >= 1
        is_sharp = finest / side**2 <= allowed
        flags = [np.ones_like(is_sharp), np.isfinite(finest), is_sharp & has_texels, is_sharp]
        sums += [np.bincount(coverage.objects, coverage.shares * own, len(look.objects)) for own in flags]
    shown, seen, covered, sharp = sums
    shares = np.where(shown > NOTICEABLE * min(1, shown.sum()), covered / np.maximum(shown, 1e-30), 1)
    worst = int(shares.argmin())
    lacks_texels = bool(sharp[worst] - covered[worst] > shown[worst] - sharp[worst])
    return Report(_share(seen, shown), _share(covered, shown), look.objects[worst].name, shares[worst], lacks_texels)


def _share(part: Floats, whole: Floats) -> float:
    return float(part.sum() / whole.sum()) if whole.any() else 1.0
