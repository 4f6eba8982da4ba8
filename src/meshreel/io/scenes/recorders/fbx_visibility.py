"""Whether an FBX node is shown, at rest and in a take."""

from typing import Any

import ufbx

from .fbx_handles import items, kept, lineage
from .fbx_takes import Keys, Take


class Switches:
    def __init__(self, scene: Any, from_maya: bool) -> None:
        self._from_maya = from_maya
        hidden_layers = [layer for layer in items(scene.display_layers) if not layer.visible]
        self._on_hidden_layer = {node.typed_id for layer in hidden_layers for node in items(layer.nodes)}

    def is_shown(self, node: Any) -> bool:
        switches = self._of(node)
        return bool(switches) and all(map(_visibility, switches))

    def keys(self, node: Any, take: Take) -> Keys:
        """There are none if the take leaves it as it is at rest."""
        rests = {switch: _visibility(switch) for switch in self._of(node)}
        if not any("Visibility" in take.curves.get(switch.element_id, {}) for switch in rests):
            return []
        return [
            (time, all(take.number(switch, "Visibility", time, rest) > 0 for switch, rest in rests.items()))
            for time in take.times
        ]

    def _of(self, node: Any) -> list[Any]:
        """The nodes whose visibility counts for it, or none if a display layer hides it."""
        # In Maya a hidden group hides all that is in it. In Blender and Max a hidden parent leaves its children shown.
        switches = list(lineage(node).values()) if self._from_maya else [node]
        return [] if any(switch.typed_id in self._on_hidden_layer for switch in switches) else switches


def _visibility(node: Any) -> float:
    """ufbx's own `visible` is false in 3ds Max's oldest files, which store a percentage."""
    return float(ufbx.find_real(kept(node.props), "Visibility", 1.0))
