"""What lets a stopped render go on: a hash of all that its frames depend on, and the look that it had made."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from meshreel.config.options import DELIVERY, FRAMES, LOOK, OUTPUT, SHOT
from meshreel.errors import MeshreelError
from meshreel.geometry.disk_cache import code_digest
from meshreel.io.inputs import Inputs, PathLike
from meshreel.io.journal import Journal
from meshreel.io.look_file import load_look, look_bytes
from meshreel.io.plate import Plate
from meshreel.io.reserved_looks import takers_of
from meshreel.scene.scene import Scene
from meshreel.scene.shot import make_shot
from meshreel.texturing.look import Look

log = logging.getLogger(__name__)

KEPT_LOOK = "made.look"


def has_look(journal: Journal | None) -> bool:
    return journal is not None and (journal.folder / KEPT_LOOK).exists()


def kept_look(inputs: Inputs, journal: Journal | None, make: Callable[[], Look], path: PathLike | None) -> Look | None:
    """The look that the inputs still need, if any: from the journal, or made and kept there. `path` gets a copy."""
    if not inputs.needs_look:
        if path:
            inputs.looks[0].save(path)
            log.info("No new look is needed, so %s is a copy of the one in use.", path)
        return None
    look = None
    if journal and has_look(journal):
        with suppress(MeshreelError):  # after a power cut
            look = load_look(journal.folder / KEPT_LOOK)
    if look is None:
        look = make()
        if journal:
            journal.write(KEPT_LOOK, look_bytes(look))
    if path:
        look.save(path)
    return look


def fingerprint(inputs: Inputs, model_stamp: str) -> str:
    """The scene counts by its poses, since it may come from arrays or lean on other files."""
    settings, shot = replace(inputs.settings, batch_size=None, audio=None), inputs.shot
    typed = settings.as_text((SHOT, OUTPUT, LOOK, FRAMES, DELIVERY))
    digest = hashlib.sha256(repr((model_stamp, inputs.prompt, typed)).encode())
    backplate = inputs.backplate
    for data in (
        code_digest(),
        inputs.plate.digest if inputs.plate else b"",
        backplate.digest if isinstance(backplate, Plate) else backplate.tobytes() if backplate else b"",
        *(look_bytes(look) for look in inputs.looks),
        repr([takers_of(look) for look in inputs.looks]).encode(),
    ):
        digest.update(data)
    arrays: list[Any] = [inputs.background, inputs.reference, *(inputs.textures or {}).values()]
    for o in (*shot.scene.objects, *(inputs.sources.objects if inputs.sources else ())):
        materials = [
            (m.name, m.colour, m.emission, m.cutout and (m.cutout.cutoff, m.cutout.mapping)) for m in o.materials
        ]
        digest.update(repr((o.name, o.is_holdout, o.is_shadow_catcher, materials)).encode())
        arrays += [o.faces, o.uvs, o.face_materials, o.vertex_colours, o.cutout_uvs if o.has_cutouts else None]
        arrays += [m.cutout.alpha for m in o.materials if m.cutout]
    for array in arrays:
        digest.update(b"none" if array is None else np.asarray(array).tobytes())
    shots = [shot]
    if inputs.sources:
        shots += [make_shot(inputs.sources, name) for name in inputs.sources.cameras]
    for each in shots:
        for time in np.arange(each.frame_count + 1) / float(each.fps):
            camera = each.camera(time)
            digest.update(repr((camera.focal_length, camera.f_stop, camera.focus_distance, camera.shutter)).encode())
            for array in (
                *_posed(each.scene, time),
                camera.world_to_camera,
                camera.camera_to_clip,
                [camera.near, camera.far],
            ):
                digest.update(np.asarray(array).tobytes())
    return digest.hexdigest()


def _posed(scene: Scene, time: float) -> list[Any]:
    if not scene.objects:
        return []
    pose = scene.pose(time)
    return [
        pose.vertices,
        pose.shown,
        *(array for mesh in pose.remeshed.values() for array in (mesh.vertices, mesh.faces)),
    ]
