"""The data-blocks on which the shapes and motion of a Blender scene's rendered objects depend."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import bpy

from .blender_curves import all_curves, driver_targets
from .blender_visibility import is_seen, rendered_layers, rendered_objects

# These shape nothing.
_SHAPELESS = {"MATERIAL", "WORLD", "LIGHT", "LIGHT_PROBE", "TEXT", "SOUND", "SPEAKER"}
_SHAPED = {"MESH", "CURVE", "SURFACE", "FONT", "META", "CURVES", "POINTCLOUD"}


class Dependencies:
    def __init__(self, scene: Any) -> None:
        self._scene = scene
        self._uses: dict[Any, set[Any]] = defaultdict(set)
        for block, users in bpy.data.user_map().items():
            for user in users:
                self._uses[user].add(block)

    def of_the_render(self) -> list[Any]:
        scene, layer = self._scene, bpy.context.view_layer
        lost = [group.collection for group in rendered_layers(layer.layer_collection) if group.collection.is_missing]
        cameras = [scene.camera, *(marker.camera for marker in scene.timeline_markers)]
        shown = filter(self._may_show, rendered_objects(scene, layer))
        return self.of(filter(None, [*lost, scene.background_set, *cameras, *shown]))

    def of(self, roots: Iterable[Any]) -> list[Any]:
        """With the roots themselves, by name."""
        found = set(roots)
        pending = list(found)
        while pending:
            new = self._needs(pending.pop()) - found
            found |= new
            pending += new
        return sorted(found, key=lambda block: (block.name_full, block.id_type))

    def _may_show(self, item: Any) -> bool:
        """A lost object has become an empty, whatever it was."""
        has_shape = item.type in _SHAPED or item.instance_collection or item.is_missing
        was_linked = item.override_library and item.override_library.reference.is_missing
        is_keyed = any(curve.data_path == "hide_render" for curve in all_curves(item))
        return bool(has_shape or was_linked) and (is_keyed or is_seen(item))

    def _needs(self, block: Any) -> set[Any]:
        if block.id_type == "SCENE":  # a driver may read its properties
            return set()
        if block.id_type == "COLLECTION":
            return {*filter(self._may_show, block.objects), *(each for each in block.children if not each.hide_render)}
        working, idle = _parts(block)
        unused = _pointers(idle) - _pointers([block, *working, *driver_targets(block)])
        return {used for used in self._uses[block] - unused if used.id_type not in _SHAPELESS}


def _is_working(part: Any) -> bool:
    """Whether a modifier, a constraint or a node has a say in renders."""
    if isinstance(part, bpy.types.Modifier):
        path = part.path_from_id("show_render")
        return part.show_render or any(curve.data_path == path for curve in all_curves(part.id_data))
    if isinstance(part, bpy.types.Node):
        return not part.mute and (not part.outputs or any(socket.is_linked for socket in part.outputs))
    return not part.mute


def working_parts(block: Any) -> list[Any]:
    return _parts(block)[0]


def _parts(block: Any) -> tuple[list[Any], list[Any]]:
    """What in a block can point to others: the parts that work, and those that are idle."""
    bones = list(getattr(getattr(block, "pose", None), "bones", ()))  # they point to their widgets
    parts = [part for kind in ("modifiers", "constraints", "nodes") for part in getattr(block, kind, ())]
    parts += [constraint for bone in bones for constraint in bone.constraints]
    working = list(filter(_is_working, parts))
    idle = [*(set(parts) - set(working)), *bones, *getattr(block, "background_images", ())]
    if animation := getattr(block, "animation_data", None):
        working.append(animation)
        for track in animation.nla_tracks:
            for strip in track.strips:
                (idle if track.mute or strip.mute else working).append(strip)
    return working, idle


def _pointers(parts: Iterable[Any]) -> set[Any]:
    return {value for part in parts for value in _values(part) if isinstance(value, bpy.types.ID)}


def _values(part: Any) -> Iterator[Any]:
    yield from (getattr(part, each.identifier) for each in part.bl_rna.properties if each.type == "POINTER")
    if isinstance(part, bpy.types.Node):
        yield from (getattr(socket, "default_value", None) for socket in part.inputs)
    elif isinstance(part, bpy.types.NodesModifier) and not hasattr(part, "properties"):
        yield from part.values()  # its inputs
