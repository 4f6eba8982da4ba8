"""Which of a Blender scene's objects a render shows."""

from collections.abc import Iterator
from typing import Any


def rendered_objects(scene: Any, layer: Any) -> set[Any]:
    """Those in collections that render, with the background scene's."""
    own = {item for group in rendered_layers(layer.layer_collection) for item in group.collection.objects}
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


def rendered_layers(group: Any) -> Iterator[Any]:
    if not group.collection.hide_render:
        yield from () if group.exclude else (group,)
        for child in group.children:
            yield from rendered_layers(child)
