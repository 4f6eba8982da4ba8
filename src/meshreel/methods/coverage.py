"""How much of what a shot shows its source views have seen, and which further views would see the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from meshreel.geometry.raster import SurfacePoints
from meshreel.geometry.view import View, see
from meshreel.geometry.visibility import sight
from meshreel.scene.scene import Viewpoint
from meshreel.scene.shot import Shot

FRAMES, PROBE_SIDE, SOURCE_SIDE = 24, 48, 192
# A source sees a point sharply if its pixel there covers at most this many times the area of the frame's own.
SOFTEST = 3.0
# Views are added until no more than these shares of the shot are unseen, and seen only softly.
UNSEEN, SOFT = 0.012, 0.2
MOST_ADDED = 8
CPU = torch.device("cpu")


@dataclass(frozen=True, eq=False)
class Sight:
    """For each of a shot's points [P]."""

    seen: Tensor
    sharp: Tensor
    same_side: Tensor  # seen, and not from behind


class Coverage:
    """Points spread evenly over the pictures of a shot."""

    def __init__(self, shot: Shot) -> None:
        self._aspect = shot.size[0] / shot.size[1] if shot.size else shot.camera(0).aspect
        self._frames, size = shot.spread(FRAMES), shot.size_near(PROBE_SIDE, 1, self._aspect)
        parts = []
        for view in (see(frame, size, CPU) for frame in self._frames):
            points = view.cells(size)[1]
            # A pixel shows more surface at a slant.
            shares = 1 / sight(view, points).facing.clamp(min=0.15)
            parts.append((points.faces, points.weights, _pixel_areas(view, points), view.sides[points.faces], shares))
        faces, weights, self._areas, self._sides, self._shares = (
            torch.cat(column) for column in zip(*parts, strict=True)
        )
        self._points = SurfacePoints(faces, weights)

    def of(self, sources: Sequence[Viewpoint]) -> Sight:
        seen = sharp = same_side = torch.zeros(len(self._points), dtype=torch.bool)
        for view in (see(source, (SOURCE_SIDE, SOURCE_SIDE), CPU) for source in sources):
            visible = sight(view, self._points).visible
            seen, same_side = seen | visible, same_side | visible & (view.sides[self._points.faces] == self._sides)
            sharp = sharp | visible & (_pixel_areas(view, self._points) <= SOFTEST * self._areas)
        return Sight(seen, sharp, same_side)

    def share_seen(self, sources: Sequence[Viewpoint]) -> float:
        return 1 - self._share(~self.of(sources).seen)

    def further_views(self, sources: Sequence[Viewpoint], most: int = MOST_ADDED) -> list[Viewpoint]:
        """Frames of the shot, greedily. Unseen surface counts for more than soft."""
        known, added = self.of(sources), list[Viewpoint]()
        seen, sharp, candidates = known.seen, known.sharp, dict[Viewpoint, Sight]()
        while len(added) < most and (self._share(~seen) > UNSEEN or self._share(~sharp) > SOFT):
            candidates = candidates or {
                crop: self.of([crop]) for frame in self._frames for crop in self._squares(frame)
            }
            gains = {
                view: self._share(gain.seen & ~seen) / UNSEEN
                + (self._share(~sharp) > SOFT) * self._share(gain.sharp & ~sharp) / SOFT
                for view, gain in candidates.items()
            }
            best = max(gains, key=gains.__getitem__)
            if gains[best] < 0.1:
                break
            added.append(best)
            seen, sharp = seen | candidates[best].seen, sharp | candidates[best].sharp
        return added

    def _share(self, mask: Tensor) -> float:
        return float(self._shares @ mask.float()) / max(1, float(self._shares.sum()))

    def _squares(self, frame: Viewpoint) -> list[Viewpoint]:
        """Source views are square, so a wide or tall frame is cut into several, at the scale it is drawn at."""
        camera, stretch = frame.camera.with_aspect(self._aspect), self._aspect**0.5
        slack = max(stretch, 1 / stretch) - 1
        crops = []
        for shift in np.linspace(-slack, slack, 3) if slack > 0.05 else [0.0]:
            crop = np.diag([stretch, 1 / stretch, 1, 1])
            crop[int(stretch < 1), 3] = shift
            crops.append(replace(frame, camera=replace(camera, camera_to_clip=crop @ camera.camera_to_clip)))
        return crops


def _pixel_areas(view: View, points: SurfacePoints) -> Tensor:  # [P]
    """The share of its face that a pixel would cover at each point, if the whole picture were one pixel."""
    positions = points.interpolate(view.corners)
    areas = view.pixel_extent(positions[:, 2]).square() * (view.size[0] * view.size[1])
    return areas / (view.facing(points.faces, positions) * view.normals[points.faces].norm(dim=1)).clamp(min=1e-30)
