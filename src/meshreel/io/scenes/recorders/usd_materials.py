"""The base colours of USD materials, and their pictures."""

from typing import Any

import numpy as np
from pxr import Ar, UsdShade

from .recording import Json, Recording


def material_of(prim: Any, recording: Recording) -> Json:
    material = UsdShade.MaterialBindingAPI(prim).ComputeBoundMaterial()[0]
    if not material:
        return {"name": ""}
    result: Json = {"name": material.GetPrim().GetName()}
    shader = material.ComputeSurfaceSource()[0]
    for source in shader.GetInput("diffuseColor").GetValueProducingAttributes() if shader else ():
        image = source.GetPrim().GetAttribute("inputs:file")
        if image and image.Get() and (path := image.Get().resolvedPath):
            result["texture"] = texture_of(path, recording)
        elif source.Get() is not None:
            result["colour"] = [*source.Get(), 1]
    return result


def texture_of(path: str, recording: Recording) -> Json | str:
    """The resolved path, or the file's bytes if it lies in a package."""
    packed = Ar.IsPackageRelativePath(path) and Ar.GetResolver().OpenAsset(Ar.ResolvedPath(path))
    return recording.array(np.frombuffer(packed.GetBuffer(), np.uint8)) if packed else path
