"""USD and USDZ, through OpenUSD: every frame of the stage as it would be rendered."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pxr import Usd, UsdGeom, UsdShade, UsdSkel

from .recording import Z_UP, Recording, Surface, lens_of
from .usd_lights import UsdLights
from .usd_materials import material_of
from .usd_stage import frame_rate, lineage, named_files, open_stage, time_range, walk
from .usd_subdivision import Subdivisions

_ARC = np.linspace(0, np.pi / 2, 9)
_SIDES = 32
_CUBE = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])
_SHAPES = ("Mesh", "Cube", "Sphere", "Cylinder", "Cone", "Capsule")


def record(source: str, recording: Recording) -> None:
    stage = open_stage(source)
    recording.files(named_files(stage))
    metres, fps = UsdGeom.GetStageMetersPerUnit(stage), frame_rate(stage)
    world = np.diag([metres] * 3 + [1]) @ (Z_UP if UsdGeom.GetStageUpAxis(stage) == "Z" else np.eye(4))
    codes = stage.GetTimeCodesPerSecond() / fps
    first, last = (code / codes for code in time_range(stage))
    frames = recording.frames(first, last)
    _check_size(stage.GetPseudoRoot(), recording)
    _bake_skinning(stage)
    prims = list(_rendered(stage.GetPseudoRoot()))
    subdivisions = Subdivisions()
    lights = UsdLights(stage, world, recording)
    nodes: dict[object, int] = {}
    shown: dict[int, float] = {}
    for frame in frames:
        code, time = round(frame * codes, 6), (frame - first) / fps
        transforms, surfaces = UsdGeom.XformCache(code), {}
        for key, prim, matrix, visible in _placed(prims, transforms):
            is_new = key not in nodes
            if is_new:
                nodes[key] = recording.node(prim.GetName())
            node = nodes[key]
            recording.key(node, "matrix", time, world @ matrix)
            if prim.IsA(UsdGeom.Camera):
                lens = _lens(UsdGeom.Camera(prim).GetCamera(code), metres)
                if is_new:
                    recording.camera(prim.GetName(), node, lens)
                for name, value in lens.items():
                    recording.key(node, name, time, value)
                continue
            if visible and (
                node not in shown or any(a.ValueMightBeTimeVarying() for a in prim.GetAuthoredAttributes())
            ):
                if prim not in surfaces:
                    surfaces[prim] = _surface(prim, code, None if node in shown else recording)
                    surfaces[prim] = subdivisions.apply(prim, surfaces[prim], code)
                visible = len(surfaces[prim].counts) > 0
                if visible:
                    groups = [] if node in shown else _groups(key)
                    recording.deform(prim.GetName(), node, surfaces[prim], time, f"{frame:g}", groups=groups)
            if visible:
                if time and node not in shown:
                    recording.key(node, "visible", 0, False)
                shown[node] = time
        for node, latest in shown.items():
            recording.key(node, "visible", time, latest == time)
        recording.shine(time, dict(lights.shining(transforms)))
    recording.end_clip("Timeline", (last - first) / fps)
    recording.save(fps, timeline=True)


def _bake_skinning(stage: Any) -> None:
    """Into the session layer, which is never saved. Without the stage's rate it would retime the clip."""
    stage.GetSessionLayer().timeCodesPerSecond = stage.GetTimeCodesPerSecond()
    stage.SetEditTarget(stage.GetSessionLayer())
    while instances := [
        prim
        for prim in stage.Traverse()
        if prim.IsInstance() and any(p.IsA(UsdSkel.Skeleton) for p in Usd.PrimRange(prim.GetPrototype()))
    ]:
        for prim in instances:
            prim.SetInstanceable(False)
    if any(prim.IsA(UsdSkel.Root) for prim in stage.Traverse()):
        UsdSkel.BakeSkinning(stage.Traverse())


def _rendered(root: Any) -> Iterator[Any]:
    for prim, prims in walk(root):
        if prim.GetTypeName() in (*_SHAPES, "Camera", "PointInstancer"):
            if prim.IsA(UsdGeom.PointInstancer):
                prims.PruneChildren()  # its prototypes show only as instances
            yield prim


def _check_size(root: Any, recording: Recording) -> int:
    """The count of shapes and instances. It is far quicker than placing them, so a forest is refused at once."""
    total = 0
    for prim in _rendered(root):
        if instancer := UsdGeom.PointInstancer(prim):
            sizes = np.array([_check_size(each, recording) for each in _prototypes(instancer)], np.int64)
            kinds = instancer.GetProtoIndicesAttr()
            codes = kinds.GetTimeSamples() or [Usd.TimeCode.Default()]
            total += max(int(sizes[np.array(kinds.Get(code) or [], np.int64)].sum()) for code in codes)
        else:
            total += 1
        recording.check_nodes(total)
    return total


def _prototypes(instancer: Any) -> list[Any]:
    return [instancer.GetPrim().GetStage().GetPrimAtPath(path) for path in instancer.GetPrototypesRel().GetTargets()]


def _groups(key: Any) -> list[str]:
    """The names of the prims above a shape, and above its instancers."""
    if isinstance(key, tuple):
        return list(dict.fromkeys([*_groups(key[2]), key[0].GetName(), *_groups(key[0])]))
    return [prim.GetName() for prim in lineage(key.GetParent())]


def _placed(prims: list[Any], transforms: Any) -> Iterator[tuple[object, Any, NDArray[np.float64], bool]]:
    """For each shape, camera and instance: a key that lasts, its prim, its place, and whether it is shown."""
    code = transforms.GetTime()
    for prim in prims:
        matrix = np.array(transforms.GetLocalToWorldTransform(prim)).T
        visible = UsdGeom.Imageable(prim).ComputeVisibility(code) != "invisible"
        if not (instancer := UsdGeom.PointInstancer(prim)):
            yield prim, prim, matrix, visible
            continue
        roots = _prototypes(instancer)
        parts = [list(_placed(list(_rendered(root)), transforms)) for root in roots]
        bases = [np.linalg.inv(np.array(transforms.GetLocalToWorldTransform(root)).T) for root in roots]
        places = instancer.ComputeInstanceTransformsAtTime(
            code, code, instancer.IncludeProtoXform, instancer.IgnoreMask
        )
        mask = instancer.ComputeMaskAtTime(code)
        for index, (kind, place) in enumerate(
            zip(instancer.GetProtoIndicesAttr().Get(code) or (), places, strict=True)
        ):
            for key, part, local, _ in parts[kind]:
                placement = matrix @ np.array(place).T @ bases[kind] @ local
                yield (prim, index, key), part, placement, visible and (not mask or mask[index])


def _lens(camera: Any, metres: float) -> dict[str, float]:
    projection = np.array(camera.frustum.ComputeProjectionMatrix()).T
    if projection[3, 3]:
        projection[:, :2] /= metres
    return lens_of(projection, camera.clippingRange.min * metres, camera.clippingRange.max * metres)


def _surface(prim: Any, code: float, recording: Recording | None) -> Surface:
    """With UVs and materials if there is a `recording` for their images."""

    def value(name: str) -> Any:
        return prim.GetAttribute(name).Get(code)

    if prim.GetTypeName() == "Cube":
        return Surface((np.indices((2, 2, 2)).reshape(3, -1).T - 0.5) * value("size"), np.full(6, 4), _CUBE.ravel())
    if prim.GetTypeName() != "Mesh":
        return _turned(prim.GetTypeName(), value("radius"), value("height") or 0, value("axis") or "Z")
    counts, corners = (np.array(value(name) or [], np.int32) for name in ("faceVertexCounts", "faceVertexIndices"))
    positions = np.array(value("points") or [], np.float32).reshape(-1, 3)
    if recording is None:
        return Surface(positions, counts, corners)
    sets = [p for p in UsdGeom.PrimvarsAPI(prim).GetPrimvarsWithValues() if p.GetTypeName().cppTypeName.endswith("2f>")]
    uvs = None
    for primvar in sorted(sets, key=lambda primvar: primvar.GetPrimvarName() != "st")[:1]:
        values = np.array(primvar.ComputeFlattened(code))
        uvs = values if primvar.GetInterpolation() == "faceVarying" else values[np.minimum(corners, len(values) - 1)]
    subsets, slots = UsdShade.MaterialBindingAPI(prim).GetMaterialBindSubsets(), np.zeros(len(counts), np.int32)
    for slot, subset in enumerate(subsets, 1):
        slots[np.array(subset.GetIndicesAttr().Get(code) or [], np.int64)] = slot
    materials = [material_of(part.GetPrim(), recording) for part in (prim, *subsets)]
    return Surface(positions, counts, corners, uvs, materials, slots)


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
