"""Writes a scene as a folder: `scene.reel`, which is JSON, and the raw arrays that it refers to by number."""

import json
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

INDEX = "scene.reel"
# Y up from Z up.
Z_UP = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
# The exit status of a child that cannot write its recording. The last line of its stderr is the system's reason.
CANNOT_WRITE = 74
# A track whose path begins so is a light's, and has that light's number in place of a node's.
LIGHT = "light."
# Well over as many as can shine, so that the strongest are among them. It bounds the time for a field of instances.
MOST_LIGHTS = 5000
# Triangles of meshes whose polygons change: one mesh in one frame, and all of them over the timeline.
MOST_IN_A_REMESH = 2_000_000
MOST_IN_ALL_REMESHES = 1_000_000_000

Json = dict[str, Any]


class RefusalError(Exception):
    """Why a file cannot be used, in words for its owner."""


class WriteError(OSError):
    """The recording's folder is at fault, not the scene."""


@dataclass(frozen=True, eq=False)
class Surface:
    """A mesh as 3D programs hold it.

    A material is a `name`, and perhaps the other fields of a `Material`, in which a curve is hexadecimal. A texture is
    a `file`, as a path or an array, and perhaps a `uv_set`, a `transform` [2, 3], a `wrap` and `is_nearest`.
    """

    positions: NDArray[Any]  # [V, 3]
    counts: NDArray[Any]  # [N] corners of each polygon
    corners: NDArray[Any]  # [C] vertices, polygon after polygon
    uvs: NDArray[Any] | None = None  # [C, 2], from the bottom left
    materials: Sequence[Json] = ()
    polygon_materials: NDArray[Any] | None = None  # [N]
    uv_sets: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # other UVs that the materials name
    colours: NDArray[Any] | None = None  # [C, 3], linear
    velocities: NDArray[Any] | None = None  # [V, 3], per second

    @property
    def triangles(self) -> int:
        return int(np.maximum(self.counts.astype(np.int64) - 2, 0).sum())

    def joined_like(self, other: "Surface") -> bool:
        same_size = len(self.positions) == len(other.positions)
        return same_size and np.array_equal(self.counts, other.counts) and np.array_equal(self.corners, other.corners)


@dataclass(frozen=True, eq=False)
class Emitter:
    """A light at one time. It shines along its -Z."""

    name: str
    kind: str
    values: Json  # the parameters of a `Lamp`, in the units of a `Light`, and perhaps a `matrix` and `visible`
    traits: Json = field(default_factory=dict)  # a `Lamp`'s other fields, the `parent` node, a panorama's `texture`

    @property
    def rank(self) -> tuple[bool, float]:
        return self.kind in ("sun", "ambient"), float(np.max(self.values["colour"]) * self.values["strength"])


@dataclass
class _Series:
    first: NDArray[Any]
    last: NDArray[Any]
    times: list[float]
    held_until: float
    reference: Json = field(default_factory=dict)  # filled once the value has changed


class Limits(NamedTuple):
    triangles: int
    nodes: int
    frames: int


class Recording:
    def __init__(self, folder: Path, limits: Limits, wanted: Sequence[str] = ()) -> None:
        """`wanted` names clips, for a recorder that cannot afford to record them all."""
        self.wanted = wanted
        self._folder, self._limits, self._files, self._triangles = folder, limits, 0, 0
        self._series: dict[tuple[int, str], _Series] = {}
        self._meshes: dict[int, tuple[Surface, Json]] = {}
        self._written: dict[Surface, Json] = {}  # instances share their arrays
        self._lights: dict[object, int] = {}
        self._made: dict[object, Json] = {}
        self._remeshed: dict[Surface, Json] = {}  # at the latest time
        self._remeshed_triangles = 0
        self._streamed_bytes = 0
        self.json: Json = {key: [] for key in ("nodes", "meshes", "cameras", "lights", "clips", "files", "times")}

    def once(self, key: object, make: Callable[[], Json]) -> Json:
        """For what many meshes share, such as a material or a picture."""
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def array(self, values: ArrayLike) -> Json:
        array = np.ascontiguousarray(values)
        self._files += 1
        _append(self._folder / f"{self._files}.bin", array.tobytes())
        return {"file": self._files, "dtype": array.dtype.str, "shape": list(array.shape)}

    def files(self, names: Iterable[str]) -> None:
        """Those that the scene names, so that no output replaces one. A name may be relative to the scene."""
        self.json["files"] += filter(None, names)

    def node(self, name: str, parent: int = -1, **rest: Any) -> int:
        """`rest` may hold `visible`, and a `matrix` or a `translation`, `rotation` and `scale`."""
        self.check_nodes(1)
        self.json["nodes"].append(
            {"name": name, "parent": parent} | {k: np.asarray(v).tolist() for k, v in rest.items()}
        )
        return len(self.json["nodes"]) - 1

    def check_nodes(self, more: int) -> None:
        if len(self.json["nodes"]) + more > self._limits.nodes:
            raise RefusalError(
                f"It has more than the limit of {self._limits.nodes:,} nodes and instances. Thin them out."
            )

    def check_triangles(self, more: int) -> None:
        if self._triangles + more > self._limits.triangles:
            raise RefusalError(f"It has more than the limit of {self._limits.triangles:,} triangles. Decimate it.")

    def mesh(self, name: str, node: int, surface: Surface, **more: Any) -> None:
        """`more` may hold a `skin`, `morphs` with `weights`, the `groups` that hold it, a `refusal` to draw it,
        `is_holdout` and `is_shadow_catcher`."""
        self.check_triangles(surface.triangles)
        self._triangles += surface.triangles
        if surface not in self._written:
            self._written[surface] = _described(surface, self.array)
        entry = {"name": name, "node": node, **self._written[surface], **more}
        self._meshes[node] = surface, entry
        self.json["meshes"].append(entry)

    def deform(
        self, name: str, node: int, surface: Surface, time: float, whole: Callable[[], Surface], **more: Any
    ) -> None:
        """A mesh as it is at one time of a timeline. The first call adds it.

        `surface` needs only its polygons. `whole` gives it with all else, which is asked for only if they are new.
        """
        if self.json["times"][-1:] != [time]:
            self.json["times"].append(time)
            self._remeshed = {}
        if node not in self._meshes:
            self.mesh(name, node, whole(), **more)
        first, entry = self._meshes[node]
        if "remeshes" not in entry and (surface is first or surface.joined_like(first)):
            self.key(node, "positions", time, surface.positions)
        elif "refusal" not in entry:
            self._remesh(entry, surface, time, whole)

    def _remesh(self, entry: Json, surface: Surface, time: float, whole: Callable[[], Surface]) -> None:
        if surface not in self._remeshed:
            self._remeshed_triangles += surface.triangles
            if surface.triangles > MOST_IN_A_REMESH or self._remeshed_triangles > MOST_IN_ALL_REMESHES:
                entry["refusal"] = (
                    f"The polygons of {entry['name']!r} change, and are over the limit of {MOST_IN_A_REMESH:,} "
                    f"triangles in a frame, or {MOST_IN_ALL_REMESHES:,} in all frames.\n"
                    f"Lower its resolution, or leave it out (--hide {entry['name']!r})."
                )
                return
            self._remeshed[surface] = {"time": time, **_described(whole(), self._streamed)}
        entry.setdefault("remeshes", []).append(self._remeshed[surface])
        # A clip in which nothing but polygons change still moves.
        if len(entry["remeshes"]) == 1:
            self.key(entry["node"], "is_remeshed", 0, False)
        self.key(entry["node"], "is_remeshed", time, True)

    def _streamed(self, values: ArrayLike) -> Json:
        """Like `array`, but one file holds them all."""
        array = np.ascontiguousarray(values)
        _append(self._folder / "0.bin", array.tobytes())
        offset = self._streamed_bytes
        self._streamed_bytes += array.nbytes
        return {"file": 0, "offset": offset, "dtype": array.dtype.str, "shape": list(array.shape)}

    def show(self, time: float, nodes: Collection[int]) -> None:
        """The meshes that show at one time of a timeline. All others are hidden."""
        for node in self._meshes:
            if time and (node, "visible") not in self._series:
                self.key(node, "visible", 0, False)
            self.key(node, "visible", time, node in nodes)

    def camera(self, name: str, node: int, lens: dict[str, float]) -> None:
        self.json["cameras"].append({"name": name, "node": node, "lens": lens})

    def add_lights(self, emitters: Mapping[object, Emitter]) -> dict[object, int]:
        """Those with new keys, as they are at rest. Returns the numbers of those that there was room for."""
        new = [key for key in emitters if key not in self._lights]
        if len(new) > (room := MOST_LIGHTS - len(self._lights)):
            new = sorted(new, key=lambda key: emitters[key].rank, reverse=True)[:room]
        for key in new:
            emitter = emitters[key]
            values = {name: np.asarray(value).tolist() for name, value in emitter.values.items()}
            self._lights[key] = len(self._lights)
            self.json["lights"].append({"name": emitter.name, "kind": emitter.kind, "values": values} | emitter.traits)
        return {key: self._lights[key] for key in new}

    def shine(self, time: float, emitters: Mapping[object, Emitter]) -> None:
        """The lights that are on at one time of a timeline, by keys that last. All others are off."""
        for number in self.add_lights(emitters).values():
            if time:
                self.key(number, LIGHT + "visible", 0, False)
        for key, number in self._lights.items():
            self.key(number, LIGHT + "visible", time, key in emitters)
            for name, value in emitters[key].values.items() if key in emitters else ():
                self.key(number, LIGHT + name, time, value)

    def check_frames(self, span: float) -> None:
        if not span <= self._limits.frames:
            raise RefusalError(f"It is longer than the limit of {self._limits.frames:,} frames. Shorten its range.")

    def frames(self, first: float, last: float) -> Iterator[float]:
        self.check_frames(last - first)
        return (min(first + step, last) for step in range(int(np.ceil(last - first - 1e-6)) + 1))

    def key(self, node: int, path: str, time: float, value: ArrayLike) -> None:
        """Times must ascend. A value that stays the same takes no room."""
        array = np.array(value, None if path == "positions" else np.float64).ravel()
        if (series := self._series.get((node, path))) is None:
            self._series[node, path] = _Series(array, array, [time], time)
            return
        if not np.array_equal(array, series.last, equal_nan=True):
            series.reference = series.reference or self.array(series.first[None])
            keys = [(series.held_until, series.last)] * (series.held_until > series.times[-1]) + [(time, array)]
            for when, what in keys:
                series.times.append(when)
                _append(self._folder / f"{series.reference['file']}.bin", what.astype(series.first.dtype).tobytes())
            series.last = array
        series.held_until = time

    def end_clip(self, name: str, duration: float, first_frame: float = 0) -> None:
        """The keys so far become a clip. `first_frame` is the number that the file gives to its start."""
        tracks = [
            {"node": node, "path": path, "times": series.times}
            | (
                {"values": series.reference | {"shape": [len(series.times), len(series.first)]}}
                if series.reference
                else {"constant": series.first.tolist()}
            )
            for (node, path), series in self._series.items()
            if series.reference or path != "positions"
        ]
        clip = {"name": name, "duration": duration, "first_frame": round(first_frame), "tracks": tracks}
        self.json["clips"].append(clip)
        self._series = {}

    def save(self, fps: float | None, *, timeline: bool) -> Path:
        """A `timeline` is one clip that always plays, and its last frame counts."""
        _append(self._folder / INDEX, json.dumps(self.json | {"fps": fps, "timeline": timeline}).encode())
        return self._folder / INDEX


def _described(surface: Surface, write: Callable[[ArrayLike], Json]) -> Json:
    arrays = {key: write(value) for key, value in vars(surface).items() if isinstance(value, np.ndarray)}
    uv_sets = {name: write(uvs) for name, uvs in surface.uv_sets.items()}
    return {"materials": surface.materials, "uv_sets": uv_sets, **arrays}


def named_uv_sets(materials: Iterable[Json]) -> list[str]:
    textures = (
        texture
        for material in materials
        for texture in (
            material.get("texture"),
            material.get("emission_texture"),
            material.get("opacity", {}).get("texture"),
        )
    )
    return sorted({texture.get("uv_set", "") for texture in textures if texture} - {""})


def _append(path: Path, content: bytes) -> None:
    try:
        with path.open("ab") as file:
            file.write(content)
    except OSError as error:
        raise WriteError(error.errno, error.strerror, str(path.parent)) from error


def lens_of(projection: ArrayLike, near: float, far: float) -> dict[str, float]:
    """From an OpenGL projection matrix, for column vectors."""
    matrix = np.asarray(projection, np.float64)
    flat = bool(matrix[3, 3])
    xshift, yshift = matrix[:2, 3] if flat else -matrix[:2, 2]
    scales = {"xscale": matrix[0, 0], "yscale": matrix[1, 1], "xshift": xshift, "yshift": yshift}
    return {name: float(value) for name, value in (scales | {"flat": flat, "znear": near, "zfar": far}).items()}


def serve(record: Callable[[str, Recording], object]) -> None:
    """A child's whole life. It leaves without tidying up, which is where ufbx and Blender crash."""
    source, folder, request = sys.argv[-3:]
    limits, wanted = json.loads(request)
    try:
        try:
            record(source, Recording(Path(folder), Limits(*limits), wanted))
        except WriteError:
            raise
        except Exception as error:
            _append(Path(folder) / INDEX, json.dumps({"error": _explained(error)}).encode())
    except WriteError as error:
        os.write(2, f"\n{error.strerror}".encode())
        os._exit(CANNOT_WRITE)
    os._exit(0)


def _explained(error: Exception) -> str:
    if isinstance(error, RefusalError):
        return str(error)
    if isinstance(error, MemoryError):
        return "Memory ran out while it was read. Close other programs, or simplify it."
    cause = str(error).strip().partition("\n")[0].rstrip(".")
    return f"It is damaged, or is not what its ending says ({cause}). Export it again."
