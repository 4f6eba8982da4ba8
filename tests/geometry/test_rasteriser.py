from contextlib import contextmanager
from functools import partial
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from meshreel.geometry import rasteriser
from meshreel.geometry.fragments import fragments_of
from meshreel.geometry.gbuffer import rasterise_mesh, upload_faces
from meshreel.scene.camera import Camera, orthographic, perspective
from meshreel.scene.shapes import Shape, ellipsoid, grid
from tests.scenes import camera_at, faces_of, gbuffer_of, quad, scene_of


def drawn(corners, size, projection, near=0.0, far=np.inf):
    """Triangles [F, 3, 3] in camera space, with one sample in each pixel."""
    camera = Camera(np.eye(4), projection, near=near, far=far)
    faces = upload_faces(np.arange(3 * len(corners)))
    return rasterise_mesh(corners.reshape(-1, 3), faces, camera, size, camera.aspect, supersampling=1)


@contextmanager
def splitting_large(largest):
    """The GPU's path, on which a thread draws each row of a large triangle."""
    with (
        mock.patch("meshreel.geometry.gbuffer.draw", partial(rasteriser.draw, split_large=True)),
        mock.patch.object(rasteriser, "LARGE_TRIANGLE", largest),
    ):
        yield


def ray_cast(corners, size, near, far):
    """The slow, obvious twin: every pixel's ray against every triangle, in float64."""
    width, height = size
    face, depth, weights = np.full((height, width), -1), np.full((height, width), np.inf), np.zeros((height, width, 3))
    for row, column in np.ndindex(height, width):
        across, up = 2 * (column + 0.5) / width - 1, 1 - 2 * (row + 0.5) / height
        for index, (x, y, z, w) in enumerate(corners.transpose(0, 2, 1)):
            mix = np.linalg.solve([x - across * w, y - up * w, np.ones(3)], [0, 0, 1])
            if (mix >= 0).all() and near <= mix @ z <= far and mix @ z < depth[row, column]:
                face[row, column], depth[row, column], weights[row, column] = index, mix @ z, mix
    return face, depth, weights


@given(st.integers(0, 10**6), st.booleans(), st.sampled_from([1.0, 40.0]), st.sampled_from([3.0, np.inf]))
def test_it_matches_ray_casting(seed, flat, spread, far):
    rng = np.random.default_rng(seed)
    size = tuple(rng.integers(5, 14, 2).tolist())
    # Corners lie on both sides of the camera, the near plane and the frame's edges.
    points = np.concatenate([rng.normal([0, 0, -1.5], [spread, spread, 1.5], (8, 3, 3)), np.ones((8, 3, 1))], axis=2)
    points = points.astype(np.float32).astype(float)
    projection = orthographic(1.5, 1) if flat else perspective(1.2, 1.3)
    face, depth, weights = ray_cast(points @ projection.T, size, 0.3, far)
    gbuffer = drawn(points[..., :3], size, projection, 0.3, far)
    fragments = fragments_of(gbuffer)
    np.testing.assert_array_equal(faces_of(gbuffer), face)
    np.testing.assert_allclose(fragments.to_image(fragments.depth[:, None], np.inf)[0], depth, rtol=1e-3)
    np.testing.assert_allclose(fragments.points.weights, weights[face >= 0], atol=1e-3)
    with splitting_large(12):
        split = drawn(points[..., :3], size, projection, 0.3, far)
    np.testing.assert_array_equal(split.raster.samples.numpy(), gbuffer.raster.samples.numpy())


@given(st.integers(0, 10**6), st.sampled_from([0.0, 0.3]))
def test_shared_edges_leave_no_cracks(seed, jitter):
    # Without jitter, every edge and corner runs through pixel centres.
    lattice = np.stack(np.meshgrid(np.arange(-20, 21), np.arange(-20, 21)), axis=-1) + 0.5
    xy = (lattice + np.random.default_rng(seed).uniform(-jitter, jitter, lattice.shape)) / 16
    sheet = grid(np.pad(xy, ((0, 0), (0, 0), (0, 1)), constant_values=1))
    corners = (sheet.vertices * [1, 1, -1])[sheet.faces]
    for projection in (orthographic(1, 1), perspective(np.pi / 2, 1)):
        assert (faces_of(drawn(corners, (32, 32), projection)) >= 0).all()


@pytest.mark.parametrize("largest", [0, rasteriser.LARGE_TRIANGLE])
def test_splitting_large_triangles_changes_no_sample(largest):
    scene = scene_of(ellipsoid([1, 1, 1]), quad(0.8, (0.3, 0, 0.7)), quad(50))
    whole = gbuffer_of(scene, camera_at(40, 10))
    with splitting_large(largest):
        split = gbuffer_of(scene, camera_at(40, 10))
    np.testing.assert_array_equal(split.raster.samples.numpy(), whole.raster.samples.numpy())


def test_up_is_up_and_right_is_right():
    alpha = gbuffer_of(scene_of(quad(0.3, (1, 1, 0)))).alpha.numpy()
    assert alpha[:24, 24:].sum() == alpha.sum() > 0


def test_a_vast_floor_reaches_exactly_to_the_horizon():
    floor = quad(1e5)
    floor = Shape(floor.vertices[:, [0, 2, 1]], floor.faces).moved([0, -1, 0])
    mask = faces_of(gbuffer_of(scene_of(floor), camera_at(azimuth=20))) >= 0
    assert mask[48:].all()
    assert not mask[:48].any()


@pytest.mark.parametrize(("scale", "offset"), [(1e-4, 0), (1e4, 0), (1, 1e7)])
def test_scale_and_distance_from_the_origin_change_nothing(scale, offset):
    ball = ellipsoid([1, 0.6, 0.8])
    moved = scene_of(Shape(ball.vertices * scale + offset, ball.faces))
    expected = faces_of(gbuffer_of(scene_of(ball), camera_at(31, 17)))
    assert (faces_of(gbuffer_of(moved, camera_at(31, 17, 5 * scale, [offset] * 3))) != expected).sum() <= 2


def test_no_triangles_and_degenerate_ones_draw_nothing():
    assert not len(fragments_of(drawn(np.zeros((0, 3, 3)), (4, 4), perspective(np.pi / 2))))
    line = np.array([[[-1.0, -1, -1], [1, 1, -1], [1, 1, -1]], [[0, 0, -1]] * 3])
    assert not len(fragments_of(drawn(line, (8, 8), perspective(np.pi / 2))))


@pytest.mark.parametrize("size", [(64, 36), (36, 64), (57, 57)])
def test_a_ball_is_round_at_any_aspect(size):
    alpha = gbuffer_of(scene_of(ellipsoid([0.8] * 3, sides=64)), size=size).alpha.numpy()
    assert abs(alpha.sum(0).max() - alpha.sum(1).max()) < 0.6


def test_an_extended_camera_keeps_the_picture_in_its_corner():
    scene, camera = scene_of(ellipsoid([1, 0.5, 1]).moved([0.4, 0.3, 0])), camera_at(20, 10)
    padded = gbuffer_of(scene, camera.with_aspect(45 / 27).extended((45, 27), (48, 32)), (48, 32)).alpha.numpy()
    torch.testing.assert_close(padded[:27, :45], gbuffer_of(scene, camera, (45, 27)).alpha.numpy())
