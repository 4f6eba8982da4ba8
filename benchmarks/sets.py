"""A character in a set that fills the frame, under a moving camera."""

import numpy as np

import meshreel
from meshreel.scene.camera import Camera, look_at, perspective
from meshreel.scene.scene import Scene, SceneObject
from meshreel.scene.shapes import Shape, capsule, grid, join


def character_in_set(triangles: int = 0) -> Scene:
    """With `triangles`, the floor and the wall are cut so finely that the scene has about as many."""
    walk = meshreel.load_scene("example:walk")
    steps = np.linspace(-1, 1, max(2, round((triangles / 4) ** 0.5)))
    across, along = np.meshgrid(steps, steps)
    bumps = 0.02 * np.sin(40 * across) * np.sin(30 * along)
    parts: dict[str, Shape] = {
        "Floor": grid(np.stack([9 * across, bumps, 4 * along + 1], axis=-1)),
        "Wall": grid(np.stack([9 * across, 2.5 * along + 2.4, bumps - 3], axis=-1)),
        "Pillars": join([capsule([x, 0, -1.5], [x, 2, -1.5], 0.2, 0.2) for x in (-2, 1.6)]),
    }
    objects = (*walk.objects, *(SceneObject(name, s.faces, len(s.vertices)) for name, s in parts.items()))
    still = np.concatenate([shape.vertices for shape in parts.values()])

    def camera(time: float) -> Camera:
        return Camera(look_at(np.array([0, 0.9, 0]), 0.3 * time - 0.3, 0.2, 4), perspective(0.6, 16 / 9), near=0.1)

    def motion(time: float) -> tuple[np.ndarray, np.ndarray]:
        return np.concatenate([walk.vertices(time), still]), np.ones(len(objects), bool)

    return Scene("set", objects, motion, walk.duration, {"Camera": camera})
