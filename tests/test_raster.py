import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from meshreel.geometry import raster
from meshreel.geometry.raster import rasterise
from meshreel.scene.camera import orthographic, perspective
from meshreel.scene.shapes import Shape, ellipsoid, grid
from tests.scenes import camera_at, quad, scene_of, view_of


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
    corners = (points @ (orthographic(1.5, 1) if flat else perspective(1.2, 1.3)).T).astype(np.float32)
    face, depth, weights = ray_cast(corners.astype(float), size, 0.3, far)
    fragments = rasterise(torch.from_numpy(corners), size, 0.3, far)
    np.testing.assert_array_equal(fragments.face, face)
    np.testing.assert_allclose(fragments.depth, depth, rtol=1e-3)
    np.testing.assert_allclose(fragments.points.weights, weights[face >= 0], atol=1e-3)


@given(st.integers(0, 10**6), st.sampled_from([0.0, 0.3]))
def test_shared_edges_leave_no_cracks(seed, jitter):
    # Without jitter, every edge and corner runs through pixel centres.
    lattice = np.stack(np.meshgrid(np.arange(-20, 21), np.arange(-20, 21)), axis=-1) + 0.5
    xy = (lattice + np.random.default_rng(seed).uniform(-jitter, jitter, lattice.shape)) / 16
    sheet = grid(np.pad(xy, ((0, 0), (0, 0), (0, 1)), constant_values=1))
    corners = torch.tensor(sheet.vertices[:, [0, 1, 2, 2]][sheet.faces]).float()
    assert rasterise(corners, (32, 32)).mask.all()


def test_chunks_do_not_change_the_picture(monkeypatch):
    scene = scene_of(ellipsoid([1, 1, 1]), quad(0.8, (0.3, 0, 0.7)))
    whole = view_of(scene).fragments
    monkeypatch.setattr(raster, "CHUNK", 50)
    assert torch.equal(view_of(scene).fragments.face, whole.face)


def test_up_is_up_and_right_is_right():
    alpha = view_of(scene_of(quad(0.3, (1, 1, 0)))).alpha[0]
    assert alpha[:24, 24:].sum() == alpha.sum() > 0


def test_a_vast_floor_reaches_exactly_to_the_horizon():
    floor = quad(1e5)
    floor = Shape(floor.vertices[:, [0, 2, 1]], floor.faces).moved([0, -1, 0])
    mask = view_of(scene_of(floor), camera_at(azimuth=20)).fragments.mask
    assert mask[48:].all()
    assert not mask[:48].any()


@pytest.mark.parametrize(("scale", "offset"), [(1e-4, 0), (1e4, 0), (1, 1e7)])
def test_scale_and_distance_from_the_origin_change_nothing(scale, offset):
    ball = ellipsoid([1, 0.6, 0.8])
    moved = scene_of(Shape(ball.vertices * scale + offset, ball.faces))
    expected = view_of(scene_of(ball), camera_at(31, 17)).fragments.face
    assert (view_of(moved, camera_at(31, 17, 5 * scale, [offset] * 3)).fragments.face != expected).sum() <= 2


def test_no_triangles_and_degenerate_ones_draw_nothing():
    assert not rasterise(torch.zeros(0, 3, 4), (4, 4)).mask.any()
    line = torch.tensor([[[-1.0, -1, 1, 1], [1, 1, 1, 1], [1, 1, 1, 1]], [[0, 0, 1, 1]] * 3])
    assert not rasterise(line, (8, 8)).mask.any()


@pytest.mark.parametrize("size", [(64, 36), (36, 64), (57, 57)])
def test_a_ball_is_round_at_any_aspect(size):
    alpha = view_of(scene_of(ellipsoid([0.8] * 3, sides=64)), size=size).alpha[0]
    assert abs(alpha.sum(0).max() - alpha.sum(1).max()) < 0.6


def test_an_extended_camera_keeps_the_picture_in_its_corner():
    scene, camera = scene_of(ellipsoid([1, 0.5, 1]).moved([0.4, 0.3, 0])), camera_at(20, 10)
    padded = view_of(scene, camera.with_aspect(45 / 27).extended((45, 27), (48, 32)), (48, 32)).alpha
    torch.testing.assert_close(padded[:, :27, :45], view_of(scene, camera, (45, 27)).alpha)
