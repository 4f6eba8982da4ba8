import numpy as np
import pytest
from scipy import ndimage

from meshreel.geometry.edges import find_edges
from meshreel.geometry.gbuffer import rasterise
from meshreel.geometry.passes import clay_pass
from meshreel.geometry.registration import register
from meshreel.scene.camera import Camera, look_at, orthographic, perspective
from meshreel.scene.scene import Pose, SceneObject, Viewpoint
from meshreel.scene.shapes import box, ellipsoid, torus

WIDTH, HEIGHT = 320, 200
Y, X = np.indices((HEIGHT, WIDTH))
BALL = ellipsoid((1, 1, 1), sides=64)
GROUP = [
    ellipsoid((0.6, 1, 0.6)).moved((-1.6, 0.2, 0)),
    box((1, 1.4, 1)).moved((1.5, -0.4, 0)),
    torus(0.7, 0.25).moved((0, 0.9, 0)),
    box((0.5, 0.5, 0.5)).moved((-0.2, -1, 0.5)),
]
CAMERA = Camera(look_at(np.zeros(3), 0.4, 0.4, 5), perspective(0.7), near=0.1)


def gbuffer_of(shapes, camera=CAMERA, size=(WIDTH, HEIGHT)):
    objects = tuple(SceneObject(str(i), shape.faces, len(shape.vertices)) for i, shape in enumerate(shapes))
    pose = Pose(objects, np.concatenate([shape.vertices for shape in shapes]), np.ones(len(shapes), bool))
    return rasterise(Viewpoint(pose, camera), size)


def painting(gbuffer):
    """Clay, under blots that have edges of their own."""
    blots = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(*gbuffer.shape, 3)), (6, 6, 0)) > 0
    colours = 0.8 * clay_pass(gbuffer) + 40 * ndimage.gaussian_filter(1.0 * blots, (1, 1, 0))
    return np.dstack([colours, np.full(gbuffer.shape, 255)]).astype(np.uint8)


def warped(pixels, dx, dy):
    planes = [
        ndimage.map_coordinates(plane, [Y + dy, X + dx], float, 1, "nearest") for plane in pixels.transpose(2, 0, 1)
    ]
    return np.dstack(planes).round().astype(np.uint8)


def error(first, second):
    return np.abs(first.astype(int) - second)[15:-15, 15:-15].mean()


def test_a_ball_has_edges_on_its_circle_that_point_outwards():
    camera = Camera(look_at(np.zeros(3), 0, 0, 5), orthographic(2, 2), near=0.1)
    edges = find_edges(gbuffer_of([BALL.moved((1, 0.5, 0))], camera), 2, 1000)
    radial = (edges.points - (210, 75)) / 50
    assert len(edges) > 150
    assert edges.is_occluding.all()
    assert np.linalg.norm(radial, axis=1) == pytest.approx(1, abs=0.01)
    assert (edges.normals * radial).sum(1).min() > 0.98


@pytest.mark.parametrize(
    ("dx", "dy"),
    [
        (8, -5),
        (0.03 * (X - 100), -0.03 * (Y - 60)),
        (0.02 * Y - 6, 3 - 0.02 * X),
        (3 + 2 * np.sin(Y / 50), 4 + 2 * np.cos(X / 60)),
    ],
    ids=["shift", "scale", "turn", "wave"],
)
def test_a_warp_is_undone(dx, dy):
    gbuffer = gbuffer_of(GROUP)
    true = painting(gbuffer)
    key = warped(true, dx, dy)
    registered = register(key, gbuffer)
    assert error(registered, true) < error(warped(true, 0.5, 0.5), true) < error(key, true) / 3
    assert np.array_equal(registered, register(key, gbuffer))


def test_a_large_cut_out_is_moved_without_a_fringe():
    gbuffer = gbuffer_of(GROUP, size=(1001, 625))
    inside = gbuffer.alpha.numpy() > 0.5
    key = np.where(np.roll(inside, (9, -14), (0, 1))[..., None], (200, 40, 0, 255), (0, 0, 255, 0)).astype(np.uint8)
    registered = register(key, gbuffer)
    assert ((registered[..., 3] > 127) != inside).sum() < 0.015 * inside.sum()
    assert np.unique(registered[registered[..., 3] > 0][:, :3], axis=0).tolist() == [[200, 40, 0]]


@pytest.mark.parametrize("shapes", [GROUP, [BALL], [BALL.moved((0, -1.5, 1))]], ids=["group", "ball", "bust"])
def test_a_key_without_clear_evidence_of_a_warp_is_left_alone(shapes):
    gbuffer = gbuffer_of(shapes)
    true = painting(gbuffer)
    random = np.random.default_rng(1)
    distance, nearest = ndimage.distance_transform_edt(gbuffer.alpha.numpy() < 1, return_indices=True)

    def grown(lengths):
        return np.where((distance <= lengths)[..., None], true[*nearest], true)

    keys = {
        "render": true,
        "outline": np.where(((distance > 0) & (distance < 4))[..., None], np.uint8([250, 0, 0, 255]), true),
        "coat": grown(4),
        "fur": grown(random.uniform(2, 7, distance.shape)[*nearest]),
        "flat": np.full_like(true, 255),
        "noise": random.integers(0, 256, true.shape, np.uint8),
        "strokes": np.where((np.abs(X - 2 * Y) < 12)[..., None], warped(true, 5, 5), 0).astype(np.uint8),
    }
    assert [name for name, key in keys.items() if register(key, gbuffer) is not key] == []


@pytest.mark.parametrize(("shape", "size"), [(BALL.moved((0, 50, 0)), (64, 40)), (BALL, (1, 1))])
def test_a_frame_without_edges_is_left_alone(shape, size):
    key = np.zeros((*size[::-1], 4), np.uint8)
    assert register(key, gbuffer_of([shape], size=size)) is key
