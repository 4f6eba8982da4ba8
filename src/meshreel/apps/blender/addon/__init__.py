"""meshreel's buttons in Blender. This runs in Blender's own Python, and meshreel itself in a child process."""

import bpy
from bpy.props import PointerProperty

from .jobs import Job
from .keys import pack_paintings
from .operators import OPERATORS
from .options import Key, ObjectOptions, Options
from .panel import PANELS
from .preferences import Preferences, Test

CLASSES = (Preferences, Test, Key, ObjectOptions, Options, *OPERATORS, *PANELS)


@bpy.app.handlers.persistent
def _before_loading(*_: object) -> None:
    Job.stop()
    Job.latest = None


@bpy.app.handlers.persistent
def _before_saving(*_: object) -> None:
    pack_paintings()


def register() -> None:
    for kind in CLASSES:
        bpy.utils.register_class(kind)
    bpy.types.Scene.meshreel = PointerProperty(type=Options)
    bpy.types.Object.meshreel = PointerProperty(type=ObjectOptions)
    bpy.app.handlers.load_pre.append(_before_loading)
    bpy.app.handlers.save_pre.append(_before_saving)


def unregister() -> None:
    Job.stop()
    bpy.app.handlers.load_pre.remove(_before_loading)
    bpy.app.handlers.save_pre.remove(_before_saving)
    del bpy.types.Scene.meshreel, bpy.types.Object.meshreel
    for kind in reversed(CLASSES):
        bpy.utils.unregister_class(kind)
