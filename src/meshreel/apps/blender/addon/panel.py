"""The panel, and the options that it keeps in the scene."""

import json
import textwrap
from pathlib import Path
from typing import Any

import bpy
from bpy.props import BoolProperty, EnumProperty, IntProperty, StringProperty

from .jobs import Job
from .results import strips_of

DEFAULTS = json.loads(Path(__file__).with_name("defaults.json").read_bytes())
# From 4.5, a path that starts with // is shown as a mistake unless its property allows it.
RELATIVE = {"PATH_SUPPORTS_BLEND_RELATIVE"} if bpy.app.version >= (4, 5) else set()


class Options(bpy.types.PropertyGroup):
    prompt: StringProperty(name="Prompt", description="What the video shows. With a look, it is for the other objects")
    model: StringProperty(
        name="Model",
        description=f"A hub id, a folder, a file, or pocket. Empty is the look's, else {DEFAULTS['model']}",
        search=lambda self, context, text: [
            ("pocket", "A toy that works offline"),
            (DEFAULTS["model"], "Downloads; wants a GPU"),
        ],
    )
    quality: EnumProperty(
        name="Quality",
        items=[(name, name.capitalize(), "") for name in DEFAULTS["presets"]],
        default=DEFAULTS["preset"],
    )
    look: StringProperty(
        name="Look", subtype="FILE_PATH", options=RELATIVE, description="A saved look to use. Empty makes a new one"
    )
    seed: IntProperty(name="Seed", min=0)
    transparent: BoolProperty(name="Transparent", description="Leave out the generated background")
    folder: StringProperty(
        name="Output",
        subtype="DIR_PATH",
        options=RELATIVE,
        description="Empty is a folder named meshreel beside the file",
    )
    latest_look: StringProperty()


class Panel(bpy.types.Panel):
    bl_idname, bl_label = "RENDER_PT_meshreel", "meshreel"
    bl_space_type, bl_region_type, bl_context = "PROPERTIES", "WINDOW", "render"

    def draw(self, context: Any) -> None:
        layout, options = self.layout, context.scene.meshreel
        layout.prop(options, "prompt", text="", placeholder="Prompt: a red fox in snow")
        fields = layout.column()
        fields.use_property_split, fields.use_property_decorate = True, False
        hints = {"model": "The look's" if options.look else "SD 1.5", "look": "A new one", "folder": "//meshreel"}
        for name in ("model", "quality", "look", "seed", "transparent", "folder"):
            fields.prop(options, name, placeholder=hints.get(name, ""))
        row = layout.row()
        row.operator("meshreel.render", icon="RENDER_ANIMATION")
        if job := Job.running():
            if job.report.reading:
                row.label(text="Esc cancels")
            else:
                row.operator("meshreel.cancel", icon="CANCEL")
            layout.progress(factor=job.report.share, text=job.report.status)
            _draw_text(layout, job.report.notice, context)
            return
        buttons = layout.column(align=True)
        if strips_of(context.scene):
            row.operator("meshreel.watch", icon="PLAY")
        if options.latest_look and options.latest_look != options.look:
            buttons.operator("meshreel.keep_look", icon="PINNED")
        if options.look or options.latest_look:
            buttons.operator("meshreel.apply_look", icon="MATERIAL")
        if strips_of(context.scene):
            layout.prop(context.scene.render, "use_sequencer", text="F12 renders the sequencer")
        if Job.latest:
            _draw_text(layout.box(), Job.latest.report.status, context, alert=Job.latest.failed)


def _draw_text(layout: Any, text: str, context: Any, *, alert: bool = False) -> None:
    """A label does not wrap by itself."""
    column = layout.column(align=True)
    column.alert, column.scale_y = alert, 0.8
    letters = max(20, int((context.region.width / context.preferences.system.ui_scale - 45) / 6.5))
    for paragraph in text.splitlines():
        for line in textwrap.wrap(paragraph, letters, break_on_hyphens=False):
            column.label(text=line, translate=False)
