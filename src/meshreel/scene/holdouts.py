"""Holdouts and shadow catchers stand for things in someone else's picture, so they are neither framed nor painted."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from meshreel.scene.arrays import Bools, Floats
from meshreel.scene.scene import Pose, Scene, SceneObject


def held_out(objects: Sequence[SceneObject]) -> Bools:  # [objects]
    return np.array([o.is_holdout or o.is_shadow_catcher for o in objects], bool)


def hiding_holdouts(pose: Pose) -> Pose:
    is_held = held_out(pose.objects)
    return replace(pose, shown=pose.shown & ~is_held) if is_held.any() else pose


def without_holdouts(scene: Scene) -> Scene:
    """For judging shapes and motion. Remeshed objects have only their references."""
    is_kept = ~held_out(scene.objects)
    if is_kept.all():
        return scene
    rows = np.repeat(is_kept, [o.vertex_count for o in scene.objects])

    def motion(time: float) -> tuple[Floats, Bools]:
        vertices, shown = scene.motion(time)
        return vertices[rows], shown[is_kept]

    rig = scene.rig and replace(scene.rig, meshes=list(compress(scene.rig.meshes, is_kept)))
    return replace(scene, objects=tuple(compress(scene.objects, is_kept)), motion=motion, rig=rig, remeshed=None)


def as_source(pose: Pose) -> Pose:
    """As a look's file keeps it: with holdouts hidden, and remeshed objects as their references."""
    return replace(hiding_holdouts(pose), remeshed={}) if pose.remeshed else hiding_holdouts(pose)
