"""What Blender's importer leaves out of an Alembic file: its rate, zooms, picture size, visibility and subdivision."""

import bisect
import io
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, BinaryIO, NamedTuple

# The top bit of a child's address says that it is data, not a group.
_DATA = 1 << 63
# Each sample begins with its hash, and each object's list of children ends with two.
_HASH_BYTES = 16
# Samples that come faster are between frames, for motion blur.
_FRAME_RATES = (23, 60)


@dataclass
class Object:
    path: str
    children: list["Object"] = field(default_factory=list)
    visibility: list[tuple[float, bool]] = field(default_factory=list)  # from each time on, with its parents'
    is_subdivision: bool = False
    is_camera: bool = False
    zoom: list[tuple[float, float]] = field(default_factory=list)  # seconds and millimetres
    resolution: tuple[int, int] | None = None


class _Property(NamedTuple):
    children: tuple[int, ...]
    samples: int = 0
    first_changed: int = 0
    last_changed: int = 0
    sampling: int = 0


class Archive:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        file.seek(8)
        _, _, self._top, self._metadata, self._samplings, *self._indexed = self._group(_number(file, 8))

    def rate(self) -> float | None:
        """As the exporter noted it, or else that of its samples, if they come at a usual frame rate."""
        if noted := re.search(rb"(?:_ai_DCC_FPS|FramesPerTimeUnit)=([1-9][\d.]*)", self._data(self._metadata)):
            return float(noted[1])
        rates = (round(1 / cycle, 4) for cycle, _ in self._clocks if cycle > 0)
        return next((rate for rate in rates if _FRAME_RATES[0] <= rate <= _FRAME_RATES[1]), None)

    def objects(self) -> Iterator[Object]:
        pending = [(Object(""), self._top)]
        for parent, address in pending:
            _, *children, names = self._group(address)
            stream = io.BytesIO(self._data(names))
            for child in children:
                name = stream.read(_number(stream, 4)).decode()
                index = _number(stream, 1)
                metadata = stream.read(_number(stream, 4)) if index == 0xFF else self._shared_metadata[index]
                parent.children.append(self._object(f"{parent.path}/{name}", child, metadata, parent))
                pending.append((parent.children[-1], child))
        return (each for each, _ in pending[1:])

    def _object(self, path: str, address: int, metadata: bytes, parent: Object) -> Object:
        own = self._properties(self._group(self._group(address)[0]))
        geometry = self._inside(own, ".geom")
        found = Object(path, visibility=parent.visibility, is_camera=".core" in geometry)
        found.is_subdivision = b"schema=AbcGeom_SubD" in metadata
        if "visible" in own:  # 0 hides it, and -1 leaves it to its parent
            found.visibility = _both(
                parent.visibility, [(time, bool(value)) for time, value in self._keys(own["visible"], "<b")]
            )
        if found.is_camera and geometry[".core"].last_changed:
            found.zoom = self._keys(geometry[".core"], "<d")
        extras = self._inside(geometry, ".userProperties")
        if found.is_camera and extras.keys() >= {"resx", "resy"}:
            width, height = (round(self._keys(extras[name], "<f")[0][1]) for name in ("resx", "resy"))
            found.resolution = width, height
        return found

    def _inside(self, properties: dict[str, _Property], name: str) -> dict[str, _Property]:
        return self._properties(properties[name].children) if name in properties else {}

    def _keys(self, scalar: _Property, layout: str) -> list[tuple[float, Any]]:
        """Seconds, and the first number of each sample. Repeats at the start and the end are not stored."""
        stored = [struct.unpack_from(layout, self._data(child), _HASH_BYTES)[0] for child in scalar.children]
        cycle, starts = self._clocks[scalar.sampling]
        keys = []
        for index in range(scalar.samples):
            row = max(0, min(index, scalar.last_changed) - scalar.first_changed + 1) if scalar.last_changed else 0
            keys.append((starts[index % len(starts)] + cycle * (index // len(starts)), stored[row]))
        return keys

    @cached_property
    def _shared_metadata(self) -> list[bytes]:
        stream, texts = io.BytesIO(self._data(self._indexed[0]) if self._indexed else b""), [b""]
        while size := _number(stream, 1):
            texts.append(stream.read(size))
        return texts

    @cached_property
    def _clocks(self) -> list[tuple[float, tuple[float, ...]]]:
        """Each time sampling's period, and its times in the first period."""
        data, clocks = self._data(self._samplings), []
        stream = io.BytesIO(data)
        while stream.tell() < len(data):
            _, cycle, count = struct.unpack("<IdI", stream.read(16))
            clocks.append((cycle, struct.unpack(f"<{count}d", stream.read(8 * count))))
        return clocks

    def _properties(self, children: tuple[int, ...]) -> dict[str, _Property]:
        found, stream = {}, io.BytesIO(self._data(children[-1]) if children else b"")
        for child in children[:-1]:
            flags, numbers = _number(stream, 4), list[int]()
            width = 1 << (flags >> 2 & 3)
            if flags & 3:  # it has samples, where a compound has further properties
                samples = _number(stream, width)
                usual = (0, 0) if flags & 0x800 else (1, samples - 1)
                changed = (_number(stream, width), _number(stream, width)) if flags & 0x200 else usual
                numbers = [samples, *changed, _number(stream, width) if flags & 0x100 else 0]
            found[stream.read(_number(stream, width)).decode()] = _Property(self._group(child), *numbers)
            if flags >> 20 & 0xFF == 0xFF:
                stream.read(_number(stream, width))
        return found

    def _group(self, address: int) -> tuple[int, ...]:
        self._file.seek(address)
        count = address and _number(self._file, 8)
        return struct.unpack(f"<{count}Q", self._file.read(8 * count))

    def _data(self, address: int) -> bytes:
        self._file.seek(address - _DATA)
        return self._file.read(_number(self._file, 8)) if address > _DATA else b""


def _both(first: list[tuple[float, bool]], second: list[tuple[float, bool]]) -> list[tuple[float, bool]]:
    """Shown where both are."""

    def at(keys: list[tuple[float, bool]], time: float) -> bool:
        return not keys or keys[max(0, bisect.bisect(keys, (time + 1e-6, True)) - 1)][1]

    return [(time, at(first, time) and at(second, time)) for time in sorted({time for time, _ in first + second})]


def _number(stream: BinaryIO, width: int) -> int:
    return int.from_bytes(stream.read(width), "little")
