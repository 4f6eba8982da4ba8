"""Copies of Blender materials that glow with their base colour, or with their opacity, for Cycles to bake."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from .blender_nodes import Source, UntraceableError, placement_of, surface_shader

_JOINS = {"MIX_SHADER", "ADD_SHADER", "GROUP", "GROUP_INPUT", "REROUTE"}
# Nodes whose values depend on the viewer, and those that depend on the mesh or on its place.
_VIEWED = {"FRESNEL", "LAYER_WEIGHT", "CAMERA", "SHADERTORGB"}
_SPATIAL = {"NEW_GEOMETRY", "ATTRIBUTE", "VERTEX_COLOR", "OBJECT_INFO", "PARTICLE_INFO", "AMBIENT_OCCLUSION"}
_SPATIAL |= {"WIREFRAME", "BEVEL", "TANGENT", "NORMAL_MAP", "BUMP", "VECT_TRANSFORM", "UVMAP", "TEX_COORD"}


@dataclass
class Inputs:
    """All that a material's emission depends on."""

    pictures: list[Any] = field(default_factory=list)  # image nodes
    placements: set[str] = field(default_factory=set)  # the JSON of those that lie plainly on UVs
    kinds: set[str] = field(default_factory=set)  # of all other nodes, with UV for the default UVs

    @property
    def has_shapes(self) -> bool:
        """As a cut-out has, and neither glass nor a fade."""
        patterns = {kind for kind in self.kinds if kind.startswith("TEX_")} - {"TEX_COORD"}
        return bool(self.pictures or patterns) and self.kinds.isdisjoint(_VIEWED)

    @property
    def depends_on_mesh(self) -> bool:
        return not self.kinds.isdisjoint(_SPATIAL)


def glowing(material: Any, quantity: str) -> Any:
    """`quantity` is "colour" or "opacity"."""
    copy = material.copy()
    _rewire(copy.node_tree, quantity)
    return copy


def inputs_of(material: Any) -> Inputs:
    inputs = Inputs()
    shader = surface_shader(material)
    pending = [shader] if shader else []
    seen = set()
    for source in pending:
        if source.node and source not in seen:
            seen.add(source)
            pending += _note(source, inputs)
    return inputs


def _note(source: Source, inputs: Inputs) -> Iterator[Source]:
    """Yields what feeds it."""
    node, kind = source.node, source.kind
    if kind == "TEX_IMAGE" and node.image:
        inputs.pictures.append(node)
        try:
            inputs.placements.add(json.dumps(placement_of(source)))
        except UntraceableError:
            inputs.kinds.add("TEX_COORD")
        else:
            return
    elif (kind, source.socket.name) == ("TEX_COORD", "UV") or (kind == "UVMAP" and not node.uv_map):
        inputs.kinds.add("UV")
    elif kind.startswith("TEX_") and "Vector" in node.inputs and not source.input("Vector").node:
        inputs.kinds |= {kind, "TEX_COORD"}  # a pattern then lies on Generated coordinates
    else:
        inputs.kinds.add(kind)
    yield from (source.input(index) for index, socket in enumerate(node.inputs) if socket.is_linked)


def _rewire(tree: Any, quantity: str) -> None:
    for node in list(tree.nodes):
        if node.type == "GROUP" and node.node_tree:
            node.node_tree = node.node_tree.copy()
            _rewire(node.node_tree, quantity)
        elif node.type == "TEX_IMAGE" and node.image and node.image.alpha_mode == "STRAIGHT":
            node.image.alpha_mode = "CHANNEL_PACKED"  # or Cycles would darken the colour where alpha is low
        elif node.type == "MIX_SHADER" and quantity == "colour":
            _drop_transparency(tree, node)
    wires = [(link.from_socket, link.to_socket) for link in tree.links if link.is_valid and not link.is_muted]
    for output, socket in wires:
        node = output.node
        if node.mute or node.type in _JOINS or socket.type != "SHADER":
            continue
        if quantity == "opacity":
            opacity = node.inputs["Alpha"] if node.type == "BSDF_PRINCIPLED" else float(node.type != "BSDF_TRANSPARENT")
            tree.links.new(_emission(tree, None, opacity), socket)
        elif output.type == "SHADER" and node.type != "EMISSION":
            tree.links.new(_base_colour(tree, node), socket)


def _drop_transparency(tree: Any, mix: Any) -> None:
    for clear, share in ((1, 1.0), (2, 0.0)):
        if any(link.from_node.type == "BSDF_TRANSPARENT" for link in mix.inputs[clear].links):
            for link in mix.inputs[0].links:
                tree.links.remove(link)
            mix.inputs[0].default_value = share


def _base_colour(tree: Any, shader: Any) -> Any:
    inputs = shader.inputs
    colour = inputs.get("Base Color") or inputs.get("Color")
    base = _emission(tree, colour, float(colour is not None and shader.type != "BSDF_TRANSPARENT"))
    if shader.type != "BSDF_PRINCIPLED":
        return base
    both = tree.nodes.new("ShaderNodeAddShader")
    tree.links.new(base, both.inputs[0])
    tree.links.new(_emission(tree, inputs["Emission Color"], inputs["Emission Strength"]), both.inputs[1])
    return both.outputs[0]


def _emission(tree: Any, colour: Any, strength: Any) -> Any:
    """Each is an input to repeat. The colour may be None for white, and the strength a number."""
    node = tree.nodes.new("ShaderNodeEmission")
    for socket, source in ((node.inputs["Color"], colour or (1, 1, 1, 1)), (node.inputs["Strength"], strength)):
        socket.default_value = getattr(source, "default_value", source)
        for link in getattr(source, "links", ()):
            if not link.is_muted:
                tree.links.new(link.from_socket, socket)
    return node.outputs[0]
