"""What the add-on adds to the user's file: a strip in the sequencer, or a textured copy."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import bpy

# The sequencer shows a strip through the scene's view transform, which would grey these finished pictures. Read in the
# colour space of that transform's output, they come through as they are, but for the most saturated.
_VIEW_SPACES = {
    "AgX": "AgX Base sRGB",
    "Filmic": "Filmic sRGB",
    "Khronos PBR Neutral": "Khronos PBR Neutral sRGB",
    "ACES 1.3": "ACES 1.3 sRGB",
    "ACES 2.0": "ACES 2.0 sRGB",
}


def strips_of(scene: Any) -> Any:
    editor = scene.sequence_editor
    return editor and (editor.strips if hasattr(editor, "strips") else editor.sequences)  # renamed in 4.4


def add_strip(scene: Any, frames: list[Path], first: int) -> None:
    scene.sequence_editor_create()  # or keeps the one that there is
    if not (strips := strips_of(scene)):
        scene.render.use_sequencer = False  # or F12 would render the strip from now on, and not the 3D scene
    channel = max((strip.channel for strip in strips), default=0) + 1
    strip = strips.new_image(f"meshreel {frames[0].parent.name}", str(frames[0]), channel, first, fit_method="STRETCH")
    for frame in frames[1:]:
        strip.elements.append(frame.name)
    spaces = strip.colorspace_settings.bl_rna.properties["name"].enum_items
    if (space := _VIEW_SPACES.get(scene.view_settings.view_transform, "")) in spaces:
        strip.colorspace_settings.name = space


def add_copy(scene: Any, glb: Path, name: str, first: int) -> str:
    """Returns the name of its collection."""
    before = set(bpy.data.objects)
    with _selection_kept():
        bpy.ops.import_scene.gltf(filepath=str(glb), import_pack_images=True)
    # The copy stands where the objects do, and must not get into the next render.
    collection = bpy.data.collections.new(f"meshreel {name}")
    collection.hide_render = True
    scene.collection.children.link(collection)
    for item in set(bpy.data.objects) - before:
        for home in item.users_collection:
            home.objects.unlink(item)
        collection.objects.link(item)
        for owner in filter(None, (item, getattr(item.data, "shape_keys", None))):
            _start_at(owner.animation_data, first)
    return str(collection.name)


@contextmanager
def _selection_kept() -> Iterator[None]:
    """The importer selects what it adds and leaves the user's mode, in the midst of their work."""
    objects = bpy.context.view_layer.objects
    active, selected, mode = objects.active, set(objects.selected), bpy.context.mode != "OBJECT" and objects.active.mode
    try:
        yield
    finally:
        for item in bpy.context.view_layer.objects:
            item.select_set(item in selected)
        objects.active = active
        if mode:
            bpy.ops.object.mode_set(mode=mode)


def _start_at(animation: Any, frame: int) -> None:
    """glTF counts from frame 0. The importer leaves each action in a muted track too, where it can be moved."""
    for track in animation.nla_tracks if animation else ():
        animation.action, track.mute = None, False
        for strip in track.strips:
            strip.extrapolation, strip.frame_start_ui = "HOLD", frame
