"""Meshes that game engines know by their names and do not draw up close: lower levels of detail, and collision."""

import re
from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import compress

import numpy as np

from meshreel.scene.arrays import Bools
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

# What the levels of one thing have in common, and a level's number.
_Level = tuple[Hashable, int]


def find_undrawn(asset: Asset) -> Bools:  # [objects]
    """Never all of them, nor a level or a hull that is the only version of its thing."""
    names = _names(asset)
    marked = _unimported(asset) | np.array([any(map(_UNDRAWN.search, own)) for own in names], bool)
    undrawn = marked | _hulls(asset, names, marked)
    undrawn |= _lower_levels(asset, ~undrawn)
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


def _hulls(asset: Asset, names: list[list[str]], marked: Bools) -> Bools:  # [objects]
    """Those that name a drawn mesh or, since artists name them loosely, lie on one."""
    matches = (next(filter(None, map(_HULL.match, own)), None) for own in names)
    targets = {index: match[1] for index, match in enumerate(matches) if match}
    hulls = np.zeros(len(asset.objects), bool)
    drawn = ~marked
    drawn[list(targets)] = False
    if not targets or not drawn.any():
        return hulls
    stems = {_stem(name) for own in compress(names, drawn) for name in own}
    tracks = asset.clips[0].tracks if asset.timeline and asset.clips else {}
    low, high = Pose(tuple(asset.objects), *replace(asset.rig, tracks=tracks).pose(0)).object_bounds
    for index, target in targets.items():
        hulls[index] = not stems.isdisjoint(_shortenings(_stem(target)))
        if not hulls[index]:
            shared = np.minimum(high[drawn], high[index]) - np.maximum(low[drawn], low[index])
            hulls[index] = (shared >= (high[index] - low[index]) / 2).all(1).any()
    return hulls


def _stem(name: str) -> str:
    return _COPY_NUMBER.sub("", _LEVEL.sub("", name)).casefold().removeprefix("sm_")


def _shortenings(name: str) -> Iterator[str]:
    """chair_01_a, chair_01, chair."""
    while name:
        yield name
        name = name.rpartition("_")[0]


def _lower_levels(asset: Asset, drawn: Bools) -> Bools:  # [objects]
    levels = _levels(asset)
    best: dict[Hashable, int] = {}
    for family, number in compress(levels, drawn):
        best[family] = min(number, best.get(family, number))
    return np.array([number > best.get(family, number) for family, number in levels], bool)


def _levels(asset: Asset) -> list[_Level]:
    """The levels of one thing have the same name, but for the level, and the same parent. No level means 0."""
    nodes = asset.rig.nodes
    scopes: list[int] = []
    inherited: list[_Level | None] = []
    for node in nodes:
        # Levels also stand under one another, or under a node with the thing's name.
        under_namesake = node.parent >= 0 and (not node.name or _family(node.name) == _family(nodes[node.parent].name))
        scopes.append(scopes[node.parent] if under_namesake else node.parent)
        above = inherited[node.parent] if node.parent >= 0 else None
        own = _level(node.name, scopes[-1])
        inherited.append(own or above if under_namesake else above or own)
    levels = []
    for o, mesh in zip(asset.objects, asset.rig.meshes, strict=True):
        scope = scopes[mesh.node]
        plain_groups = frozenset(name for name in o.groups if not _LEVEL.search(name))
        in_groups = (_level(name, plain_groups) for name in o.groups)
        level = inherited[mesh.node] or _level(o.name, scope) or next(filter(None, in_groups), None)
        levels.append(level or ((scope, _family(nodes[mesh.node].name or o.name)), 0))
    return levels


def _level(name: str, scope: Hashable) -> _Level | None:
    match = _LEVEL.search(name)
    return ((scope, _family(name)), int(match[1])) if match else None


def _family(name: str) -> str:
    return _LEVEL.sub("", name).strip("-_. ").casefold()
