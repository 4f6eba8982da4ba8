"""Which frames are denoised, and how much each counts for the others.

Frames are compared by what they show, not by their times. So fast motion gets many keyframes and a held pose one, a
loop reuses those of its first round, equal poses look equal, and nothing reaches across a cut. This runs on the CPU
whatever the model's device, so that every machine chooses alike.
"""

import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from meshreel.config.presets import PlannerConfig
from meshreel.geometry.fragments import Fragments, Projection, SurfacePoints, fragments_of, project
from meshreel.geometry.gbuffer import GBuffer, rasterise_each
from meshreel.scene.shot import Shot

PROBE_SIDE, PROBE_POINTS = 40, 192
# A frame is compared with this many keyframes before and after it, which keeps the time linear.
WINDOW = 96
# A shot with too few keyframes is planned again with distances this much finer, down to the second figure.
FINER, FINEST_UNIT = 0.7, 0.2
# Keyframes fewer frames apart than this would flicker as frames do, so in fast motion they reach further.
FEWEST_FRAMES, MOST_STRETCH = 3, 2.0


@dataclass(frozen=True, eq=False)
class _Thumbnail:
    gbuffer: GBuffer
    fragments: Fragments


@dataclass(frozen=True, eq=False)
class _Probe:
    """Points [P] of the surface that a keyframe shows."""

    points: SurfacePoints
    descriptors: Tensor  # [P, 7]
    areas: Tensor  # [P]: the surface that each point stands for
    stretch: float = 1.0  # distances from it are divided by this


class Keyframes:
    def __init__(self, shot: Shot, aspect: float, config: PlannerConfig, report: Callable[[int], object] = id) -> None:
        self._shot = shot
        self._config = config
        self._size = shot.size_near(PROBE_SIDE, 1, aspect)
        self._unit = 1.0
        self.numbers: list[int] = []
        self._probes: list[_Probe] = []
        # Small motion would otherwise get one keyframe, and with that a light that never changes.
        wanted = min(config.fewest_keyframes, shot.frame_count // (2 * FEWEST_FRAMES))
        while self._choose(report) > FINEST_UNIT and len(self.numbers) < wanted and self._unit * FINER > FINEST_UNIT:
            self._unit *= FINER

    def weights(self, numbers: Sequence[int]) -> Iterator[dict[int, float]]:
        """For each frame, a quadratic B-spline of its distance to the nearest keyframes, by their numbers."""
        return map(self._weights, numbers, self._thumbnails(numbers))

    def _weights(self, number: int, frame: _Thumbnail) -> dict[int, float]:
        if not len(frame.fragments) or not self.numbers:
            return {}
        middle = bisect.bisect_left(self.numbers, number)
        window = slice(max(0, middle - WINDOW - 2), middle + WINDOW)
        distances, order = self._distances(frame, self._probes[window]).sort(stable=True)
        most = self._config.most_blended
        # Where many are near, the reach ends at the first one left out, so that none drops out with a jump.
        reach = min([self._config.reach * self._unit, *distances[most:][:1].tolist()])
        weights = _spline(distances[:most] / max(reach, 1.1 * float(distances[0]), 1e-6))
        keys = [self.numbers[window][index] for index in order[:most].tolist()]
        pairs = zip(keys, (weights / weights.sum()).tolist(), strict=True)
        return {key: weight for key, weight in pairs if weight > 1e-3}

    def _choose(self, report: Callable[[int], object]) -> float:
        """Greedily. Returns the farthest that any frame but the first was from the keyframes before it."""
        spacing = self._config.spacing * self._unit
        self.numbers = []
        self._probes = []
        candidate = None  # the frame before, if it was over half the spacing away
        farthest = 0.0
        for number, frame in enumerate(self._thumbnails(range(self._shot.frame_count))):
            report(number)
            distance = self._nearest(frame)
            farthest = max(farthest, distance if self.numbers else 0)
            # Before a cut and at the end, no later keyframe will see what the last frames have revealed.
            if candidate and (distance > 2 * spacing or not len(frame.fragments)):
                self._add(*candidate)
                distance = self._nearest(frame)
            if distance > spacing:
                self._add(number, frame)
            candidate = (number, frame) if spacing / 2 < distance <= spacing else None
        if candidate:
            self._add(*candidate)
        return farthest

    def _thumbnails(self, numbers: Sequence[int]) -> Iterator[_Thumbnail]:
        gbuffers = rasterise_each(map(self._shot.viewpoint, numbers), self._size)
        return (_Thumbnail(gbuffer, fragments_of(gbuffer)) for gbuffer in gbuffers)

    def _nearest(self, frame: _Thumbnail) -> float:
        if not len(frame.fragments):
            return 0.0
        return float(self._distances(frame, self._probes[-WINDOW:]).min()) if self._probes else torch.inf

    def _add(self, number: int, frame: _Thumbnail) -> None:
        probe = self._probe(frame)
        beside = [other for other in (number - 1, number + 1) if 0 <= other < self._shot.frame_count]
        # Of the two neighbours the nearer tells the speed, as the other may lie across a cut.
        speed = min((float(self._distances(other, [probe])) for other in self._thumbnails(beside)), default=0.0)
        self.numbers.append(number)
        self._probes.append(replace(probe, stretch=min(max(1, FEWEST_FRAMES * speed / self._unit), MOST_STRETCH)))

    def _probe(self, frame: _Thumbnail) -> _Probe:
        """Stratified samples. Three quarters lie on the subject, however much of the frame its scenery fills."""
        subject = frame.fragments.is_subject
        chances = torch.where(subject, 3 / subject.sum(), 1 / (~subject).sum()).double()
        chances /= chances.sum()
        rows = torch.searchsorted(chances.cumsum(0), (torch.arange(PROBE_POINTS) + 0.5) / PROBE_POINTS)
        points = frame.fragments.points[rows]
        projection = project(frame.gbuffer, points)
        areas = _pixel_areas(projection) / (PROBE_POINTS * chances[rows].float())
        return _Probe(points, self._descriptors(frame, projection), areas)

    def _descriptors(self, frame: _Thumbnail, projection: Projection) -> Tensor:  # [P, 7]
        """Each point's normal, its direction from the camera and its log scale, in units of distance."""
        rays = F.normalize(projection.positions, dim=1, eps=1e-30)
        if frame.gbuffer.camera.is_orthographic:
            rays = torch.zeros_like(rays)
        scales = projection.pixel_size.abs().clamp(min=1e-30).log()[:, None]
        turn, zoom = self._config.turn, self._config.zoom
        return torch.cat([projection.normals / turn, rays / turn, scales / zoom], dim=1)

    def _distances(self, frame: _Thumbnail, probes: Sequence[_Probe]) -> Tensor:  # [K]
        """How far the probes' points have turned and zoomed, and how much surface has appeared or disappeared."""
        projection = project(frame.gbuffer, SurfacePoints.joined([probe.points for probe in probes]))
        before = torch.cat([probe.descriptors for probe in probes])
        change = (self._descriptors(frame, projection) - before).square().sum(1).view(len(probes), -1)
        visible = projection.visible.view(len(probes), -1)
        samples = (torch.cat([probe.areas for probe in probes]) / _pixel_areas(projection)).view(len(probes), -1)
        kept = torch.where(visible, samples, 0).sum(1) / max(1, len(frame.fragments))
        turnover = torch.maximum(1 - visible.float().mean(1), 1 - kept)
        # The fourth power lets a limb that swings count, though the body is still.
        distances = (change.square().mean(1).sqrt() + (turnover / self._config.turnover).square()).sqrt()
        return distances / torch.tensor([probe.stretch for probe in probes])


def _pixel_areas(projection: Projection) -> Tensor:  # [P]
    """Of the surface under a pixel."""
    return projection.pixel_size.square() / projection.facing.clamp(min=0.2)


def _spline(x: Tensor) -> Tensor:
    """Over -1..1. A frame on a keyframe is then a blend like the others, and does not pulse."""
    return (1 - x).clamp(min=0).square() - 3 * (1 / 3 - x).clamp(min=0).square()
