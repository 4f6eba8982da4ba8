"""STL, as text or binary."""

import re
from pathlib import Path

import numpy as np

from meshreel.config import limits
from meshreel.io.scenes.files import TEXT_PADDING
from meshreel.io.scenes.recorders.recording import Surface

_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])


def read_stl(path: Path) -> dict[str, Surface]:
    """Every triangle keeps its own corners, as the file has them: which ones meet may differ from pose to pose."""
    data = path.read_bytes()
    count = int.from_bytes(data[80:84], "little")
    # Binary files may begin with "solid" too, but text has no zero bytes.
    if b"\0" in data[:84]:
        count = count or max(0, len(data) - 84) // _FACET.itemsize  # a program that streams may leave it at 0
        limits.check_triangles(min(count, len(data) // _FACET.itemsize))
        if len(data) < 84 + count * _FACET.itemsize:
            raise ValueError(f"it is cut short: {count:,} triangles need more than its {len(data):,} bytes")
        points = np.frombuffer(data, _FACET, count, 84)["corners"].reshape(-1, 3)
    else:
        rows = re.findall(rb"(?i)[\r\n][ \t]*vertex[ \t]([^\r\n]*)", data)
        limits.check_triangles(len(rows) // 3)
        if b"endsolid" not in data.rstrip(TEXT_PADDING)[-1000:].lower():
            raise ValueError("it is cut short, or is not STL")
        points = np.fromstring(b" ".join(rows), sep=" ").reshape(len(rows), 3)
    return {"": Surface(points, np.full(len(points) // 3, 3), np.arange(len(points)))}
