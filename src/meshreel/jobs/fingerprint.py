"""All that a render's frames depend on, as one hash. Work that was kept under another is never reused."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from meshreel.jobs.request import Request
from meshreel.scene.shot import make_shot
from meshreel.settings import FRAMES, LOOK, OUTPUT, SHOT


def fingerprint(request: Request, model_stamp: str) -> str:
    """The scene counts by its poses, since it may come from arrays or lean on other files."""
    settings, shot = replace(request.settings, batch_size=None), request.shot
    code = sorted(Path(__file__).parents[1].rglob("*.py"))
    digest = hashlib.sha256(
        repr((model_stamp, request.prompt, settings.as_text((SHOT, OUTPUT, LOOK, FRAMES)))).encode()
    )
    for data in (*map(Path.read_bytes, code), *(look.to_bytes() for look in request.looks)):
        digest.update(data)
    arrays: list[Any] = [request.background, request.reference, *(request.textures or {}).values()]
    for o in (*shot.scene.objects, *(request.sources.objects if request.sources else ())):
        digest.update(repr((o.name, [(material.name, material.colour) for material in o.materials])).encode())
        arrays += [o.faces, o.uvs, o.face_materials]
    for array in arrays:
        digest.update(b"none" if array is None else np.asarray(array).tobytes())
    shots = [shot]
    if request.sources:
        shots += [make_shot(request.sources, name) for name in request.sources.cameras]
    for each in shots:
        for time in np.arange(each.frame_count + 1) / float(each.fps):
            camera = each.camera(time)
            pose = each.scene.motion(each.scene.clip_time(time)) if each.scene.objects else ()
            for array in (*pose, camera.world_to_camera, camera.camera_to_clip, [camera.near, camera.far]):
                digest.update(np.asarray(array).tobytes())
    return digest.hexdigest()
