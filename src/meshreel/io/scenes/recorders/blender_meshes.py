"""An evaluated Blender mesh as arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .blender_materials import material_of
from .recording import Recording, Surface, named_uv_sets

# For each type of attribute: what its items call their value, and that value's width.
_VALUES = {
    "FLOAT2": ("vector", 2),
    "FLOAT_VECTOR": ("vector", 3),
    "FLOAT_COLOR": ("color", 4),
    "BYTE_COLOR": ("color", 4),
}


def surface_of(item: Any, recording: Recording | None) -> Surface:
    """Only its polygons, unless there is a `recording` for its materials' pictures."""
    mesh = item.data
    positions = read_values(mesh.attributes["position"].data, "vector", np.float32, 3)
    counts = read_values(mesh.polygons, "loop_total", np.int32)
    corners = read_values(mesh.loops, "vertex_index", np.int32)
    if recording is None:
        return Surface(positions, counts, corners)

    def at_corners(name: str, width: int) -> NDArray[Any] | None:
        values = _attribute(mesh, name, "CORNER", width)
        if values is None and (values := _attribute(mesh, name, "POINT", width)) is not None:
            return values[corners]
        return values

    materials = [material_of(material, recording) for material in [s.material for s in item.material_slots] or [None]]
    own = next((layer.name for layer in mesh.uv_layers if layer.active_render), next(iter(mesh.uv_layers.keys()), ""))
    others = {name: at_corners(name, 2) for name in named_uv_sets(materials) if name != own}
    coloured = [each.get("primvar") for each in materials if each.get("uses_vertex_colours")]
    default = mesh.attributes.default_color_name or next(iter(mesh.color_attributes.keys()), "")
    return Surface(
        positions=positions,
        counts=counts,
        corners=corners,
        uvs=at_corners(own, 2),
        materials=materials,
        polygon_materials=read_values(mesh.polygons, "material_index", np.int32),
        uv_sets={name: uvs for name, uvs in others.items() if uvs is not None},
        colours=at_corners(next(filter(None, coloured), default), 3) if coloured else None,
        velocities=_attribute(mesh, "velocity", "POINT", 3),
    )


def _attribute(mesh: Any, name: str, domain: str, width: int) -> NDArray[np.float32] | None:  # [N, width]
    attribute = mesh.attributes.get(name)
    if not attribute or attribute.domain != domain or attribute.data_type not in _VALUES:
        return None
    key, stored = _VALUES[attribute.data_type]
    return read_values(attribute.data, key, np.float32, stored)[:, :width] if stored >= width else None


def read_values(items: Any, name: str, dtype: type, width: int = 1) -> NDArray[Any]:
    values: NDArray[Any] = np.empty(len(items) * width, dtype)
    items.foreach_get(name, values)
    return values.reshape(-1, width) if width > 1 else values
