"""An FBX mesh's polygons, materials, skin and blend shapes."""

from typing import Any

import numpy as np
import ufbx
from numpy.typing import NDArray
from scipy import sparse

from .colours import decode_srgb, under_vertex_colours
from .fbx_handles import items, kept, matrix, vectors
from .fbx_materials import read_material
from .recording import Json, Recording, RefusalError, Surface, named_uv_sets
from .subdivision import following_corners, subdivided

Channels = dict[Any, list[Any]]  # of blend shapes, each with its in-betweens


def read_mesh(node: Any, joints: list[int], channels: Channels, recording: Recording) -> tuple[Surface, Json]:
    """The surface and its deformers. `joints` has a node for each cluster, and then the mesh's own."""
    mesh = kept(node.mesh)
    surface, refine = _smoothed(mesh, _surface(mesh, items(node.materials), recording))
    return surface, _skin(mesh, joints, refine, recording) | _morphs(channels, refine, recording)


def clusters_of(mesh: Any) -> list[Any]:
    skins = items(mesh.skin_deformers)[:1]
    return [cluster for skin in skins for cluster in items(skin.clusters) if kept(cluster.bone_node)]


def _smoothed(mesh: Any, cage: Surface) -> tuple[Surface, sparse.csr_array]:
    """Maya's smooth mesh preview, and Blender's subdivision where it is exported as a setting."""
    is_smooth = mesh.subdivision_display_mode >= ufbx.SubdivisionDisplayMode.HULL_AND_SMOOTH
    sharpness = np.zeros(len(cage.corners))
    if is_smooth and len(creases := np.fromiter(kept(mesh.edge_crease), np.float64)):
        ends = np.sort(cage.corners[np.array(items(mesh.edges))]).tolist()
        by_ends = dict(zip(map(tuple, ends), 10 * creases, strict=True))  # FBX stores a tenth of the sharpness
        sides = np.sort(np.c_[cage.corners, cage.corners[following_corners(cage.counts)]]).tolist()
        sharpness = np.array([by_ends.get(tuple(side), 0) for side in sides])
    keep_corners = mesh.subdivision_boundary == ufbx.SubdivisionBoundary.SHARP_CORNERS
    return subdivided(cage, mesh.subdivision_preview_levels if is_smooth else 0, sharpness, keep_corners)


def _surface(mesh: Any, slots: list[Any], recording: Recording) -> Surface:
    polygon_materials = np.fromiter(kept(mesh.face_material), np.uint32)
    materials = [read_material(material, recording) for material in slots]
    named = named_uv_sets(materials)
    others = {each.name: _at_corners(each.vertex_uv, 2) for each in items(mesh.uv_sets)[1:] if each.name in named}
    encoded = _at_corners(mesh.vertex_color, 4)
    colours = None if encoded is None else decode_srgb(encoded[:, :3])
    return Surface(
        positions=vectors(mesh.vertices, 3),
        counts=np.array([face.num_indices for face in items(mesh.faces)], np.uint32),
        corners=np.fromiter(kept(mesh.vertex_indices), np.uint32),
        uvs=_at_corners(mesh.vertex_uv, 2),
        materials=under_vertex_colours(materials, colours),
        polygon_materials=polygon_materials if len(polygon_materials) else None,
        uv_sets={name: uvs for name, uvs in others.items() if uvs is not None},
        colours=colours,
    )


def _at_corners(attribute: Any, width: int) -> NDArray[np.float64] | None:  # [C, width]
    if not kept(attribute).exists:
        return None
    return vectors(attribute.values, width)[np.fromiter(kept(attribute.indices), np.uint32)]


def _skin(mesh: Any, joints: list[int], refine: sparse.csr_array, recording: Recording) -> Json:
    for skin in items(mesh.skin_deformers)[:1]:
        clusters = clusters_of(mesh)
        entries = [
            (vertex, joint, weight)
            for joint, cluster in enumerate(clusters)
            for vertex, weight in zip(kept(cluster.vertices), kept(cluster.weights), strict=True)
            if weight > 0 and vertex < mesh.num_vertices
        ]
        # A vertex without weights stays with the mesh's own node.
        entries += [(vertex, len(clusters), 1) for vertex in set(range(mesh.num_vertices)) - {e[0] for e in entries}]
        dual = np.array([vertex.dq_weight for vertex in items(skin.vertices)][: mesh.num_vertices])
        arrays: Json = {
            "joints": joints,
            "inverse_binds": [*(matrix(cluster.geometry_to_bone) for cluster in clusters), np.eye(4)],
            "entries": _refined(np.array(entries, np.float64), refine),
            "dual": refine @ dual if dual.any() else [0.0],
        }
        return {"skin": {name: recording.array(values) for name, values in arrays.items()}}
    return {}


def _refined(entries: NDArray[Any], refine: sparse.csr_array) -> NDArray[Any]:  # [N, 3]: vertex, joint, weight
    vertices, joints = entries[:, :2].T.astype(np.int64)
    shares = entries[:, 2] / np.bincount(vertices, entries[:, 2])[vertices]
    weights = (refine @ sparse.csr_array((shares, (vertices, joints)))).tocoo()
    return np.c_[weights.row, weights.col, weights.data]


def _morphs(channels: Channels, refine: sparse.csr_array, recording: Recording) -> Json:
    shapes = [kept(key.shape) for keys in channels.values() for key in keys]
    if not shapes:
        return {}
    vertices, in_cage = refine.shape
    if len(shapes) * vertices > 1e8:
        raise RefusalError(f"Its {len(shapes)} blend shapes of {vertices:,} vertices are too many. Remove some.")
    offsets = np.zeros((len(shapes), vertices, 3), np.float32)
    for rows, shape in zip(offsets, shapes, strict=True):
        moved = np.fromiter(kept(shape.offset_vertices), np.uint32)
        shares = np.fromiter(kept(shape.offset_weights), np.float64)[:, None]
        shifts = vectors(shape.position_offsets, 3) * (shares if len(shares) else 1)
        rows[:] = refine[:, moved[moved < in_cage]] @ shifts[moved < in_cage]
    return {"morphs": recording.array(offsets), "weights": shape_weights(channels, [c.weight for c in channels])}


def shape_weights(channels: Channels, amounts: list[float]) -> list[float]:
    """A channel passes through its in-between shapes in turn, and goes on in a line past either end."""
    weights = []
    for keys, amount in zip(channels.values(), amounts, strict=True):
        stops = sorted({0.0, *(key.target_weight for key in keys)})
        upper = int(np.clip(np.searchsorted(stops, amount), 1, len(stops) - 1))
        share = (amount - stops[upper - 1]) / ((stops[upper] - stops[upper - 1]) or 1)
        weights += [{stops[upper - 1]: 1 - share, stops[upper]: share}.get(key.target_weight, 0.0) for key in keys]
    return weights
