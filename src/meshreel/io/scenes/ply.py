"""PLY, as text or binary."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meshreel.config import limits
from meshreel.io.scenes.files import TEXT_PADDING, note_beside
from meshreel.io.scenes.recorders.colours import decode_srgb
from meshreel.io.scenes.recorders.recording import Surface

_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4"}
_TYPES |= {"double": "f8"} | {np.dtype(code).name: code for code in (*_TYPES.values(), "f8")}

# A property's name, its type, and for a list the type of its length.
Property = tuple[str, str, str | None]


def read_ply(path: Path) -> dict[str, Surface]:
    data = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    end = re.search(rb"end_header[ \t]*(\r*\n|\r)", data)
    if not data.startswith(b"ply") or not end:
        raise ValueError("it has no whole PLY header")
    header = data[: end.start()].decode(errors="replace")
    pictures = re.findall(r"comment TextureFile +([^\r\n]*\S)", header)
    for name in pictures:
        note_beside(path, name)
    order, elements = _header(header)
    limits.check_triangles(elements.get("face", (0, []))[0])
    body = memoryview(data)[end.end() :]
    if not order:  # as numbers, text is binary in which every type is a double
        body = np.fromstring(bytes(body).rstrip(TEXT_PADDING), sep=" ").view(np.uint8).data
    columns: dict[str, dict[str, NDArray[Any]]] = {}
    for name, (count, properties) in elements.items():
        typed = [(n, order + t if order else "f8", c and (order + c if order else "f8")) for n, t, c in properties]
        columns[name], body = _element(body, count, typed)
    vertex, face = columns.get("vertex", {}), columns.get("face", {})
    key = next((key for key in ("vertex_indices", "vertex_index") if f"{key} count" in face), None)
    if key is None:
        return {}
    corners = face[key].astype(np.int64)
    counts = face[f"{key} count"].astype(np.int64)
    uvs = _stacked(vertex, "s t", "u v", "texture_u texture_v")
    uvs = None if uvs is None else uvs.take(corners, 0, mode="clip")
    if len(face.get("texcoord", ())) == 2 * len(corners):
        uvs = face["texcoord"].reshape(-1, 2)
    colours = _colours(vertex, elements["vertex"][1])
    if colours is not None:
        colours = colours.take(corners, 0, mode="clip")
    elif (colours := _colours(face, elements["face"][1])) is not None:
        colours = colours.repeat(counts, 0)
    surface = Surface(
        positions=np.stack([vertex[axis] for axis in "xyz"], 1),
        counts=counts,
        corners=corners,
        uvs=uvs,
        materials=[] if uvs is None else [{"name": "", "texture": {"file": name}} for name in pictures],
        polygon_materials=face.get("texnumber"),
        colours=colours,
        velocities=_stacked(vertex, "vx vy vz"),
    )
    return {"": surface}


def _stacked(columns: dict[str, NDArray[Any]], *spellings: str) -> NDArray[Any] | None:
    """The columns of the first spelling that the file has."""
    names = next((names for names in map(str.split, spellings) if set(names) <= columns.keys()), None)
    return np.stack([columns[name] for name in names], 1) if names else None


def _colours(columns: dict[str, NDArray[Any]], properties: list[Property]) -> NDArray[Any] | None:  # [N, 3], linear
    values = _stacked(columns, "red green blue", "diffuse_red diffuse_green diffuse_blue", "r g b")
    if values is None:
        return None
    kind = next(kind for name, kind, _ in properties if name in ("red", "diffuse_red", "r"))
    white = 65535 if kind == "u2" else 1 if kind[0] == "f" and np.nanmax(values) <= 2 else 255
    return decode_srgb(values / white)


def _header(text: str) -> tuple[str, dict[str, tuple[int, list[Property]]]]:
    order, elements, properties = "", dict[str, tuple[int, list[Property]]](), list[Property]()
    for words in map(str.split, text.splitlines()):
        match words:
            case ["format", name, *_]:
                order = _ORDERS[name]
            case ["element", name, count]:
                elements[name] = int(count), (properties := [])
            case ["property", "list", length, kind, name]:
                properties.append((name, _TYPES[kind], _TYPES[length]))
            case ["property", kind, name]:
                properties.append((name, _TYPES[kind], None))
    return order, elements


def _element(body: memoryview, count: int, properties: list[Property]) -> tuple[dict[str, NDArray[Any]], memoryview]:
    """Each property's values, flat, with `NAME count` for lists, and the bytes that remain.

    Rows whose lists are as long as the first row's are read at once, in runs that double while that holds.
    """
    runs: dict[str, list[NDArray[Any]]] = {}
    run, layouts = 1, dict[tuple[Any, ...], np.dtype[Any]]()
    while count > 0 and properties:
        fields, offset = list[tuple[Any, ...]](), 0
        for name, kind, length in properties:
            size = 1
            if length:
                size = int(np.frombuffer(body, length, 1, offset)[0]) if offset + int(length[-1]) <= len(body) else -1
                fields.append((f"{name} count", length))
            offset += size * int(kind[-1]) + (int(length[-1]) if length else 0)
            if size < 0 or offset > len(body):
                raise ValueError("it is cut short")
            fields.append((name, kind, (size,)))
        layout = layouts.get(tuple(fields)) or layouts.setdefault(tuple(fields), np.dtype(fields))
        rows = np.frombuffer(body, layout, min(count, run, len(body) // offset))
        for name in (f"{name} count" for name, _, length in properties if length):
            rows = rows[: int((rows[name] != rows[name][0]).argmax()) or len(rows)]
        for name, *_ in fields:
            runs.setdefault(name, []).append(rows[name].ravel())
        body, count, run = body[rows.nbytes :], count - len(rows), 2 * len(rows) + 16
    return {name: np.concatenate(parts) for name, parts in runs.items()}, body
