"""Imports an Alembic file into an empty Blender scene, and adds what Blender's importer leaves out."""

from pathlib import Path
from typing import Any

import bpy

from .blender_switches import MOST_FACES
from .ogawa import Archive, Object

# Millimetres. Blender lets the height be changed only where the sensor fit is not Auto.
_DEFAULT_SENSOR = (36, 24)


def import_alembic(source: str) -> bool:
    """Returns whether the file states the picture's size, as Blender's do. Others have only each camera's film back."""
    bpy.ops.wm.read_factory_settings(use_empty=True)
    scene = bpy.context.scene
    with Path(source).open("rb") as file:
        archive = Archive(file)
        rate = archive.rate() or 24.0
        objects = {each.path: each for each in archive.objects()}
    scene.render.fps = round(rate)
    scene.render.fps_base = round(rate) / rate
    scene.frame_end = 1
    bpy.ops.wm.alembic_import(
        filepath=source, set_frame_range=True, as_background_job=False, always_add_cache_reader=True
    )
    for item in scene.objects:
        readers = [*item.modifiers, *item.constraints]
        paths = [each.object_path for each in readers if hasattr(each, "object_path")]
        for shape in _shapes(item, paths, objects):
            _complete(item, shape, rate)
    size = next((each.resolution for each in objects.values() if each.resolution), None)
    if size:
        scene.render.resolution_x, scene.render.resolution_y = size
    return size is not None


def _shapes(item: Any, paths: list[str], objects: dict[str, Object]) -> list[Object]:
    """What a Blender object was made from. A camera's constraint names only its transform."""
    own = [objects[path] for path in paths[:1] if path in objects]
    if item.type == "CAMERA":
        return [child for each in own for child in [each, *each.children] if child.is_camera][:1]
    return own if item.type == "MESH" else []


def _complete(item: Any, shape: Object, rate: float) -> None:
    for seconds, length in shape.zoom:
        item.data.lens = length
        item.data.keyframe_insert("lens", frame=seconds * rate)
    if shape.resolution:
        width, height = round(item.data.sensor_width, 3), round(item.data.sensor_height, 3)
        if width == _DEFAULT_SENSOR[0] and height != _DEFAULT_SENSOR[1]:
            item.data.sensor_fit = "VERTICAL"
    if item.type == "MESH" and not all(is_shown for _, is_shown in shape.visibility):
        for seconds, is_shown in shape.visibility:
            item.hide_render = not is_shown
            item.keyframe_insert("hide_render", frame=round(seconds * rate, 3))
    if shape.is_subdivision:
        # The file states no level. Blender adds the modifier itself from 5.3 on.
        added = [modifier for modifier in item.modifiers if modifier.type == "SUBSURF"]
        smooth = added[0] if added else item.modifiers.new("Subdivision", "SUBSURF")
        smooth.levels = sum(len(item.data.polygons) * 4**level < MOST_FACES for level in range(smooth.render_levels))
