"""Random things to photograph: props, creatures and cloth, about one unit in radius."""

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from meshreel.scene.camera import look_at
from meshreel.scene.shapes import Shape, capsule, ellipsoid, grid, join, lathe, torus


def random_subject(rng: Generator, sides: int) -> list[Shape]:
    """Its parts, about the origin."""
    makers = [_single, _pile, _pile, _biped, _biped, _biped, _quadruped, _quadruped, _cloth, _branches]
    parts = makers[rng.integers(len(makers))](rng, sides)
    vertices = join(parts).vertices
    centre = (vertices.min(0) + vertices.max(0)) / 2
    radius = np.linalg.norm(vertices - centre, axis=1).max()
    return [Shape((part.vertices - centre) / radius, part.faces) for part in parts]


def box(radii: ArrayLike) -> Shape:
    """Its sides share no vertices, so they shade flat."""
    side = np.array([[[-1, -1, 1], [1, -1, 1]], [[-1, 1, 1], [1, 1, 1]]])
    return join([grid(np.roll(sign * side, axis, 2) * np.asarray(radii)) for axis in range(3) for sign in (-1, 1)])


def _single(rng: Generator, sides: int) -> list[Shape]:
    return [_prop(rng, sides)]


def _prop(rng: Generator, sides: int) -> Shape:
    kind = rng.integers(6)
    if kind == 0:
        return _tumbled(rng, torus(0.7, rng.uniform(0.15, 0.4), sides))
    if kind == 1:
        height = np.linspace(-1, 1, sides)
        radius = 0.5 + sum(rng.uniform(0, 0.22) * np.sin(k * height + rng.uniform(0, 7)) for k in (2.5, 5))
        return lathe(np.concatenate([[0], radius, [0]]), np.concatenate([[-1], height, [1]]), sides)
    shape = ellipsoid(rng.uniform(0.45, 1, 3), squareness=float(rng.choice([2, 2, 4, 30])), sides=sides)
    if kind == 5:
        shape = box(rng.uniform(0.25, 0.8, 3))
    if kind == 2:
        lumps = np.sin(shape.vertices @ rng.normal(0, 3.5, (3, 5)) + rng.uniform(0, 7, 5)).sum(1, keepdims=True)
        shape = Shape(shape.vertices * (1 + 0.07 * lumps), shape.faces)
    return _tumbled(rng, shape) if rng.random() < 0.5 else shape


def _tumbled(rng: Generator, shape: Shape) -> Shape:
    turn = look_at(np.zeros(3), rng.uniform(0, 7), rng.uniform(-1.5, 1.5), 1)[:3, :3]
    return Shape(shape.vertices @ turn, shape.faces)


def _pile(rng: Generator, sides: int) -> list[Shape]:
    props = [_prop(rng, sides) for _ in range(rng.integers(2, 6))]
    return [Shape(p.vertices * rng.uniform(0.4, 1), p.faces).moved(rng.normal(0, 0.5, 3)) for p in props]


def _limb(rng: Generator, root: list[float], heading: list[float], length: float, radius: float, sides: int) -> Shape:
    joints = [np.array(root)]
    for _ in range(2):
        direction = np.array(heading) + rng.normal(0, [0.15, 0.2, 0.45])
        joints.append(joints[-1] + length / 2 * direction / np.linalg.norm(direction))
    radii, sides = radius * np.array([1, 0.85, rng.uniform(0.6, 1)]), max(4, sides // 2)
    return join([capsule(joints[i], joints[i + 1], radii[i], radii[i + 1], sides) for i in range(2)])


def _biped(rng: Generator, sides: int) -> list[Shape]:
    bulk = rng.uniform(0.5, 1.7)
    square = float(rng.choice([2, 3, 6]))
    head = rng.uniform(0.12, 0.4)
    parts = [
        ellipsoid([0.22 * bulk, 0.42, 0.16 * bulk], squareness=square, sides=sides),
        ellipsoid(head * rng.uniform(0.85, 1.15, 3), squareness=square, sides=sides).moved([0, 0.38 + head, 0]),
    ]
    for side in (-1, 1):
        spread = side * rng.choice([0.3, 0.6, 3])
        parts.append(_limb(rng, [side * 0.22 * bulk, 0.26, 0], [spread, -1, 0], 0.62, 0.075 * bulk, sides))
        parts.append(_limb(rng, [side * 0.12 * bulk, -0.3, 0], [0, -1, 0], rng.uniform(0.6, 0.8), 0.1 * bulk, sides))
    if rng.random() < 0.3:  # a staff or a sword
        parts.append(capsule([0.5, -0.3, 0.2], rng.normal([0.6, 0.6, 0.3], 0.2), 0.035, 0.025, 6))
    return parts


def _quadruped(rng: Generator, sides: int) -> list[Shape]:
    bulk = rng.uniform(0.7, 1.5)
    parts = [
        ellipsoid([0.2 * bulk, 0.23 * bulk, 0.6], squareness=2.5, sides=sides),
        capsule([0, 0.3, 0.65], [0, rng.uniform(0.1, 0.4), 0.95], 0.2, 0.07, max(4, sides // 2)),
        _limb(rng, [0, 0.1, -0.55], [0, -0.2, -1.5], rng.uniform(0.2, 0.8), rng.uniform(0.04, 0.13), sides),
    ]
    hips = [[x * bulk, -0.1, z] for x in (-0.12, 0.12) for z in (-0.4, 0.4)]
    thickness = rng.uniform(0.035, 0.08) * bulk
    return parts + [_limb(rng, hip, [0, -1, 0], 0.55, thickness, sides) for hip in hips]


def _branches(rng: Generator, sides: int) -> list[Shape]:
    roots = [[0, rng.uniform(-0.3, 0.6), 0] for _ in range(rng.integers(3, 8))]
    twigs = [_limb(rng, root, rng.normal(0, 1, 3).tolist(), 0.9, rng.uniform(0.025, 0.07), sides) for root in roots]
    return [capsule([0, -1, 0], [0, 0.7, 0], rng.uniform(0.05, 0.15), 0.04, max(4, sides // 2)), *twigs]


def _cloth(rng: Generator, sides: int) -> list[Shape]:
    x, y = np.meshgrid(np.linspace(-1, 1, sides), np.linspace(-1, 1, sides) * rng.uniform(0.5, 1))
    waves = [np.sin(rng.normal(0, 4) * x + rng.normal(0, 2) * y + rng.uniform(0, 7)) for _ in range(3)]
    return [grid(np.stack([x, y, rng.uniform(0, 0.12) * np.sum(waves, axis=0)], axis=-1))]
