"""Simple surfaces, from which the examples and the pocket model's training scenes are built."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from meshreel.scene.arrays import Floats, Ints


class Shape(NamedTuple):
    vertices: Floats  # [V, 3]
    faces: Ints  # [F, 3]

    def moved(self, offset: ArrayLike) -> "Shape":
        return Shape(self.vertices + np.asarray(offset), self.faces)


def join(shapes: Sequence[Shape]) -> Shape:
    starts = np.cumsum([0] + [len(shape.vertices) for shape in shapes])
    faces = [shape.faces + start for shape, start in zip(shapes, starts, strict=False)]
    return Shape(np.concatenate([shape.vertices for shape in shapes]), np.concatenate(faces))


def grid(points: Floats, *, closed: bool = False) -> Shape:  # [rows, columns, 3]
    """Triangulate a lattice of points. `closed` joins its last column to its first."""
    index = np.arange(points.shape[0] * points.shape[1]).reshape(points.shape[:2])
    if closed:
        index = np.concatenate([index, index[:, :1]], axis=1)
    a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]
    return Shape(points.reshape(-1, 3), np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3))


def lathe(radii: Floats, heights: Floats, sides: int = 32) -> Shape:
    """Turn a profile, given from the bottom up, about the Y axis."""
    angles = np.linspace(0, 2 * np.pi, sides, endpoint=False)
    x, z = np.outer(radii, np.sin(angles)), np.outer(radii, np.cos(angles))
    return grid(np.stack([x, np.broadcast_to(heights[:, None], x.shape), z], axis=-1), closed=True)


def box(size: ArrayLike) -> Shape:
    corners = np.indices((2, 2, 2)).reshape(3, -1).T - 0.5
    quads = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])
    return Shape(corners * np.asarray(size), quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3))


def ellipsoid(radii: ArrayLike, *, squareness: float = 2.0, sides: int = 32) -> Shape:
    """A superellipsoid: `squareness` 2 is round, and larger values tend to a box."""
    latitude = np.linspace(0, np.pi, sides // 2 + 1)
    ball = lathe(np.sin(latitude).round(12), -np.cos(latitude), sides)
    lengths = np.linalg.norm(ball.vertices, ord=squareness, axis=1, keepdims=True)
    return Shape(ball.vertices / lengths * np.asarray(radii), ball.faces)


def torus(radius: float, thickness: float, sides: int = 32) -> Shape:
    angles = np.linspace(0, 2 * np.pi, sides // 2 + 1)
    return lathe(radius + thickness * np.cos(angles), thickness * np.sin(angles), sides)


def capsule(start: ArrayLike, end: ArrayLike, start_radius: float, end_radius: float, sides: int = 16) -> Shape:
    """A tapered rod with round ends, with rings along its length so that it can bend."""
    axis = np.asarray(end, dtype=np.float64) - np.asarray(start)
    length = np.linalg.norm(axis)
    cap, along = np.linspace(0, np.pi / 2, sides // 4 + 1), np.linspace(0, 1, sides)[1:-1]
    shaft = start_radius + along * (end_radius - start_radius)
    radii = np.concatenate([start_radius * np.sin(cap), shaft, end_radius * np.sin(cap[::-1])])
    heights = np.concatenate([-start_radius * np.cos(cap), along * length, length + end_radius * np.sin(cap)])
    rod = lathe(radii, heights, sides)
    y = axis / length
    x = np.cross(y, np.eye(3)[np.argmin(np.abs(y))])
    x = x / np.linalg.norm(x)
    return Shape(rod.vertices @ np.stack([x, y, np.cross(x, y)]), rod.faces).moved(start)
