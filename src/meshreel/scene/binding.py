"""Recognises objects from another file by their topology, never by pose or scale."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from meshreel.scene.arrays import Bools, Floats, Ints
from meshreel.scene.scene import Scene, SceneObject


def match_objects(objects: Sequence[SceneObject], known: Sequence[SceneObject]) -> list[int | None]:
    """For each object, the known one of the same topology. Among several, names decide first and then order."""
    by_topology: dict[str, list[int]] = {}
    for index, other in enumerate(known):
        by_topology.setdefault(other.topology, []).append(index)
    by_name = {(other.topology, other.name): index for index, other in enumerate(known)}
    matches = [by_name.get((o.topology, o.name)) for o in objects]
    taken = set(matches)
    spare = {topology: iter([i for i in group if i not in taken]) for topology, group in by_topology.items()}
    for index, o in enumerate(objects):
        if matches[index] is None and o.topology in by_topology:
            matches[index] = next(spare[o.topology], by_topology[o.topology][0])
    for index, o in enumerate(objects):
        if matches[index] is None:
            alike = [i for i, other in enumerate(known) if _same_surface(o, other)]
            matches[index] = min(alike, key=lambda i: (known[i].name != o.name, i in matches), default=None)
    return matches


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

    return replace(scene, objects=tuple(objects), motion=motion, rig=None)
