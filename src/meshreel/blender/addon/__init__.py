"""meshreel's panel in Blender. This runs in Blender's own Python, and meshreel itself in a child process."""

import json
import subprocess
from pathlib import Path
from typing import Any

import bpy
from bpy.props import BoolProperty, EnumProperty, IntProperty, PointerProperty, StringProperty

from . import work

DEFAULTS = json.loads(Path(__file__).with_name("defaults.json").read_bytes())


class Preferences(bpy.types.AddonPreferences):
    bl_idname = __package__
    program: StringProperty(
        name="meshreel", subtype="FILE_PATH", default=DEFAULTS["program"], description="The installed meshreel command"
    )
    verdict: StringProperty()

    def draw(self, context: Any) -> None:
        row = self.layout.row()
        row.prop(self, "program")
        row.operator(Test.bl_idname)
        self.layout.label(text=self.verdict)


class Options(bpy.types.PropertyGroup):
    prompt: StringProperty(name="Prompt", description="What the video shows. With a look, it is for the other objects")
    model: StringProperty(
        name="Model",
        description=f"A hub id, a folder, a file, or pocket. Empty is the look's, else {DEFAULTS['model']}",
    )
    quality: EnumProperty(
        name="Quality",
        items=[(name, name.capitalize(), "") for name in DEFAULTS["presets"]],
        default=DEFAULTS["preset"],
    )
    look: StringProperty(name="Look", subtype="FILE_PATH", description="A saved look to use. Empty makes a new one")
    seed: IntProperty(name="Seed", min=0)
    transparent: BoolProperty(name="Transparent background")
    folder: StringProperty(
        name="Output", subtype="DIR_PATH", description="Empty is a folder named meshreel beside the file"
    )
    latest_look: StringProperty()


def program_of(context: Any) -> str:
    return bpy.path.abspath(context.preferences.addons[__package__].preferences.program)


class Test(bpy.types.Operator):
    """Check that Blender can run meshreel"""

    bl_idname, bl_label = "meshreel.test", "Test"

    def execute(self, context: Any) -> set[str]:
        try:
            answer = subprocess.run(
                [program_of(context), "--version"], capture_output=True, text=True, timeout=30, **work.NO_WINDOW
            ).stdout
        except (OSError, subprocess.TimeoutExpired):
            answer = ""
        works = answer.startswith("meshreel ")
        context.preferences.addons[__package__].preferences.verdict = (
            f"Found {answer.strip()}" if works else work.NOT_FOUND
        )
        return {"FINISHED" if works else "CANCELLED"}


class _Starter:
    """Starts a job, which a timer then drives. Without a window there are no timers, so it runs to its end."""

    steps: Any

    @classmethod
    def poll(cls, context: Any) -> bool:
        return not work.Job.running()

    def execute(self, context: Any) -> set[str]:
        job = work.Job(type(self).steps(context.scene, program_of(context)))
        if not bpy.app.background:
            bpy.app.timers.register(lambda: _tick(job))
            return {"FINISHED"}
        job.finish()
        if job.failed:
            self.report({"ERROR"}, job.status)  # type: ignore[attr-defined]
        return {"CANCELLED" if job.failed else "FINISHED"}


def _tick(job: work.Job) -> float | None:
    pause = job.step()
    for window in bpy.context.window_manager.windows:
        for area in (area for area in window.screen.areas if area.type == "PROPERTIES"):
            area.tag_redraw()
    return pause


class Render(_Starter, bpy.types.Operator):
    """Render the frame range from the active camera or the camera markers, into the sequencer"""

    bl_idname, bl_label, steps = "meshreel.render", "Render", work.render


class ApplyLook(_Starter, bpy.types.Operator):
    """Add an animated copy of the objects, with the look as their material"""

    bl_idname, bl_label, steps = "meshreel.apply_look", "Apply look to a copy", work.apply_look


class KeepLook(bpy.types.Operator):
    """Use the last render's look from now on"""

    bl_idname, bl_label = "meshreel.keep_look", "Keep this look"

    def execute(self, context: Any) -> set[str]:
        options = context.scene.meshreel
        options.look, options.prompt = options.latest_look, ""
        return {"FINISHED"}


class Cancel(bpy.types.Operator):
    """Stop. Rendering again with the same settings goes on from here"""

    bl_idname, bl_label = "meshreel.cancel", "Cancel"

    def execute(self, context: Any) -> set[str]:
        work.Job.stop()
        return {"FINISHED"}


class Panel(bpy.types.Panel):
    bl_idname, bl_label = "RENDER_PT_meshreel", "meshreel"
    bl_space_type, bl_region_type, bl_context = "PROPERTIES", "WINDOW", "render"

    def draw(self, context: Any) -> None:
        layout, options, job = self.layout, context.scene.meshreel, work.Job.latest
        layout.use_property_split, layout.use_property_decorate = True, False
        for name in ("prompt", "model", "quality", "look", "seed", "transparent", "folder"):
            layout.prop(options, name)
        if job and work.Job.running():
            layout.progress(factor=job.share, text=job.status)
            layout.operator(Cancel.bl_idname, icon="CANCEL")
            return
        layout.operator(Render.bl_idname, icon="RENDER_ANIMATION")
        if options.latest_look and options.latest_look != options.look:
            layout.operator(KeepLook.bl_idname, icon="PINNED")
        if options.look or options.latest_look:
            layout.operator(ApplyLook.bl_idname, icon="MATERIAL")
        for line in work.wrapped(job.status, context.region.width) if job else ():
            layout.label(text=line, icon="ERROR" if job and job.failed else "NONE")


CLASSES = (Preferences, Options, Test, Render, ApplyLook, KeepLook, Cancel, Panel)


@bpy.app.handlers.persistent
def _before_loading(*_: object) -> None:
    work.Job.stop()


def register() -> None:
    for kind in CLASSES:
        bpy.utils.register_class(kind)
    bpy.types.Scene.meshreel = PointerProperty(type=Options)
    bpy.app.handlers.load_pre.append(_before_loading)


def unregister() -> None:
    work.Job.stop()
    bpy.app.handlers.load_pre.remove(_before_loading)
    del bpy.types.Scene.meshreel
    for kind in reversed(CLASSES):
        bpy.utils.unregister_class(kind)
