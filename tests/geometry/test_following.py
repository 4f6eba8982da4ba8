import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from meshreel.geometry.following import follow_surface
from meshreel.geometry.gbuffer import rasterise
from meshreel.geometry.probes import probes_of, project_probes
from meshreel.scene.remeshing import MeshFrame
from meshreel.scene.scene import Viewpoint
from meshreel.scene.shapes import Shape, box
from tests.remeshed import FPS, NOTHING, ball, joined, metaballs, remeshed_scene
from tests.scenes import camera_at, faces_of, gbuffer_of, quad, scene_of

CAMERA = camera_at(10, 10, 6)


def seen(scene, number):
    return rasterise(Viewpoint(scene.pose(number / FPS), CAMERA), (48, 48))


def turned(number):
    return Rotation.from_rotvec([0, 0, 0.15 * number])


def spinning(number):
    """A ball's shape does not tell how it turns, but its velocities do."""
    frame = ball(number)
    return replace(frame, velocities=np.cross([0, 0, 0.15 * FPS], frame.positions))


def tumbling(number):
    frame = ball(number, radii=[1, 0.5, 0.7])
    return replace(frame, positions=turned(number).apply(frame.positions))


@pytest.mark.parametrize(
    ("frame_at", "motion"),
    [
        (ball, lambda points, _: points),
        (lambda n: ball(n, (0.3 * n, 0, 0)), lambda points, n: points + np.array([0.3 * n, 0, 0])),
        (lambda n: ball(n, (0, 3 * n, 0)), lambda points, n: points + np.array([0, 3 * n, 0])),
        (tumbling, lambda points, n: turned(n).apply(points)),
        (spinning, lambda points, n: turned(n).apply(points)),
    ],
    ids=["still", "slow", "faster than its size", "tumbling", "spinning"],
)
def test_points_keep_their_place_on_a_surface_that_is_remeshed(frame_at, motion):
    scene = remeshed_scene([frame_at(number) for number in range(8)])
    assert np.linalg.norm(scene.vertices(7 / FPS) - motion(scene.vertices(0), 7), axis=1).max() < 0.03


@pytest.fixture(scope="module")
def splitting():
    frames = [metaballs([[-x, 0, 0], [x, 0, 0]], cell=0.17) for x in np.linspace(0, 1.1, 8)]
    return frames, remeshed_scene(frames, quad(0.3, (0, 1.2, 0)))


@pytest.mark.parametrize("number", [0, 3, 7])
def test_each_frame_shows_its_own_mesh_and_finds_its_points_again(splitting, number):
    frames, scene = splitting
    gbuffer = seen(scene, number)
    plain = gbuffer_of(scene_of(Shape(frames[number].positions, frames[number].faces), quad(0.3, (0, 1.2, 0))), CAMERA)
    np.testing.assert_array_equal(gbuffer.matte.numpy(), plain.matte.numpy())
    np.testing.assert_array_equal(gbuffer.raster.samples.numpy() >> 32, plain.raster.samples.numpy() >> 32)
    assert faces_of(gbuffer).max() < len(scene.faces)
    found = project_probes(gbuffer, probes_of(gbuffer))
    rows, columns = np.nonzero(faces_of(gbuffer).numpy() >= 0)
    misses = np.linalg.norm(96 * found.coordinates - 0.5 - np.c_[columns, rows], axis=1) / 2
    assert np.mean(found.visible & (misses < 0.25)) > 0.9


def test_each_half_of_a_split_takes_its_own_side_along(splitting):
    _, scene = splitting
    probes = probes_of(seen(scene, 0))
    probes = probes[probes.faces < len(scene.objects[0].faces)]
    before, after = (project_probes(seen(scene, number), probes) for number in (0, 7))
    sides = [each.positions @ CAMERA.world_to_camera[:3, 0] + CAMERA.position[0] > 0 for each in (before, after)]
    assert np.mean(sides[0] == sides[1]) > 0.9
    assert after.visible.mean() > 0.7


def test_surface_that_appears_gets_faces_of_its_own_and_frames_may_be_empty():
    left, right = (lambda n, x=x: ball(n, (x, 0, 0), 0.6, 100) for x in (-1, 1))
    drop = lambda n: ball(n, (0, 1.2, 0), 0.4, 60)  # noqa: E731
    scene = remeshed_scene([NOTHING, joined(left(1), right(1)), left(2), joined(left(3), drop(3)), NOTHING])
    assert [scene.pose(number / FPS).shown[0] for number in range(5)] == [False, True, True, True, False]
    assert not seen(scene, 4).alpha.numpy().any()
    origins = scene.pose(0).remeshed[0].remeshing.origins
    faces = faces_of(seen(scene, 3)).numpy()
    assert set(origins[faces[:32][faces[:32] >= 0], 0]) == {3}
    assert set(origins[faces[40:][faces[40:] >= 0], 0]) == {1}
    (time,) = scene.reference_times
    a, b, c = scene.vertices(time)[scene.faces.T]
    assert np.cross(b - a, c - a).any(1).all()  # so stage 1 can paint them all there


def test_what_a_boolean_leaves_alone_does_not_move():
    def frame(number):
        """A wall whose front is a fan round a moving point, and a block that slides along it."""
        wall = box([2, 2, 0.2])
        middle = [[0.2 * number - 0.5, 0.1, 0.1]]
        fan = np.array([[1, 5, 8], [5, 7, 8], [7, 3, 8], [3, 1, 8]])
        block = box([0.6] * 3).moved([0.2 * number - 0.5, 0, 0.45])
        return joined(MeshFrame(np.r_[wall.vertices, middle], np.r_[wall.faces[:10], fan]), MeshFrame(*block))

    scene = remeshed_scene([frame(number) for number in range(5)])
    moves = scene.vertices(4 / FPS)[scene.faces] - scene.vertices(0)[scene.faces]
    np.testing.assert_allclose(moves[:14], 0, atol=1e-5)
    np.testing.assert_allclose(moves[14:], np.broadcast_to([0.8, 0, 0], moves[14:].shape), atol=0.02)


def test_loose_triangles_are_one_surface():
    loose = [
        MeshFrame(f.positions[f.faces].reshape(-1, 3), np.arange(f.faces.size).reshape(-1, 3))
        for f in map(ball, (0, 1))
    ]
    welded = remeshed_scene([ball(0), ball(1)])
    np.testing.assert_array_equal(remeshed_scene(loose).vertices(1 / FPS), welded.vertices(1 / FPS))


def test_a_scene_that_is_sent_to_a_worker_gives_the_same_frames(splitting):
    _, scene = splitting
    copy = pickle.loads(pickle.dumps(scene))
    np.testing.assert_array_equal(seen(copy, 5).raster.samples.numpy(), seen(scene, 5).raster.samples.numpy())


def test_memory_does_not_grow_with_the_length():
    meshes = [ball(seed, count=600) for seed in range(2)]

    def peak(count):
        tracemalloc.start()
        follow_surface(np.arange(count) / FPS, lambda number: meshes[number % 2])
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    one_frame = meshes[0].positions.nbytes + meshes[0].faces.nbytes
    assert peak(12) < peak(3) + 2 * one_frame


@given(st.integers(0, 10**6), st.sampled_from([1e-4, 1.0, 1e4]))
def test_any_triangles_can_be_followed_and_drawn(seed, scale):
    """On a lattice, so that some are flat, doubled or without area."""
    rng = np.random.default_rng(seed)

    def frame(count):
        points = scale * rng.integers(-1, 2, (6, 3)) * rng.integers(2, size=3)
        return MeshFrame(points, rng.integers(6, size=(count, 3)), rng.normal(0, scale, (6, 3)) if seed % 2 else None)

    scene = remeshed_scene([frame(count) for count in rng.permutation([0, 1, *rng.integers(9, size=2)])])
    for number in range(4):
        pose = scene.pose(number / FPS)
        gbuffer = rasterise(Viewpoint(pose, camera_at(20, 30, 6 * scale)), (8, 8))
        probes = probes_of(gbuffer)
        assert np.isfinite(pose.vertices).all()
        assert (probes.faces < len(scene.faces)).all()
        np.testing.assert_allclose(probes.weights.sum(1), 1, atol=1e-4)
