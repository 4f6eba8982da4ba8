"""A Blender scene as Blender evaluates it, frame by frame. It also serves Alembic files and the add-on."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import bpy
import numpy as np

from .blender_actions import TIMELINE, Actions
from .blender_alembic import import_alembic
from .blender_baking import Bakery
from .blender_cameras import read_lens
from .blender_checks import check_scene, named_files
from .blender_groups import Holders
from .blender_lights import ambient_of, lamps_of
from .blender_materials import file_of
from .blender_meshes import surface_of
from .blender_simulations import Playback, frozen, lead_in, live_caches, play, simulate, switch_on_simulations
from .blender_switches import render_switches, rendered_objects_shown
from .blender_visibility import (
    held_out_objects,
    is_seen,
    lighting_objects,
    merge_composited_layers,
    rendered_objects,
    role_of,
)
from .recording import Z_UP, Json, Recording, RefusalError, Surface

MARKERS = "Camera markers"
# Maya puts these into every export. They are never the shot's camera.
_VIEWPORTS = ("front", "side", "top")


def record(source: str, recording: Recording) -> None:
    alembic = source.lower().endswith(".abc")
    if bpy.app.version < (4, 2) or (alembic and not bpy.app.build_options.alembic):
        raise RefusalError(
            f"Reading it needs Blender 4.2 or later{', built with Alembic' * alembic}.\n"
            f"Set MESHREEL_BLENDER to one from blender.org, in place of this {bpy.app.version_string}."
        )
    if alembic:
        states_size = import_alembic(source)
        with rendered_objects_shown():
            deque(record_scene(recording, own_aspect=not states_size), 0)
    else:
        open_blend(source)
        record_blend(recording, baked="opacity")


def record_blend(recording: Recording, baked: str) -> None:
    """The open file, which this wrecks. `baked` is what Cycles bakes where the nodes cannot be followed."""
    scene = bpy.context.scene
    bakery = Bakery(recording, baked)
    with rendered_objects_shown():
        is_timeline = _record_clips(scene, recording, bakery)
    bakery.bake()
    recording.json["baked"] = baked
    recording.save(_rate(scene), timeline=is_timeline)


def _record_clips(scene: Any, recording: Recording, bakery: Bakery) -> bool:
    """Only the wanted clips are played. The first of them takes all the keys, and the rest are only listed.

    Returns whether the timeline is among them.
    """
    actions, fps = Actions(scene), _rate(scene)
    lengths = actions.lengths()
    wanted = list(dict.fromkeys(recording.wanted)) or [TIMELINE]
    is_known = lengths.keys() >= set(wanted)
    if is_known:
        check_scene(scene, actions.play(wanted))
        recording.files(named_files())
        deque(_record_keys(recording, bakery=bakery), 0)
    listed = lengths if actions.offers_a_choice() or not is_known else [TIMELINE]
    for name in dict.fromkeys([*wanted, *listed] if is_known else listed):
        recording.end_clip(name, lengths[name] / fps, scene.frame_start)
    return TIMELINE in wanted


def open_blend(source: str) -> None:
    try:
        bpy.ops.wm.open_mainfile(filepath=source, load_ui=False, use_scripts=False)
    except RuntimeError as error:  # Blender 4.2 says of a file from 5.0 only that it is no blend file
        raise RefusalError(
            f"Blender {bpy.app.version_string} cannot open it: it is from a newer Blender, or is damaged.\n"
            "Set MESHREEL_BLENDER to the Blender that saved it."
        ) from error
    merge_composited_layers(bpy.context.scene, bpy.context.view_layer)
    switch_on_simulations()


def record_scene(
    recording: Recording,
    resolution: Callable[[], AbstractContextManager[None]] = nullcontext,
    *,
    own_aspect: bool = False,
) -> Playback:
    """Call it with the rendered objects shown. Meshes are as fine as in the viewport, unless `resolution` sets that."""
    scene = bpy.context.scene
    yield from _record_keys(recording, resolution, own_aspect)
    recording.end_clip(TIMELINE, (scene.frame_end - scene.frame_start) / _rate(scene), scene.frame_start)
    recording.save(_rate(scene), timeline=True)


def _rate(scene: Any) -> float:
    return float(scene.render.fps / scene.render.fps_base)


def _record_keys(
    recording: Recording,
    resolution: Callable[[], AbstractContextManager[None]] = nullcontext,
    own_aspect: bool = False,
    bakery: Bakery | None = None,
) -> Playback:
    scene = bpy.context.scene
    recording.check_frames(scene.frame_end - scene.frame_start)
    # Simulations run first, on the viewport's meshes: the result is the one that the artist has seen.
    yield from simulate(caches := live_caches())
    with frozen(caches), render_switches(), resolution():
        yield from lead_in()
        yield from _record_frames(scene, recording, own_aspect, bakery)


def _record_frames(scene: Any, recording: Recording, own_aspect: bool, bakery: Bakery | None) -> Playback:
    fps, metres = _rate(scene), scene.unit_settings.scale_length
    world = np.diag([metres] * 3 + [1]) @ Z_UP
    cameras = sorted(
        (item for item in scene.objects if item.type == "CAMERA"),
        key=lambda item: (item.name in _VIEWPORTS, item != scene.camera, item.name),
    )
    names = [MARKERS] * any(marker.camera for marker in scene.timeline_markers) + [item.name for item in cameras]
    camera_nodes, latest_cameras = [recording.node(name) for name in names], dict[int, tuple[Any, Json]]()
    rendered = rendered_objects(scene, bpy.context.view_layer)
    held_out = held_out_objects(scene, bpy.context.view_layer)
    lit = lighting_objects(scene, bpy.context.view_layer)
    holders = Holders(scene)
    panoramas: dict[Any, Json] = {None: {}}
    nodes: dict[object, int] = {}
    for progress in play("Reading the scene", range(scene.frame_start, scene.frame_end + 1)):
        frame = scene.frame_current
        if scene.render.engine == "CYCLES" and getattr(getattr(scene.camera, "data", None), "type", "") == "PANO":
            raise RefusalError(f"The camera {scene.camera.name!r} is panoramic. Make it perspective or orthographic.")
        graph = bpy.context.evaluated_depsgraph_get()
        time = (frame - scene.frame_start) / fps
        surfaces: dict[object, Surface] = {}
        if not time:
            _check_size(_instances(graph, rendered), recording)
        roles: dict[object, dict[str, bool]] = {}
        shown = set()
        for key, instance in _instances(graph, rendered):
            item = instance.object
            traits = {}
            if is_new := key not in nodes:
                nodes[key] = recording.node(item.name)
                owner = (instance.parent or item).original
                kind = (owner, item.original, item.data.as_pointer())
                if kind not in roles:
                    roles[kind] = role_of(item, owner, scene, held_out)
                traits = {"groups": holders.of(owner), **roles[kind]}
            surface = _shared_surface(surfaces, item, recording if is_new else None)
            whole = partial(_shared_surface, surfaces, item, recording)
            recording.deform(item.name, nodes[key], surface, time, whole, **traits)
            recording.key(nodes[key], "matrix", time, world @ np.array(instance.matrix_world))
            shown.add(nodes[key])
            if is_new and bakery:
                bakery.add(recording.json["meshes"][-1], instance)
        recording.show(time, shown)

        emitters = dict(lamps_of(graph, lit, holders, world))
        for image, emitter in ambient_of(graph):
            if image not in panoramas:
                panoramas[image] = {"texture": file_of(image, recording)}
            emitters[image] = replace(emitter, traits=panoramas[image])
        recording.shine(time, emitters)

        for name, node, item in zip(names, camera_nodes, [scene.camera, *cameras][-len(names) :], strict=False):
            lens = read_lens(item.evaluated_get(graph), graph, metres, own_aspect)
            values = lens | {"matrix": world @ np.array(item.evaluated_get(graph).matrix_world)}
            if not time:
                recording.camera(name, node, lens)
            before, held = latest_cameras.get(node, (item, {}))
            for path, value in held.items() if before != item else ():
                recording.key(node, path, time - 0.01 / fps, value)  # a cut is not a fast move
            for path, value in values.items():
                recording.key(node, path, time, value)
            latest_cameras[node] = item, values
        yield progress


def _shared_surface(known: dict[object, Surface], item: Any, recording: Recording | None) -> Surface:
    """Instances of a mesh share one, unless their objects bring materials of their own."""
    key = (item.data.as_pointer(), recording and tuple(slot.material for slot in item.material_slots))
    if key not in known:
        known[key] = surface_of(item, recording)
    return known[key]


def _instances(graph: Any, rendered: set[Any]) -> Iterator[tuple[object, Any]]:
    """The meshes that the camera sees, each with a key that is the same in every frame."""
    seen: dict[object, bool] = {}  # asked once for all like instances
    for instance in graph.object_instances:
        item, owner = instance.object, instance.parent if instance.is_instance else instance.object
        # Curves and text come a second time, as instances of the meshes that they become.
        if item.type != "MESH" or not instance.show_self or not len(item.data.polygons):
            continue
        if (kind := (owner.name_full, item.name_full, item.data.as_pointer())) not in seen:
            seen[kind] = owner.original in rendered and is_seen(item) and is_seen(owner)
        if seen[kind]:
            yield (*kind[:2], tuple(instance.persistent_id) if instance.is_instance else ()), instance


def _check_size(instances: Iterator[tuple[object, Any]], recording: Recording) -> None:
    """Counting is far quicker than writing, so a field of a million blades is refused at once."""
    triangles = 0
    for count, (_, instance) in enumerate(instances, 1):
        triangles += len(instance.object.data.loops) - 2 * len(instance.object.data.polygons)
        recording.check_nodes(count)
        recording.check_triangles(triangles)
