"""Which frames are denoised, and how much each counts for the others.

Frames are compared by what they show, not by their times. So fast motion gets many keyframes and a held pose one, a
loop reuses those of its first round, equal poses look equal, and nothing reaches across a cut.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from meshreel.geometry.raster import SurfacePoints
from meshreel.geometry.view import View, see, unit
from meshreel.geometry.visibility import sight
from meshreel.methods.plan import Plan
from meshreel.progress import Progress

# Each of these makes a distance of 1: the turn of the visible surface, in radians, which an orbit of
# 26 degrees gives; the logarithm of its change of scale; and the share of it that appears or disappears.
TURN, ZOOM, TURNOVER = 0.42, 0.3, 0.3
PROBE_SIDE, PROBE_POINTS = 40, 192
# A frame is compared with this many keyframes before and after it, which keeps the time linear.
WINDOW = 96
# A shot with too few keyframes is planned again with distances this much finer, down to the second figure.
FINER, FINEST_UNIT = 0.7, 0.2
# Keyframes fewer frames apart than this would flicker as frames do, so in fast motion they reach further.
FEWEST_FRAMES, MOST_STRETCH = 3, 2.0
CPU = torch.device("cpu")


@dataclass(frozen=True, eq=False)
class _Probe:
    """Points [P] of the surface that a frame shows."""

    points: SurfacePoints
    state: Tensor  # [P, 7]: see _state
    areas: Tensor  # [P]: the surface that each point stands for
    stretch: float = 1.0  # distances from it are divided by this


class Keyframes:
    def __init__(self, plan: Plan, progress: Progress) -> None:
        self._plan, self._unit = plan, 1.0
        # On the CPU, whatever the model's device, so that every machine of a farm chooses alike.
        self._size = plan.shot.size_near(PROBE_SIDE, 1, plan.size[0] / plan.size[1])
        self.numbers: list[int] = []
        self._probes: list[_Probe] = []
        # Small motion would otherwise get one keyframe, and with that a light that never changes.
        wanted = min(plan.preset.fewest_keys, plan.shot.frame_count // (2 * FEWEST_FRAMES))
        while self._choose(progress) > FINEST_UNIT and len(self.numbers) < wanted and self._unit * FINER > FINEST_UNIT:
            self._unit *= FINER
        progress("Planning", plan.shot.frame_count, plan.shot.frame_count)

    def _choose(self, progress: Progress) -> float:
        """Returns the farthest that any frame but the first was from the keyframes before it."""
        count, spacing = self._plan.shot.frame_count, self._plan.preset.key_spacing * self._unit
        self.numbers, self._probes, waiting, farthest = [], [], None, 0.0
        for number in range(count):
            progress("Planning", number, count)
            view = self._view(number)
            distance = self._nearest(view)
            farthest = max(farthest, distance if self.numbers else 0)
            # Before a cut and at the end, no later keyframe will see what the last frames have revealed.
            if waiting and (distance > 2 * spacing or not len(view.fragments.pixels)):
                self._add(*waiting)
                distance = self._nearest(view)
            if distance > spacing:
                self._add(number, view)
            waiting = (number, view) if spacing / 2 < distance <= spacing else None
        if waiting:
            self._add(*waiting)
        return farthest

    def weights(self, number: int) -> dict[int, float]:
        """By the keyframes' numbers. They sum to 1, or there are none for a frame that shows no surface."""
        view, middle = self._view(number), int(torch.searchsorted(torch.tensor(self.numbers), number))
        window = slice(max(0, middle - WINDOW - 2), middle + WINDOW)
        if not len(view.fragments.pixels) or not self.numbers:
            return {}
        distances, order = _distances(view, self._probes[window]).sort(stable=True)
        most = self._plan.preset.most_blended
        # Where many are near, the reach ends at the first one left out, so that none drops out with a jump.
        reach = min([self._plan.preset.key_reach * self._unit, *distances[most:][:1].tolist()])
        shares = _bell(distances[:most] / max(reach, 1.1 * float(distances[0]), 1e-6))
        keys = [self.numbers[window][index] for index in order[:most].tolist()]
        return {key: share for key, share in zip(keys, (shares / shares.sum()).tolist(), strict=True) if share > 1e-3}

    def _view(self, number: int) -> View:
        return see(self._plan.shot.viewpoint(number), self._size, CPU)

    def _nearest(self, view: View) -> float:
        if not len(view.fragments.pixels):
            return 0.0
        return float(_distances(view, self._probes[-WINDOW:]).min()) if self._probes else torch.inf

    def _add(self, number: int, view: View) -> None:
        self.numbers.append(number)
        probe, beside = _probe(view), [n for n in (number - 1, number + 1) if 0 <= n < self._plan.shot.frame_count]
        # Of the two neighbours the nearer tells the speed, as the other may lie across a cut.
        speed = min((float(_distances(self._view(n), [probe])) for n in beside), default=0.0)
        self._probes.append(replace(probe, stretch=min(max(1, FEWEST_FRAMES * speed / self._unit), MOST_STRETCH)))


def _bell(x: Tensor) -> Tensor:
    """The quadratic B-spline over -1..1. A frame on a keyframe is then a blend like the others, and does not pulse."""
    return (1 - x).clamp(min=0).square() - 3 * (1 / 3 - x).clamp(min=0).square()


def _probe(view: View) -> _Probe:
    """Three quarters of the points lie on the subject, however much of the frame its scenery fills."""
    subject = view.subject_samples()
    shares = torch.where(subject, 3 / subject.sum(), 1 / (~subject).sum()).double()
    shares /= shares.sum()
    rows = torch.searchsorted(shares.cumsum(0), (torch.arange(PROBE_POINTS) + 0.5) / PROBE_POINTS)
    points = view.fragments.points_at(rows)
    state, sighting = _state(view, points), sight(view, points)
    areas = (2 * state[:, 6] * ZOOM).exp() / sighting.facing.clamp(min=0.2) / (PROBE_POINTS * shares[rows].float())
    return _Probe(points, state, areas)


def _state(view: View, points: SurfacePoints) -> Tensor:  # [P, 7]
    """Each point's normal, its direction from the camera and its scale, in units of distance."""
    positions = points.interpolate(view.corners)
    rays = 0 * positions if view.camera.is_orthographic else unit(positions)
    scales = view.pixel_extent(positions[:, 2].abs()).clamp(min=1e-30).log()[:, None]
    return torch.cat([unit(view.normals[points.faces]) / TURN, rays / TURN, scales / ZOOM], dim=1)


def _distances(view: View, probes: Sequence[_Probe]) -> Tensor:  # [K]
    points = SurfacePoints(
        *(torch.cat(part) for part in zip(*((p.points.faces, p.points.weights) for p in probes), strict=True))
    )
    state, sighting = _state(view, points), sight(view, points)
    change = (state - torch.cat([probe.state for probe in probes])).square().sum(1).view(len(probes), -1)
    samples = (
        torch.cat([probe.areas for probe in probes]) * sighting.facing.clamp(min=0.2) / (2 * state[:, 6] * ZOOM).exp()
    )
    visible = sighting.visible.view(len(probes), -1)
    kept = torch.where(visible, samples.view(len(probes), -1), 0).sum(1) / max(1, len(view.fragments.pixels))
    turnover = torch.maximum(1 - visible.float().mean(1), 1 - kept)
    # The fourth power lets a limb that swings count, though the body is still.
    distances = (change.square().mean(1).sqrt() + (turnover / TURNOVER).square()).sqrt()
    return distances / torch.tensor([probe.stretch for probe in probes])
