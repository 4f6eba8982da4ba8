"""Divides a look's faces into surfaces, which stage 1 paints one at a time: the faces of one layer with one text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from meshreel.geometry.atlas import first_at_full_size, layout_areas
from meshreel.scene.arrays import Bools, Floats, Ints
from meshreel.scene.framing import sample_times
from meshreel.scene.layers import Layer, find_layers
from meshreel.scene.matching import match_objects
from meshreel.scene.scene import Pose, SceneObject, Viewpoint, joined_faces
from meshreel.scene.shot import Shot
from meshreel.texturing.look import EVERY_REGION, Look

# A shot is posed at this many of its frames. A set, which stands still, is also seen by the cameras of more.
POSES, CAMERAS = 25, 97
# Past this many different actors, the smallest are painted together, as a set is.
MOST_ACTORS = 24

# One copy of a surface: for each of the look's objects that its views show, the scene's object that poses it.
Copy = Mapping[int, int]


class Footage:
    """Frames spread over a shot, among them one for each object that it ever shows."""

    def __init__(self, shot: Shot) -> None:
        self.shot = shot
        self.aspect = shot.size[0] / shot.size[1] if shot.size else shot.camera(0).aspect
        self.frames = shot.spread(POSES)
        is_shown = np.any([frame.pose.shown for frame in self.frames], axis=0)
        last = shot.frame_count - 1
        for number in np.unique(
            (sample_times(float(last / shot.fps), len(shot.scene.faces)) * float(shot.fps)).round()
        ):
            if is_shown.all():
                break
            if ((frame := shot.viewpoint(int(number))).pose.shown & ~is_shown).any():
                is_shown |= frame.pose.shown
                self.frames.append(frame)
        times = {frame.time for frame in self.frames if any(mesh.is_reference for mesh in frame.pose.remeshed.values())}
        self.frames += [frame for frame in shot.references() if frame.time not in times]
        self.frames.sort(key=lambda frame: frame.time)
        self.areas: Floats = np.stack([layout_areas(frame.pose) for frame in self.frames])  # [frames, objects]

    @cached_property
    def track(self) -> list[Viewpoint]:
        """More of the shot's cameras, each with the nearest frame's pose."""
        numbers = np.unique(np.linspace(0, self.shot.frame_count - 1, CAMERAS).round())
        posed = np.array([frame.time for frame in self.frames])
        return [
            Viewpoint(self.frames[np.abs(posed - time).argmin()].pose, self.shot.camera(time), time)
            for time in (numbers / float(self.shot.fps)).tolist()
        ]


@dataclass(frozen=True, eq=False)
class Surface:
    """A part's views show the objects that have its faces. The main text's show the whole layer."""

    footage: Footage
    objects: tuple[SceneObject, ...]  # all the look's
    faces: Ints  # of those
    region: int  # the number of its text
    is_set: bool
    is_whole: bool  # no other surface is in its layer
    copies: list[Copy] = field(default_factory=list)

    @property
    def owns(self) -> Bools:  # [F]
        return np.bincount(self.faces, minlength=face_starts(self.objects)[-1]) > 0

    @cached_property
    def own_objects(self) -> Ints:
        return np.unique(objects_of(self.objects, self.faces))

    def framed(self, pose: Pose) -> Pose:
        """With all other vertices drawn into one of its own."""
        own = np.zeros(len(pose.vertices), bool)
        own[joined_faces(self.objects)[self.faces]] = True
        counts = [o.vertex_count for o in self.objects]
        shown = np.repeat(pose.shown, counts)
        vertices = np.where((shown & ~own)[:, None], pose.vertices[(own & shown).argmax()], pose.vertices)
        # Beside an object that is drawn into a point, a flat one would count as scenery.
        has_own = np.logical_or.reduceat(own, np.cumsum(counts) - counts)
        return replace(pose, vertices=vertices, shown=pose.shown & has_own)

    @cached_property
    def full_pose(self) -> Pose:
        """The first in which a copy has nearly its full size."""
        areas = np.stack([self.footage.areas[:, list(copy.values())].sum(1) for copy in self.copies])
        copy, frame = np.unravel_index(first_at_full_size(areas.ravel()), areas.shape)
        return self._pose({own: (self.footage.frames[frame].pose, theirs) for own, theirs in self.copies[copy].items()})

    @cached_property
    def layout_pose(self) -> Pose:
        """Each object at its full size, though they may never be shown together."""
        frames = first_at_full_size(self.footage.areas)
        copies = {own: theirs for copy in self.copies[::-1] for own, theirs in copy.items()}
        return self._pose({own: (self.footage.frames[frames[theirs]].pose, theirs) for own, theirs in copies.items()})

    def frames(self) -> list[Viewpoint]:
        """The shot's frames with this surface alone, as its largest copy in each. One that repeats is left out."""
        frames: list[Viewpoint] = []
        for frame in self.footage.track if self.is_set else self.footage.frames:
            copy = self.copies[self._largest_copy(frame)]
            pose = self._pose({own: (frame.pose, theirs) for own, theirs in copy.items()})
            if frames and np.array_equal(pose.vertices, frames[-1].pose.vertices):
                pose = frames[-1].pose
                now, before = frame.camera, frames[-1].camera
                if all(
                    np.array_equal(getattr(now, m), getattr(before, m)) for m in ("world_to_camera", "camera_to_clip")
                ):
                    continue
            if pose.shown[self.own_objects].any():
                frames.append(replace(frame, pose=pose))
        return frames

    def alone(self, pose: Pose) -> Pose:
        """From a pose of all the look's objects."""
        return self._pose({own: (pose, own) for own in self.copies[0]})

    def _pose(self, origins: Mapping[int, tuple[Pose, int]]) -> Pose:
        """Hidden objects' vertices are 0, so that nothing of another layer has a say."""
        starts = np.cumsum([0] + [o.vertex_count for o in self.objects])
        pose = Pose(self.objects, np.zeros((starts[-1], 3)), np.zeros(len(self.objects), bool))
        split = {origin: origin.object_vertices for origin in {origin for origin, _ in origins.values()}}
        for own, (origin, theirs) in origins.items():
            if origin.shown[theirs]:
                pose.shown[own] = True
                vertices = pose.vertices[starts[own] : starts[own + 1]]
                vertices[:] = split[origin][theirs][0]
                vertices[self.objects[own].faces] = split[origin][theirs][origin.objects[theirs].faces]
        return pose

    def _largest_copy(self, frame: Viewpoint) -> int:
        if len(self.copies) == 1:
            return 0
        low, high = frame.pose.object_bounds
        largest = [max(copy.values(), key=lambda theirs: (high[theirs] - low[theirs]).sum()) for copy in self.copies]
        camera = frame.camera.with_aspect(self.footage.aspect)
        centres = camera.to_camera_space((low + high)[largest] / 2)
        x, y, _, w = camera.camera_to_clip @ np.c_[centres, np.ones(len(centres))].T
        radii = np.linalg.norm((high - low)[largest], axis=1) / 2 * abs(camera.camera_to_clip[1, 1])
        in_view = frame.pose.shown[largest] & (w > 0) & (np.maximum(np.abs(x), np.abs(y)) < w + radii)
        return int(np.where(in_view, radii / np.maximum(w, 1e-30), 0).argmax())


def face_starts(objects: Sequence[SceneObject]) -> Ints:  # [objects + 1]
    return np.cumsum([0] + [len(o.faces) for o in objects])


def objects_of(objects: Sequence[SceneObject], faces: NDArray[np.integer]) -> Ints:
    return np.searchsorted(face_starts(objects), faces, side="right") - 1


def find_surfaces(
    shot: Shot, objects: tuple[SceneObject, ...], regions: NDArray[np.uint8], shared: Ints | None = None
) -> tuple[list[Surface], Ints]:
    """Those that the shot shows of a look's `objects`, and for each face [F] the one whose texels it takes.

    That may be given as `shared`, with -1 to leave a face out. Otherwise copies share what has the same words.
    """
    footage, starts = Footage(shot), face_starts(objects)
    matches = match_objects(shot.scene.objects, objects)
    is_shown = footage.areas.max(0) > 0
    twins = np.arange(starts[-1]) if shared is None else shared
    surfaces: dict[tuple[int, bytes], Surface] = {}
    originals: dict[tuple[int, int, bytes], Ints] = {}
    for number, layer in enumerate(_with_pool(find_layers(shot), footage.areas.max(0))):
        cast = {match: index for index in layer.objects[::-1] if (match := matches[index]) is not None}
        order = sorted((match for match in cast if is_shown[cast[match]]), key=cast.__getitem__)
        if not order:
            continue
        faces = np.concatenate([np.arange(starts[match], starts[match + 1]) for match in order])
        faces = faces[twins[faces] >= 0]
        texts = np.unique(regions[faces]).tolist()
        for region in texts:
            own = faces[regions[faces] == region]
            if shared is None:
                original = number if layer.copy_of is None else layer.copy_of
                places = np.searchsorted(layer.objects, [cast[match] for match in order])
                key = places.tobytes() + (regions[faces] == region).tobytes()
                twins[own] = originals.setdefault((original, region, key), own)
            shown = _stand_ins(objects, own if region else np.r_[own, faces], twins)
            painted = np.unique(twins[own])
            surface = Surface(footage, objects, painted, region, layer.is_set, len(texts) == 1)
            copies = surfaces.setdefault((region, painted.tobytes()), surface).copies
            copies.append({stand_in: cast[match] for match, stand_in in shown.items()})
    return [surface for surface in surfaces.values() if _has_area(surface)], twins


def _stand_ins(objects: Sequence[SceneObject], faces: Ints, twins: Ints) -> dict[int, int]:
    """For each object with any of these faces, the one that has the texels of the first of them."""
    owners, firsts = np.unique(objects_of(objects, faces), return_index=True)
    return dict(zip(owners.tolist(), objects_of(objects, twins[faces[firsts]]).tolist(), strict=True))


def surfaces_of(look: Look, shot: Shot, regions: NDArray[np.uint8] | None = None) -> list[Surface]:
    """With copies as the look has them. Faces that had no area are left out, unless their whole object was."""
    has_texels, starts = look.atlas.uvs.any((1, 2)), face_starts(look.objects)
    is_bare = np.repeat(~np.logical_or.reduceat(has_texels, starts[:-1]), np.diff(starts))
    shared = np.where(has_texels | is_bare, look.source_faces, -1)
    return find_surfaces(shot, look.objects, look.face_regions if regions is None else regions, shared)[0]


def views_of(surface: Surface, look: Look) -> list[int]:
    """The look's source views that painted the surface."""
    return [
        view
        for view, (source, region) in enumerate(zip(look.sources, look.regions_painted, strict=True))
        if region in (surface.region, EVERY_REGION) and source.pose.shown[surface.own_objects].any()
    ]


def _has_area(surface: Surface) -> bool:
    a, b, c = surface.layout_pose.vertices[joined_faces(surface.objects)[surface.faces].T]
    return bool(np.cross(b - a, c - a).any())


def _with_pool(layers: Sequence[Layer], areas: Floats) -> list[Layer]:
    """The smallest of too many actors are emptied into one further layer."""
    kinds = [number for number, layer in enumerate(layers) if layer.copy_of is None and not layer.is_set]
    kinds.sort(key=lambda number: -areas[list(layers[number].objects)].sum())
    small = set(kinds[MOST_ACTORS:])
    pooled = {number for number, layer in enumerate(layers) if number in small or layer.copy_of in small}
    pool = Layer("small actors", tuple(sorted(i for number in pooled for i in layers[number].objects)), is_set=True)
    return [*(replace(layer, objects=()) if number in pooled else layer for number, layer in enumerate(layers)), pool]
