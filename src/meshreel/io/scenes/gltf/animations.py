"""A glTF file's animations, as clips."""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from meshreel.io.scenes.gltf.document import Document, Json
from meshreel.io.scenes.gltf.lights import light_index, mended
from meshreel.scene.clips import Clip
from meshreel.scene.lamps import Lamp
from meshreel.scene.names import distinct
from meshreel.scene.rig import Target
from meshreel.scene.tracks import INTERPOLATIONS, Track

log = logging.getLogger(__name__)

UNNAMED = "(unnamed)"
_NODE_POINTER = re.compile(r"/nodes/(\d+)/(?:extensions/KHR_node_visibility/)?(\w+)")
_LENS_POINTER = re.compile(r"/cameras/(\d+)/(?:perspective|orthographic)/(\w+)")
# Blender writes a dot after `spot`.
_LIGHT_POINTER = re.compile(r"/extensions/KHR_lights_punctual/lights/(\d+)/(?:spot[/.])?(\w+)")
_LIGHT_PARAMETERS = {"color": "colour", "intensity": "strength", "innerConeAngle": "inner", "outerConeAngle": "outer"}


class LightTracks:
    """Finds an animation's tracks for the properties of lights. Several nodes may share one light."""

    def __init__(self, document: Document, present: Mapping[int, Json], lamps: Mapping[str, Lamp]) -> None:
        self._document = document
        self._users: dict[int, list[Lamp]] = defaultdict(list)
        for lamp in lamps.values():
            self._users[light_index(present[lamp.node])].append(lamp)

    def of(self, animation: Json) -> dict[Target, Track]:
        keyed: dict[Lamp, dict[str, Track]] = defaultdict(dict)
        for channel in animation["channels"]:
            match = _LIGHT_POINTER.fullmatch(_pointer(channel["target"]))
            if not match or not (name := _LIGHT_PARAMETERS.get(match[2])):
                continue
            lamps = self._users[int(match[1])]
            if not lamps or name not in lamps[0].parameters:
                continue
            width = np.size(lamps[0].parameters[name])
            try:
                track = _track(self._document, animation["samplers"][channel["sampler"]], width, name)
            except (ValueError, LookupError):
                log.warning("The keys of %s are damaged, so that light holds still.", match[0])
                continue
            for lamp in lamps:
                keyed[lamp][name] = track
        return {(lamp.node, name): track for lamp, own in keyed.items() for name, track in mended(lamp, own).items()}


def read_clips(
    document: Document, numbers: dict[int, int], widths: dict[Target, int], lights: LightTracks
) -> list[Clip]:
    """`numbers` maps the file's nodes to the rig's; `widths` says what can be animated, and by how many numbers."""
    clips: list[Clip] = []
    unnamed: dict[Target, Track] = {}
    unnamed_lighting: dict[Target, Track] = {}
    for animation in document.json.get("animations", []):
        tracks = {
            target: _track(document, animation["samplers"][channel["sampler"]], widths[target], target[1])
            for channel in animation["channels"]
            for target in _targets(document, channel["target"], numbers)
            if target in widths
        }
        lighting = lights.of(animation)
        if animation.get("name") or not tracks:
            clips.append(Clip(str(animation.get("name") or UNNAMED), tracks, lighting=lighting))
        elif unnamed and not tracks.keys() & unnamed.keys():
            unnamed.update(tracks)  # old exporters write one unnamed animation per bone
            unnamed_lighting.update(lighting)
        else:
            unnamed = tracks
            unnamed_lighting = lighting
            clips.append(Clip(UNNAMED, tracks, lighting=lighting))
    # Those of lights alone come last, since Blender gives them the name of their object's clip.
    clips = [clip for clip in clips if clip.tracks] + [clip for clip in clips if clip.lighting and not clip.tracks]
    return [replace(clip, name=name) for name, clip in zip(distinct(clip.name for clip in clips), clips, strict=True)]


def _pointer(target: Json) -> str:
    return str(target.get("extensions", {}).get("KHR_animation_pointer", {}).get("pointer", ""))


def _targets(document: Document, target: Json, numbers: dict[int, int]) -> list[Target]:
    if "node" in target:
        document.item("nodes", target["node"])
        return [(numbers[target["node"]], target["path"])]
    pointer = _pointer(target)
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
