"""The names by which an artist may mean a Blender object: its parents', its armature's and its collections'."""

from collections import defaultdict
from typing import Any


class Holders:
    def __init__(self, scene: Any) -> None:
        self._collections: dict[Any, list[str]] = defaultdict(list)
        while scene:
            for collection in scene.collection.children_recursive:
                for item in collection.all_objects:
                    self._collections[item].append(collection.name)
            scene = scene.background_set

    def of(self, item: Any) -> list[str]:
        """With its own name, which stands for its instances."""
        names = [each.object.name for each in item.modifiers if each.type == "ARMATURE" and each.object]
        names += self._collections[item]
        while item:
            names.append(item.name)
            item = item.parent
        return list(dict.fromkeys(names))
