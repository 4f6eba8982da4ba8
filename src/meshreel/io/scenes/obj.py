"""Wavefront OBJ, with the colours and textures of its MTL files."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meshreel.config import limits
from meshreel.errors import MeshreelError
from meshreel.io.scenes.files import TEXT_PADDING
from meshreel.io.scenes.mtl import read_materials
from meshreel.io.scenes.recorders.colours import decode_srgb, under_vertex_colours
from meshreel.io.scenes.recorders.recording import Surface

# Lines are turned into arrays this many at a time, which bounds the memory that their text takes.
BLOCK = 100_000
_PADDING = TEXT_PADDING.decode()


def read_obj(path: Path) -> dict[str, Surface]:
    """One surface for each `o`, or for each `g` in a file without any."""
    vertices, colours, uvs, counts, corners, states = (list[NDArray[Any]]() for _ in range(6))
    names: dict[str, dict[str, int]] = {"o": {"": 0}, "g": {"": 0}, "usemtl": {"": 0}}
    current, libraries, seen, triangles = dict.fromkeys(names, 0), [], {"v": 0, "vt": 0}, 0
    lines = _lines(path)
    while block := list(itertools.islice(lines, BLOCK)):
        rows: dict[str, list[str]] = {"v": [], "vt": []}
        faces, state = [], []
        for keyword, rest in block:
            if keyword in rows:
                rows[keyword].append(rest)
                seen[keyword] += 1
            elif keyword == "f":
                faces.append(rest.partition("#")[0].split())
                state.append((*current.values(), *seen.values()))
            elif keyword in names:
                current[keyword] = names[keyword].setdefault(rest.strip(), len(names[keyword]))
            elif keyword == "mtllib":
                libraries.append(rest.strip())
        counts.append(np.fromiter(map(len, faces), np.int64))
        limits.check_triangles(triangles := triangles + int(counts[-1].sum()) - 2 * len(faces))
        states.append(np.array(state, np.int64).reshape(-1, 5))
        vertices.append(_numbers(rows["v"], 3, "v"))
        colours.append(_colours(rows["v"]))
        uvs.append(_numbers([f"{row.partition('#')[0].strip()} 0" for row in rows["vt"]], 2, "vt"))
        corners.append(_corners(list(itertools.chain.from_iterable(faces)), states[-1][:, 3:].repeat(counts[-1], 0)))
    if not triangles:
        return {}
    positions, places, count, corner, state_of = (np.concatenate(p) for p in (vertices, uvs, counts, corners, states))
    if not 0 <= corner[:, 0].min() <= corner[:, 0].max() < len(positions):
        wrong = corner[(corner[:, 0] < 0) | (corner[:, 0] >= len(positions)), 0][0]
        raise ValueError(f"a face uses vertex {wrong + 1}, but there are {len(positions)}")
    places = np.vstack([places, [0, 0]])
    column, described = (0, "o") if len(names["o"]) > 1 else (1, "g"), read_materials(path, libraries)
    materials = [{"name": name} | described.get(name, {}) for name in names["usemtl"]]
    linear = _linear(np.concatenate(colours))
    owners, labels, starts, surfaces = state_of[:, column[0]], list(names[column[1]]), np.cumsum(count) - count, {}
    order = np.argsort(owners, kind="stable")
    for polygons in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1):
        sizes = count[polygons]
        own = corner[np.repeat(starts[polygons] - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())]
        used, renumbered = np.unique(own[:, 0], return_inverse=True)
        slots, polygon_slots = np.unique(state_of[polygons, 2], return_inverse=True)
        own_uvs = places[own[:, 1].clip(-1, len(places) - 1)] if (own[:, 1] >= 0).any() else None
        own_colours = None if linear is None else linear[own[:, 0]]
        surfaces[labels[owners[polygons[0]]]] = Surface(
            positions[used],
            sizes,
            renumbered,
            own_uvs,
            under_vertex_colours([materials[slot] for slot in slots], own_colours),
            polygon_slots,
            colours=own_colours,
        )
    return surfaces


def _lines(path: Path) -> Iterator[list[str]]:
    """A keyword and the rest. A backslash at the end continues a line."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for line in file:
            while line.endswith("\\\n") and not line.startswith("#"):
                line = f"{line[:-2]} {next(file, '')}"
            line = line.rstrip(_PADDING)
            if "\0" in line and "\0" in line.partition("#")[0]:
                raise MeshreelError("It is damaged, or is not OBJ text in UTF-8 or ASCII. Export it again.")
            if len(parts := line.split(None, 1)) == 2:
                yield parts


def _numbers(rows: list[str], width: int, keyword: str) -> NDArray[np.float64]:
    try:
        values = np.loadtxt(rows, usecols=range(width), ndmin=2, comments=None) if rows else np.zeros((0, width))
    except ValueError as error:
        cause = re.sub(r" (at|on) row.*", "", str(error))
        raise ValueError(f"a {keyword} line does not hold {width} numbers: {cause}") from error
    return values


def _colours(rows: list[str]) -> NDArray[np.float32]:  # -> [V, 3]
    """The red, green and blue that scanners write after a position. NaN where there are none."""
    colours = np.full((len(rows), 3), np.nan, np.float32)
    # Objects may differ in this, but a few vertices never do.
    if any(len(row.split()) >= 6 for row in rows[:: 4 if len(rows) < 1000 else 64]):
        words = (row.partition("#")[0].split()[3:6] for row in rows)
        colours[:] = [own if len(own) == 3 else ["nan"] * 3 for own in words]
    return colours


def _linear(colours: NDArray[np.float32]) -> NDArray[Any] | None:
    """From sRGB up to 1, or up to 255. A vertex without a colour is white."""
    if np.isnan(colours).all():
        return None
    return decode_srgb(np.nan_to_num(colours / (255 if np.nanmax(colours) > 2 else 1), nan=1))


def _corners(words: list[str], seen: NDArray[Any]) -> NDArray[np.int64]:  # -> [C, 2]
    """Each corner's vertex and UV, from 0. Negative numbers count back from the `seen` [C, 2] so far."""
    parts = [word.partition("/") for word in words]
    columns = ([int(part[0]) for part in parts], [int(part[2].partition("/")[0] or 0) for part in parts])
    numbers = np.array(columns, np.int64).T
    return np.where(numbers < 0, seen + numbers, numbers - 1)
