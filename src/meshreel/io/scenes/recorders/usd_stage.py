"""Opens a USD stage, and finds its rate and range. It is refused if a part that would be drawn is missing."""

import itertools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pxr import Ar, Sdf, Tf, Usd, UsdGeom, UsdLux, UsdShade, UsdUtils

from .recording import RefusalError

_PICTURES = (".png", ".jpg", ".jpeg", ".exr", ".hdr", ".tif", ".tiff", ".tx")
# Time codes that come at a rate outside this span are seconds or ticks, not frames.
_FRAME_RATES = (2, 240)


def open_stage(source: str) -> Any:
    try:
        if sys.argv[1] == "confined":
            _check_confined(source)
        stage = Usd.Stage.Open(source)
    except Tf.ErrorException as error:
        raise ValueError(error.args[0].commentary) from error
    faults = (str(fault).strip().splitlines()[0] for fault in stage.GetCompositionErrors() if _matters(stage, fault))
    for fault in itertools.chain(faults, _lost_clips(stage)):
        raise RefusalError(f"A part of it is missing: {fault}\nPut that back, or export the stage as one file.")
    return stage


def named_files(stage: Any) -> Iterator[str]:
    """Its layers, and all that they name, with each tile of a texture."""
    for layer in (layer for layer in stage.GetUsedLayers() if layer.realPath):
        if not Ar.IsPackageRelativePath(layer.realPath):
            yield layer.realPath
            for name in itertools.chain(*UsdUtils.ExtractExternalReferences(layer.realPath)):
                yield str(Path(layer.realPath).parent / name)


def frame_rate(stage: Any) -> float:
    """Blender states only the rate of its time codes, which are frames."""
    codes = stage.GetTimeCodesPerSecond()
    is_stated = stage.GetRootLayer().HasFramesPerSecond()
    return float(codes if not is_stated and _FRAME_RATES[0] <= codes <= _FRAME_RATES[1] else stage.GetFramesPerSecond())


def time_range(stage: Any) -> tuple[float, float]:
    """In time codes. An end that the stage does not state is that of its motion; 0 to 0 states nothing."""
    layer, first, last = stage.GetRootLayer(), stage.GetStartTimeCode(), stage.GetEndTimeCode()
    if not (stage.HasAuthoredTimeCodeRange() and (first or last)):
        keys = [code for prim in _drawn(stage) for code in _key_times(prim)]
        if len(set(keys)) < 2:  # only then do the lights count
            keys = [*keys, *(code for prim in light_prims(stage) for code in _key_times(prim))] or [0]
        is_stated = bool(first or last)
        first = first if is_stated and layer.HasStartTimeCode() else min(keys)
        last = last if is_stated and layer.HasEndTimeCode() else max(keys)
    return first, max(first, last)


def is_left_out(prim: Any) -> bool:
    """Of what is drawn, with all that is under it."""
    return _is_unrendered(prim) or (_is_light(prim) and not prim.GetChildren())


def light_prims(stage: Any) -> Iterator[Any]:
    """But for a point instancer's prototypes."""
    prims = walk(stage.GetPseudoRoot(), lambda prim: _is_unrendered(prim) or prim.IsA(UsdGeom.PointInstancer))
    return (prim for prim, _ in prims if _is_light(prim))


def _is_light(prim: Any) -> bool:
    return bool(prim.HasAPI(UsdLux.LightAPI) and not prim.IsA(UsdGeom.Gprim))


def _is_unrendered(prim: Any) -> bool:
    if prim.IsA(UsdShade.NodeGraph) or prim.IsA(UsdShade.Shader):
        return True
    return bool(prim.IsA(UsdGeom.Imageable)) and UsdGeom.Imageable(prim).GetPurposeAttr().Get() in ("guide", "proxy")


def walk(root: Any, leaves_out: Callable[[Any], bool] = is_left_out) -> Iterator[tuple[Any, Any]]:
    """Each prim that is not left out, and the iterator, with which to prune it."""
    prims = iter(Usd.PrimRange(root, Usd.TraverseInstanceProxies()))
    for prim in prims:
        if leaves_out(prim):
            prims.PruneChildren()
        else:
            yield prim, prims


def lineage(prim: Any) -> Iterator[Any]:
    while prim and not prim.IsPseudoRoot():
        yield prim
        prim = prim.GetParent()


def _drawn(stage: Any) -> Iterator[Any]:
    return (prim for prim, _ in walk(stage.GetPseudoRoot()))


def _key_times(prim: Any) -> Iterator[float]:
    for attribute in prim.GetAttributes():  # those that only value clips give are not authored
        yield from attribute.GetTimeSamples()
        if hasattr(attribute, "HasSpline") and attribute.HasSpline():
            yield from attribute.GetSpline().GetKnots().keys()


def _matters(stage: Any, fault: Any) -> bool:
    """MaterialX holds only materials, and most builds of OpenUSD cannot open it."""
    if ".mtlx" in str(fault).lower():
        return False
    return not any(
        is_left_out(prim) or _is_never_shown(prim) for prim in lineage(stage.GetPrimAtPath(fault.rootSite.path))
    )


def _is_never_shown(prim: Any) -> bool:
    visibility = prim.GetAttribute("visibility")
    return bool(visibility) and visibility.Get() == "invisible" and not visibility.GetNumTimeSamples()


def _lost_clips(stage: Any) -> Iterator[str]:
    """OpenUSD plays on without a value clip's file, and the mesh stands still."""
    for prim in (prim for prim in stage.Traverse() if prim.HasAuthoredMetadata("clips")):
        if any(map(is_left_out, lineage(prim))):
            continue
        clips = Usd.ClipsAPI(prim)
        for name in clips.GetClips():
            paths = clips.ComputeClipAssetPaths(name)
            lost = [path.path for path in paths if not path.resolvedPath]
            for path in lost if len(paths) else [clips.GetClipTemplateAssetPath(name)]:
                if path:
                    yield f"the value clip {path!r} of {prim.GetName()!r}."


def _check_confined(source: str) -> None:
    """No layer is opened before it is known to lie in the scene's folder."""
    folder, layers = Path(source).resolve().parent, [source]
    for path in layers:
        layer = Sdf.Layer.FindOrOpen(path)
        for name in itertools.chain(*UsdUtils.ExtractExternalReferences(path)) if layer else ():
            is_unread = name.lower().endswith(".mtlx") and not Sdf.FileFormat.FindByExtension("mtlx")
            if is_unread or name.lower().endswith(_PICTURES):
                continue
            found = Sdf.ComputeAssetPathRelativeToLayer(layer, name)
            outer = Path(Ar.SplitPackageRelativePathOuter(found)[0])
            if "`" in name or not outer.is_absolute() or not outer.resolve().is_relative_to(folder):
                raise RefusalError(f"It names {name!r}, which did not come with it. Export it as one .usdz file.")
            layers += [found] * (found not in layers and bool(Sdf.FileFormat.FindByExtension(found.rstrip("]"))))
