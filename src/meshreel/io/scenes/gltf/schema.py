"""The JSON types of the parts of glTF that are read. Checked once, so that the readers can rely on them."""

from typing import Any

# A shape is a type, a list that holds its items' shape, or a dictionary of properties, where "*" is any other.
_NUMBER = int | float
_INDICES = {"*": int}
_PLACE = {"bufferView": int, "componentType": _NUMBER}
_MESHOPT = {"mode": str, "filter": str}
_TRANSFORM = {"scale": [_NUMBER], "offset": [_NUMBER], "rotation": _NUMBER}
_LENS = dict.fromkeys(("yfov", "aspectRatio", "xmag", "ymag", "znear", "zfar"), _NUMBER)
_PRIMITIVE = {
    "attributes": _INDICES,
    "indices": int,
    "mode": _NUMBER,
    "targets": [_INDICES],
    "extensions": {"KHR_draco_mesh_compression": {"attributes": _INDICES}},
}
_NODE = {
    **{key: [_NUMBER] for key in ("translation", "rotation", "scale", "matrix", "weights")},
    "children": [int],
    "mesh": int,
    "extensions": {"KHR_node_visibility": {}, "EXT_mesh_gpu_instancing": {"attributes": _INDICES}},
}
_TARGET = {"path": str, "extensions": {"KHR_animation_pointer": {"pointer": str}}}
_TEXTURE = {"extensions": {"KHR_texture_transform": _TRANSFORM}}
_MATERIAL = {
    "pbrMetallicRoughness": {"baseColorFactor": [_NUMBER], "baseColorTexture": _TEXTURE},
    "emissiveFactor": [_NUMBER],
    "emissiveTexture": _TEXTURE,
    "alphaCutoff": _NUMBER,
    "extensions": {
        "KHR_materials_emissive_strength": {"emissiveStrength": _NUMBER},
        "KHR_materials_pbrSpecularGlossiness": {"diffuseFactor": [_NUMBER], "diffuseTexture": _TEXTURE},
    },
}
# Apart from the rest, since a damaged light is only left out.
LIGHT = {
    "type": str,
    "color": [_NUMBER],
    "intensity": _NUMBER,
    "spot": {"innerConeAngle": _NUMBER, "outerConeAngle": _NUMBER},
}
_GLTF = {
    "accessors": [_PLACE | {"count": _NUMBER, "type": str, "sparse": {"indices": _PLACE, "values": _PLACE}}],
    "animations": [{"channels": [{"sampler": int, "target": _TARGET}], "samplers": [{"input": int, "output": int}]}],
    "asset": {},
    "buffers": [{"uri": str, "byteLength": _NUMBER}],
    "bufferViews": [{"extensions": {"EXT_meshopt_compression": _MESHOPT, "KHR_meshopt_compression": _MESHOPT}}],
    "cameras": [{"type": str, "perspective": _LENS, "orthographic": _LENS}],
    "extensionsRequired": [str],
    "images": [{"uri": str}],
    "materials": [_MATERIAL],
    "meshes": [{"primitives": [_PRIMITIVE], "weights": [_NUMBER]}],
    "nodes": [_NODE],
    "samplers": [{"wrapS": _NUMBER, "wrapT": _NUMBER}],
    "scenes": [{"nodes": [int]}],
    "skins": [{"joints": [int]}],
    "textures": [{"extensions": {"*": {"source": int}}, "source": int}],
}


def check_types(value: Any, shape: Any = _GLTF, place: str = "") -> None:
    """Also removes the properties that are null, as some exporters write those that they leave out."""
    kind = type(shape) if isinstance(shape, dict | list) else shape
    if not isinstance(value, kind):
        raise ValueError(f"{place or 'its JSON'} cannot be {value!r:.40}")
    if isinstance(value, list):
        for index, item in enumerate(value):
            check_types(item, shape[0], f"{place}/{index}")
    elif isinstance(value, dict):
        for key, item in list(value.items()):
            if item is None:
                del value[key]
            elif key in shape or "*" in shape:
                check_types(item, shape.get(key, shape.get("*")), f"{place}/{key}")
