"""Recognises objects from another file by their topology, never by pose or scale."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from meshreel.scene.arrays import Bools, Floats, Ints
from meshreel.scene.scene import Scene, SceneObject

PAIRS = 12


@dataclass(frozen=True, eq=False)
class Reserved(SceneObject):
    """A look's object that only some of a scene's objects may match."""

    takers: frozenset[str] = frozenset()  # their names


def match_objects(objects: Sequence[SceneObject], known: Sequence[SceneObject]) -> list[int | None]:
    """For each object, the known one with the same surface. Among several, names decide first and then order."""
    surfaces = _Surfaces(known)
    by_name: dict[str, list[int]] = {}
    for index, other in enumerate(known):
        by_name.setdefault(other.name, []).append(index)
    matches = [next((i for i in by_name.get(o.name, ()) if surfaces.same(o, known[i])), None) for o in objects]
    taken = set(matches)
    untaken: dict[str, Iterator[int]] = {}
    for index, o in enumerate(objects):
        if matches[index] is None and (alike := surfaces.like(o)):
            spare = untaken.setdefault(o.topology, (i for i in alike if i not in taken))
            matches[index] = next(spare, alike[0])
            taken.add(matches[index])
    return [m if m is None or _may_take(o, known[m]) else None for o, m in zip(objects, matches, strict=True)]


def _may_take(o: SceneObject, known: SceneObject) -> bool:
    return not isinstance(known, Reserved) or o.name in known.takers


class _Surfaces:
    """Compares each pair of topologies at most once, however many copies have them."""

    def __init__(self, known: Sequence[SceneObject]) -> None:
        self._known = known
        self._same: dict[tuple[str, str], bool] = {}
        self._like: dict[str, list[int]] = {}
        self._copies: dict[str, list[int]] = {}
        for index, o in enumerate(known):
            self._copies.setdefault(o.topology, []).append(index)
        by_size: dict[int, list[SceneObject]] = {}
        for first, *_ in self._copies.values():
            by_size.setdefault(len(known[first].faces), []).append(known[first])
        self._by_size = {size: _Sieve(group) for size, group in by_size.items()}

    def same(self, one: SceneObject, other: SceneObject) -> bool:
        key = one.topology, other.topology
        if key not in self._same:
            self._same[key] = one.topology == other.topology or _same_surface(one, other)
        return self._same[key]

    def like(self, o: SceneObject) -> list[int]:
        """The known objects of its topology, or else those with its surface."""
        if o.topology in self._copies:
            return self._copies[o.topology]
        if o.topology not in self._like:
            sieve = self._by_size.get(len(o.faces))
            alike = (other for other in (sieve.passing(o) if sieve else ()) if _same_surface(o, other))
            self._like[o.topology] = sorted(index for other in alike for index in self._copies[other.topology])
        return self._like[o.topology]


class _Sieve:
    """Rules out most meshes of one size at once: corners that share a vertex where it is split also do where not."""

    def __init__(self, objects: Sequence[SceneObject]) -> None:
        self._objects = objects

    @cached_property
    def _tables(self) -> tuple[Ints, Ints]:  # [3 F, objects]: each corner's vertex; [2, PAIRS, objects]
        corners = np.stack([o.faces.ravel() for o in self._objects], axis=-1)
        return corners, np.stack([_joined_corners(o) for o in self._objects], axis=-1)

    def passing(self, o: SceneObject) -> list[SceneObject]:
        corners, pairs = self._tables
        joined_in_them = np.equal(*corners[_joined_corners(o)]).mean(0)
        joined_in_it = np.equal(*o.faces.ravel()[pairs]).mean(0)
        passed: list[int] = np.flatnonzero(np.maximum(joined_in_them, joined_in_it) >= 0.5).tolist()
        return [self._objects[index] for index in passed]


def _joined_corners(o: SceneObject) -> Ints:  # [2, PAIRS]
    """Pairs of corners that share a vertex, spread over the mesh."""
    vertices = o.faces.ravel()
    order = np.argsort(vertices, kind="stable")
    shared = np.flatnonzero(np.diff(vertices[order]) == 0)
    if not len(shared):
        return np.zeros((2, PAIRS), np.int64)
    picked = shared[np.arange(PAIRS) * len(shared) // PAIRS]
    return order[np.stack([picked, picked + 1])]


def _same_surface(one: SceneObject, other: SceneObject) -> bool:
    """Formats split vertices at different seams, and another pose may cut a few concave polygons another way."""
    if len(one.faces) != len(other.faces):
        return False
    whole, split = sorted((one, other), key=lambda o: o.vertex_count)
    if split.vertex_count == split.faces.size:  # loose triangles would fit any mesh with as many
        return False
    joined = np.zeros(split.vertex_count, np.int64)
    joined[split.faces] = whole.faces
    return bool((joined[split.faces] == whole.faces).all(1).mean() > 0.98)


def matching_faces(objects: Sequence[SceneObject], known: Sequence[SceneObject]) -> Ints:  # [F]
    """For each face, the same face among the known objects' faces, or -1 where its object is not known."""
    starts = np.cumsum([0] + [len(o.faces) for o in known])
    pairs = zip(objects, match_objects(objects, known), strict=True)
    return np.concatenate(
        [np.full(len(o.faces), -1) if m is None else starts[m] + np.arange(len(o.faces)) for o, m in pairs]
    )


def assign_faces(objects: Sequence[SceneObject], looks: Sequence[Sequence[SceneObject]]) -> list[Ints]:
    """`matching_faces` for each look. An object that several fit takes one that has its name, or else the first."""
    matches, counts = [match_objects(objects, known) for known in looks], [len(o.faces) for o in objects]
    ranks = [
        [2 if m is None else int(known[m].name != o.name) for o, m in zip(objects, own, strict=True)]
        for known, own in zip(looks, matches, strict=True)
    ]
    owners = np.repeat(np.argmin(ranks, axis=0), counts)
    return [np.where(owners == index, matching_faces(objects, known), -1) for index, known in enumerate(looks)]


def recast(scene: Scene, objects: Sequence[SceneObject]) -> Scene:
    """The scene's motion, played by other objects. Those that match none of its own are hidden."""
    starts, twins = np.cumsum([0] + [o.vertex_count for o in scene.objects]), dict[int, int]()
    for index, match in enumerate(match_objects(scene.objects, objects)):
        if match is not None and (match not in twins or scene.objects[index] is objects[match]):
            twins[match] = index
    sources = [np.zeros(o.vertex_count, np.int64) for o in objects]
    for match, index in twins.items():
        sources[match][:] = starts[index]
        sources[match][objects[match].faces] = starts[index] + scene.objects[index].faces
    rows, owners = np.concatenate(sources), np.array([twins.get(index, -1) for index in range(len(objects))])

    def motion(time: float) -> tuple[Floats, Bools]:
        vertices, shown = scene.motion(time)
        return vertices[rows], shown[owners] & (owners >= 0)

    return replace(scene, objects=tuple(objects), motion=motion, rig=None, remeshed=None)
