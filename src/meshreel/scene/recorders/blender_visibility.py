"""Which of a Blender scene's objects a render shows. Only the viewport's evaluation can be read, which differs."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import bpy


@contextmanager
def as_rendered() -> Iterator[None]:
    """For the time being, the viewport shows all that a render would."""
    layer, scene = bpy.context.view_layer, bpy.context.scene
    with ExitStack() as undo:

        def change(owner: Any, name: str, value: bool) -> None:
            if getattr(owner, name) != value:
                setattr(owner, name, value)
                undo.callback(setattr, owner, name, not value)

        # In these modes a mesh reads as empty, or lacks some of its modifiers.
        if (mode := getattr(layer.objects.active, "mode", "OBJECT")) not in ("OBJECT", "POSE"):
            bpy.ops.object.mode_set(mode="OBJECT")
            undo.callback(bpy.ops.object.mode_set, mode=mode)
        undo.callback(scene.frame_set, scene.frame_current, subframe=scene.frame_subframe)
        groups = [group for group in bpy.data.collections if not group.hide_render]
        items = {item for item in bpy.data.objects if item.animation_data or not item.hide_render}
        for owner in (*groups, *_rendered_layers(layer.layer_collection), *items):
            change(owner, "hide_viewport", False)
        for item in items:
            change(item, "show_instancer_for_viewport", item.show_instancer_for_render)
        for item in [item for item in layer.objects if item in items and item.hide_get()]:
            item.hide_set(False)
            undo.callback(item.hide_set, True)
        yield


def rendered_objects(scene: Any, layer: Any) -> set[Any]:
    """Those in collections that render, with the background scene's."""
    own = {item for group in _rendered_layers(layer.layer_collection) for item in group.collection.objects}
    behind = scene.background_set
    return own | rendered_objects(behind, behind.view_layers[0]) if behind else own


def is_seen(item: Any, scene: Any) -> bool:
    """Whether the camera sees it as a surface. A box of fog or a shadow catcher would hide the shot."""
    is_catcher = item.is_shadow_catcher and scene.render.engine == "CYCLES"
    is_fog = len(item.material_slots) > 0 and all(_is_volume(slot.material) for slot in item.material_slots)
    return item.visible_camera and not (item.hide_render or item.is_holdout or is_catcher or is_fog)


def _is_volume(material: Any) -> bool:
    output = material and material.node_tree and material.node_tree.get_output_node("ALL")
    return bool(output and output.inputs["Volume"].is_linked and not output.inputs["Surface"].is_linked)


def _rendered_layers(group: Any) -> Iterator[Any]:
    if not group.collection.hide_render:
        yield from () if group.exclude else (group,)
        for child in group.children:
            yield from _rendered_layers(child)
