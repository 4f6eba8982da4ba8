"""Scenes whose triangles change in every frame."""

from dataclasses import replace

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from meshreel.geometry.following import follow_surface
from meshreel.geometry.light_transport import sphere_points
from meshreel.scene.assets import Asset
from meshreel.scene.remeshing import MeshFrame
from meshreel.scene.rig import Node, Rig, RiggedMesh
from meshreel.scene.scene import SceneObject

FPS = 12
NOTHING = MeshFrame(np.zeros((0, 3)), np.zeros((0, 3), int))


def ball(seed, centre=(0, 0, 0), radii=1.0, count=300):
    """Each seed gives other triangles."""
    points = Rotation.random(rng=seed).apply(sphere_points(count + seed % 7))
    faces = ConvexHull(points).simplices.astype(np.int64)
    is_inward = np.linalg.det(points[faces]) < 0
    return MeshFrame(points * radii + centre, np.where(is_inward[:, None], faces[:, ::-1], faces))


def joined(*frames):
    starts = np.cumsum([0] + [len(frame.positions) for frame in frames])
    faces = [frame.faces + start for frame, start in zip(frames, starts, strict=False)]
    return MeshFrame(np.concatenate([frame.positions for frame in frames]), np.concatenate(faces))


def metaballs(centres, radius=0.6, cell=0.12):
    """The boundary of the cells inside, drawn onto the surface by Newton's method."""

    def field(points):
        offsets = points[..., None, :] - np.asarray(centres)
        each = np.exp(2 - 2 * np.square(offsets).sum(-1) / radius**2)
        return each.sum(-1) - 1, (each[..., None] * offsets).sum(-2) * -4 / radius**2

    low, high = np.floor((np.min(centres, 0) - 2 * radius) / cell), (np.max(centres, 0) + 2 * radius) / cell
    cells = np.moveaxis(np.indices((high - low).astype(int)), 0, -1)
    inside = field(cell * (low + cells + 0.5))[0] > 0
    quads = []
    for axis in range(3):
        normal, u, v = np.roll(np.eye(3, dtype=int), -axis, axis=0)
        corners = np.array([normal, normal + u, normal + u + v, normal + v])
        beyond = np.roll(inside, -1, axis)
        quads += [cells[inside & ~beyond][:, None] + corners, cells[beyond & ~inside][:, None] + corners[::-1]]
    nodes, numbers = np.unique(np.concatenate(quads).reshape(-1, 3), axis=0, return_inverse=True)
    points = cell * (low + nodes)
    for _ in range(4):
        values, slopes = field(points)
        points -= (slopes * (values / np.square(slopes).sum(1))[:, None]).clip(-cell / 4, cell / 4)
    return MeshFrame(points, numbers.reshape(-1, 4)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3))


def remeshed_scene(frames, *still_shapes):
    remeshing = follow_surface(np.arange(len(frames)) / FPS, frames.__getitem__)
    objects = [SceneObject("Blob", remeshing.faces, remeshing.vertex_count)]
    objects += [SceneObject(f"shape {i}", shape.faces, len(shape.vertices)) for i, shape in enumerate(still_shapes)]
    meshes = [RiggedMesh(0, remeshing.positions(0), remeshing=remeshing)]
    meshes += [RiggedMesh(0, shape.vertices) for shape in still_shapes]
    scene = Asset(objects, Rig([Node(-1)], meshes), fps=FPS, timeline=True).play("test")
    return replace(scene, duration=(len(frames) - 1) / FPS)
