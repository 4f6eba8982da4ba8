"""Reads what `recorders.recording` wrote."""

import json
import logging
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy import sparse

from meshreel.config import limits
from meshreel.errors import MeshreelError
from meshreel.io.scenes.files import note_beside
from meshreel.io.scenes.lamps import are_finite, panorama_mean, report_damaged
from meshreel.io.scenes.recorded_materials import MaterialReader
from meshreel.io.scenes.recorded_surfaces import Arrays, ChangingMesh, SurfaceReader, finite
from meshreel.io.scenes.recorders.recording import INDEX, LIGHT, Json, Limits, RefusalError, WriteError
from meshreel.scene.arrays import Floats
from meshreel.scene.assets import Asset, Remesher
from meshreel.scene.clips import Clip
from meshreel.scene.lamps import Lamp
from meshreel.scene.names import distinct, listing
from meshreel.scene.remeshing import Remeshing
from meshreel.scene.rig import Lens, Node, Rig, RiggedMesh, Skin, Target, check_tree
from meshreel.scene.scene import SceneObject
from meshreel.scene.tracks import Track

log = logging.getLogger(__name__)


def recording_limits() -> Limits:
    return Limits(limits.TRIANGLES, limits.NODES, limits.FRAMES)


def unwritable(reason: object) -> MeshreelError:
    where = f" {tempfile.tempdir}" if tempfile.tempdir else ""  # unset if no folder at all can be written to
    return MeshreelError(
        f"Reading it needs room in the temporary folder{where}: {reason}.\n"
        "Free some space there, or set TMPDIR to a folder on another disk."
    )


def recorded(record: Callable[[Path], object], source: Path) -> Asset:
    """`record` fills a temporary folder, which lasts as long as anything is mapped from it."""
    try:
        folder = tempfile.TemporaryDirectory(prefix="meshreel-", ignore_cleanup_errors=True)
    except OSError as error:
        raise unwritable(error.strerror) from error
    try:
        record(Path(folder.name))
        reader = _Reader(Path(folder.name), source)
        asset = reader.asset()
    except BaseException as error:
        folder.cleanup()
        if isinstance(error, WriteError):
            raise unwritable(error.strerror) from error
        raise MeshreelError(str(error)) if isinstance(error, RefusalError) else error from None
    weakref.finalize(reader.arrays.mapped[0] if reader.arrays.mapped else reader.arrays, folder.cleanup)
    return asset


def read_reel(path: Path) -> Asset:
    return _Reader(path.parent, path, path.name).asset()


class _Reader:
    def __init__(self, folder: Path, source: Path, index: str = INDEX) -> None:
        self._source = source
        self._json = json.loads((folder / index).read_bytes())
        self.arrays = Arrays(folder)
        self._surfaces = SurfaceReader(self.arrays, MaterialReader(source, self.arrays))
        self._shapes: dict[int, tuple[SceneObject, Floats]] = {}  # shared by instances

    def asset(self) -> Asset:
        if "error" in self._json:
            raise MeshreelError(self._json["error"])
        for name in self._json["files"]:
            note_beside(self._source, name)
        nodes = [
            Node(**node | {"matrix": np.array(node["matrix"]) if "matrix" in node else None})
            for node in self._json["nodes"]
        ]
        check_tree(nodes)
        names = distinct(mesh["name"] or "Mesh" for mesh in self._json["meshes"])
        pairs = [pair for pair in map(self._mesh, names, self._json["meshes"]) if len(pair[0].faces)]
        if (uncut := list(self._surfaces.materials.uncut)) and self._json.get("baked") != "colour":
            log.warning("%s is drawn without its cut-out. Link a picture's alpha or grey to its Alpha.", listing(uncut))
        cameras, clips = self._json["cameras"], self._json["clips"]
        lenses = (Lens(camera["node"], camera["lens"]) for camera in cameras)
        lamps, lighting = self._lights(nodes)
        played = list(map(self._clip, distinct(clip["name"] for clip in clips), clips, lighting))
        return Asset(
            objects=[pair[0] for pair in pairs],
            rig=Rig(nodes, [pair[1] for pair in pairs]),
            lenses=dict(zip(distinct(camera["name"] for camera in cameras), lenses, strict=True)),
            clips=played,
            first_frames={own.name: clip.get("first_frame", 0) for own, clip in zip(played, clips, strict=True)},
            remeshers=self._remeshers(names, played),
            lamps=lamps,
            fps=self._json["fps"],
            timeline=self._json["timeline"],
            refusals={
                name: mesh["refusal"]
                for name, mesh in zip(names, self._json["meshes"], strict=True)
                if "refusal" in mesh
            },
        )

    def _remeshers(self, names: list[str], clips: list[Clip]) -> dict[str, Remesher]:
        """Instances that change alike are followed once."""
        times = np.array(self._json.get("times", ()), np.float64)
        remeshers: dict[str, Remesher] = {}
        shared: dict[object, Remesher] = {}
        for name, mesh in zip(names, self._json["meshes"], strict=True):
            if "remeshes" not in mesh:
                continue
            node, timeline = mesh["node"], clips[0].tracks
            tracks = {path: timeline[node, path] for path in ("positions", "visible") if (node, path) in timeline}
            key = (
                mesh["positions"]["file"],
                tuple(entry["positions"]["offset"] for entry in mesh["remeshes"]),
                tuple(tracks["visible"].times) if "visible" in tracks else (),
            )
            changing = ChangingMesh(self._surfaces, name, mesh, times, tracks)
            remeshers[name] = shared.setdefault(key, cache(partial(_followed, changing)))
        return remeshers

    def _mesh(self, name: str, mesh: Json) -> tuple[SceneObject, RiggedMesh]:
        if (number := mesh["positions"]["file"]) not in self._shapes:
            self._shapes[number] = self._surfaces.surface(name, mesh)
        shape, positions = self._shapes[number]
        rigged = RiggedMesh(mesh["node"], positions)
        if "morphs" in mesh:
            rigged = replace(rigged, morphs=finite(self.arrays(mesh["morphs"]), name), morph_weights=mesh["weights"])
        if "skin" in mesh:
            joints, binds, entries, dual = (finite(self.arrays(part), name) for part in mesh["skin"].values())
            rows, columns = entries[:, :2].T.astype(np.int64)
            shares = entries[:, 2] / np.bincount(rows, entries[:, 2])[rows]
            weights = sparse.csr_array((shares, (rows, columns)), shape=(len(positions), len(joints)))
            rigged = replace(rigged, skin=Skin(joints, binds, weights, dual if dual.any() else None))
        roles = {role: mesh[role] for role in ("is_holdout", "is_shadow_catcher") if role in mesh}
        return replace(shape, name=name, groups=tuple(mesh.get("groups", ())), **roles), rigged

    def _lights(self, nodes: list[Node]) -> tuple[dict[str, Lamp], list[dict[Target, Track]]]:
        """The lamps, and each clip's tracks for them. Each lamp gets a node of its own, which is added to `nodes`."""
        keyed = defaultdict(list)
        for index, clip in enumerate(self._json["clips"]):
            for entry in (entry for entry in clip["tracks"] if entry["path"].startswith(LIGHT)):
                path = entry["path"].removeprefix(LIGHT)
                keyed[entry["node"]].append((index, path, self._track(entry, path)))
        lights = self._json.get("lights", [])
        lighting: list[dict[Target, Track]] = [{} for _ in self._json["clips"]]
        lamps = {}
        damaged = []
        for number, name in enumerate(distinct(light["name"] or "Light" for light in lights)):
            light = lights[number]
            values = dict(light["values"])
            if not are_finite([*values.values(), *(track.values for *_, track in keyed[number])]):
                damaged.append(name)
                continue
            for index, path, track in keyed[number]:
                lighting[index][len(nodes), path] = track
            traits = {key: light[key] for key in ("decay", "casts_shadows", "from_blender", "groups") if key in light}
            if texture := light.get("texture"):
                traits["gain"] = panorama_mean(self._surfaces.materials.file(texture), name)
            matrix = np.array(values.pop("matrix", np.eye(4)))
            nodes.append(Node(light.get("parent", -1), matrix=matrix, visible=values.pop("visible", True)))
            lamps[name] = Lamp(len(nodes) - 1, light["kind"], values, **traits)
        report_damaged(damaged)
        return lamps, lighting

    def _clip(self, name: str, clip: Json, lighting: dict[Target, Track]) -> Clip:
        tracks = {}
        for entry in (entry for entry in clip["tracks"] if not entry["path"].startswith(LIGHT)):
            track = tracks[entry["node"], entry["path"]] = self._track(entry, entry["path"])
            for time, value in zip(track.times, track.values, strict=True) if entry["path"] != "zfar" else ():
                finite(value, self._json["nodes"][entry["node"]]["name"], f" at {time:g} s")
        return Clip(name, tracks, clip["duration"], lighting)

    def _track(self, entry: Json, path: str) -> Track:
        values = self.arrays(entry["values"]) if "values" in entry else np.array([entry["constant"]])
        interpolation = {"visible": "STEP", "flat": "STEP", "zfar": "STEP", "matrix": "MATRIX"}.get(path, "LINEAR")
        return Track(np.array(entry["times"], np.float64), values, interpolation, path == "rotation")


def _followed(changing: ChangingMesh) -> tuple[SceneObject, Remeshing]:
    try:
        return changing.follow()
    except OSError as error:
        raise unwritable(error.strerror) from error
