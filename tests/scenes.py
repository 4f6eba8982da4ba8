"""Small scenes and G-buffers for tests."""

import numpy as np
import torch

from meshreel.geometry.fragments import fragments_of
from meshreel.geometry.gbuffer import rasterise
from meshreel.scene.camera import Camera, look_at, perspective
from meshreel.scene.scene import Scene, SceneObject, Viewpoint
from meshreel.scene.shapes import Shape, grid

CPU = torch.device("cpu")


def quad(half=1.0, at=(0, 0, 0)):
    x, y = np.meshgrid([-half, half], [-half, half])
    return grid(np.stack([x, y, 0 * x], axis=-1).astype(float)).moved(at)


def cube():
    corners = np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)], float)
    sides = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])
    return Shape(corners, sides[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3))


def scene_of(*shapes, move=lambda vertices, time: vertices, duration=0.0, **extra):
    objects = tuple(SceneObject(f"shape {i}", shape.faces, len(shape.vertices)) for i, shape in enumerate(shapes))
    vertices = np.concatenate([shape.vertices for shape in shapes])
    return Scene("test", objects, lambda t: (move(vertices, t), np.ones(len(shapes), bool)), duration, **extra)


def camera_at(azimuth=0.0, elevation=0.0, distance=5.0, target=(0, 0, 0), projection=None):
    pose = look_at(np.array(target, float), np.radians(azimuth), np.radians(elevation), distance)
    return Camera(pose, perspective(0.7) if projection is None else projection, near=distance / 100)


def gbuffer_of(scene, camera=None, size=(48, 48), device=CPU):
    return rasterise(Viewpoint(scene.pose(0), camera or camera_at()), size, device)


def faces_of(gbuffer):
    """The face at each sample [H, W], or -1."""
    fragments = fragments_of(gbuffer)
    return fragments.to_image(fragments.points.faces[:, None], -1)[0]


def points_of(gbuffer):
    return fragments_of(gbuffer).points


def painted(gbuffer, corners):
    """A premultiplied picture [C, H, W] of values [F, 3, C] at the faces' corners."""
    fragments = fragments_of(gbuffer)
    return fragments.resolve(fragments.points.interpolate(corners))
