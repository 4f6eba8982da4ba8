"""Which of a Blender scene's objects a render shows."""

from collections.abc import Iterator
from typing import Any

from .blender_nodes import surface_shader

# A property of the view layer: the collections that only simulations may notice, by their full names.
_UNSEEN = "meshreel_unseen"


def rendered_objects(scene: Any, layer: Any) -> set[Any]:
    """Those in collections that render, holdouts included, with the background scene's."""
    groups = (group for group in _seen_layers(layer) if group.holdout or _is_in_view(group, scene))
    own = {item for group in groups for item in group.collection.objects}
    behind = scene.background_set
    return own | rendered_objects(behind, behind.view_layers[0]) if behind else own


def held_out_objects(scene: Any, layer: Any) -> set[Any]:
    """Those in holdout collections."""
    own = {item for group in _seen_layers(layer) if group.holdout for item in group.collection.objects}
    behind = scene.background_set
    return own | held_out_objects(behind, behind.view_layers[0]) if behind else own


def role_of(item: Any, owner: Any, scene: Any, held_out: set[Any]) -> dict[str, bool]:
    """`is_holdout` or `is_shadow_catcher`, if either holds. `owner` is the object itself, or what instances it."""
    shaders = [slot.material and surface_shader(slot.material) for slot in item.material_slots]
    has_holdout_shader = bool(shaders) and all(shader and shader.kind == "HOLDOUT" for shader in shaders)
    if item.is_holdout or owner.is_holdout or owner in held_out or has_holdout_shader:
        return {"is_holdout": True}
    is_catcher = (item.is_shadow_catcher or owner.is_shadow_catcher) and scene.render.engine == "CYCLES"
    return {"is_shadow_catcher": True} if is_catcher else {}


def lighting_objects(scene: Any, layer: Any) -> set[Any]:
    """Those whose light counts, which it also does from a collection that the camera does not see."""
    own = {item for group in rendered_layers(layer.layer_collection) for item in group.collection.objects}
    behind = scene.background_set
    return own | lighting_objects(behind, behind.view_layers[0]) if behind else own


def merge_composited_layers(scene: Any, layer: Any) -> None:
    """Has `layer` show what any view layer in the compositor shows, as when the actors and the set render apart."""
    tree = (
        scene.compositing_node_group
        if hasattr(scene, "compositing_node_group")
        else scene.use_nodes and scene.node_tree
    )
    nodes = [node for node in tree.nodes if node.type == "R_LAYERS"] if tree and scene.render.use_compositing else []
    names = {node.layer for node in nodes if node.scene in (scene, None) and any(out.is_linked for out in node.outputs)}
    sources = [each for each in scene.view_layers if each.use and each.name in names]
    if not sources or sources == [layer] or scene.render.use_single_layer:
        return
    groups = [group for source in sources for group in rendered_layers(source.layer_collection)]
    held_out = {group.collection for group in groups if group.holdout}
    shown = {group.collection for group in groups if _is_in_view(group, scene)}
    pending = list(layer.layer_collection.children)
    for group in pending:  # parents first, since their switches reach their children
        if group.collection in shown:
            group.exclude = group.holdout = group.indirect_only = False
        elif group.collection in held_out:
            group.exclude = False
            group.holdout = True
        pending += group.children
    # These stay in the layer, since they may collide with what is shown.
    layer[_UNSEEN] = [group.collection.name_full for group in pending if group.collection not in shown | held_out]


def _seen_layers(layer: Any) -> Iterator[Any]:
    unseen = set(layer.get(_UNSEEN, ()))
    return (group for group in rendered_layers(layer.layer_collection) if group.collection.name_full not in unseen)


def _is_in_view(group: Any, scene: Any) -> bool:
    return not (group.holdout or (group.indirect_only and scene.render.engine == "CYCLES"))


def is_seen(item: Any) -> bool:
    """Whether the camera sees it as a surface. A box of fog would hide the shot."""
    is_fog = len(item.material_slots) > 0 and all(_is_volume(slot.material) for slot in item.material_slots)
    return item.visible_camera and not (item.hide_render or is_fog)


def _is_volume(material: Any) -> bool:
    output = material and material.node_tree and material.node_tree.get_output_node("ALL")
    return bool(output and output.inputs["Volume"].is_linked and not output.inputs["Surface"].is_linked)


def rendered_layers(group: Any) -> Iterator[Any]:
    if not group.collection.hide_render:
        yield from () if group.exclude else (group,)
        for child in group.children:
            yield from rendered_layers(child)
