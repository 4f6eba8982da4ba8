"""The two things in an Alembic file that Blender's importer leaves out: its frame rate, and zooms."""

import io
import re
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

# The top bit of a child's address says that it is data, not a group.
_DATA = 1 << 63
# Each sample begins with its hash, and each object's list of children ends with two.
_HASH_BYTES = 16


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
        _, _, self._top, self._metadata, self._samplings, *_ = self._group(_number(file, 8))

    def rate(self) -> float | None:
        noted = re.search(rb"(?:_ai_DCC_FPS|FramesPerTimeUnit)=([1-9][\d.]*)", self._data(self._metadata))
        return float(noted[1]) if noted else None

    def zooms(self) -> Iterator[tuple[str, list[tuple[float, float]]]]:
        """For each camera whose lens changes, its name and pairs of seconds and millimetres."""
        pending = [("", self._top)]
        for name, address in pending:
            own, *children, names = self._group(address)
            stream = io.BytesIO(self._data(names))
            for child in children:
                pending.append((stream.read(_number(stream, 4)).decode(), child))
                if _number(stream, 1) == 0xFF:
                    stream.read(_number(stream, 4))
            geometry = self._properties(self._group(own)).get(".geom")
            core = geometry and self._properties(geometry.children).get(".core")
            if core and core.last_changed:
                stored = [struct.unpack_from("<d", self._data(child), _HASH_BYTES)[0] for child in core.children]
                rows = (max(0, min(index, core.last_changed) - core.first_changed + 1) for index in range(core.samples))
                yield name, list(zip(self._times(core), (stored[row] for row in rows), strict=True))

    def _times(self, sampled: _Property) -> list[float]:
        stream = io.BytesIO(self._data(self._samplings))
        for _ in range(sampled.sampling + 1):
            _, cycle, count = struct.unpack("<IdI", stream.read(16))
            starts = struct.unpack(f"<{count}d", stream.read(8 * count))
        return [starts[index % count] + cycle * (index // count) for index in range(sampled.samples)]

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


def _number(stream: BinaryIO, width: int) -> int:
    return int.from_bytes(stream.read(width), "little")
