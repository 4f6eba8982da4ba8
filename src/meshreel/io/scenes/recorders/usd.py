"""USD and USDZ, through OpenUSD: every frame of the stage as it would be rendered."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pxr import Usd, UsdGeom, UsdSkel

from .recording import Z_UP, Json, Recording, Surface, lens_of
from .usd_lights import UsdLights
from .usd_materials import role_of
from .usd_meshes import surface_at
from .usd_stage import frame_rate, lineage, named_files, open_stage, time_range, walk
from .usd_subdivision import Subdivisions

# In metres. No camera's is wider.
_WIDEST_FILM = 0.3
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
    is_still: dict[int, bool] = {}  # for each node whose mesh has been read: whether once is enough
    for frame in frames:
        code = round(frame * codes, 6)
        time = (frame - first) / fps
        transforms = UsdGeom.XformCache(code)
        surface_of = cache(partial(_subdivided, subdivisions, code))  # instances share theirs
        shown = set()
        for key, prim, matrix, visible in _placed(prims, transforms):
            is_new = key not in nodes
            if is_new:
                nodes[key] = recording.node(prim.GetName())
            node = nodes[key]
            recording.key(node, "matrix", time, world @ matrix)
            if prim.IsA(UsdGeom.Camera):
                lens = _lens(UsdGeom.Camera(prim), code, metres, codes)
                if is_new:
                    recording.camera(prim.GetName(), node, lens)
                for name, value in lens.items():
                    recording.key(node, name, time, value)
            elif visible and is_still.get(node):
                shown.add(node)
            elif visible and (surface := surface_of(prim, None if node in is_still else recording)).triangles:
                traits = {} if node in is_still else {"groups": _groups(key), **_role(key)}
                recording.deform(prim.GetName(), node, surface, time, partial(surface_of, prim, recording), **traits)
                if node not in is_still:
                    is_still[node] = not any(each.ValueMightBeTimeVarying() for each in prim.GetAuthoredAttributes())
                shown.add(node)
        recording.show(time, shown)
        recording.shine(time, dict(lights.shining(transforms)))
    recording.end_clip("Timeline", (last - first) / fps, first)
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


def _role(key: Any) -> Json:
    """An instance has its prototype's, or else its instancer's."""
    return _role(key[2]) or role_of(key[0]) if isinstance(key, tuple) else role_of(key)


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


def _lens(schema: Any, code: float, metres: float, codes_per_frame: float) -> dict[str, float]:
    camera = schema.GetCamera(code)
    projection = np.array(camera.frustum.ComputeProjectionMatrix()).T
    if projection[3, 3]:
        projection[:, :2] /= metres
    # Lenses are in tenths of the stage's unit, but many programs write millimetres whatever that is.
    lens_unit = metres / 10 if camera.horizontalAperture * metres / 10 < _WIDEST_FILM else 0.001
    return lens_of(projection, camera.clippingRange.min * metres, camera.clippingRange.max * metres) | {
        "focal_length": camera.focalLength * lens_unit,
        "f_stop": camera.fStop,
        "focus_distance": camera.focusDistance * metres if camera.fStop else 0,
        "shutter_open": schema.GetShutterOpenAttr().Get(code) / codes_per_frame,
        "shutter_close": schema.GetShutterCloseAttr().Get(code) / codes_per_frame,
    }


def _subdivided(subdivisions: Subdivisions, code: float, prim: Any, recording: Recording | None) -> Surface:
    return subdivisions.apply(prim, surface_at(prim, code, recording), code)
