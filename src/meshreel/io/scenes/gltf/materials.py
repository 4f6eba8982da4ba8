"""glTF's materials: base colour, emission and opacity."""

from collections.abc import Sequence

import numpy as np

from meshreel.io.scenes.gltf.document import Document, Json
from meshreel.io.scenes.recorders.colours import LEVELS, curve_bytes, uv_transform
from meshreel.scene.materials import ImageFile, Material, Opacity, Texture, TextureMapping, Wrap

_WRAPS: dict[int, Wrap] = {33071: "clamp", 33648: "mirror"}
_NEAREST = 9728


def read_material(document: Document, index: int | None) -> Material:
    if index is None:
        return Material("", uses_vertex_colours=True)
    material = document.item("materials", index)
    extensions = material.get("extensions", {})
    base = material.get("pbrMetallicRoughness", {})
    if older := extensions.get("KHR_materials_pbrSpecularGlossiness"):
        base = {key.replace("diffuse", "baseColor"): value for key, value in older.items()}
    colour = _factor(base.get("baseColorFactor", Material.colour), 4)
    texture = _texture(document, base.get("baseColorTexture"))
    strength = extensions.get("KHR_materials_emissive_strength", {}).get("emissiveStrength", 1)
    return Material(
        name=str(material.get("name", f"Material {index}")),
        colour=colour,
        texture=texture,
        uses_vertex_colours=True,
        emission=tuple(strength * part for part in _factor(material.get("emissiveFactor", Material.emission), 3)),
        emission_texture=_texture(document, material.get("emissiveTexture")),
        opacity=_opacity(material, texture, colour[3]) if texture else None,
    )


def _factor(values: Sequence[float], count: int) -> tuple[float, ...]:
    """Colours play no part in the shape, so a short or broken one is made good."""
    return tuple(np.nan_to_num([*values, *[1.0] * count][:count]).tolist())


def _opacity(material: Json, texture: Texture, factor: float) -> Opacity | None:
    match material.get("alphaMode"):
        case "MASK":
            return Opacity(texture, "alpha", curve_bytes(factor * LEVELS), material.get("alphaCutoff", 0.5))
        case "BLEND":
            return Opacity(texture, "alpha")
    return None


def _texture(document: Document, reference: Json | None) -> Texture | None:
    if not reference:
        return None
    texture = document.item("textures", reference["index"])
    sampler = document.item("samplers", texture["sampler"]) if "sampler" in texture else {}
    transform = reference.get("extensions", {}).get("KHR_texture_transform", {})
    mapping = TextureMapping(
        uv_set=f"TEXCOORD_{transform.get('texCoord', reference.get('texCoord', 0))}",
        transform=_transform(transform),
        wrap=(_WRAPS.get(sampler.get("wrapS", 0), "repeat"), _WRAPS.get(sampler.get("wrapT", 0), "repeat")),
    )
    sources = (each["source"] for each in (texture, *texture.get("extensions", {}).values()) if "source" in each)
    return Texture(ImageFile(document.image, next(sources, None)), mapping, sampler.get("magFilter") == _NEAREST)


def _transform(transform: Json) -> tuple[float, ...]:
    matrix = uv_transform(transform.get("offset", (0, 0)), -transform.get("rotation", 0), transform.get("scale", 1))
    return tuple(np.nan_to_num(matrix[:2]).ravel().tolist())
