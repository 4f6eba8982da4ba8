"""Which objects and lights are left out: those that the user names, and those that a game would not draw."""

import logging
from collections.abc import Sequence
from itertools import compress

import numpy as np

from meshreel.errors import MeshreelError
from meshreel.io.scenes.game_names import find_undrawn
from meshreel.scene.arrays import Bools
from meshreel.scene.assets import Asset
from meshreel.scene.lamps import Lamp
from meshreel.scene.names import find_names, listing

log = logging.getLogger(__name__)


def kept_objects(asset: Asset, hide: Sequence[str], show: Sequence[str]) -> Bools:  # [objects]
    hidden = select_objects(asset, hide)
    shown = select_objects(asset, show)
    undrawn = find_undrawn(asset)
    kept = shown | ~(hidden | undrawn)
    if asset.objects and not kept.any():
        raise MeshreelError("--hide leaves no object to draw. Hide fewer.")
    if names := [o.name for o in compress(asset.objects, ~kept & ~hidden)]:
        log.warning("Left out as lower detail or for collision only: %s. --show NAME draws one.", listing(names))
    return kept


def kept_lamps(asset: Asset, hide: Sequence[str], show: Sequence[str]) -> dict[str, Lamp]:
    if not (hide and asset.lamps):
        return dict(asset.lamps)
    _, hidden = _chosen_names(asset, hide)
    _, shown = _chosen_names(asset, show)
    left_out = {name for name, names in _lamp_names(asset).items() if hidden & {*names} and not shown & {*names}}
    left_out |= {*hide} - {*show} - shown
    return {name: lamp for name, lamp in asset.lamps.items() if name not in left_out}


def select_objects(asset: Asset, typed: Sequence[str]) -> Bools:  # [objects]
    """The objects with these names or patterns, and those under a parent, group or armature that has one."""
    labels = _group_names(asset)
    chosen, _ = _chosen_names(asset, typed)
    under = np.zeros(len(labels), bool)
    for index, node in enumerate(asset.rig.nodes):
        under[index] = labels[index] in chosen or (node.parent >= 0 and under[node.parent])
    selected = np.array([not chosen.isdisjoint((o.name, *o.groups)) for o in asset.objects], bool)
    for index, mesh in enumerate(asset.rig.meshes):
        # A skinned mesh often stands beside its armature, not under it.
        selected[index] |= under[mesh.node] or (mesh.skin is not None and under[mesh.skin.joints].all())
    return selected


def _chosen_names(asset: Asset, typed: Sequence[str]) -> tuple[set[str], set[str]]:
    """Those meant for objects, and those meant for lights.

    What fits an object is not meant for lights, so that `--hide '*' --show Hero` leaves the hero lit as before.
    """
    groups = (group for o in asset.objects for group in o.groups)
    names = [name for name in dict.fromkeys([*(o.name for o in asset.objects), *_group_names(asset), *groups]) if name]
    of_objects, of_lamps = set[str](), set[str]()
    for text in typed:
        try:
            of_objects.update(find_names(text, names, "object or group"))
        except MeshreelError:
            every = dict.fromkeys([*names, *(name for own in _lamp_names(asset).values() for name in own)])
            of_lamps.update(find_names(text, list(every), "object or group"))
    return of_objects, of_lamps


def _lamp_names(asset: Asset) -> dict[str, list[str]]:
    """For each light, its own name and those of all that holds it."""
    rig = asset.rig
    return {
        name: list(filter(None, [name, *lamp.groups, *(rig.nodes[node].name for node in rig.lineage(lamp.node))]))
        for name, lamp in asset.lamps.items()
    }


def _group_names(asset: Asset) -> list[str]:
    """Each node's name if it holds a mesh. Inner bones get none: `Head` is often both a mesh and a hat's parent."""
    nodes, meshes = asset.rig.nodes, asset.rig.meshes
    joints = {joint for mesh in meshes if mesh.skin for joint in mesh.skin.joints.tolist()}
    holders = joints | {mesh.node for mesh in meshes}
    for index in reversed(range(len(nodes))):
        if index in holders:
            holders.add(nodes[index].parent)
    inner_bones = {joint for joint in joints if nodes[joint].parent in joints}
    holders -= inner_bones
    return [node.name if index in holders else "" for index, node in enumerate(nodes)]
