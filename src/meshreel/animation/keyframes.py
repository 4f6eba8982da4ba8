"""Which pictures of a layer are denoised, and how much each counts for each frame.

Pictures are compared by what they show, not by their times. So a held pose has one keyframe, a loop reuses those of
its first round, equal poses look equal, and copies share theirs. Only the layer's own geometry counts. This runs on the
CPU whatever the model's device, so that every machine chooses alike.
"""

import bisect
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from meshreel.animation.canvas import Canvas
from meshreel.animation.crops import Key, LayerMesh, square_crops, to_screen
from meshreel.config.presets import PlannerConfig
from meshreel.geometry.kernels import CPU
from meshreel.geometry.probes import probes_of
from meshreel.scene.arrays import Bools, Floats, Ints
from meshreel.scene.camera import Camera
from meshreel.scene.scene import Viewpoint, joined_faces
from meshreel.scene.shot import Shot

PROBE_SIDE, PROBE_POINTS = 24, 96
# A frame is compared with this many keyframes before and after it, which keeps the time linear.
WINDOW = 96
# A layer is planned again with its spacing changed by these factors, until it has neither too few nor too many.
FINER, COARSER = 0.7, 1.25
# A distance under this is no motion.
STILL = 0.2
# A keyframe counts for frames up to this many spacings from it.
REACH = 1.35
# An actor that turns right round needs this many keyframes, however quickly it does so.
FULL_TURN = 6
# Keyframes fewer frames apart than this would flicker as frames do, so in fast motion they reach further.
FEWEST_FRAMES, MOST_STRETCH = 3, 2.0
# Shares of the frame's side. A smaller actor earns keyframes more slowly, and one that is never prominent needs fewer.
FILLING, PROMINENT = 0.8, 0.3
# An actor's keyframes count in full from this many pixels, or this share of the frame's side, and not under half.
SMALL_PIXELS, SMALL_SHARE = 32, 1 / 12


@dataclass(frozen=True, eq=False)
class _Probe:
    """Points [P] of the surface that a keyframe shows."""

    key: Key
    corners: Ints  # [P, 3] among the layer's vertices
    weights: Floats  # [P, 3]
    descriptors: Floats  # [P, 7]
    sides: Floats  # [P]: 1 or -1, by which side of its face is seen
    shown: Bools  # [objects]
    stretch: float = 1.0  # distances from it are divided by this


class Planner:
    """For a layer and its copies [C]. It is given all frames to `measure`, then to `choose` until it has settled."""

    def __init__(
        self, shot: Shot, meshes: Mapping[int, LayerMesh], canvas: Canvas, side: int | None, config: PlannerConfig
    ) -> None:
        """`side` is that of an actor's keyframes. Without one, the layer is the set, and is drawn on the canvas."""
        self._shot = shot
        self._layers = list(meshes)
        self._meshes = list(meshes.values())
        self._vertices = np.stack([mesh.vertices for mesh in self._meshes])
        self._objects = np.stack([mesh.object_rows for mesh in self._meshes])
        self._faces = joined_faces(self._meshes[0].objects)
        self._canvas = canvas
        self._side = side
        self._config = config
        self._bounds = np.zeros((shot.frame_count, len(meshes), 4))
        self._sizes = np.zeros((shot.frame_count, len(meshes)))  # in pixels, and 0 out of view
        self._frame_side = math.sqrt(math.prod(canvas.frame_size))
        self._small = min(SMALL_PIXELS, SMALL_SHARE * self._frame_side)
        self.allowance = 0.0  # keyframes, by its size in each frame
        self._prominence = 0.0
        self._spacing = config.spacing
        self._may_refine = True
        self._probes: list[_Probe] = []
        self._candidate: tuple[int, Viewpoint, int] | None = None  # of the frame before, over half the spacing away
        self._farthest = 0.0  # that any frame was from the keyframes before it

    @property
    def keys(self) -> tuple[Key, ...]:
        return tuple(probe.key for probe in self._probes)

    def measure(self, number: int, viewpoint: Viewpoint) -> None:
        """Where each copy is on the screen. The largest earns the layer its keyframes."""
        shown = viewpoint.pose.shown[self._objects]
        if self._side is None:
            self._bounds[number] = 0, 0, 1, 1
            self._sizes[number] = np.where(shown.any(), self._frame_side, 0)
        else:
            camera = self._camera(viewpoint)
            points = camera.to_camera_space(viewpoint.pose.vertices[self._vertices])
            coordinates = to_screen(camera, points)[0]
            counted = np.repeat(shown, [o.vertex_count for o in self._meshes[0].objects], axis=1)
            low = coordinates.min(1, where=counted[..., None], initial=1e9)
            high = coordinates.max(1, where=counted[..., None], initial=-1e9)
            in_view = (low < 1).all(1) & (high > 0).all(1) & (counted & (-points[..., 2] > camera.near)).any(1)
            self._bounds[number] = np.hstack([low, high])
            self._sizes[number] = np.where(in_view, ((high - low) * self._canvas.frame_size).max(1), 0)
        size = self._sizes[number].max() / self._frame_side
        self.allowance += min(1, min(1, size / FILLING) / self._config.frames_per_keyframe)
        self._prominence = max(self._prominence, min(1, size / PROMINENT))

    @property
    def has_too_many(self) -> bool:
        most = max(self._scaled(self._config.fewest_keyframes), round(self.allowance))
        if self._spacing >= self._config.widest_spacing:
            # A set goes on showing new surface. An actor only has so many sides.
            return self._side is not None and len(self._probes) > max(most, self._scaled(FULL_TURN))
        return len(self._probes) > most

    def choose(self, number: int, viewpoint: Viewpoint) -> None:
        """Greedily, and among copies the farthest first."""
        copies = self._in_view(number)
        distances = self._nearest(number, viewpoint, copies, self._probes[-WINDOW:])
        if self._probes:
            self._farthest = max(self._farthest, distances.max(initial=0))
        # Before a cut and at the end, no later keyframe will see what the last frames have revealed.
        if self._candidate and (not len(copies) or distances.max() > 2 * self._spacing):
            self._add(*self._candidate)
            distances = self._nearest(number, viewpoint, copies, self._probes[-WINDOW:])
        self._candidate = None
        while distances.max(initial=0) > self._spacing / 2 and not self.has_too_many:
            farthest = np.lexsort([self._sizes[number, copies].round(), distances])[-1]
            if distances[farthest] <= self._spacing:
                self._candidate = number, viewpoint, copies[farthest]
                break
            self._add(number, viewpoint, copies[farthest])
            distances = np.minimum(distances, self._nearest(number, viewpoint, copies, self._probes[-1:]))
            distances[farthest] = 0

    def starts_again(self) -> bool:
        """After the last frame."""
        if self._candidate and not self.has_too_many:
            self._add(*self._candidate)
        # Small motion would otherwise get one keyframe, and with that a surface that never changes.
        wanted = min(self._scaled(self._config.fewest_keyframes), self._shot.frame_count // (2 * FEWEST_FRAMES))
        if self.has_too_many:
            self._spacing *= COARSER
            self._may_refine = False
        elif self._may_refine and len(self._probes) < wanted and min(self._farthest, FINER * self._spacing) > STILL:
            self._spacing *= FINER
        else:
            return False
        self._probes = []
        self._candidate = None
        self._farthest = 0.0
        return True

    def weights(self, number: int, viewpoint: Viewpoint) -> dict[int, dict[Key, float]]:
        """For each copy in view, a quadratic B-spline of its distance to the nearest keyframes."""
        copies = self._in_view(number)
        if not len(copies) or not self._probes:
            return {}
        middle = bisect.bisect_left(self._probes, number, key=lambda probe: probe.key.number)
        probes = self._probes[max(0, middle - WINDOW - 2) : middle + WINDOW]
        most, result = self._config.most_blended, {}
        for copy, row in zip(copies, self._distances(number, viewpoint, copies, probes), strict=True):
            order = row.argsort(kind="stable")
            # Where many are near, the reach ends at the first one left out, so that none drops out with a jump.
            reach = row[order[most:]].min(initial=self._reach)
            weights = _spline(row[order[:most]] / max(reach, 1.1 * row[order[0]], 1e-6))
            weights *= min(1, 2 * self._sizes[number, copy] / self._small - 1) / weights.sum()
            pairs = zip(order[:most], weights.tolist(), strict=True)
            result[self._layers[copy]] = {probes[index].key: weight for index, weight in pairs if weight > 1e-3}
        return result

    def bounds(self, number: int) -> Floats:  # [copies in view, 4]
        return self._bounds[number, self._in_view(number)]

    @property
    def _reach(self) -> float:
        return max(REACH * self._spacing, self._config.least_reach)

    def _scaled(self, count: int) -> int:
        return max(1, math.ceil(count * self._prominence))

    def _in_view(self, number: int) -> Ints:
        return np.flatnonzero(self._sizes[number] > self._small / 2)

    def _camera(self, viewpoint: Viewpoint) -> Camera:
        return viewpoint.camera.with_aspect(self._canvas.frame_size[0] / self._canvas.frame_size[1])

    def _crops(self, number: int, copies: Ints) -> Floats:  # [C, 4]
        if self._side is None:
            return np.array([[0, 0, *np.divide(self._canvas.size, self._canvas.drawn)]])
        return square_crops(self._bounds[number, copies], self._canvas.frame_size)

    def _add(self, number: int, viewpoint: Viewpoint, copy: int) -> None:
        copies = np.array([copy])
        size = self._canvas.size if self._side is None else (self._side, self._side)
        key = Key(self._layers[copy], number, tuple(self._crops(number, copies)[0].tolist()), size)
        small = key._replace(size=Shot.size_near(PROBE_SIDE, 1, size[0] / size[1]))
        points = probes_of(self._meshes[copy].rasterise(small, viewpoint, self._canvas.frame_size, CPU))
        if not len(points):
            return
        points = points[(np.arange(PROBE_POINTS) * 2 + 1) * len(points) // (2 * PROBE_POINTS)]
        corners, weights = self._faces[points.faces], points.weights.astype(float)
        descriptors, sides = self._describe(number, viewpoint, copies, corners[None], weights[None])
        probe = _Probe(key, corners, weights, descriptors[0, 0], sides[0, 0], viewpoint.pose.shown[self._objects[copy]])
        beside = [n for n in (number - 1, number + 1) if 0 <= n < len(self._sizes) and copy in self._in_view(n)]
        # Of the two neighbours the nearer tells the speed, as the other may lie across a cut.
        speed = min((self._distances(n, self._shot.viewpoint(n), copies, [probe]).item() for n in beside), default=0)
        self._probes.append(replace(probe, stretch=min(max(1, FEWEST_FRAMES * speed / self._reach), MOST_STRETCH)))

    def _describe(
        self, number: int, viewpoint: Viewpoint, copies: Ints, corners: Ints, weights: Floats
    ) -> tuple[Floats, Floats]:  # [K, P, 3] twice -> [C, K, P, 7], [C, K, P]
        """Each point's normal, direction from the camera and log scale in its crop; and its side, or 0 outside that."""
        camera, config = self._camera(viewpoint), self._config
        crops = self._crops(number, copies)[:, None, None]
        rows = self._vertices[copies[:, None, None], corners.transpose(2, 0, 1)[:, None]]
        a, b, c = camera.to_camera_space(viewpoint.pose.vertices[rows])
        points = a + weights[..., 1:2] * (b - a) + weights[..., 2:] * (c - a)
        normals = np.cross(b - a, c - a)
        areas = np.linalg.norm(normals, axis=-1, keepdims=True).clip(1e-60)
        towards = np.broadcast_to([0.0, 0.0, -1.0], points.shape) if camera.is_orthographic else points
        rays = towards / np.linalg.norm(towards, axis=-1, keepdims=True).clip(1e-30)
        coordinates, w = to_screen(camera, points)
        heights = w * (crops[..., 3] - crops[..., 1]) / abs(camera.camera_to_clip[1, 1])
        scales = np.log(np.sqrt(areas) / heights[..., None])
        descriptors = np.concatenate([normals / areas / config.turn, rays / config.turn, scales / config.zoom], axis=-1)
        inside = ((crops[..., :2] <= coordinates) & (coordinates <= crops[..., 2:])).all(-1)
        return descriptors, np.where(inside, np.sign((normals * rays).sum(-1)), 0)

    def _distances(self, number: int, viewpoint: Viewpoint, copies: Ints, probes: Sequence[_Probe]) -> Floats:  # [C, K]
        """How far the probes' points have turned and zoomed, and how many of them are out of sight."""
        corners, weights, before, sides_before, shown, stretch = (
            np.stack([getattr(probe, name) for probe in probes])
            for name in ("corners", "weights", "descriptors", "sides", "shown", "stretch")
        )
        descriptors, sides = self._describe(number, viewpoint, copies, corners, weights)
        change = np.square(descriptors - before).sum(-1)
        turnover = (sides != sides_before).mean(-1) / self._config.turnover
        has_other_props = (viewpoint.pose.shown[self._objects[copies]][:, None] != shown).any(-1)
        age = np.subtract([probe.key.number for probe in probes], number) / self._config.lifetime
        # The fourth power lets a limb that swings count, though the body is still.
        squares = np.sqrt(np.square(change).mean(-1)) + turnover**2 + age**2 + np.where(has_other_props, 1, 0)
        return (np.sqrt(squares) / stretch).round(5)  # so that rounding breaks no tie

    def _nearest(self, number: int, viewpoint: Viewpoint, copies: Ints, probes: Sequence[_Probe]) -> Floats:  # [C]
        if not probes or not len(copies):
            return np.full(len(copies), np.inf)
        return self._distances(number, viewpoint, copies, probes).min(1)


def _spline(x: Floats) -> Floats:
    """Over -1..1. A frame on a keyframe is then a blend like the others, and does not pulse."""
    return (1 - x).clip(0) ** 2 - 3 * (1 / 3 - x).clip(0) ** 2
