"""An EXR take in the compositor. What F12 renders stays as it was."""

from pathlib import Path
from typing import Any

import bpy

# From 5.0 a scene's compositor is a node group, which ends in a group's output.
_IS_GROUP = bpy.app.version >= (5, 0)
_COLUMN, _ROW = 320, 820  # room for a node


def tree_of(scene: Any) -> Any:
    return scene.compositing_node_group if _IS_GROUP else scene.node_tree


def add_take(scene: Any, frames: list[Path]) -> None:
    """Below the other nodes: its passes, which the viewer shows, and a Cryptomatte node that is ready to pick."""
    tree = _tree_in_use(scene)
    left = min((node.location.x for node in tree.nodes), default=0)
    top = min((node.location.y for node in tree.nodes), default=_ROW) - _ROW
    image = bpy.data.images.load(str(frames[0]))
    image.name = f"meshreel {frames[0].parent.name}"

    take = tree.nodes.new("CompositorNodeImage")
    matte = tree.nodes.new("CompositorNodeCryptomatteV2")
    matte.source = "IMAGE"
    for column, node in enumerate((take, matte)):
        node.image = image
        node.frame_duration = len(frames)
        node.frame_start = int(frames[0].stem)
        node.frame_offset = node.frame_start - 1  # Blender counts a sequence's files from 1
        node.use_auto_refresh = True
        node.location = left + column * _COLUMN, top
    matte.layer_name = "CryptoObject"
    image.source = "SEQUENCE"  # only now, as Blender lists the Cryptomatte layers of a single file alone
    take.name = take.label = image.name
    tree.links.new(take.outputs[0], matte.inputs["Image"])

    if not (viewer := next((node for node in tree.nodes if node.type == "VIEWER"), None)):
        viewer = tree.nodes.new("CompositorNodeViewer")
        viewer.location = left + 2 * _COLUMN, top
    tree.links.new(take.outputs[0], viewer.inputs[0])


def _tree_in_use(scene: Any) -> Any:
    if not _IS_GROUP:
        if scene.node_tree and not scene.use_nodes:
            scene.render.use_compositing = False  # or nodes that were switched off would come back in renders
        scene.use_nodes = True
    elif not scene.compositing_node_group:
        tree = scene.compositing_node_group = bpy.data.node_groups.new("Compositor Nodes", "CompositorNodeTree")
        tree.interface.new_socket("Image", in_out="OUTPUT", socket_type="NodeSocketColor")
        render, output = (tree.nodes.new(kind) for kind in ("CompositorNodeRLayers", "NodeGroupOutput"))
        render.scene, output.location.x = scene, 2 * _COLUMN
        tree.links.new(render.outputs["Image"], output.inputs[0])
    return tree_of(scene)
