"""Writes a textured, animated GLB."""

import json
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from meshreel.io.scenes.gltf.document import COMPONENTS, WIDTHS, Json
from meshreel.scene.arrays import Ints
from meshreel.scene.rig import Rig, RiggedMesh, Skin
from meshreel.scene.scene import SceneObject

_VERTICES, _INDICES, _CLAMP = 34962, 34963, 33071
_CLAY = {"baseColorFactor": [0.6, 0.57, 0.52, 1], "metallicFactor": 0}


# In place of a picture's number.
BARE = -1


class Paint(NamedTuple):
    """One object's."""

    uvs: NDArray[np.float32]  # [F, 3, 2]
    pictures: Ints  # [F]


class Picture(NamedTuple):
    name: str
    png: bytes
    takes_light: bool  # it is albedo. Any other holds its own light
    has_alpha: bool


def glb_bytes(
    objects: Sequence[SceneObject],
    rig: Rig,
    paints: Sequence[Paint],
    pictures: Sequence[Picture],
    clip: str,
    extras: Json,
) -> bytes:
    """`rig` comes from `portable_rig`."""
    file = _File()
    nodes: list[Json] = [
        {
            "name": node.name,
            "translation": list(node.translation),
            "rotation": list(node.rotation),
            "scale": list(node.scale),
        }
        for node in rig.nodes
    ]
    # A skinned mesh stands outside the tree, whose transforms would not apply to it.
    roots = [0, *(mesh.node for mesh in rig.meshes if mesh.skin)]
    for index, node in enumerate(rig.nodes):
        if index not in roots:
            nodes[node.parent].setdefault("children", []).append(index)
    for picture in pictures:
        image = file.add("images", name=picture.name, bufferView=file.view(picture.png), mimeType="image/png")
        texture = file.add("textures", source=image, sampler=file.add("samplers", wrapS=_CLAMP, wrapT=_CLAMP))
        file.add(
            "materials",
            name=picture.name,
            pbrMetallicRoughness={"baseColorTexture": {"index": texture}, "metallicFactor": 0},
            doubleSided=True,
            **({"alphaMode": "MASK"} if picture.has_alpha else {}),
            **({} if picture.takes_light else {"extensions": {"KHR_materials_unlit": {}}}),
        )
    for o, mesh, paint in zip(objects, rig.meshes, paints, strict=True):
        primitives = [_primitive(file, o, mesh, paint, int(picture)) for picture in np.unique(paint.pictures)]
        skin = {"skin": _skin(file, mesh.skin)} if mesh.skin else {}
        weights = (
            {} if mesh.morphs is None else {"weights": list(map(float, mesh.morph_weights or [0] * len(mesh.morphs)))}
        )
        nodes[mesh.node] |= {
            "name": o.name,
            "mesh": file.add("meshes", name=o.name, primitives=primitives, **weights),
            **skin,
        }
    channels, samplers, clock = [], list[Json](), None
    for (index, path), track in rig.tracks.items():
        if path == "weights" and "mesh" not in nodes[index]:  # it was left out
            continue
        clock = file.accessor(track.times, bounded=True) if clock is None else clock
        output = file.accessor(track.values.ravel() if path == "weights" else track.values)
        channels.append({"sampler": len(samplers), "target": {"node": index, "path": path}})
        samplers.append({"input": clock, "output": output, "interpolation": track.interpolation})
    if channels:
        file.add("animations", name=clip, channels=channels, samplers=samplers)
    file.add("scenes", nodes=roots)
    asset = {"version": "2.0", "generator": "meshreel", "extras": extras}
    used = {"extensionsUsed": ["KHR_materials_unlit"]} if not all(each.takes_light for each in pictures) else {}
    return file.pack({"asset": asset, "scene": 0, "nodes": nodes, **used})


def _primitive(file: "_File", o: SceneObject, mesh: RiggedMesh, paint: Paint, picture: int) -> Json:
    """The faces on one picture. A vertex is written once for each place that it has there."""
    faces = paint.pictures == picture
    corners = np.c_[o.faces[faces].ravel(), paint.uvs[faces].reshape(-1, 2)]
    distinct, indices = np.unique(corners, axis=0, return_inverse=True)
    rows = distinct[:, 0].astype(np.int64)
    attributes = {"POSITION": file.accessor(mesh.positions[rows], target=_VERTICES, bounded=True)}
    primitive: Json = {"attributes": attributes, "indices": file.accessor(indices.ravel(), "<u4", _INDICES)}
    if picture == BARE:
        primitive["material"] = file.add("materials", name="Clay", pbrMetallicRoughness=_CLAY, doubleSided=True)
    else:
        attributes["TEXCOORD_0"], primitive["material"] = file.accessor(distinct[:, 1:], target=_VERTICES), picture
    if mesh.morphs is not None:
        primitive["targets"] = [
            {"POSITION": file.accessor(m[rows], target=_VERTICES, bounded=True)} for m in mesh.morphs
        ]
    if mesh.skin is None:
        return primitive
    joints, weights, _ = _influences(mesh.skin)
    for group in range(joints.shape[1] // 4):
        columns = slice(4 * group, 4 * group + 4)
        attributes[f"JOINTS_{group}"] = file.accessor(joints[rows, columns], "<u2", _VERTICES)
        attributes[f"WEIGHTS_{group}"] = file.accessor(weights[rows, columns], target=_VERTICES)
    return primitive


def _skin(file: "_File", skin: Skin) -> int:
    *_, used = _influences(skin)
    binds = file.accessor(skin.inverse_binds[used].swapaxes(1, 2).reshape(-1, 16))
    return file.add("skins", joints=skin.joints[used].tolist(), inverseBindMatrices=binds)


def _influences(skin: Skin) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Each vertex's joints and weights [V, 4 K], the heaviest first, and which of the skin's joints those count."""
    entries = skin.weights.tocoo()
    entries.sum_duplicates()
    used, columns = np.unique(entries.col, return_inverse=True)
    order, counts = np.lexsort((-entries.data, entries.row)), np.bincount(entries.row)
    slots = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
    joints, weights = np.zeros((2, len(counts), -(-counts.max() // 4) * 4))
    joints[entries.row[order], slots], weights[entries.row[order], slots] = columns[order], entries.data[order]
    return joints, weights, used


class _File:
    def __init__(self) -> None:
        self._lists: dict[str, list[Json]] = {}
        self._data = bytearray()

    def add(self, kind: str, **item: Any) -> int:
        self._lists.setdefault(kind, []).append(item)
        return len(self._lists[kind]) - 1

    def view(self, data: bytes, **extra: Any) -> int:
        index = self.add("bufferViews", buffer=0, byteOffset=len(self._data), byteLength=len(data), **extra)
        self._data += data + bytes(-len(data) % 4)
        return index

    def accessor(
        self, values: ArrayLike, dtype: str = "<f4", target: int | None = None, *, bounded: bool = False
    ) -> int:
        array = np.asarray(values, dtype).reshape(np.shape(values)[0], -1)
        return self.add(
            "accessors",
            bufferView=self.view(array.tobytes(), **({"target": target} if target else {})),
            componentType=next(code for code, name in COMPONENTS.items() if name == dtype),
            type=next(name for name, width in WIDTHS.items() if width == array.shape[1]),
            count=len(array),
            **({"min": array.min(0).tolist(), "max": array.max(0).tolist()} if bounded else {}),
        )

    def pack(self, top: Json) -> bytes:
        text = json.dumps(top | self._lists | {"buffers": [{"byteLength": len(self._data)}]}).encode()
        text += b" " * (-len(text) % 4)
        header = struct.pack("<4sIII4s", b"glTF", 2, 28 + len(text) + len(self._data), len(text), b"JSON")
        return header + text + struct.pack("<I4s", len(self._data), b"BIN\0") + self._data
