"""Follows a Blender material's nodes, as far as they are a constant, a picture or a function of one of its channels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from mathutils import Euler, Matrix
from numpy.typing import NDArray

from .colours import LEVELS, decode_srgb
from .recording import Json

_WRAPS = {"REPEAT": "repeat", "EXTEND": "clamp", "MIRROR": "mirror", "CLIP": "clip"}
_LUMINANCE = (0.2126, 0.7152, 0.0722)
_MATH: dict[str, Callable[..., Any]] = {
    "ADD": np.add,
    "SUBTRACT": np.subtract,
    "MULTIPLY": np.multiply,
    "DIVIDE": np.divide,
    "POWER": np.power,
    "MINIMUM": np.minimum,
    "MAXIMUM": np.maximum,
    "LESS_THAN": np.less,
    "GREATER_THAN": np.greater,
    "ROUND": lambda value, _: np.floor(value + 0.5),
}


class UntraceableError(Exception):
    """Only Blender can tell what these nodes give."""


class Source(NamedTuple):
    """What feeds an input. `node` is None where `socket` holds a plain value."""

    node: Any
    socket: Any
    groups: tuple[Any, ...] = ()  # the group nodes that it lies in, outermost first

    def input(self, key: int | str) -> "Source":
        return source_of(self.node.inputs[key], self.groups)

    @property
    def kind(self) -> str:
        return self.node.type if self.node else ""

    @property
    def constant(self) -> NDArray[np.float64]:
        if self.kind not in ("", "RGB", "VALUE"):
            raise UntraceableError
        return np.array(self.socket.default_value, np.float64)


@dataclass(frozen=True, eq=False)
class Scalar:
    """One number, or one for each of the `LEVELS` of a picture's channel."""

    values: NDArray[Any]
    picture: Source | None = None
    channel: str = ""


def source_of(socket: Any, groups: tuple[Any, ...] = ()) -> Source:
    """Through reroutes, muted nodes, and the walls of groups."""
    link = next((link for link in socket.links if link.is_valid and not link.is_muted), None)
    if link is None:
        return Source(None, socket, groups)
    node, output = link.from_node, link.from_socket
    if node.mute:
        passed = [inner.from_socket for inner in node.internal_links if inner.to_socket == output]
        return source_of(passed[0], groups) if passed else Source(None, socket, groups)
    if node.type == "REROUTE":
        return source_of(node.inputs[0], groups)
    if node.type == "GROUP_INPUT" and groups:
        return source_of(_twin(output, groups[-1].inputs), groups[:-1])
    if node.type == "GROUP" and node.node_tree:
        for inner in node.node_tree.nodes:
            if inner.type == "GROUP_OUTPUT" and inner.is_active_output:
                return source_of(_twin(output, inner.inputs), (*groups, node))
    return Source(node, output, groups)


def _twin(socket: Any, sockets: Any) -> Any:
    return next(each for each in sockets if each.identifier == socket.identifier)


def surface_shader(material: Any) -> Source | None:
    output = material.node_tree and material.node_tree.get_output_node("CYCLES")
    output = output or (material.node_tree and material.node_tree.get_output_node("EEVEE"))
    return source_of(output.inputs["Surface"]) if output else None


def opacity_of(shader: Source) -> Scalar:
    """As the camera sees it."""
    match shader.kind:
        case "BSDF_TRANSPARENT":
            return Scalar(np.zeros(()))
        case "BSDF_PRINCIPLED":
            return scalar_of(shader.input("Alpha"))
        case "ADD_SHADER":
            return _combined(np.maximum, opacity_of(shader.input(0)), opacity_of(shader.input(1)))
        case "MIX_SHADER":
            first, second = opacity_of(shader.input(1)), opacity_of(shader.input(2))
            if _channel_of(first) == _channel_of(second) and np.array_equal(first.values, second.values):
                return first
            return _combined(_mix, scalar_of(shader.input(0)), first, second)
    return Scalar(np.ones(()))


def scalar_of(source: Source) -> Scalar:
    node = source.node
    match source.kind:
        case "TEX_IMAGE" if node.image and source.socket.name == "Alpha":
            return Scalar(np.ones(())) if node.image.alpha_mode == "NONE" else Scalar(LEVELS, source, "alpha")
        case "TEX_IMAGE" if node.image:
            return Scalar(LEVELS if node.image.colorspace_settings.is_data else decode_srgb(LEVELS), source, "grey")
        case "SEPARATE_COLOR" if node.mode == "RGB" and source.input(0).kind == "TEX_IMAGE":
            whole = scalar_of(source.input(0))
            return Scalar(whole.values, whole.picture, source.socket.name.lower()) if whole.channel == "grey" else whole
        case "VERTEX_COLOR" if source.socket.name == "Alpha":  # it fades, and glTF's importer multiplies by it
            return Scalar(np.ones(()))
        case "RGBTOBW":
            return scalar_of(source.input(0))
        case "LIGHT_PATH":
            return Scalar(np.array(float(source.socket.name == "Is Camera Ray")))
        case "INVERT":
            return _combined(lambda share, value: _mix(share, value, 1 - value), *_scalars(source, 2))
        case "MATH" if node.operation in _MATH:
            result = _combined(_MATH[node.operation], *_scalars(source, 2))
            return _combined(lambda value: value.clip(0, 1), result) if node.use_clamp else result
        case "VALTORGB":
            weights = (0, 0, 0, 1) if source.socket.name == "Alpha" else (*_LUMINANCE, 0)
            ramp = np.vectorize(lambda place: np.dot(node.color_ramp.evaluate(place), weights))
            return _combined(ramp, *_scalars(source, 1))
    value = source.constant
    return Scalar(np.array(value[:3] @ _LUMINANCE) if value.ndim else value)


def _scalars(source: Source, count: int) -> list[Scalar]:
    return [scalar_of(source.input(index)) for index in range(count)]


def _mix(share: Any, first: Any, second: Any) -> Any:
    return first + share.clip(0, 1) * (second - first)


def _channel_of(scalar: Scalar) -> object:
    return scalar.picture and (scalar.picture.node, scalar.picture.groups, scalar.channel)


def _combined(function: Callable[..., Any], *arguments: Scalar) -> Scalar:
    pictured = [each for each in arguments if each.picture]
    if len(set(map(_channel_of, pictured))) > 1:
        raise UntraceableError
    with np.errstate(all="ignore"):
        values = np.array(function(*(each.values for each in arguments)), np.float64)
    return Scalar(values, pictured[0].picture, pictured[0].channel) if pictured else Scalar(values)


def placement_of(picture: Source) -> Json:
    """A texture's JSON, but for its file."""
    node, image = picture.node, picture.node.image
    if node.projection != "FLAT" or image.source == "TILED":
        raise UntraceableError
    transform = np.eye(4)
    source = picture.input("Vector")
    while source.kind == "MAPPING":
        transform = transform @ _mapping(source)
        source = source.input("Vector")
    return {
        "uv_set": _uv_set(source),
        "transform": transform[:2, [0, 1, 3]].tolist(),
        "wrap": [_WRAPS[node.extension]] * 2,
        "is_nearest": node.interpolation == "Closest",
    }


def _mapping(source: Source) -> NDArray[np.float64]:  # [4, 4]
    kind = source.node.vector_type
    if kind == "NORMAL":
        raise UntraceableError
    location = None if kind == "VECTOR" else _vector(source.input(1))
    matrix = Matrix.LocRotScale(location, Euler(_vector(source.input(2))), _vector(source.input(3)))
    return np.array(matrix.inverted_safe() if kind == "TEXTURE" else matrix)


def _vector(source: Source) -> list[float]:
    return np.resize(source.constant, 3).tolist()


def _uv_set(source: Source) -> str:
    """Its name, which is empty for the one that renders use by default."""
    if source.kind == "UVMAP":
        return source.node.uv_map
    if source.kind == "ATTRIBUTE":
        return source.node.attribute_name
    if source.kind and (source.kind, source.socket.name) != ("TEX_COORD", "UV"):
        raise UntraceableError
    return ""
