"""A glTF mesh's primitives, joined into one object."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from meshreel.io.scenes.gltf.document import Document, Json
from meshreel.io.scenes.gltf.materials import read_material
from meshreel.scene.arrays import Floats, Ints
from meshreel.scene.rig import Skin
from meshreel.scene.scene import Material

TRIANGLES, STRIP, FAN = 4, 5, 6
OWN_UVS, COLOURS = "TEXCOORD_0", "COLOR_0"


@dataclass(frozen=True, eq=False)
class Mesh:
    faces: Ints  # [F, 3]
    positions: Floats  # [V, 3]
    corner_values: dict[str, NDArray[np.float32]]  # [F, 3, 2 or 3] by attribute, with its own UVs under ""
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
    morphs = np.zeros((targets, starts[-1], 3))
    joints, weights = np.zeros((starts[-1], influences), np.int64), np.zeros((starts[-1], influences))
    for part, rows in zip(parts, map(slice, starts, starts[1:]), strict=True):
        joints[rows, : part.joints.shape[1]], weights[rows, : part.joints.shape[1]] = part.joints, part.weights
        if part.morphs is not None:
            morphs[: len(part.morphs), rows] = part.morphs
    return Mesh(
        faces=np.concatenate([part.faces + start for part, start in zip(parts, starts, strict=False)]),
        positions=np.concatenate([part.positions for part in parts]),
        corner_values=_joined_values(parts),
        morphs=morphs if targets else None,
        joints=joints,
        weights=weights,
        materials=tuple(materials),
        face_materials=np.concatenate([np.full(len(part.faces), materials[part.materials[0]]) for part in parts]),
    )


def _joined_values(parts: list[Mesh]) -> dict[str, NDArray[np.float32]]:
    """A primitive that lacks one has white, or UVs of zero."""
    joined = {}
    for name in dict.fromkeys(name for part in parts for name in part.corner_values):
        blank = np.ones(3, np.float32) if name == COLOURS else np.zeros(2, np.float32)
        own = (np.broadcast_to(p.corner_values.get(name, blank), (len(p.faces), 3, len(blank))) for p in parts)
        joined[name] = np.concatenate(list(own))
    return joined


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
    document.expand_draco(primitive)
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
    material = read_material(document, primitive.get("material"))
    values = _corner_values(document, attributes, material, rows)
    return Mesh(
        faces=renumbered.reshape(-1, 3),
        positions=document.floats(attributes["POSITION"], 3, rows),
        corner_values={name: own[renumbered.reshape(-1, 3)] for name, own in values.items()},
        morphs=np.stack([offsets(target) for target in primitive["targets"]]) if primitive.get("targets") else None,
        joints=np.concatenate(joints, axis=1),
        weights=np.concatenate(weights, axis=1),
        materials=(material,),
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


def _corner_values(
    document: Document, attributes: Json, material: Material, rows: Ints
) -> dict[str, NDArray[np.float32]]:  # [V, 2 or 3]
    """Its own UVs, the sets that its material names, and its colours."""

    def read(name: str, width: int | None) -> NDArray[np.float32]:
        # They play no part in the shape, and exporters do write NaN into them.
        return document.floats(attributes[name], width, rows, lenient=True).astype(np.float32)

    named = {texture.mapping.uv_set for texture in material.textures}
    values = {name: read(name, 2) for name in sorted({OWN_UVS, *named}) if name in attributes}
    if COLOURS in attributes and (colours := read(COLOURS, None)).shape[1] >= 3:
        values[COLOURS] = colours[:, :3]
    if OWN_UVS in values and "KHR_mesh_quantization" in document.json.get("extensionsRequired", ()):
        # Their scale is kept in the texture's transform.
        values[""] = material.texture.mapping.apply(values[OWN_UVS]) if material.texture else values[OWN_UVS]
    elif OWN_UVS in values:
        values[""] = values.pop(OWN_UVS)
    return values
