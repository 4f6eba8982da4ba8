"""Finds motion that an FBX file holds only as a constraint, which ufbx reads but does not solve."""

from collections.abc import Iterable
from typing import Any

import ufbx

from .fbx_handles import items, kept, lineage
from .fbx_takes import TRANSFORM, Take
from .recording import RefusalError

_DRIVEN = {
    ufbx.ConstraintType.POSITION: "translation",
    ufbx.ConstraintType.PARENT: "translation",
    ufbx.ConstraintType.SCALE: "scale",
}


def check_constraints(scene: Any, take: Take, shown: Iterable[Any]) -> None:
    """`shown` are the nodes that place the meshes and cameras."""
    unbaked: dict[int, list[Any]] = {}
    for constraint in items(scene.constraints):
        node = kept(constraint.node)
        if node and constraint.active and constraint.weight > 0 and not _is_baked(constraint, node, take):
            unbaked.setdefault(node.typed_id, []).append(constraint)
    needed = list(shown) if unbaked else []
    while needed:
        for number, node in lineage(needed.pop()).items():
            for constraint in unbaked.pop(number, []):
                inputs = _inputs(constraint, node)
                if any(map(take.moves, inputs)):
                    raise RefusalError(
                        f"{node.name!r} moves by the constraint {constraint.name!r}, which is not baked into keys.\n"
                        "Export it again with Bake Animation on."
                    )
                needed += inputs


def _is_baked(constraint: Any, node: Any, take: Take) -> bool:
    curves = take.curves.get(node.element_id, {}).get(TRANSFORM[_DRIVEN.get(constraint.type, "rotation")], [])
    return any(curve.min_time < curve.max_time for curve in curves)


def _inputs(constraint: Any, node: Any) -> list[Any]:
    """The nodes that would change the constraint's result. Those above both ends carry it along unchanged."""
    targets = [kept(target.node) for target in items(constraint.targets)]
    targets += [kept(constraint.aim_up_node), kept(constraint.ik_effector)]
    own = lineage(node if constraint.type == ufbx.ConstraintType.AIM else kept(node.parent))
    found = []
    for theirs in map(lineage, filter(None, targets)):
        found += [(own | theirs)[number] for number in own.keys() ^ theirs.keys()]
    return found
