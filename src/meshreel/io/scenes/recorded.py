"""Reads what `recorders.recording` wrote."""

import json
import math
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from meshreel.config import limits
from meshreel.errors import MeshreelError
from meshreel.io.scenes.files import CONFINED, note_beside, read_beside
from meshreel.io.scenes.lamps import are_finite, panorama_mean, report_damaged
from meshreel.io.scenes.polygons import triangulate
from meshreel.io.scenes.recorders.recording import INDEX, LIGHT, Json, Limits, RefusalError, WriteError
from meshreel.scene.assets import Asset
from meshreel.scene.clips import Clip
from meshreel.scene.lamps import Lamp
from meshreel.scene.names import distinct
from meshreel.scene.rig import Lens, Node, Rig, RiggedMesh, Skin, Target, check_tree
from meshreel.scene.scene import Material, SceneObject
from meshreel.scene.tracks import Track

# Larger arrays stay on disk, so that a long vertex cache takes no memory.
LARGEST_LOADED = 1 << 24  # bytes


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
    weakref.finalize(reader.mapped[0] if reader.mapped else reader, folder.cleanup)
    return asset


def read_reel(path: Path) -> Asset:
    return _Reader(path.parent, path, path.name).asset()


class _Reader:
    def __init__(self, folder: Path, source: Path, index: str = INDEX) -> None:
        self._folder, self._source, self._json = folder, source, json.loads((folder / index).read_bytes())
        self.mapped: list[NDArray[Any]] = []
        self._surfaces: dict[int, tuple[SceneObject, NDArray[np.float64]]] = {}  # shared by instances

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
        cameras, clips = self._json["cameras"], self._json["clips"]
        lenses = (Lens(camera["node"], camera["lens"]) for camera in cameras)
        lamps, lighting = self._lights(nodes)
        return Asset(
            objects=[pair[0] for pair in pairs],
            rig=Rig(nodes, [pair[1] for pair in pairs]),
            lenses=dict(zip(distinct(camera["name"] for camera in cameras), lenses, strict=True)),
            clips=list(map(self._clip, distinct(clip["name"] for clip in clips), clips, lighting)),
            lamps=lamps,
            fps=self._json["fps"],
            timeline=self._json["timeline"],
            refusals={
                name: mesh.get("refusal") or _changing_polygons(name, mesh["changes_at"])
                for name, mesh in zip(names, self._json["meshes"], strict=True)
                if "refusal" in mesh or "changes_at" in mesh
            },
        )

    def _array(self, reference: Json) -> NDArray[Any]:
        path, dtype = self._folder / f"{int(reference['file'])}.bin", np.dtype(reference["dtype"])
        if math.prod(reference["shape"]) * dtype.itemsize <= LARGEST_LOADED:
            return np.fromfile(path, dtype).reshape(reference["shape"])
        self.mapped.append(np.memmap(path, dtype, "r", shape=tuple(reference["shape"])))
        return self.mapped[-1]

    def _surface(self, name: str, mesh: Json) -> tuple[SceneObject, NDArray[np.float64]]:
        positions = _finite(self._array(mesh["positions"]), name).astype(np.float64)
        corners = self._array(mesh["corners"]).astype(np.int64)
        triangles, polygons = triangulate(positions, self._array(mesh["counts"]).astype(np.int64), corners)
        uvs = self._array(mesh["uvs"]) if "uvs" in mesh else None
        if uvs is not None:
            uvs = (
                np.nan_to_num(uvs[triangles] * [1, -1] + [0, 1]).astype(np.float32)
                if len(uvs) == len(corners)
                else None
            )
        materials = tuple(map(self._material, mesh["materials"])) or (Material(""),)
        slots = self._array(mesh["polygon_materials"])[polygons] if "polygon_materials" in mesh else 0 * polygons
        slots = np.clip(slots, 0, len(materials) - 1).astype(np.int64)
        return SceneObject(name, corners[triangles], len(positions), uvs, materials, slots), positions

    def _mesh(self, name: str, mesh: Json) -> tuple[SceneObject, RiggedMesh]:
        if (number := mesh["positions"]["file"]) not in self._surfaces:
            self._surfaces[number] = self._surface(name, mesh)
        shape, positions = self._surfaces[number]
        rigged = RiggedMesh(mesh["node"], positions)
        if "morphs" in mesh:
            rigged = replace(rigged, morphs=_finite(self._array(mesh["morphs"]), name), morph_weights=mesh["weights"])
        if "skin" in mesh:
            joints, binds, entries, dual = (_finite(self._array(part), name) for part in mesh["skin"].values())
            rows, columns = entries[:, :2].T.astype(np.int64)
            shares = entries[:, 2] / np.bincount(rows, entries[:, 2])[rows]
            weights = sparse.csr_array((shares, (rows, columns)), shape=(len(positions), len(joints)))
            rigged = replace(rigged, skin=Skin(joints, binds, weights, dual if dual.any() else None))
        return replace(shape, name=name, groups=tuple(mesh.get("groups", ()))), rigged

    def _material(self, material: Json) -> Material:
        plain = Material(material["name"], tuple(material.get("colour", Material.colour)))
        if "refusal" in material:  # it counts only if the scene's own colours are asked for
            return replace(plain, texture=partial(_refuse, material["refusal"]))
        if not (texture := material.get("texture")):
            return plain
        if isinstance(texture, dict):
            return replace(plain, texture=self._array(texture).tobytes)
        note_beside(self._source, texture)
        return replace(plain, texture=partial(read_beside, self._source, texture, "texture", confined=CONFINED.get()))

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
            if texture := self._material(light).texture:
                traits["gain"] = panorama_mean(texture, name)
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
                _finite(value, self._json["nodes"][entry["node"]]["name"], f" at {time:g} s")
        return Clip(name, tracks, clip["duration"], lighting)

    def _track(self, entry: Json, path: str) -> Track:
        values = self._array(entry["values"]) if "values" in entry else np.array([entry["constant"]])
        interpolation = {"visible": "STEP", "flat": "STEP", "zfar": "STEP", "matrix": "MATRIX"}.get(path, "LINEAR")
        return Track(np.array(entry["times"], np.float64), values, interpolation, path == "rotation")


def _refuse(message: str) -> bytes:
    raise MeshreelError(message)


def _changing_polygons(name: str, frame: object) -> str:
    return (
        f"The polygons of {name!r} change at frame {frame}, and a look needs them to stay the same.\n"
        f"Leave it out (--hide {name!r}), or apply what rebuilds it, such as a remesh, a boolean or a fluid."
    )


def _finite(values: NDArray[Any], name: str, when: str = "") -> NDArray[Any]:
    if not are_finite([values]):
        raise MeshreelError(f"{name!r} holds NaN or infinity{when}. Mend that object and export it again.")
    return values
