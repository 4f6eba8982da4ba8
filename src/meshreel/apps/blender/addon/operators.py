"""The buttons."""

from typing import Any

import bpy
from bpy.props import IntProperty

from . import keys, objects, takes, windows, work
from .jobs import Job, Steps


class _Starter:
    """Starts a job, which a timer then drives. Without a window there are no timers, so it runs to its end."""

    @classmethod
    def poll(cls, context: Any) -> bool:
        return not Job.running()

    def steps(self, context: Any) -> Steps:
        raise NotImplementedError

    def execute(self, context: Any) -> set[str]:
        job = Job(self.steps(context))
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
    manager, before = bpy.context.window_manager, job.report
    with bpy.context.temp_override(window=home if home in manager.windows[:] else manager.windows[0]):
        pause = job.step()
        if pause is None and job.report != before and not job.failed:
            bpy.ops.ed.undo_push(message="meshreel")
    for area in (area for window in manager.windows for area in window.screen.areas):
        if pause is None or (area.type in ("PROPERTIES", "IMAGE_EDITOR") and job.report != before):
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


class Cancel(bpy.types.Operator):
    """Stop. Rendering again with the same settings goes on from here"""

    bl_idname, bl_label = "meshreel.cancel", "Cancel"

    def execute(self, context: Any) -> set[str]:
        Job.stop()
        return {"FINISHED"}


class Render(_Starter, bpy.types.Operator):
    """Render the frame range from the active camera or the camera markers, into the sequencer"""

    bl_idname, bl_label = "meshreel.render", "Render"

    def steps(self, context: Any) -> Steps:
        return work.render(context.scene)


class Watch(bpy.types.Operator):
    """Play the sequencer in a window of its own"""

    bl_idname, bl_label = "meshreel.watch", "Watch"

    def execute(self, context: Any) -> set[str]:
        windows.show_sequencer(context.scene)
        return {"FINISHED"}


class Composite(bpy.types.Operator):
    """Open the compositor, which has the passes of each EXR take"""

    bl_idname, bl_label = "meshreel.composite", "Composite"

    def execute(self, context: Any) -> set[str]:
        windows.show_compositor()
        return {"FINISHED"}


class KeepLook(bpy.types.Operator):
    """Use the last render's look from now on"""

    bl_idname, bl_label, bl_options = "meshreel.keep_look", "Keep this look", {"UNDO"}

    def execute(self, context: Any) -> set[str]:
        options = context.scene.meshreel
        options.look, options.prompt = options.latest_look, ""
        return {"FINISHED"}


class ApplyLook(_Starter, bpy.types.Operator):
    """Add an animated copy of the objects, with the look as their material"""

    bl_idname, bl_label = "meshreel.apply_look", "Apply look to a copy"

    def steps(self, context: Any) -> Steps:
        return work.apply_look(context.scene)


class KeepObjectLook(bpy.types.Operator):
    """Keep this object as the last render made it, while the rest changes"""

    bl_idname, bl_label, bl_options = "meshreel.keep_object_look", "Keep its look", {"UNDO"}

    @classmethod
    def poll(cls, context: Any) -> bool:
        item = objects.active(context)
        return bool(item and item.is_editable and context.scene.meshreel.latest_look not in ("", item.meshreel.look))

    def execute(self, context: Any) -> set[str]:
        objects.active(context).meshreel.look = context.scene.meshreel.latest_look
        return {"FINISHED"}


class Repaint(_Starter, bpy.types.Operator):
    """Paint this object again from its words, into a new look of its own. It needs words, and a look to start from"""

    bl_idname, bl_label = "meshreel.repaint", "Repaint"

    @classmethod
    def poll(cls, context: Any) -> bool:
        item = objects.active(context)
        if Job.running() or not (item and item.is_editable and objects.value_of(item, "words")):
            return False
        return bool(context.scene.meshreel.look or objects.giver_of(item, "look"))

    def steps(self, context: Any) -> Steps:
        return work.repaint(context.scene, objects.active(context))


class PaintClay(_Starter, bpy.types.Operator):
    """Paint over the current frame's lit clay in the Image Editor, and use that as a key"""

    bl_idname, bl_label = "meshreel.paint_clay", "Paint over clay"

    def steps(self, context: Any) -> Steps:
        return work.paint_over_clay(context.scene)


class PaintTake(_Starter, bpy.types.Operator):
    """Paint over the current frame of the latest take in the Image Editor, and use that as a key"""

    bl_idname, bl_label = "meshreel.paint_take", "Paint over take"

    @classmethod
    def poll(cls, context: Any) -> bool:
        return not Job.running() and takes.latest_frame(context.scene) is not None

    def steps(self, context: Any) -> Steps:
        return work.paint_over_take(context.scene)


class EditKey(bpy.types.Operator):
    """Go to this key's frame, and paint on it in the Image Editor"""

    bl_idname, bl_label, bl_options = "meshreel.edit_key", "Paint", {"INTERNAL"}
    frame: IntProperty()

    def execute(self, context: Any) -> set[str]:
        if not (key := keys.key_at(context.scene, self.frame)):
            return {"CANCELLED"}
        context.scene.frame_current = key.frame
        windows.show_painting(key.painting)
        return {"FINISHED"}


class RemoveKey(bpy.types.Operator):
    """Remove this key"""

    bl_idname, bl_label, bl_options = "meshreel.remove_key", "Remove key", {"INTERNAL", "UNDO"}
    frame: IntProperty()

    def execute(self, context: Any) -> set[str]:
        keys.remove_key(context.scene, self.frame)
        return {"FINISHED"}


OPERATORS = (
    *(Hold, Cancel, Render, Watch, Composite, KeepLook, ApplyLook),
    *(KeepObjectLook, Repaint, PaintClay, PaintTake, EditKey, RemoveKey),
)
