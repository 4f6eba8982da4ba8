"""Parts the takes of Blender's exporter, so that each moves one object and several can play at once.

By default it writes a take for each NLA strip, which holds every object, and one called `Object|Action` for each
action that fits an object. Every take also holds all the scene's shape keys and lenses.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from .fbx_handles import kept, lineage
from .fbx_takes import TRANSFORM, Keys, Take, Tracks


def part_takes(takes: list[Take], nodes: list[Any], owners: dict[int, list[Any]]) -> list[Take]:
    """`owners` has, for each node with shape keys or a lens, its object and then the bones that deform it."""
    if len(takes) < 2:
        return takes
    objects = {take: _keep_own_transforms(take, nodes) for take in takes}
    with_takes = set().union(*objects.values())
    apart = []
    for number, holders in owners.items():
        versions = {take: _take_out(take, number) for take in takes}
        longest = max(takes, key=lambda take: (_last_change(versions[take]) > 0, take.duration))
        related = (link for holder in (holders[-1], holders[0]) for link in lineage(holder))
        owner = next((link for link in related if link in with_takes), None)
        own = [take for take in takes if owner in objects[take]]
        if any(not _agree(versions[take], versions[longest]) for take in own):  # drivers, or keys in the same action
            for take in own:
                take.tracks |= versions[take]
        elif duration := _last_change(versions[longest]):
            name = holders[0].name + ("LensAction" if kept(holders[0].camera) else "KeyAction")
            apart.append(replace(longest, name=name, duration=duration, tracks=versions[longest]))
    return [take for take in takes if take.tracks] + apart


def _keep_own_transforms(take: Take, nodes: list[Any]) -> set[int]:
    """Drops the objects that a strip leaves still. Returns those that remain."""
    objects = {number: _object_of(nodes[number]) for number, path in take.tracks if path in TRANSFORM}
    everything = set(objects.values())
    if len(everything) == 1 and take.name.startswith(f"{nodes[min(everything)].name}|"):
        return everything
    moving = {owner for number, owner in objects.items() if take.moves(nodes[number])}
    for number, path in list(take.tracks):
        if path in TRANSFORM and objects[number] not in moving:
            del take.tracks[number, path]
    return moving


def _object_of(node: Any) -> int:
    return next(number for number, link in lineage(node).items() if not kept(link.bone))


def _take_out(take: Take, number: int) -> Tracks:
    targets = [(node, path) for node, path in take.tracks if node == number and path not in TRANSFORM]
    return {target: take.tracks.pop(target) for target in targets}


def _last_change(tracks: Tracks) -> float:
    """When the last value is reached, or 0."""
    last = 0.0
    for keys in tracks.values():
        for index in np.flatnonzero(np.abs(np.diff(_values(keys), axis=0)).max(1) > 1e-6)[-1:]:
            last = max(last, keys[index + 1][0])
    return last


def _agree(tracks: Tracks, longest: Tracks) -> bool:
    """Whether these are the first frames of the longest, within what the exporter's simplification changes."""
    for target, keys in tracks.items():
        theirs = _values(longest.get(target, keys))
        if not np.allclose(_values(keys), theirs[np.minimum(np.arange(len(keys)), len(theirs) - 1)], 0.01, 0.01):
            return False
    return True


def _values(keys: Keys) -> Any:  # [K, C]
    return np.array([np.ravel(value) for _, value in keys])
