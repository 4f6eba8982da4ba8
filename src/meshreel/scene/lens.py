"""A shot's shutter and aperture: those of the file's camera, unless options say otherwise."""

import logging
import math
from dataclasses import replace

import numpy as np

from meshreel.config.finish import Lens
from meshreel.config.options import Settings
from meshreel.errors import MeshreelError
from meshreel.scene.arrays import Ints
from meshreel.scene.camera import Camera
from meshreel.scene.layers import find_layers
from meshreel.scene.parts import label_faces
from meshreel.scene.scene import Pose
from meshreel.scene.shot import Shot

log = logging.getLogger(__name__)

# In metres. A camera that states no focal length has this film's longer side, or if it is orthographic, this lens.
FILM_WIDTH, USUAL_FOCAL_LENGTH = 0.036, 0.05
CAMERA_SAMPLES = 33


def fitted(lens: Lens, camera: Camera, pose: Pose) -> Camera:
    """The camera with a focal length, and with a focus distance wherever it has an aperture."""
    shutter = camera.shutter if lens.shutter is None else (-lens.shutter / 2, lens.shutter / 2)
    focus = lens.focus_distance or camera.focus_distance
    if lens.target is not None:
        focus = max(-camera.to_camera_space(pose.vertices[lens.target].mean(0))[2], camera.near, 1e-3)
    f_stop = camera.f_stop if lens.f_stop is None else lens.f_stop
    return replace(
        camera,
        shutter=shutter if shutter and shutter[1] > shutter[0] else None,
        f_stop=f_stop if f_stop and focus else None,
        focus_distance=focus,
        focal_length=camera.focal_length or _focal_length(camera),
    )


def lens_of(shot: Shot, settings: Settings) -> Lens | None:
    """None where nothing blurs. A plate has been through the file's lens already."""
    cameras = [shot.camera(time) for time in np.linspace(0, float((shot.frame_count - 1) / shot.fps), CAMERA_SAMPLES)]
    shutter = settings.shutter
    f_stop = None if settings.f_stop is None else 0.0 if settings.f_stop == "none" else float(settings.f_stop)
    if shutter is None and (settings.plate or not any(camera.shutter for camera in cameras)):
        shutter = 0.0
    if f_stop is None and (settings.plate or not any(camera.f_stop for camera in cameras)):
        f_stop = 0.0
    if settings.focus and f_stop == 0:
        raise MeshreelError("--focus needs depth of field. Give --f-stop too, as in --f-stop 2.8.")
    if shutter == 0 and f_stop == 0:
        return None
    lens = Lens(shutter, f_stop)
    if settings.focus:
        return _focused(lens, shot, settings.focus)
    if f_stop and not all(camera.focus_distance for camera in cameras):
        return replace(lens, target=_subject(shot))
    return lens


def announce(lens: Lens | None) -> None:
    if lens and lens.shutter is None:
        log.info("The file's camera has motion blur. --shutter 0 leaves it out.")
    if lens and lens.f_stop is None:
        log.info("The file's camera has depth of field. --f-stop none leaves it out.")


def _focused(lens: Lens, shot: Shot, focus: str) -> Lens:
    try:
        distance = float(focus)
    except ValueError:
        labels = label_faces(shot.scene.objects, {focus: focus})[1]
        if not labels.any():
            raise MeshreelError(f"--focus names {focus!r}, which no face has.") from None
        return replace(lens, target=np.unique(shot.scene.faces[labels > 0]))
    if not 0 < distance < math.inf:
        raise MeshreelError(f"--focus must be a distance above 0, in metres, or an object's name, not {focus!r}.")
    return replace(lens, focus_distance=distance)


def _subject(shot: Shot) -> Ints:
    """The vertices of the actors, or else of everything."""
    objects = shot.scene.objects
    actors = [index for layer in find_layers(shot) if not layer.is_set for index in layer.objects]
    owners = np.repeat(np.arange(len(objects)), [o.vertex_count for o in objects])
    return np.flatnonzero(np.isin(owners, actors or range(len(objects))))


def _focal_length(camera: Camera) -> float:
    if camera.is_orthographic:
        return USUAL_FOCAL_LENGTH
    return FILM_WIDTH / 2 * float(np.abs(camera.camera_to_clip.diagonal()[:2]).min())
