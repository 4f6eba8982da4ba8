"""A USD mesh or simple shape at one time, with its primvars."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pxr import UsdGeom, UsdShade

from .colours import under_vertex_colours
from .recording import Recording, Surface, named_uv_sets
from .usd_materials import material_of

_ARC = np.linspace(0, np.pi / 2, 9)
_SIDES = 32
_CUBE = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])


def surface_at(prim: Any, code: float, recording: Recording | None) -> Surface:
    """Only its polygons, unless there is a `recording` for its materials' pictures."""
    surface = _polygons(prim, code)
    if recording is None or not len(surface.counts):
        return surface
    subsets = UsdShade.MaterialBindingAPI(prim).GetMaterialBindSubsets()
    slots = np.zeros(len(surface.counts), np.int32)
    for slot, subset in enumerate(subsets, 1):
        polygons = np.array(subset.GetIndicesAttr().Get(code) or [], np.int64)
        slots[polygons[polygons < len(slots)]] = slot
    materials = [material_of(part.GetPrim(), recording) for part in (prim, *subsets)]
    primvars = {each.GetPrimvarName(): each for each in UsdGeom.PrimvarsAPI(prim).FindPrimvarsWithInheritance()}

    def read(name: str, width: int) -> NDArray[Any] | None:
        return _at_corners(primvars[name], code, surface, width) if name in primvars else None

    pairs = [name for name, primvar in primvars.items() if primvar.GetTypeName().cppTypeName.endswith("2f>")]
    own = min(pairs, key=lambda name: name != "st", default="")
    others = {name: read(name, 2) for name in named_uv_sets(materials) if name != own}
    coloured = [each.get("primvar", "displayColor") for each in materials if each.get("uses_vertex_colours")]
    colours = read(coloured[-1], 3) if coloured else None
    # Blender writes its colour attributes, but not the node that reads one.
    painted = [name for name, primvar in primvars.items() if primvar.GetTypeName().role == "Color"]
    if colours is None and (painted := [name for name in painted if name != "displayColor"]):
        colours = read(painted[0], 3)
        materials = under_vertex_colours(materials, colours)
    velocities = prim.GetTypeName() == "Mesh" and prim.GetAttribute("velocities").Get(code)
    return replace(
        surface,
        uvs=read(own, 2),
        uv_sets={name: uvs for name, uvs in others.items() if uvs is not None},
        colours=colours,
        materials=materials,
        polygon_materials=slots,
        velocities=np.array(velocities, np.float32) if velocities else None,
    )


def _polygons(prim: Any, code: float) -> Surface:
    def value(name: str) -> Any:
        return prim.GetAttribute(name).Get(code)

    if prim.GetTypeName() == "Cube":
        return Surface((np.indices((2, 2, 2)).reshape(3, -1).T - 0.5) * value("size"), np.full(6, 4), _CUBE.ravel())
    if prim.GetTypeName() != "Mesh":
        return _turned(prim.GetTypeName(), value("radius"), value("height") or 0, value("axis") or "Z")
    counts, corners = (np.array(value(name) or [], np.int32) for name in ("faceVertexCounts", "faceVertexIndices"))
    positions = np.array(value("points") or [], np.float32).reshape(-1, 3)
    return Surface(positions, counts, corners)


def _at_corners(primvar: Any, code: float, surface: Surface, width: int) -> NDArray[Any] | None:  # [C, width]
    values = np.array(primvar.ComputeFlattened(code), ndmin=2)
    if values.dtype.kind != "f" or values.shape[1] < width:
        return None
    match primvar.GetInterpolation():
        case "faceVarying":
            rows = np.arange(len(surface.corners))
        case "uniform":
            rows = np.repeat(np.arange(len(surface.counts)), surface.counts)
        case "constant":
            rows = np.zeros_like(surface.corners)
        case _:
            rows = surface.corners
    return values[:, :width].take(rows, 0, mode="clip")


def _turned(kind: str, radius: float, height: float, axis: str) -> Surface:
    rims = [(-height / 2, radius), (height / 2, 0 if kind == "Cone" else radius)]
    if kind in ("Cylinder", "Cone"):
        profile = [(-height / 2, 0), *rims, (height / 2, 0)]
    else:
        cap = [(height / 2 + radius * math.sin(angle), radius * math.cos(angle)) for angle in _ARC]
        profile = [(-along, out) for along, out in cap[::-1]] + cap
    (along, out), turn = np.array(profile).T[..., None], np.linspace(0, 2 * np.pi, _SIDES, endpoint=False)
    points = np.stack([out * np.cos(turn), out * np.sin(turn), along + 0 * turn], axis=-1)
    index = np.arange(points[..., 0].size).reshape(-1, _SIDES)
    quads = np.stack([index[:-1], np.roll(index, -1, 1)[:-1], np.roll(index, -1, 1)[1:], index[1:]], axis=-1)
    return Surface(np.roll(points.reshape(-1, 3), "ZXY".index(axis), 1), np.full(quads.size // 4, 4), quads.ravel())
