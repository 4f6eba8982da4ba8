"""The lamps and the world of a Blender scene, as its renderer sees them."""

import math
from collections.abc import Iterator
from typing import Any

import bpy
import numpy as np
from numpy.typing import NDArray

from .blender_groups import Holders
from .blender_units import blackbody, strength_of
from .recording import Emitter, Json

_KINDS = {"SUN": "sun", "POINT": "point", "SPOT": "point", "AREA": "area"}
# From these versions on, a block always uses its nodes, and asking is deprecated.
_ALWAYS_NODES = {"WORLD": (5, 0), "LIGHT": (5, 1)}
# How far nodes are followed. Links may form a cycle.
_DEEPEST = 12

# A sum of colours, each to be multiplied by the mean of its image, if it has one.
Terms = list[tuple[NDArray[np.float64], Any]]


def lamps_of(graph: Any, lit: set[Any], holders: Holders, world: NDArray[Any]) -> Iterator[tuple[object, Emitter]]:
    """Those that shine in this frame. `lit` are the objects in collections that render."""
    is_cycles = graph.scene.render.engine == "CYCLES"
    for instance in graph.object_instances if bpy.data.lights else ():
        item = instance.object
        if item.type != "LIGHT":
            continue
        owner = instance.parent if instance.is_instance else item
        is_off = item.hide_render or owner.hide_render or (is_cycles and not item.visible_diffuse)
        if is_off or owner.original not in lit or item.data.original.is_missing:
            continue
        values = _values(item.data, instance.matrix_world, graph.scene.unit_settings.scale_length, is_cycles)
        values["matrix"] = world @ np.array(instance.matrix_world)
        traits = {"casts_shadows": item.data.use_shadow, "from_blender": True, "groups": holders.of(owner.original)}
        key = owner.name_full, item.name_full, tuple(instance.persistent_id) if instance.is_instance else ()
        yield key, Emitter(item.name, _KINDS[item.data.type], values, traits)


def ambient_of(graph: Any) -> Iterator[tuple[Any, Emitter]]:
    """The world's light: its plain part, with the key None, and a part for each image, which is its key."""
    world = getattr(graph.view_layer, "world_override", None) or graph.scene.world
    is_cycles = graph.scene.render.engine == "CYCLES"
    if not world or (is_cycles and not getattr(getattr(world, "cycles_visibility", None), "diffuse", True)):
        return
    colours: dict[Any, NDArray[np.float64]] = {}
    for colour, image in _emitted(world.evaluated_get(graph), is_cycles):
        colours[image] = colours.get(image, 0) + colour
    for image, colour in colours.items():
        if colour.any():
            yield image, Emitter("World", "ambient", {"colour": colour, "strength": 1})


def _values(light: Any, matrix: Any, metres: float, is_cycles: bool) -> Json:
    colour = np.array(light.color)
    if getattr(light, "use_temperature", False):
        colour *= light.temperature_color
    watts = light.energy * np.exp2(getattr(light, "exposure", 0))
    if not getattr(light, "normalize", True):
        watts *= light.area(matrix_world=matrix)
    if not is_cycles:
        watts *= light.diffuse_factor
    elif _uses_nodes(light):
        colour *= sum(part for part, _ in _emitted(light, is_cycles))
    values = {"colour": colour, "strength": strength_of(_KINDS[light.type], watts, metres)}
    if light.type == "SUN":
        return values | {"radius": light.angle / 2}
    if light.type == "AREA":
        scale = matrix.to_scale()
        area = abs(scale.x * scale.y) * light.size * (light.size if light.shape in ("SQUARE", "DISK") else light.size_y)
        is_round = light.shape in ("DISK", "ELLIPSE")
        return values | {"radius": metres * math.sqrt(area / (4 if is_round else math.pi))}
    if light.type == "SPOT":
        values |= {"outer": light.spot_size / 2, "inner": light.spot_size / 2 * (1 - light.spot_blend)}
    return values | {"radius": metres * light.shadow_soft_size}


def _uses_nodes(block: Any) -> bool:
    return bool(block.node_tree) and (bpy.app.version >= _ALWAYS_NODES[block.id_type] or block.use_nodes)


def _emitted(block: Any, is_cycles: bool) -> Terms:
    plain = np.array(block.color) if block.id_type == "WORLD" else np.ones(3)
    if not _uses_nodes(block):
        return [(plain, None)]
    output = block.node_tree.get_output_node("CYCLES" if is_cycles else "EEVEE")
    return _shader(output.inputs["Surface"], plain, _DEEPEST) if output else []


def _source(socket: Any) -> Any:
    """The output that feeds an input, past any reroutes, or None."""
    for _ in range(_DEEPEST):
        link = next((link for link in socket.links if not link.is_muted and not link.from_node.mute), None)
        if link is None or link.from_node.type != "REROUTE":
            return link and link.from_socket
        socket = link.from_node.inputs[0]
    return None


def _shader(socket: Any, plain: NDArray[np.float64], depth: int) -> Terms:
    """A shader that is not understood gives the `plain` colour."""
    if not depth or not (source := _source(socket)):
        return []
    node = source.node
    if node.type in ("BACKGROUND", "EMISSION"):
        colour, image = _colour(node.inputs["Color"])
        return [(colour * _number(node.inputs["Strength"]), image)]
    if node.type == "ADD_SHADER":
        shares = [1.0, 1.0]
    elif node.type == "MIX_SHADER":
        factor = min(max(_number(node.inputs[0]), 0), 1)
        shares = [1 - factor, factor]
    else:
        return [(plain, None)] if source.type == "SHADER" else [_colour(socket)]
    parts = zip(shares, node.inputs[-2:], strict=True)
    return [(share * colour, image) for share, part in parts for colour, image in _shader(part, plain, depth - 1)]


def _number(socket: Any) -> float:
    source = _source(socket)
    kind = source and source.node.type
    if kind == "LIGHT_PATH" and source.name.startswith("Is "):
        return float(source.name == "Is Diffuse Ray")  # the rays by which the world lights a matte surface
    if kind == "LIGHT_FALLOFF":
        return float(source.node.inputs["Strength"].default_value)
    return float((source if kind == "VALUE" else socket).default_value)


def _colour(socket: Any) -> tuple[NDArray[np.float64], Any]:
    """Past nodes that only adjust it. One that is not understood leaves the colour that the socket has by itself."""
    for _ in range(_DEEPEST):
        source = _source(socket)
        node = source and source.node
        if image := getattr(node, "image", None):
            return np.ones(3), image.original
        if node and node.type == "BLACKBODY":
            return blackbody(_number(node.inputs[0])), None
        if not node or "Color" not in node.inputs:
            socket = source if node and node.type == "RGB" else socket
            break
        socket = node.inputs["Color"]
    return np.array(getattr(socket, "default_value", (1, 1, 1))[:3]), None
