"""A glTF file's animations, as clips."""

import re

import numpy as np

from meshreel.io.scenes.gltf.document import Document, Json
from meshreel.scene.clips import Clip
from meshreel.scene.names import distinct
from meshreel.scene.rig import Target
from meshreel.scene.tracks import INTERPOLATIONS, Track

UNNAMED = "(unnamed)"
_NODE_POINTER = re.compile(r"/nodes/(\d+)/(?:extensions/KHR_node_visibility/)?(\w+)")
_LENS_POINTER = re.compile(r"/cameras/(\d+)/(?:perspective|orthographic)/(\w+)")


def read_clips(document: Document, numbers: dict[int, int], widths: dict[Target, int]) -> list[Clip]:
    """`numbers` maps the file's nodes to the rig's; `widths` says what can be animated, and by how many numbers."""
    clips: list[tuple[str, dict[Target, Track]]] = []
    unnamed: dict[Target, Track] = {}
    for animation in document.json.get("animations", []):
        tracks = {
            target: _track(document, animation["samplers"][channel["sampler"]], widths[target], target[1])
            for channel in animation["channels"]
            for target in _targets(document, channel["target"], numbers)
            if target in widths
        }
        if not tracks:
            continue
        if animation.get("name"):
            clips.append((str(animation["name"]), tracks))
        elif unnamed and not tracks.keys() & unnamed.keys():
            unnamed.update(tracks)  # old exporters write one unnamed animation per bone
        else:
            unnamed = tracks
            clips.append((UNNAMED, tracks))
    return [Clip(name, tracks) for name, (_, tracks) in zip(distinct(n for n, _ in clips), clips, strict=True)]


def _targets(document: Document, target: Json, numbers: dict[int, int]) -> list[Target]:
    if "node" in target:
        document.item("nodes", target["node"])
        return [(numbers[target["node"]], target["path"])]
    pointer = target.get("extensions", {}).get("KHR_animation_pointer", {}).get("pointer", "")
    if match := _NODE_POINTER.fullmatch(pointer):
        return _targets(document, {"node": int(match[1]), "path": match[2]}, numbers)
    if match := _LENS_POINTER.fullmatch(pointer):
        nodes = enumerate(document.json["nodes"])
        return [(numbers[index], match[2]) for index, node in nodes if node.get("camera") == int(match[1])]
    return []


def _track(document: Document, sampler: Json, width: int, path: str) -> Track:
    times, values = document.floats(sampler["input"], 1)[:, 0], document.floats(sampler["output"])
    interpolation = sampler.get("interpolation", "LINEAR")
    if interpolation not in INTERPOLATIONS:
        raise ValueError(f"{interpolation!r} is not an interpolation")
    if len(times) == 0 or (np.diff(times) < 0).any():
        raise ValueError(f"the key times in accessor {sampler['input']} do not ascend")
    shape = (len(times), 3, width) if interpolation == "CUBICSPLINE" else (len(times), width)
    if values.size != np.prod(shape):
        raise ValueError(f"accessor {sampler['output']} does not hold one value for each of its {len(times)} keys")
    values = values.reshape(shape)
    keys = values[:, 1] if interpolation == "CUBICSPLINE" else values
    if path in ("yfov", "aspectRatio", "xmag", "ymag") and not keys.all():
        raise ValueError(f"a camera's {path} is animated to 0")
    return Track(times, values, interpolation, path == "rotation")
