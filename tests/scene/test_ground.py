"""Who gets a ground, and how it slides."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from meshreel import load_scene
from meshreel.scene.framing import Stance
from meshreel.scene.ground import find_site
from meshreel.scene.shapes import Shape, box, capsule, ellipsoid, grid, join
from meshreel.scene.shot import make_shot
from tests.conftest import SHARED, needs_shared
from tests.scenes import scene_of

TAU = 2 * np.pi
FLOOR = box([20, 0.1, 20]).moved([0, -0.05, 0])
BALL = ellipsoid([0.5] * 3, sides=16).moved([0, 0.5, 0])
CRATE = box([1, 1, 1]).moved([0, 0.5, 0])


def ground_of(scene, **options):
    return find_site(make_shot(scene, **options)).ground


def moved(scene, scale=1.0, offset=lambda time: 0):
    return replace(scene, motion=lambda t: (scale * scene.motion(t)[0] + offset(t), scene.motion(t)[1]))


def biped(stance=0.6, speed=1.0, hop=0.0, others=()):
    """Two blocks step on the spot under a third, once a second. A planted one goes along -Z at `speed`."""
    feet = [box([0.2, 0.1, 0.3]).moved([x, 0.05, 0]) for x in (-0.2, 0.2)]

    def move(vertices, time):
        vertices = vertices.copy()
        for rows, phase in ((slice(0, 8), time % 1), (slice(8, 16), (time + 0.5) % 1)):
            swing = np.clip((phase - stance) / (1 - stance), 0, 1)
            vertices[rows] += [0, 0.3 * np.sin(np.pi * swing), speed * (stance / 2 - phase + swing)]
        vertices[16:24, 1] += hop * np.sin(2 * TAU * time)
        return vertices

    return scene_of(join([*feet, box([0.6, 1.3, 0.3]).moved([0, 1.1, 0])]), *others, move=move, duration=2.0)


def animated(shape, offsets):
    return scene_of(shape, move=lambda vertices, time: vertices + offsets(*vertices.T, time), duration=2.0)


def along(axis, values):
    return np.outer(values, np.eye(3)[axis])


def sheet():
    x, y = np.meshgrid(np.linspace(-1, 1, 9), np.linspace(0, 2, 9))
    return grid(np.stack([x, y, 0 * x], axis=-1))


def bird():
    body = join([ellipsoid([0.15, 0.15, 0.5], sides=12), ellipsoid([1, 0.02, 0.2], sides=12)])
    return animated(body, lambda x, y, z, t: along(1, 0.6 * np.abs(x) * np.sin(2 * TAU * t)))


def fish():
    body = ellipsoid([0.15, 0.3, 1], sides=24)
    return animated(body, lambda x, y, z, t: along(0, 0.2 * np.clip(-z, 0, 1) ** 2 * np.sin(TAU * t + 3 * z)))


def spinning(shape, axis):
    def turn(vertices, time):
        return Rotation.from_rotvec(np.pi * time * np.array(axis)).apply(vertices)

    return scene_of(shape, move=turn, duration=2.0)


STANDING = {
    "walker": biped,
    "runner": lambda: biped(stance=0.25, speed=3, hop=0.05),
    "traveller": lambda: moved(biped(), offset=lambda t: [0, 0, t]),
    "jumper": lambda: animated(CRATE, lambda x, y, z, t: [0, max(0, 1 - 4 * (t - 1) ** 2), 0]),
    "crate": lambda: scene_of(CRATE),
    "teapot": lambda: load_scene("example:turntable"),
    "flag": lambda: load_scene("example:cloth"),
}
ALOFT = {
    "bird": bird,
    "fish": fish,
    "planet": lambda: spinning(ellipsoid([1, 1, 1]), [0, 1, 0]),
    "tumbler": lambda: spinning(box([1, 1, 1]), [0.6, 0, 0.8]),
    "bobber": lambda: animated(CRATE, lambda x, y, z, t: [0, 0.1 * np.sin(TAU * t), 0]),
    "curtain": lambda: animated(sheet(), lambda x, y, z, t: along(2, 0.1 * (2 - y) * np.sin(TAU * t + 2 * x))),
    "pendulum": lambda: animated(
        capsule([0, 1, 0], [0, 2, 0], 0.2, 0.01), lambda x, y, z, t: along(0, 0.3 * (2 - y) * np.sin(TAU * t))
    ),
    "flying crate": lambda: animated(CRATE, lambda x, y, z, t: [3 * t, 4, 0]),
}


@pytest.mark.parametrize(("scale", "level"), [(1, 0), (100, -370)])
@pytest.mark.parametrize("name", STANDING)
def test_what_stands_gets_a_ground_at_its_soles(name, scale, level):
    ground = ground_of(moved(STANDING[name](), scale, lambda _: [0, level, 0]))
    assert ground.level == pytest.approx(level, abs=0.04 * scale)
    assert ground.offsets.any() == (name in ("walker", "runner"))


@pytest.mark.parametrize("name", ALOFT)
def test_what_flies_or_hangs_gets_none(name):
    assert ground_of(ALOFT[name]()) is None


def test_a_ball_bounces_on_the_floor_at_zero():
    assert ground_of(animated(BALL, lambda x, y, z, t: [0, abs(np.sin(np.pi * t)), 0])).level < 0.04


def test_a_floor_or_a_camera_below_leaves_no_ground():
    assert ground_of(biped(others=[FLOOR])) is None
    assert ground_of(load_scene("example:yard")) is None
    assert ground_of(biped(), stance=Stance(height=-30)) is None


def test_pillars_without_a_floor_get_a_ground_that_keeps_still():
    pillars = [box([0.3, 3, 0.3]).moved([x, 1.5, -2]) for x in (-3, 3)]
    assert not ground_of(biped(others=pillars)).offsets.any()


@pytest.mark.parametrize(("stance", "speed"), [(0.6, 1), (0.6, -0.4), (0.25, 3)])
def test_the_ground_slides_with_the_planted_foot_through_every_loop(stance, speed):
    ground = ground_of(biped(stance, speed))
    for time in (0.3, 2, 7.6):
        assert ground.offset(time) == pytest.approx([0, 0, -speed * time], rel=0.05, abs=1e-6)


def test_the_ground_waits_while_a_walker_stands():
    walker = biped()
    ground = ground_of(replace(walker, motion=lambda t: walker.motion(np.clip(t - 2, 0, 3)), duration=6.0))
    assert np.abs(ground.offset(1.8)).max() < 0.02
    assert ground.offset(6)[2] == pytest.approx(-3, rel=0.07)


def test_lone_vertices_and_flat_things_are_no_trouble():
    stray = Shape(np.r_[CRATE.vertices, [[0, -5, 0]]], CRATE.faces)
    assert ground_of(scene_of(stray)).level == 0
    assert ground_of(scene_of(FLOOR)) is None


@needs_shared
@pytest.mark.parametrize(
    ("file", "clip", "walks"),
    [("Fox", "Run", True), ("Fox", "Survey", False)]
    + [("RobotExpressive", clip, clip == "Walking") for clip in ("Walking", "Jump", "Punch", "Death")],
)
def test_real_cycles(file, clip, walks):
    offset = ground_of(load_scene(SHARED / f"scenes/gltf/{file}.glb", clip=clip)).offsets[-1]
    assert -offset[2] > 10 * abs(offset[0]) if walks else not offset.any()
