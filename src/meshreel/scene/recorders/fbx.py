"""FBX, binary or text, through ufbx: the node tree with its skins, blend shapes, cameras and takes."""

import itertools
from typing import Any

import numpy as np
import ufbx
from numpy.typing import NDArray

from .recording import Json, Recording, RefusalError, Surface, lens_of

# The binding frees a wrapper's memory while others still point into it, so none is ever let go.
_ALIVE: list[object] = []


def _kept(thing: Any) -> Any:
    _ALIVE.append(thing)
    return thing


def _items(sequence: Any) -> list[Any]:
    return _kept(list(_kept(sequence)))


def _matrix(columns: Any) -> NDArray[np.float64]:  # [4, 4]
    return np.vstack([np.array(columns).T, [0, 0, 0, 1]])


def record(source: str, recording: Recording) -> None:
    scene = _kept(
        ufbx.load_file(
            source,
            target_axes=ufbx.axes_right_handed_y_up,
            target_camera_axes=ufbx.axes_right_handed_y_up,
            target_unit_meters=1.0,
            # With helper nodes, Maya's and Max's other ways to inherit scale become a plain tree.
            inherit_mode_handling=ufbx.InheritModeHandling.HELPER_NODES,
            index_error_handling=ufbx.IndexErrorHandling.ABORT_LOADING,
            file_format=ufbx.FileFormat.FBX,
        )
    )
    settings, nodes = _kept(scene.settings), _items(scene.nodes)  # parents come first
    for node in nodes:
        rest, parent = _kept(node.local_transform), _kept(node.parent)
        transform = {name: getattr(rest, name) for name in ("translation", "rotation", "scale")}
        recording.node(node.name, parent.typed_id if parent else -1, **transform)
    shapes, holders = {}, {}
    for node in nodes:
        if (mesh := _kept(node.mesh)) and mesh.num_triangles:
            recording.check_triangles(mesh.num_triangles)
            # In FBX, hiding a node leaves its children shown, so visibility goes on a leaf.
            holder = recording.node("", node.typed_id, matrix=_matrix(node.geometry_to_node), visible=node.visible)
            channels = [c for deformer in _items(mesh.blend_deformers) for c in _items(deformer.channels)]
            shapes[holder], holders[node.element_id] = {c: _items(c.keyframes) for c in channels}, holder
            deformers = _skin(mesh, holder, recording) | _morphs(shapes[holder], mesh.num_vertices, recording)
            recording.mesh(node.name, holder, _surface(mesh, _items(node.materials), recording), **deformers)
    cameras = {node.typed_id: camera for node in nodes if (camera := _kept(node.camera))}
    for number, camera in cameras.items():
        recording.camera(nodes[number].name, number, _lens(camera, nodes[number], scene))

    fps = settings.frames_per_second if 0.01 <= settings.frames_per_second <= 1000 else 24.0
    for stack in _items(scene.anim_stacks):
        values = [value for layer in _items(stack.layers) for value in _items(layer.anim_values)]
        curves = [curve for value in values for curve in _items(value.curves) if curve and len(_kept(curve.keyframes))]
        if not curves:
            continue  # Mixamo writes an empty take before the real one
        anim = _kept(stack.anim)
        baked = _kept(ufbx.bake_anim(scene, anim, resample_rate=2 * fps))
        start, end = min(curve.min_time for curve in curves), max(curve.max_time for curve in curves)
        if stack.time_begin < min(end, stack.time_end) and start < stack.time_end:
            start, end = max(start, stack.time_begin), min(end, stack.time_end)
        times = [frame / fps for frame in recording.frames(0, (end - start) * fps)]
        for moved in _items(baked.nodes):
            for path in ("translation", "rotation", "scale"):
                for key in _items(getattr(moved, f"{path}_keys")):
                    recording.key(moved.typed_id, path, key.time - start, key.value)
        changing = {element.element_id: _items(element.props) for element in _items(baked.elements)}
        for element in changing.keys() & holders.keys():
            for key in (k for prop in changing[element] if prop.name == "Visibility" for k in _items(prop.keys)):
                recording.key(holders[element], "visible", key.time - start, key.value[0] > 0)
        for holder, blends in shapes.items():
            for time in times * any(channel.element_id in changing for channel in blends):
                amounts = [channel.evaluate_blend_weight(anim, start + time) for channel in blends]
                recording.key(holder, "weights", time, _shape_weights(blends, amounts))
        for time in times * any(camera.element_id in changing for camera in cameras.values()):
            posed = _items(_kept(ufbx.evaluate_scene(scene, anim, start + time)).cameras)
            for number, camera in cameras.items():
                for name, value in _lens(posed[camera.typed_id], nodes[number], scene).items():
                    recording.key(number, name, time, value)
        recording.end_clip(stack.name, max(0, end - start))
    recording.save(fps, timeline=False)


def _surface(mesh: Any, materials: list[Any], recording: Recording) -> Surface:
    corners, uv = np.fromiter(_kept(mesh.vertex_indices), np.uint32), _kept(mesh.vertex_uv)
    slots = np.fromiter(_kept(mesh.face_material), np.uint32)
    return Surface(
        positions=_vectors(mesh.vertices, 3),
        counts=np.array([face.num_indices for face in _items(mesh.faces)], np.uint32),
        corners=corners,
        uvs=_vectors(uv.values, 2)[np.fromiter(_kept(uv.indices), np.uint32)] if uv.exists else None,
        materials=[_material(material, recording) for material in materials],
        polygon_materials=slots if len(slots) else None,
    )


def _vectors(sequence: Any, width: int) -> NDArray[np.float64]:
    return np.fromiter(itertools.chain.from_iterable(_kept(sequence)), np.float64).reshape(-1, width)


def _material(material: Any, recording: Recording) -> Json:
    base = _kept(_kept(material.pbr).base_color)
    result = {"name": material.name, "colour": [*base.value_vec4[:3], 1]}
    if texture := _kept(base.texture):
        content = np.frombuffer(texture.content, np.uint8)
        image = recording.array(content) if len(content) else texture.relative_filename or texture.absolute_filename
        result |= {"colour": [1, 1, 1, 1], "texture": image}
    return result


def _skin(mesh: Any, holder: int, recording: Recording) -> Json:
    for skin in _items(mesh.skin_deformers)[:1]:
        clusters = [cluster for cluster in _items(skin.clusters) if _kept(cluster.bone_node)]
        entries = [
            (vertex, joint, weight)
            for joint, cluster in enumerate(clusters)
            for vertex, weight in zip(_kept(cluster.vertices), _kept(cluster.weights), strict=True)
            if weight > 0 and vertex < mesh.num_vertices
        ]
        # A vertex without weights stays with the mesh's own node.
        entries += [(vertex, len(clusters), 1) for vertex in set(range(mesh.num_vertices)) - {e[0] for e in entries}]
        arrays: Json = {
            "joints": [*(_kept(cluster.bone_node).typed_id for cluster in clusters), holder],
            "inverse_binds": [*(_matrix(cluster.geometry_to_bone) for cluster in clusters), np.eye(4)],
            "entries": np.array(entries, np.float64),
            "dual": [vertex.dq_weight for vertex in _items(skin.vertices)][: mesh.num_vertices],
        }
        return {"skin": {name: recording.array(values) for name, values in arrays.items()}}
    return {}


def _morphs(channels: dict[Any, list[Any]], vertices: int, recording: Recording) -> Json:
    shapes = [_kept(key.shape) for keys in channels.values() for key in keys]
    if not shapes:
        return {}
    if len(shapes) * vertices > 1e8:
        raise RefusalError(f"Its {len(shapes)} blend shapes of {vertices:,} vertices are too many. Remove some.")
    offsets = np.zeros((len(shapes), vertices, 3), np.float32)
    for rows, shape in zip(offsets, shapes, strict=True):
        moved = np.fromiter(_kept(shape.offset_vertices), np.uint32)
        shares = np.fromiter(_kept(shape.offset_weights), np.float64)[:, None]
        shifts = _vectors(shape.position_offsets, 3) * (shares if len(shares) else 1)
        rows[moved[moved < vertices]] = shifts[moved < vertices]
    return {"morphs": recording.array(offsets), "weights": _shape_weights(channels, [c.weight for c in channels])}


def _shape_weights(channels: dict[Any, list[Any]], amounts: list[float]) -> list[float]:
    """A channel passes through its in-between shapes in turn, and goes on in a line past either end."""
    weights = []
    for keys, amount in zip(channels.values(), amounts, strict=True):
        stops = sorted({0.0, *(key.target_weight for key in keys)})
        upper = int(np.clip(np.searchsorted(stops, amount), 1, len(stops) - 1))
        share = (amount - stops[upper - 1]) / ((stops[upper] - stops[upper - 1]) or 1)
        weights += [{stops[upper - 1]: 1 - share, stops[upper]: share}.get(key.target_weight, 0.0) for key in keys]
    return weights


def _lens(camera: Any, node: Any, scene: Any) -> dict[str, float]:
    """Programs disagree on the unit of the far plane, so it is left out."""
    flat = camera.projection_mode == ufbx.ProjectionMode.ORTHOGRAPHIC
    plane, gate = np.array(camera.projection_plane), np.array(camera.aperture_size_inch)
    # Blender writes that its film fits the picture's width, though by default it fits the longer side.
    if _kept(scene.metadata).exporter == ufbx.Exporter.BLENDER_BINARY and plane[0] < plane[1]:
        plane, gate = plane * plane[0] / plane[1], gate * plane[0] / plane[1]
    if flat:  # this plane is the whole view in the node's own units, where a perspective one is half of it
        plane *= np.linalg.norm(_matrix(node.node_to_world)[:3, 1]) / 2
    offsets = np.array([ufbx.find_real(_kept(camera.props), f"FilmOffset{axis}", 0.0) for axis in "XY"])
    shifts = 2 * np.divide(offsets, gate, out=np.zeros(2), where=gate > 0)
    projection = np.diag([*1 / plane, 1, flat])
    projection[:2, 3 if flat else 2] = -shifts if flat else shifts
    return lens_of(projection, max(camera.near_plane * min(1, _kept(scene.settings).unit_meters), 1e-6), np.inf)
