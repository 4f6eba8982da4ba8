"""A Blender file with the colours of its node materials baked, for `--texture own`."""

import bpy

from .blender import open_blend, record_blend
from .recording import Recording


def record(source: str, recording: Recording) -> None:
    open_blend(source)
    for armature in bpy.data.armatures:  # patterns lie on a character at rest
        armature.pose_position = "REST"
    record_blend(recording, baked="colour")
