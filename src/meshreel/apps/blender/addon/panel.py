"""The panel in the render properties, and its keys again in the Image Editor."""

import textwrap
from typing import Any

import bpy

from . import keys, objects
from .jobs import Job
from .preferences import preferences
from .results import strips_of

MOST_LISTED = 12


class _InProperties:
    bl_space_type, bl_region_type, bl_context = "PROPERTIES", "WINDOW", "render"


class Panel(_InProperties, bpy.types.Panel):
    bl_idname, bl_label = "RENDER_PT_meshreel", "meshreel"

    def draw(self, context: Any) -> None:
        layout, scene, options = self.layout, context.scene, context.scene.meshreel
        layout.prop(options, "prompt", text="", placeholder="Prompt: a red fox in snow")
        _draw_settings(_fields(layout), scene)
        if _draw_render(layout, context):
            return
        if strips_of(scene):
            row = layout.row(align=True)
            row.operator("meshreel.watch", icon="PLAY")
            if options.file_format == "exr":
                row.operator("meshreel.composite", icon="NODE_COMPOSITING")
        buttons = layout.column(align=True)
        if options.latest_look and options.latest_look != options.look:
            buttons.operator("meshreel.keep_look", icon="PINNED")
        if options.look or options.latest_look:
            buttons.operator("meshreel.apply_look", icon="MATERIAL")
        if strips_of(scene):
            layout.prop(scene.render, "use_sequencer", text="F12 renders the sequencer")
        _draw_last_words(layout, context)


def _draw_settings(fields: Any, scene: Any) -> None:
    options, chosen = scene.meshreel, preferences()
    if chosen.workflow or chosen.use_workflow:
        fields.prop(chosen, "use_workflow")
    if not chosen.use_workflow:
        fields.prop(options, "model", placeholder="The look's" if options.look else "SD 1.5")
    fields.prop(options, "quality")
    fields.prop(options, "look", placeholder="A new one")
    fields.prop(options, "seed")
    fields.prop(options, "transparent")
    fields.prop(options, "folder", placeholder="//meshreel")
    fields.row().prop(options, "file_format", expand=True)
    if options.file_format == "exr":  # any transform but Standard tone-maps these finished pictures again
        icon = "NONE" if scene.view_settings.view_transform == "Standard" else "ERROR"
        fields.prop(scene.view_settings, "view_transform", text="View", icon=icon)


class Objects(_InProperties, bpy.types.Panel):
    bl_idname, bl_label, bl_parent_id = "RENDER_PT_meshreel_objects", "Objects", Panel.bl_idname

    def draw(self, context: Any) -> None:
        layout, item = self.layout, objects.active(context)
        if item and item.type not in ("CAMERA", "LIGHT"):
            _draw_object(layout, item, context)
        else:
            _draw_text(layout, "Select an object to give it words or a look of its own.", context)
        others = [other for other in objects.with_options(context.scene.objects) if other != item]
        column = layout.box().column(align=True) if others else layout
        for other in others[:MOST_LISTED]:
            words, look = other.meshreel.words.strip(), bpy.path.basename(other.meshreel.look)
            text = f"{other.name}: {', '.join(filter(None, (words, look)))}"
            column.label(text=text, icon="PINNED" if look else "FONT_DATA", translate=False)
        if len(others) > MOST_LISTED:
            column.label(text=f"and {len(others) - MOST_LISTED} more")


def _draw_object(layout: Any, item: Any, context: Any) -> None:
    layout.label(text=item.name, icon="OBJECT_DATA", translate=False)
    fields = _fields(layout)
    for option, fallback in (("words", "The prompt"), ("look", "The scene's")):
        giver = objects.giver_of(item, option)
        fields.prop(item.meshreel, option, placeholder=f"From {giver.name}" if giver else fallback)
    row = layout.row(align=True)
    row.operator("meshreel.keep_object_look", icon="PINNED")
    row.operator("meshreel.repaint", icon="BRUSH_DATA")
    if item.meshreel.words.strip() and (context.scene.meshreel.look or objects.giver_of(item, "look")):
        _draw_text(layout, "A look keeps its colours. After changing the words, press Repaint.", context)


class Light(_InProperties, bpy.types.Panel):
    bl_idname, bl_label, bl_parent_id = "RENDER_PT_meshreel_light", "Light", Panel.bl_idname

    def draw(self, context: Any) -> None:
        layout, options = self.layout, context.scene.meshreel
        layout.row().prop(options, "light", expand=True)
        if options.light == "sun":
            fields = _fields(layout)
            for name in ("sun_angle", "sun_height", "sun_colour"):
                fields.prop(options, name)
        elif options.light == "auto":
            lamps = [item.name for item in context.view_layer.objects if item.type == "LIGHT" and not item.hide_render]
            more = f" and {len(lamps) - 3} more" if len(lamps) > 3 else ""
            lit = f"Lit by the world and {', '.join(lamps[:3])}{more}."
            _draw_text(
                layout, lit if lamps else "Without a lamp, a look gets daylight, and keys keep their own.", context
            )


class Keys(_InProperties, bpy.types.Panel):
    bl_idname, bl_label, bl_parent_id = "RENDER_PT_meshreel_keys", "Painted keys", Panel.bl_idname

    def draw(self, context: Any) -> None:
        _draw_keys(self.layout, context.scene)


class Painting(bpy.types.Panel):
    bl_idname, bl_label, bl_category = "IMAGE_PT_meshreel", "meshreel", "meshreel"
    bl_space_type, bl_region_type = "IMAGE_EDITOR", "UI"

    def draw(self, context: Any) -> None:
        _draw_keys(self.layout, context.scene)
        if not _draw_render(self.layout, context):
            _draw_last_words(self.layout, context)


def _draw_keys(layout: Any, scene: Any) -> None:
    buttons = layout.grid_flow(align=True)
    buttons.enabled = not keys.key_at(scene, scene.frame_current)
    buttons.operator("meshreel.paint_clay", icon="MESH_MONKEY")
    buttons.operator("meshreel.paint_take", icon="IMAGE_DATA")
    column = layout.column(align=True)
    for key in sorted(scene.meshreel.painted_keys, key=lambda key: key.frame):
        row = column.row(align=True)
        row.prop(key, "use", text="")
        text = f"Frame {key.frame}" if key.painting else f"Frame {key.frame}: no image"
        edit = row.operator("meshreel.edit_key", text=text, icon="BRUSH_DATA", depress=key.frame == scene.frame_current)
        edit.frame = key.frame
        row.operator("meshreel.remove_key", text="", icon="X").frame = key.frame


def _draw_render(layout: Any, context: Any) -> bool:
    """Whether a job is running."""
    row = layout.row()
    row.operator("meshreel.render", icon="RENDER_ANIMATION")
    if not (job := Job.running()):
        return False
    if job.report.reading:
        row.label(text="Esc cancels")
    else:
        row.operator("meshreel.cancel", icon="CANCEL")
    layout.progress(factor=job.report.share, text=job.report.status)
    _draw_text(layout, job.report.notice, context)
    return True


def _draw_last_words(layout: Any, context: Any) -> None:
    if Job.latest:
        _draw_text(layout.box(), Job.latest.report.status, context, alert=Job.latest.failed)


def _fields(layout: Any) -> Any:
    column = layout.column()
    column.use_property_split, column.use_property_decorate = True, False
    return column


def _draw_text(layout: Any, text: str, context: Any, *, alert: bool = False) -> None:
    """A label does not wrap by itself."""
    column = layout.column(align=True)
    column.alert, column.scale_y = alert, 0.8
    letters = max(20, int((context.region.width / context.preferences.system.ui_scale - 45) / 6.5))
    for paragraph in text.splitlines():
        for line in textwrap.wrap(paragraph, letters, break_on_hyphens=False):
            column.label(text=line, translate=False)


PANELS = (Panel, Objects, Light, Keys, Painting)
