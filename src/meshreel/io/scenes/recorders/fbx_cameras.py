"""FBX cameras: their lenses, their zooms, and those that aim at a target."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import ufbx
from numpy.typing import NDArray

from .fbx_handles import items, kept, lineage, matrix
from .fbx_takes import Keys, Take, Tracks
from .recording import Recording, lens_of

# The viewports of MotionBuilder and of the FBX SDK, which are never the shot's camera.
_VIEWPORTS = {f"Producer {view}" for view in ("Perspective", "Front", "Back", "Right", "Left", "Top", "Bottom")}
# Animated properties that leave the projection alone.
_NOT_LENS = {"FocusDistance", "Roll", "Position", "InterestPosition", "UpVector"}


@dataclass(frozen=True, eq=False)
class ShotCamera:
    node: Any
    number: int  # of the recorded node that holds its lens
    links: dict[str, Any]  # the nodes that it aims at, by the property that names them


def record_cameras(scene: Any, recording: Recording) -> list[ShotCamera]:
    """The one that the file looks through comes first."""
    nodes = items(scene.nodes)
    targets = aim_targets(scene) if len(kept(scene.cameras)) else {}
    wanted = [node for node in nodes if kept(node.camera) and node.name not in _VIEWPORTS]
    cameras = []
    for node in sorted(wanted, key=lambda node: node.name != kept(scene.settings).default_camera):
        links = targets.get(node.element_id, {})
        number = node.typed_id
        if "LookAtProperty" in links:
            number = recording.node(node.name, matrix=aimed(node, links, None, 0))
        recording.camera(node.name, number, _lens(kept(node.camera), node, scene) | _focus(kept(node.camera), scene))
        cameras.append(ShotCamera(node, number, links))
    return cameras


def aim_targets(scene: Any) -> dict[int, dict[str, Any]]:
    """By element, the nodes that it aims at."""
    nodes = {node.element_id: node for node in items(scene.nodes)}
    found: dict[int, dict[str, Any]] = {}
    for link in items(scene.connections_dst):
        if link.dst_prop in ("LookAtProperty", "UpVectorProperty") and (node := nodes.get(kept(link.src).element_id)):
            found.setdefault(kept(link.dst).element_id, {})[link.dst_prop] = node
    return found


def camera_tracks(camera: ShotCamera, take: Take, scene: Any) -> Tracks:
    tracks: Tracks = {}
    for time, lens in zip(take.times, _zoom(camera.node, take, scene), strict=False):
        for name, value in lens.items():
            tracks.setdefault((camera.number, name), []).append((time, value))
    carried = kept(camera.node.camera)
    if "FocusDistance" in take.changing(carried) and _focus(carried, scene):
        metres = kept(scene.settings).unit_meters
        distances = [(time, metres * take.number(carried, "FocusDistance", time, 0)) for time in take.times]
        tracks[camera.number, "focus_distance"] = list(distances)
    if keys := aim_keys(camera.node, camera.links, take):
        tracks[camera.number, "matrix"] = keys
    return tracks


def aim_keys(node: Any, links: dict[str, Any], take: Take) -> Keys:
    """The matrices of a camera or a light with a target, if the take moves either."""
    if "LookAtProperty" not in links:
        return []
    inputs = [link for end in (node, *links.values()) for link in lineage(end).values()]
    moves = any(map(take.moves, inputs)) or "Roll" in take.changing(kept(node.camera) or kept(node.light))
    return [(time, aimed(node, links, take, time)) for time in take.times] if moves else []


def _zoom(node: Any, take: Take, scene: Any) -> list[dict[str, float]]:
    """The lens in each frame, or only in the first if it holds still."""
    camera = kept(node.camera)
    keyed = take.curves.get(camera.element_id, {}).keys() - _NOT_LENS
    times = take.times if take.changing(camera) & keyed else take.times[:1]
    if not keyed:
        return []
    if keyed == {"FocalLength"} and camera.aperture_mode == ufbx.ApertureMode.FOCAL_LENGTH and camera.focal_length_mm:
        rest = _lens(camera, node, scene)
        zooms = [take.number(camera, "FocalLength", time, 0) / camera.focal_length_mm for time in times]
        return [
            {name: rest[name] * zoom for name in ("xscale", "yscale", "focal_length")}
            for zoom in zooms
            if not rest["flat"]
        ]
    posed = (kept(ufbx.evaluate_scene(scene, take.anim, take.start + time)) for time in times)
    return [_lens(items(copy.cameras)[camera.typed_id], node, scene) for copy in posed]


def aimed(node: Any, links: dict[str, Any], take: Take | None, time: float) -> NDArray[np.float64]:  # [4, 4]
    """A camera or a light with a target takes no notice of its own rotation."""

    def place(item: Any) -> NDArray[np.float64]:
        return (take.to_world(item, time) if take else matrix(item.node_to_world))[:3, 3]

    eye = place(node)
    back = eye - place(links["LookAtProperty"])
    back = back / np.linalg.norm(back) if back.any() else np.array([0.0, 0, 1])
    right = np.cross(place(links["UpVectorProperty"]) - eye if "UpVectorProperty" in links else [0, 1, 0], back)
    right = right / np.linalg.norm(right) if right.any() else np.array([1.0, 0, 0])
    carried = kept(node.camera) or kept(node.light)
    degrees = ufbx.find_real(kept(carried.props), "Roll", 0.0)
    roll = np.radians(take.number(carried, "Roll", time, degrees) if take else degrees)
    up = np.cross(back, right) * np.cos(roll) + right * np.sin(roll)
    return matrix([np.cross(up, back), up, back, eye])


def _lens(camera: Any, node: Any, scene: Any) -> dict[str, float]:
    """Programs disagree on the unit of the far plane, so it is left out."""
    flat = camera.projection_mode == ufbx.ProjectionMode.ORTHOGRAPHIC
    plane, gate = np.array(camera.projection_plane), np.array(camera.aperture_size_inch)
    # Blender writes that its film fits the picture's width, though by default it fits the longer side.
    if kept(scene.metadata).exporter == ufbx.Exporter.BLENDER_BINARY and plane[0] < plane[1]:
        plane, gate = plane * plane[0] / plane[1], gate * plane[0] / plane[1]
    if flat:  # this plane is the whole view in the node's own units, where a perspective one is half of it
        plane *= np.linalg.norm(matrix(node.node_to_world)[:3, 1]) / 2
    offsets = np.array([ufbx.find_real(kept(camera.props), f"FilmOffset{axis}", 0.0) for axis in "XY"])
    shifts = 2 * np.divide(offsets, gate, out=np.zeros(2), where=gate > 0)
    projection = np.diag([*1 / plane, 1, flat])
    projection[:2, 3 if flat else 2] = -shifts if flat else shifts
    near = max(camera.near_plane * min(1, kept(scene.settings).unit_meters), 1e-6)
    return lens_of(projection, near, np.inf) | {"focal_length": camera.focal_length_mm / 1000}


def _focus(camera: Any, scene: Any) -> dict[str, float]:
    """FBX has a switch for depth of field and a distance, but no f-stop."""
    props = kept(camera.props)
    if not ufbx.find_real(props, "UseDepthOfField", 0.0):
        return {}
    return {"focus_distance": ufbx.find_real(props, "FocusDistance", 0.0) * kept(scene.settings).unit_meters}
