"""A glTF mesh's primitives, joined into one object."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from meshreel.scene.arrays import Floats, Ints
from meshreel.scene.gltf.document import Document, Json
from meshreel.scene.rig import Skin
from meshreel.scene.scene import Material

TRIANGLES, STRIP, FAN = 4, 5, 6


@dataclass(frozen=True, eq=False)
class Mesh:
    faces: Ints  # [F, 3]
    positions: Floats  # [V, 3]
    uvs: Floats | None  # [V, 2]
    morphs: Floats | None  # [M, V, 3]
    joints: Ints  # [V, K], where K is 0 without a skin
    weights: Floats  # [V, K]
    materials: tuple[Material, ...]
    face_materials: Ints  # [F]


def surfaces(document: Document, mesh: int) -> list[Json]:
    """The primitives that have an area: points and lines cannot carry a look."""
    primitives = document.item("meshes", mesh)["primitives"]
    return [p for p in primitives if p.get("mode", TRIANGLES) >= TRIANGLES and "POSITION" in p["attributes"]]


def triangle_count(document: Document, mesh: int) -> int:
    """Known without decoding anything."""
    total = 0
    for primitive in surfaces(document, mesh):
        count = document.item("accessors", primitive.get("indices", primitive["attributes"]["POSITION"]))["count"]
        total += max(0, count // 3 if primitive.get("mode", TRIANGLES) == TRIANGLES else count - 2)
    return total


def read_mesh(document: Document, index: int) -> Mesh:
    parts = [_primitive(document, primitive) for primitive in surfaces(document, index)]
    starts = np.cumsum([0] + [len(part.positions) for part in parts])
    targets = max(0 if part.morphs is None else len(part.morphs) for part in parts)
    influences = max(part.joints.shape[1] for part in parts)
    materials = {m: i for i, m in enumerate(dict.fromkeys(part.materials[0] for part in parts))}
    document.reserve(int(starts[-1]) * (3 * targets + 2 * influences))
    uvs, morphs = np.zeros((starts[-1], 2)), np.zeros((targets, starts[-1], 3))
    joints, weights = np.zeros((starts[-1], influences), np.int64), np.zeros((starts[-1], influences))
    for part, rows in zip(parts, map(slice, starts, starts[1:]), strict=True):
        joints[rows, : part.joints.shape[1]], weights[rows, : part.joints.shape[1]] = part.joints, part.weights
        if part.uvs is not None:
            uvs[rows] = part.uvs
        if part.morphs is not None:
            morphs[: len(part.morphs), rows] = part.morphs
    return Mesh(
        faces=np.concatenate([part.faces + start for part, start in zip(parts, starts, strict=False)]),
        positions=np.concatenate([part.positions for part in parts]),
        uvs=uvs if any(part.uvs is not None for part in parts) else None,
        morphs=morphs if targets else None,
        joints=joints,
        weights=weights,
        materials=tuple(materials),
        face_materials=np.concatenate([np.full(len(part.faces), materials[part.materials[0]]) for part in parts]),
    )


def read_skin(document: Document, index: int, mesh: Mesh, numbers: dict[int, int]) -> Skin:
    """`numbers` maps the file's nodes to the rig's."""
    skin = document.item("skins", index)
    joints = np.array([numbers[joint] for joint in skin["joints"]], dtype=np.int64)
    inverse_binds = np.tile(np.eye(4), (len(joints), 1, 1))
    if "inverseBindMatrices" in skin:
        stored = document.floats(skin["inverseBindMatrices"], 16)[: len(joints)]
        inverse_binds = stored.reshape(len(joints), 4, 4).transpose(0, 2, 1)
    document.reserve(2 * mesh.weights.size)
    weights = np.maximum(mesh.weights, 0)
    weights[weights.sum(1) == 0, 0] = 1  # an unweighted vertex follows its first joint instead of falling to the origin
    weights /= weights.sum(1, keepdims=True)
    rows, slots = np.nonzero(weights)
    if mesh.joints[rows, slots].max() >= len(joints):
        raise ValueError(f"a vertex uses a joint beyond the {len(joints)} of skins[{index}]")
    entries = (weights[rows, slots], (rows, mesh.joints[rows, slots]))
    return Skin(joints, inverse_binds, sparse.csr_array(entries, shape=(len(weights), len(joints))))


def _primitive(document: Document, primitive: Json) -> Mesh:
    attributes = primitive["attributes"]
    count = document.item("accessors", attributes["POSITION"])["count"]
    document.reserve(0 if "indices" in primitive else count)
    indices = document.integers(primitive["indices"], 1)[:, 0] if "indices" in primitive else np.arange(count)
    if indices.max(initial=0) >= count:
        raise ValueError(f"a triangle uses vertex {indices.max()}, but its mesh has {count}")
    faces = _triangles(indices, primitive.get("mode", TRIANGLES))
    faces = faces[(faces != np.roll(faces, 1, axis=1)).all(1)]  # a repeated corner can never have an area
    # Primitives may share one pool of vertices. Each keeps only those that it uses.
    rows, renumbered = np.unique(faces.ravel(), return_inverse=True)

    def offsets(target: Json) -> Floats:
        document.reserve(3 * len(rows))
        return document.floats(target["POSITION"], 3, rows) if "POSITION" in target else np.zeros((len(rows), 3))

    joints, weights = [np.zeros((len(rows), 0), np.int64)], [np.zeros((len(rows), 0))]
    while f"JOINTS_{len(joints) - 1}" in attributes:
        weights.append(document.floats(attributes[f"WEIGHTS_{len(joints) - 1}"], 4, rows))
        joints.append(document.integers(attributes[f"JOINTS_{len(joints) - 1}"], 4, rows))
    # UVs play no part in the shape, and exporters do write NaN into them.
    uvs = document.floats(attributes["TEXCOORD_0"], 2, rows, lenient=True) if "TEXCOORD_0" in attributes else None
    return Mesh(
        faces=renumbered.reshape(-1, 3),
        positions=document.floats(attributes["POSITION"], 3, rows),
        uvs=uvs,
        morphs=np.stack([offsets(target) for target in primitive["targets"]]) if primitive.get("targets") else None,
        joints=np.concatenate(joints, axis=1),
        weights=np.concatenate(weights, axis=1),
        materials=(_material(document, primitive.get("material")),),
        face_materials=np.zeros(len(faces), np.int64),
    )


def _triangles(indices: Ints, mode: int) -> Ints:  # [F, 3]
    if mode == TRIANGLES:
        return indices[: len(indices) // 3 * 3].reshape(-1, 3)
    first = np.arange(max(len(indices) - 2, 0))
    if mode == STRIP:
        return indices[np.stack([first, first + 1 + first % 2, first + 2 - first % 2], axis=1)]
    if mode == FAN:
        return indices[np.stack([first + 1, first + 2, 0 * first], axis=1)]
    raise ValueError(f"{mode!r} is not a primitive mode")


def _material(document: Document, index: int | None) -> Material:
    if index is None:
        return Material("")
    material = document.item("materials", index)
    colour = material.get("pbrMetallicRoughness", {}).get("baseColorFactor", Material.colour)
    return Material(str(material.get("name", f"Material {index}")), tuple(map(float, colour)))
