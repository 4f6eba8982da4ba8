"""meshreel's buttons in Blender. This runs in Blender's own Python, and meshreel itself in a child process."""

from typing import Any

import bpy
from bpy.props import PointerProperty, StringProperty

from . import child, work
from .jobs import Job
from .panel import DEFAULTS, Options, Panel


class Preferences(bpy.types.AddonPreferences):
    bl_idname = __package__
    program: StringProperty(
        name="meshreel", subtype="FILE_PATH", default=DEFAULTS["program"], description="The installed meshreel command"
    )
    verdict: StringProperty()

    def draw(self, context: Any) -> None:
        row = self.layout.split(factor=0.85)
        row.prop(self, "program")
        row.operator(Test.bl_idname)
        self.layout.label(text=self.verdict)


def program_of(context: Any) -> str:
    return bpy.path.abspath(context.preferences.addons[__package__].preferences.program)


class Test(bpy.types.Operator):
    """Check that Blender can run meshreel"""

    bl_idname, bl_label = "meshreel.test", "Test"

    def execute(self, context: Any) -> set[str]:
        found = child.version_of(program_of(context))
        context.preferences.addons[__package__].preferences.verdict = f"Found {found}" if found else child.NOT_FOUND
        return {"FINISHED" if found else "CANCELLED"}


class _Starter:
    """Starts a job, which a timer then drives. Without a window there are no timers, so it runs to its end."""

    steps: Any

    @classmethod
    def poll(cls, context: Any) -> bool:
        return not Job.running()

    def execute(self, context: Any) -> set[str]:
        job = Job(type(self).steps(context.scene, program_of(context)))
        if not bpy.app.background:
            bpy.app.timers.register(lambda window=context.window: _tick(job, window))
            bpy.ops.meshreel.hold("INVOKE_DEFAULT")
            return {"FINISHED"}
        job.finish()
        if job.failed:
            self.report({"ERROR"}, job.report.status)  # type: ignore[attr-defined]
        return {"CANCELLED" if job.failed else "FINISHED"}


def _tick(job: Job, home: Any) -> float | None:
    """A timer runs outside any window, and operators need one."""
    windows, before = list(bpy.context.window_manager.windows), job.report
    with bpy.context.temp_override(window=home if home in windows else windows[0]):
        pause = job.step()
        if pause is None and job.report != before and not job.failed:
            bpy.ops.ed.undo_push(message="meshreel")
    for area in (area for window in windows for area in window.screen.areas):
        if pause is None or (area.type == "PROPERTIES" and job.report != before):
            area.tag_redraw()
    return pause


class Hold(bpy.types.Operator):
    """Hold back the mouse and keys while the scene is read, since an edit or a scrub would end up in the video"""

    bl_idname, bl_label, bl_options = "meshreel.hold", "Read the scene", {"INTERNAL"}

    def invoke(self, context: Any, event: Any) -> set[str]:
        bpy.ops.screen.animation_cancel(restore_frame=False)
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def modal(self, context: Any, event: Any) -> set[str]:
        if not ((job := Job.running()) and job.report.reading):
            return {"FINISHED", "PASS_THROUGH"}
        if event.type == "ESC":
            Job.stop()
        return {"RUNNING_MODAL"}


class Render(_Starter, bpy.types.Operator):
    """Render the frame range from the active camera or the camera markers, into the sequencer"""

    bl_idname, bl_label, steps = "meshreel.render", "Render", work.render


class ApplyLook(_Starter, bpy.types.Operator):
    """Add an animated copy of the objects, with the look as their material"""

    bl_idname, bl_label, steps = "meshreel.apply_look", "Apply look to a copy", work.apply_look


class Watch(bpy.types.Operator):
    """Play the sequencer in a window of its own"""

    bl_idname, bl_label = "meshreel.watch", "Watch"

    def execute(self, context: Any) -> set[str]:
        scene = context.scene
        bpy.ops.wm.window_new()
        window = context.window_manager.windows[-1]
        if hasattr(window.workspace, "sequencer_scene"):  # from 5.0, the sequencer shows nothing without one
            window.workspace.sequencer_scene = scene
        (area,) = window.screen.areas
        area.type = "SEQUENCE_EDITOR"
        area.spaces.active.view_type = "PREVIEW"
        if not context.screen.is_animation_playing:
            with context.temp_override(window=window, area=area, region=area.regions[-1]):
                bpy.ops.screen.animation_play()
        return {"FINISHED"}


class KeepLook(bpy.types.Operator):
    """Use the last render's look from now on"""

    bl_idname, bl_label, bl_options = "meshreel.keep_look", "Keep this look", {"UNDO"}

    def execute(self, context: Any) -> set[str]:
        options = context.scene.meshreel
        options.look, options.prompt = options.latest_look, ""
        return {"FINISHED"}


class Cancel(bpy.types.Operator):
    """Stop. Rendering again with the same settings goes on from here"""

    bl_idname, bl_label = "meshreel.cancel", "Cancel"

    def execute(self, context: Any) -> set[str]:
        Job.stop()
        return {"FINISHED"}


CLASSES = (Preferences, Options, Test, Hold, Render, ApplyLook, Watch, KeepLook, Cancel, Panel)


@bpy.app.handlers.persistent
def _before_loading(*_: object) -> None:
    Job.stop()
    Job.latest = None


def register() -> None:
    for kind in CLASSES:
        bpy.utils.register_class(kind)
    bpy.types.Scene.meshreel = PointerProperty(type=Options)
    bpy.app.handlers.load_pre.append(_before_loading)


def unregister() -> None:
    Job.stop()
    bpy.app.handlers.load_pre.remove(_before_loading)
    del bpy.types.Scene.meshreel
    for kind in reversed(CLASSES):
        bpy.utils.unregister_class(kind)
