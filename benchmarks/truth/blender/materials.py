"""Procedural materials. Patterns are in a mesh's rest space, in metres, so they stick to it as it bends."""

from typing import Any, Literal

import bpy

type Colour = tuple[float, float, float]  # linear
type Pattern = Literal["checks", "stripes", "spots", "mottle", "cells", "flagstones", "bricks", "tiles", "planks"]


def add_node(tree: Any, kind: str, inputs: dict[str | int, Any] | None = None, **properties: Any) -> Any:
    """An input is a value, or another node's output."""
    node = tree.nodes.new(f"ShaderNode{kind}")
    for name, value in properties.items():
        setattr(node, name, value)
    for socket, value in (inputs or {}).items():
        if isinstance(value, bpy.types.NodeSocket):
            tree.links.new(value, node.inputs[socket])
        else:
            node.inputs[socket].default_value = value
    return node


def ramp(tree: Any, factor: Any, stops: dict[float, Colour]) -> Any:
    node = add_node(tree, "ValToRGB", {0: factor})
    for element, (position, colour) in zip(node.color_ramp.elements, stops.items(), strict=True):
        element.position = position
        element.color = (*colour, 1)
    return node.outputs[0]


def paint(
    first: Colour,
    second: Colour | None = None,
    pattern: Pattern = "mottle",
    size: float = 0.2,
    *,
    roughness: float = 0.35,
    metallic: float = 0.0,
) -> Any:
    material = bpy.data.materials.new(pattern)
    tree = material.node_tree
    shader = tree.nodes["Principled BSDF"]
    shader.inputs["Roughness"].default_value = roughness
    shader.inputs["Metallic"].default_value = metallic
    tree.links.new(_pattern(tree, pattern, size, first, second or first), shader.inputs["Base Color"])
    return material


def replace_shaders(kind: str, inputs: dict[str | int, Any]) -> None:
    """Give every material another shader, with the same colours unless `inputs` has its own."""
    for material in bpy.data.materials:
        tree = material.node_tree
        colour = tree.nodes["Principled BSDF"].inputs["Base Color"].links[0].from_socket
        shader = add_node(tree, kind, {"Color": colour, **inputs})
        tree.links.new(shader.outputs[0], tree.nodes["Material Output"].inputs[0])
        material.cycles.emission_sampling = "NONE"


def _pattern(tree: Any, pattern: Pattern, size: float, first: Colour, second: Colour) -> Any:
    rest = add_node(tree, "TexCoord").outputs["Generated"]
    # The offset keeps flat faces off the borders of cells.
    point = add_node(tree, "Mapping", {0: rest, "Scale": (1 / size,) * 3, "Location": (0.13, 0.17, 0.19)}).outputs[0]
    inputs: dict[str | int, Any] = {"Vector": point, "Scale": 1.0}
    match pattern:
        case "checks":
            return ramp(tree, add_node(tree, "TexChecker", inputs).outputs[1], {0: first, 1: second})
        case "stripes":
            wave = add_node(tree, "TexWave", inputs | {"Scale": 0.314, "Detail": 0}, bands_direction="Z")
            return ramp(tree, wave.outputs[1], {0.4: first, 0.6: second})
        case "spots":
            return ramp(tree, add_node(tree, "TexVoronoi", inputs).outputs[0], {0.38: second, 0.44: first})
        case "cells" | "flagstones":
            axes = "3D" if pattern == "cells" else "2D"
            cell = add_node(tree, "TexVoronoi", inputs, voronoi_dimensions=axes).outputs["Color"]
            edge = add_node(tree, "TexVoronoi", inputs, voronoi_dimensions=axes, feature="DISTANCE_TO_EDGE").outputs[0]
            colours = ramp(tree, cell, {0.15: first, 0.85: second})
            joints = ramp(tree, edge, {0.01: (0.4, 0.42, 0.3), 0.05: (1, 1, 1)})
            return add_node(tree, "MixRGB", {0: 1, 1: colours, 2: joints}, blend_type="MULTIPLY").outputs[0]
        case "mottle":
            noise = add_node(tree, "TexNoise", inputs | {"Detail": 2})
            return ramp(tree, noise.outputs[0], {0.35: first, 0.65: second})
    if pattern == "bricks":
        inputs["Vector"] = add_node(tree, "Mapping", {0: point, "Rotation": (1.5708, 0, 0)}).outputs[0]
    inputs |= {
        "Color1": (*first, 1),
        "Color2": (*second, 1),
        "Mortar": (*(0.45 * channel for channel in first), 1),
        "Mortar Size": 0.035,
        "Mortar Smooth": 0.6,
        "Brick Width": {"bricks": 2.2, "tiles": 1, "planks": 7}[pattern],
        "Row Height": 1,
    }
    return add_node(tree, "TexBrick", inputs).outputs[0]
