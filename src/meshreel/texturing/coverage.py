"""How much of what a shot shows its source views have seen, and which further views would see the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from meshreel.geometry.fragments import Projection, SurfacePoints, fragments_of, project
from meshreel.geometry.gbuffer import GBuffer, rasterise_each
from meshreel.scene.matching import recast
from meshreel.scene.scene import Viewpoint
from meshreel.scene.shot import Shot
from meshreel.texturing.look import Look

FRAMES, PROBE_SIDE, SOURCE_SIDE = 24, 48, 192
# A source sees a point sharply if its pixel there covers at most this many times the area of the frame's own.
SOFTEST = 3.0
# Views are added until no more than these shares of the shot are unseen, and seen only softly.
UNSEEN, SOFT = 0.012, 0.2
MOST_ADDED = 8


@dataclass(frozen=True, eq=False)
class Visibility:
    """For each of a shot's points [P]."""

    seen: Tensor
    sharp: Tensor
    same_side: Tensor  # seen, and not from behind


class Coverage:
    """Points spread evenly over the pictures of a shot."""

    def __init__(self, shot: Shot) -> None:
        self._aspect = shot.size[0] / shot.size[1] if shot.size else shot.camera(0).aspect
        self._frames, size = shot.spread(FRAMES), shot.size_near(PROBE_SIDE, 1, self._aspect)
        parts, areas, sides, shares = [], [], [], []
        for gbuffer in rasterise_each(self._frames, size):
            parts.append(fragments_of(gbuffer, size).points)
            projection = project(gbuffer, parts[-1])
            areas.append(_pixel_areas(gbuffer, projection))
            sides.append(projection.side)
            shares.append(1 / projection.facing.clamp(min=0.15))  # a pixel shows more surface at a slant
        self._points = SurfacePoints.joined(parts)
        self._areas = torch.cat(areas)
        self._sides = torch.cat(sides)
        self._shares = torch.cat(shares)

    @staticmethod
    def of_look(shot: Shot, look: Look) -> "Coverage":
        """Of the shot, with the look's own meshes in place of the scene's."""
        return Coverage(replace(shot, scene=recast(shot.scene, look.objects)))

    def visibility(self, sources: Sequence[Viewpoint]) -> Visibility:
        seen = sharp = same_side = torch.zeros(len(self._points), dtype=torch.bool)
        for gbuffer in rasterise_each(sources, (SOURCE_SIDE, SOURCE_SIDE)):
            projection = project(gbuffer, self._points)
            seen = seen | projection.visible
            same_side = same_side | projection.visible & (projection.side == self._sides)
            sharp = sharp | projection.visible & (_pixel_areas(gbuffer, projection) <= SOFTEST * self._areas)
        return Visibility(seen, sharp, same_side)

    def share_seen(self, sources: Sequence[Viewpoint]) -> float:
        return 1 - self._share(~self.visibility(sources).seen)

    def further_views(self, sources: Sequence[Viewpoint], most: int = MOST_ADDED) -> list[Viewpoint]:
        """Frames of the shot, greedily. Unseen surface counts for more than soft."""
        known, added = self.visibility(sources), list[Viewpoint]()
        seen, sharp, candidates = known.seen, known.sharp, dict[Viewpoint, Visibility]()
        while len(added) < most and (self._share(~seen) > UNSEEN or self._share(~sharp) > SOFT):
            candidates = candidates or {
                crop: self.visibility([crop]) for frame in self._frames for crop in self._squares(frame)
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


def _pixel_areas(gbuffer: GBuffer, projection: Projection) -> Tensor:  # [P]
    """The share of its face that a pixel would cover at each point, if the whole picture were one pixel."""
    areas = projection.pixel_size.square() * (gbuffer.size[0] * gbuffer.size[1])
    return areas / (projection.facing * projection.face_areas).clamp(min=1e-30)
