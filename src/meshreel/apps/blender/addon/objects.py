"""Words and looks per object. Recorded meshes get a group for each, since a name would also mean its copies."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import bpy

from .options import DEFAULTS
from .recorders.blender_groups import Holders
from .recorders.recording import Limits, Recording


def active(context: Any) -> Any:
    """The render properties have no `context.object`."""
    return context.view_layer.objects.active


def with_options(items: Iterable[Any]) -> list[Any]:
    """Reading `meshreel` would add it to every object."""
    used = (item for item in items if item.is_property_set("meshreel"))
    return [item for item in used if value_of(item, "words") or value_of(item, "look")]


def value_of(item: Any, option: str) -> str:
    text: str = getattr(item.meshreel, option).strip() if item.is_property_set("meshreel") else ""
    return bpy.path.abspath(text, library=item.library) if option == "look" else text


def giver_of(item: Any, option: str) -> Any:
    """The nearest that has the option, of the object, its parents and its armatures; or None."""
    return next((holder for holder in _holders(item) if value_of(holder, option)), None)


def _holders(item: Any) -> Iterator[Any]:
    armatures = [each.object for each in item.modifiers if each.type == "ARMATURE" and each.object]
    for holder in (item, *armatures):
        while holder:
            yield holder
            holder = holder.parent


class GroupedRecording(Recording):
    """Once saved, it has the words and the look of each group that holds a mesh."""

    def __init__(self, folder: Path, worded: Any = None) -> None:
        """With `worded`, only that object's words count."""
        super().__init__(folder, Limits(*DEFAULTS["limits"]))
        self._worded = worded
        self.words: dict[str, str] = {}
        self.looks: dict[str, str] = {}
        self.has_bare_meshes = True  # without a look of their own

    def save(self, *arguments: Any, **keywords: Any) -> Path:
        if with_options(bpy.data.objects):
            holders = Holders(bpy.context.scene)
            owners = {tuple(holders.of(item)): item for item in bpy.data.objects}
            sources = {item.name: item for item in bpy.data.objects}
            # An instance has its source's name, and the groups of the object that places it.
            items = [(sources.get(mesh["name"]), owners.get(tuple(mesh["groups"]))) for mesh in self.json["meshes"]]
            self.words = self._group(items, "words", self._worded)
            self.looks = self._group(items, "look")
            self.has_bare_meshes = any(self.looks.keys().isdisjoint(mesh["groups"]) for mesh in self.json["meshes"])
        return super().save(*arguments, **keywords)

    def _group(self, items: list[tuple[Any, Any]], option: str, only: Any = None) -> dict[str, str]:
        """Objects with one value share a group."""
        groups: dict[str, str] = {}
        for mesh, pair in zip(self.json["meshes"], items, strict=True):
            giver = next(filter(None, (item and giver_of(item, option) for item in pair)), None)
            if giver and only in (None, giver):
                name = f"{option} of {giver.name_full}".replace("=", "\N{FULLWIDTH EQUALS SIGN}")
                mesh["groups"] = [*mesh["groups"], groups.setdefault(value_of(giver, option), name)]
        return {group: value for value, group in groups.items()}
