"""Meshes that game engines know by their names and do not draw up close: lower levels of detail, and collision."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from meshreel.scene.arrays import Bools, Floats
from meshreel.scene.assets import Asset
from meshreel.scene.scene import Pose

# Unity's and Unreal's Head_LOD1, and the LOD_1 under one of Maya's LOD groups.
_LEVEL = re.compile(r"(?:^|[-_. ])LOD_?(\d{1,2})(?![^-_. ])", re.IGNORECASE)
# Unreal's convex hulls, boxes, spheres and capsules, before the name of the mesh that they stand for.
_HULL = re.compile(r"(?:UCX|MCDCX|UBX|USP|UCP)_(.+)")
# Godot's suffixes. A mesh with -col or -convcol is drawn as well.
_UNDRAWN = re.compile(r"[-_$](colonly|convcolonly|occonly|navmesh|noimp)[\d._ ]*$", re.IGNORECASE)
_UNIMPORTED = re.compile(r"[-_$]noimp[\d._ ]*$", re.IGNORECASE)
_COPY_NUMBER = re.compile(r"[._]\d+$")


class _Level(NamedTuple):
    family: str  # the name without its level
    parent: Hashable
    number: int


class _Boxes:
    """The objects' bounds in their first pose, which few scenes need."""

    def __init__(self, asset: Asset) -> None:
        self._asset = asset

    @cached_property
    def _bounds(self) -> tuple[Floats, Floats]:
        asset = self._asset
        tracks = asset.clips[0].tracks if asset.timeline and asset.clips else {}
        return Pose(tuple(asset.objects), *replace(asset.rig, tracks=tracks).pose(0)).object_bounds

    def lies_on(self, index: int, others: Bools | list[int]) -> bool:
        """Whether one of the others holds half of this object's box along every axis."""
        low, high = self._bounds
        shared = np.minimum(high[others], high[index]) - np.maximum(low[others], low[index])
        return bool((shared >= (high[index] - low[index]) / 2).all(1).any())


def find_undrawn(asset: Asset) -> Bools:  # [objects]
    """Never all of them, nor a level or a hull that is the only version of its thing."""
    names = _names(asset)
    boxes = _Boxes(asset)
    undrawn = _unimported(asset) | np.array([any(map(_UNDRAWN.search, own)) for own in names], bool)
    undrawn |= _hulls(names, ~undrawn, boxes)
    undrawn |= _lower_levels(_levels(asset), ~undrawn, boxes)
    return np.zeros_like(undrawn) if undrawn.all() else undrawn


def _names(asset: Asset) -> list[list[str]]:
    """Each object's name, and those of the meshless holders to which USD and some converters move it."""
    nodes = asset.rig.nodes
    taken = {o.name for o in asset.objects}
    names = []
    for o, mesh in zip(asset.objects, asset.rig.meshes, strict=True):
        parent = nodes[mesh.node].parent
        holders = (*o.groups, nodes[parent].name) if parent >= 0 else o.groups
        names.append([o.name, *(name for name in holders if name not in taken)])
    return names


def _unimported(asset: Asset) -> Bools:  # [objects]
    """Godot's -noimp takes all that is under it along."""
    under: list[bool] = []
    for node in asset.rig.nodes:
        under.append(bool(_UNIMPORTED.search(node.name)) or (node.parent >= 0 and under[node.parent]))
    pairs = zip(asset.objects, asset.rig.meshes, strict=True)
    return np.array([under[mesh.node] or any(map(_UNIMPORTED.search, o.groups)) for o, mesh in pairs], bool)


def _hulls(names: list[list[str]], drawn: Bools, boxes: _Boxes) -> Bools:  # [objects]
    """Those that name a drawn mesh or, since artists name them loosely, lie on one."""
    matches = [next(filter(None, map(_HULL.match, own)), None) for own in names]
    drawn = drawn & np.array([match is None for match in matches], bool)
    stems = {_stem(name) for own in compress(names, drawn) for name in own}
    hulls = np.zeros(len(names), bool)
    for index, match in enumerate(matches):
        if match:
            hulls[index] = not stems.isdisjoint(_shortenings(_stem(match[1]))) or boxes.lies_on(index, drawn)
    return hulls


def _stem(name: str) -> str:
    return _COPY_NUMBER.sub("", _LEVEL.sub("", name)).casefold().removeprefix("sm_")


def _shortenings(name: str) -> Iterator[str]:
    """chair_01_a, chair_01, chair."""
    while name:
        yield name
        name = name.rpartition("_")[0]


def _lower_levels(levels: list[list[_Level]], drawn: Bools, boxes: _Boxes) -> Bools:  # [objects]
    """Those with a finer level under the same parent, or in the same place."""
    finest: dict[tuple[str, Hashable], int] = {}
    members: dict[str, dict[int, list[int]]] = {}
    for index, own in compress(enumerate(levels), drawn):
        for family, parent, number in own:
            finest[family, parent] = min(number, finest.get((family, parent), number))
            members.setdefault(family, {}).setdefault(number, []).append(index)
    lower = np.zeros(len(levels), bool)
    for index, ((family, parent, number), *_) in compress(enumerate(levels), drawn):
        finer = (group for other, group in members[family].items() if other < number)
        lower[index] = finest[family, parent] < number or any(boxes.lies_on(index, group) for group in finer)
    return lower


def _levels(asset: Asset) -> list[list[_Level]]:
    """Each object's level. One that states none is level 0 of its own name, and of a group that holds it alone."""
    nodes = asset.rig.nodes
    parents: list[int] = []
    inherited: list[_Level | None] = []
    for node in nodes:
        # Levels also stand under one another, or under a node with the thing's name.
        under_namesake = node.parent >= 0 and (not node.name or _family(node.name) == _family(nodes[node.parent].name))
        parents.append(parents[node.parent] if under_namesake else node.parent)
        above = inherited[node.parent] if node.parent >= 0 else None
        own = _level(node.name, parents[-1])
        inherited.append(own or above if under_namesake else above or own)
    sizes = Counter(group for o in asset.objects for group in o.groups)
    levels = []
    for o, mesh in zip(asset.objects, asset.rig.meshes, strict=True):
        name = nodes[mesh.node].name or o.name
        groups = [group for group in o.groups if group != name]
        # Formats with groups have no tree in the rig. What stands above a name there is the groups after it.
        parent = tuple(map(_family, groups)) or parents[mesh.node]
        holders = [(group, tuple(map(_family, groups[place + 1 :]))) for place, group in enumerate(groups)]
        stated = [_level(*pair) for pair in [(name, parent), *holders]]
        level = (None if groups else inherited[mesh.node]) or next(filter(None, stated), None)
        aliases = [holder for holder in holders[:1] if sizes[holder[0]] == 1]
        unstated = [_Level(_family(label), above_it, 0) for label, above_it in [(name, parent), *aliases]]
        levels.append([level] if level else unstated)
    return levels


def _level(name: str, parent: Hashable) -> _Level | None:
    match = _LEVEL.search(name)
    return _Level(_family(name), parent, int(match[1])) if match else None


def _family(name: str) -> str:
    return _LEVEL.sub("", name).strip("-_. ").casefold()
