"""What only the user can choose, and no .blend: the program that runs, a ComfyUI workflow, and its server."""

import os
import sys
from pathlib import Path
from typing import Any

import bpy
from bpy.props import BoolProperty, StringProperty

from .child import NOT_FOUND, version_of
from .model_names import SHIPPED
from .options import DEFAULTS
from .recorders.recording import RefusalError


class Preferences(bpy.types.AddonPreferences):
    bl_idname = __package__
    program: StringProperty(
        name="meshreel", subtype="FILE_PATH", default=DEFAULTS["program"], description="The installed meshreel command"
    )
    verdict: StringProperty()
    workflow: StringProperty(
        name="Workflow",
        subtype="FILE_PATH",
        description="A ComfyUI workflow, in its API format, or comfy:z-image or comfy:flux2-klein",
    )
    comfy: StringProperty(name="Server", description="ComfyUI's address. Empty is its usual one on this machine")
    use_workflow: BoolProperty(
        name="Use ComfyUI",
        description="Draw with the workflow of the add-on's preferences, in place of a model. No .blend can set this",
    )

    def draw(self, context: Any) -> None:
        row = self.layout.split(factor=0.85)
        row.prop(self, "program")
        row.operator(Test.bl_idname)
        self.layout.label(text=self.verdict)
        self.layout.prop(self, "use_workflow")
        self.layout.prop(self, "workflow")
        self.layout.prop(self, "comfy", placeholder="On this machine")


class Test(bpy.types.Operator):
    """Check that Blender can run meshreel"""

    bl_idname, bl_label = "meshreel.test", "Test"

    def execute(self, context: Any) -> set[str]:
        try:
            found = version_of(program())
        except RefusalError:
            found = None
        preferences().verdict = f"Found {found}" if found else NOT_FOUND
        return {"FINISHED" if found else "CANCELLED"}


def preferences() -> Any:
    return bpy.context.preferences.addons[__package__].preferences


def program() -> str:
    """Never one beside the open file: a // path would lead there, and so would Windows' search for a bare name."""
    name = preferences().program.strip()
    if Path(name).name != name:
        return _absolute(name, "meshreel")
    ending = ".exe" if sys.platform == "win32" and not Path(name).suffix else ""
    for folder in map(Path, os.get_exec_path()):
        if folder.is_absolute() and (path := folder / f"{name}{ending}").is_file():
            return str(path)
    raise RefusalError(NOT_FOUND)


def workflow_flags() -> list[str]:
    """They go on the command line, since meshreel takes neither from a project file."""
    chosen = preferences()
    if not chosen.use_workflow:
        return []
    server = [f"--comfy={chosen.comfy.strip()}"] if chosen.comfy.strip() else []
    workflow = chosen.workflow.strip()
    is_shipped = workflow.lower().startswith(SHIPPED)
    return [f"--model={workflow if is_shipped else _absolute(workflow, 'the workflow')}", *server]


def _absolute(name: str, what: str) -> str:
    path = Path(name).expanduser()
    if name.startswith("//") or not path.is_absolute():
        raise RefusalError(f"Give the full path of {what} in the add-on's preferences.")
    return str(path)
