"""The lens of an evaluated Blender camera."""

from typing import Any

import numpy as np

from .recording import lens_of

# How much of the shutter's time lies before the frame's own.
_OPENS_EARLY = {"START": 0, "CENTER": 0.5, "END": 1}


def read_lens(item: Any, graph: Any, metres: float, own_aspect: bool) -> dict[str, float]:
    render, camera = graph.scene_eval.render, item.data
    width, height = render.resolution_x * render.pixel_aspect_x, render.resolution_y * render.pixel_aspect_y
    if own_aspect:
        width, height = camera.sensor_width, camera.sensor_height
    projection = np.array(item.calc_matrix_camera(graph, x=1, y=1, scale_x=width, scale_y=height))
    if projection[3, 3]:
        projection[:, :2] /= metres
    shutter = render.motion_blur_shutter if render.use_motion_blur else 0
    opens = -shutter * _OPENS_EARLY[render.motion_blur_position]
    return {
        **lens_of(projection, camera.clip_start * metres, camera.clip_end * metres),
        **({"film": 1} if own_aspect else {}),
        # Blender sizes the aperture as if its unit were a metre, and an orthographic lens were one long.
        "focal_length": metres * (1 if camera.type == "ORTHO" else camera.lens / 1000),
        "f_stop": camera.dof.aperture_fstop if camera.dof.use_dof else 0,
        "focus_distance": metres * _focus_distance(item, graph) if camera.dof.use_dof else 0,
        "shutter_open": opens,
        "shutter_close": opens + shutter,
    }


def _focus_distance(item: Any, graph: Any) -> float:
    dof = item.data.dof
    if not dof.focus_object:
        return dof.focus_distance
    target = dof.focus_object.evaluated_get(graph)
    bone = target.pose and target.pose.bones.get(dof.focus_subtarget)
    place = (target.matrix_world @ bone.matrix if bone else target.matrix_world).translation
    return abs((place - item.matrix_world.translation).dot(item.matrix_world.col[2].xyz.normalized()))
