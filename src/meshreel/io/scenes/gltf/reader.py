"""A glTF file's node tree, as a Scene."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from meshreel.config import limits
from meshreel.io.scenes.gltf.animations import LightTracks, read_clips
from meshreel.io.scenes.gltf.document import Document, Json
from meshreel.io.scenes.gltf.lights import read_lamps
from meshreel.io.scenes.gltf.meshes import COLOURS, read_mesh, read_skin, triangle_count
from meshreel.scene.assets import Asset
from meshreel.scene.names import distinct
from meshreel.scene.rig import Lens, Node, Rig, RiggedMesh, Target, check_node_count, check_tree
from meshreel.scene.scene import SceneObject

_TRANSFORM = {"translation": 3, "rotation": 4, "scale": 3}


def read_gltf(path: Path) -> Asset:
    document = Document(path)
    parents, in_scene = _tree(document)
    numbers = {index: number for number, index in enumerate(parents)}
    nodes = [_node(document.item("nodes", index), numbers.get(parent, -1)) for index, parent in parents.items()]
    check_tree(nodes)
    present = {numbers[index]: document.item("nodes", index) for index in sorted(in_scene)}
    objects, meshes = _objects(document, present, nodes, numbers)
    cameras = {number: node for number, node in present.items() if "camera" in node}
    lenses = [_lens(document.item("cameras", node["camera"]), number) for number, node in cameras.items()]
    camera_names = distinct(_name(document, node, "camera") for node in cameras.values())

    widths: dict[Target, int] = {(n, p): w for n in numbers.values() for p, w in (_TRANSFORM | {"visible": 1}).items()}
    widths |= {(mesh.node, "weights"): len(mesh.morphs) for mesh in meshes if mesh.morphs is not None}
    widths |= {(lens.node, parameter): 1 for lens in lenses for parameter in lens.parameters}
    lenses_by_name = dict(zip(camera_names, lenses, strict=True))
    lamps = read_lamps(document, present)
    clips = read_clips(document, numbers, widths, LightTracks(document, present, lamps))
    return Asset(objects, Rig(nodes, meshes), lenses_by_name, clips, lamps=lamps)


def _tree(document: Document) -> tuple[dict[int, int], set[int]]:
    """Each node's parent, with parents listed first, and the nodes of the default scene."""
    nodes = document.json.get("nodes", [])
    check_node_count(len(nodes))
    parents: dict[int, int] = {}
    for index, node in enumerate(nodes):
        for child in node.get("children", []):
            document.item("nodes", child)
            if parents.setdefault(child, index) != index:
                raise ValueError(f"node {child} has two parents")
    order = [index for index in range(len(nodes)) if index not in parents]
    in_scene = set(order)
    if document.json.get("scenes"):
        in_scene = set(document.item("scenes", document.json.get("scene", 0)).get("nodes", []))
    for index in order:
        children = dict.fromkeys(nodes[index].get("children", []))
        order.extend(children)
        in_scene.update(children if index in in_scene else ())
    if len(order) < len(nodes):
        raise ValueError("its nodes form a cycle")
    return {index: parents.get(index, -1) for index in order}, in_scene


def _numbers(values: Sequence[float], count: int, what: str) -> list[float]:
    if len(values) != count or not all(abs(value) < 1e38 for value in values):
        raise ValueError(f"a {what} is not {count} finite numbers")
    return [float(value) for value in values]


def _node(node: Json, parent: int) -> Node:
    transform = {key: _numbers(node.get(key, getattr(Node, key)), width, key) for key, width in _TRANSFORM.items()}
    matrix = np.reshape(_numbers(node["matrix"], 16, "matrix"), (4, 4)).T if "matrix" in node else None
    # Some exporters write an identity matrix on every node, even those that they animate.
    matrix = None if np.array_equal(np.asarray(matrix), np.eye(4)) else matrix
    visible = node.get("extensions", {}).get("KHR_node_visibility", {}).get("visible", True)
    return Node(parent, matrix=matrix, visible=bool(visible), name=str(node.get("name", "")), **transform)


def _name(document: Document, node: Json, kind: str) -> str:
    carried = document.item({"mesh": "meshes", "camera": "cameras"}[kind], node[kind])
    return str(node.get("name") or carried.get("name") or kind.capitalize())


def _objects(
    document: Document, present: dict[int, Json], nodes: list[Node], numbers: dict[int, int]
) -> tuple[list[SceneObject], list[RiggedMesh]]:
    """One object for each node with a mesh, or for each of its instances, which are added to `nodes`."""
    count, read = cache(partial(triangle_count, document)), cache(partial(read_mesh, document))
    placed = [
        (place, node)
        for number, node in present.items()
        if "mesh" in node and count(node["mesh"])
        for place in _places(document, node, number, nodes)
    ]
    limits.check_triangles(sum(count(node["mesh"]) for _, node in placed))
    objects, meshes = [], []
    for (place, node), name in zip(placed, distinct(_name(document, n, "mesh") for _, n in placed), strict=True):
        mesh = read(node["mesh"])
        if not len(mesh.faces):
            continue
        uv_sets = dict(mesh.corner_values)
        uvs, colours = uv_sets.pop("", None), uv_sets.pop(COLOURS, None)
        shape = SceneObject(name, mesh.faces, len(mesh.positions), uvs, mesh.materials, mesh.face_materials)
        objects.append(replace(shape, uv_sets=uv_sets, vertex_colours=colours))
        skin = read_skin(document, node["skin"], mesh, numbers) if "skin" in node and mesh.joints.size else None
        rigged = RiggedMesh(place, mesh.positions, mesh.morphs, skin=skin)
        if mesh.morphs is not None:
            weights = (
                node.get("weights") or document.item("meshes", node["mesh"]).get("weights") or [0] * len(mesh.morphs)
            )
            rigged = replace(rigged, morph_weights=_numbers(weights, len(mesh.morphs), "list of morph weights"))
        meshes.append(rigged)
    return objects, meshes


def _places(document: Document, node: Json, number: int, nodes: list[Node]) -> Iterator[int]:
    attributes = node.get("extensions", {}).get("EXT_mesh_gpu_instancing", {}).get("attributes", {})
    columns = {
        key: document.floats(attributes[key.upper()], w) for key, w in _TRANSFORM.items() if key.upper() in attributes
    }
    if not columns:
        yield number
    check_node_count(len(nodes) + max(map(len, columns.values()), default=0))
    for row in zip(*(column.tolist() for column in columns.values()), strict=True):
        nodes.append(_node(dict(zip(columns, row, strict=True)), number))
        yield len(nodes) - 1


def _lens(camera: Json, node: int) -> Lens:
    kind = camera["type"]
    needed = {"perspective": ("yfov", "znear"), "orthographic": ("xmag", "ymag", "znear")}[kind]
    optional = [key for key in ("aspectRatio", "zfar") if camera[kind].get(key)]
    value = {key: _numbers([camera[kind][key]], 1, key)[0] for key in (*needed, *optional)}
    if kind == "perspective":
        sound = 0 < value["yfov"] < math.pi and value["znear"] > 0 and value.get("aspectRatio", 1) > 0
    else:
        sound = value["xmag"] != 0 and value["ymag"] != 0 and value["znear"] >= 0
    if not sound or value.get("zfar", math.inf) <= value["znear"]:
        raise ValueError(f"a camera's lens is impossible: {value}")
    return Lens(node, value)
