"""The ground and the distance, against slow and obvious twins."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage

from meshreel.animation.backdrop import stored_backdrop
from meshreel.geometry.ground_plane import TILE_SIZE, GroundPlane, scatter
from meshreel.geometry.panorama import Panorama, coverage, pixel_rays, screen_to_ray
from meshreel.io.environment_file import build_environment
from meshreel.scene.camera import orthographic, perspective
from meshreel.scene.environment import DistantView, Environment
from meshreel.scene.ground import Ground
from meshreel.scene.shapes import box
from meshreel.scene.shot import make_shot
from tests.scenes import camera_at, scene_of

RNG = np.random.default_rng(0)
# Its tiles are 2 metres wide.
SLIDING = Ground(np.array([0.0, -1, 0]), 2 / TILE_SIZE, 5.0, np.array([0.0, 1]), np.array([[0, 0, 0], [0.3, 0, -0.7]]))


def blotches(height, width, blur=2.0):
    values = ndimage.gaussian_filter(RNG.normal(size=(height, width, 3)), (blur, blur, 0), mode="wrap")
    return (128 + 35 * values / values.std()).clip(0, 255).astype(np.uint8)


TILE = blotches(64, 64)


@pytest.fixture(scope="module")
def plane():
    return GroundPlane(TILE, SLIDING, "cpu")


def looked_up(pixels, rows, columns):
    channels = pixels.transpose(2, 0, 1) / 255
    return np.stack([ndimage.map_coordinates(c, [rows, columns], order=1, mode="grid-wrap") for c in channels], -1)


def view_from(camera, pixels):
    return DistantView(pixels, np.linalg.inv(screen_to_ray(camera)))


def drawn(environment, camera, size=(60, 40)):
    return Panorama(environment, "cpu")(screen_to_ray(camera), size).numpy()[..., :3]


@pytest.mark.parametrize(("azimuth", "elevation"), [(0, 0), (175, 20), (-60, -55)])
def test_the_sphere_is_equirectangular_wherever_the_camera_is(azimuth, elevation):
    sphere = blotches(32, 64)
    camera = camera_at(azimuth, elevation, target=(7, 1, 2)).with_aspect(1.5)
    x, y = np.meshgrid(np.linspace(-1, 1, 121)[1::2], np.linspace(1, -1, 81)[1::2])
    rays = np.stack([1.5 * np.tan(0.35) * x, np.tan(0.35) * y, -np.ones_like(x)], 2) @ camera.world_to_camera[:3, :3]
    rows = np.arccos(rays[..., 1] / np.linalg.norm(rays, axis=2)) * 32 / np.pi - 0.5
    columns = np.arctan2(rays[..., 0], -rays[..., 2]) * 32 / np.pi + 31.5
    np.testing.assert_allclose(drawn(Environment(sphere), camera), looked_up(sphere, rows, columns), atol=1.2 / 255)


@pytest.mark.parametrize(("azimuth", "elevation", "pitch"), [(0, 0, 0), (175, 20, -0.3), (-60, -55, 0.2)])
def test_the_strip_of_format_2_goes_three_times_round_the_horizon(azimuth, elevation, pitch):
    strip = blotches(32, 96)
    strip[:4] = 100  # the outer rows fade to their mean, which these are already
    strip[-4:] = 150
    camera = camera_at(azimuth, elevation).with_aspect(1.5)
    rays = pixel_rays(screen_to_ray(camera), (60, 40))
    radians_per_texel = 2 * np.pi / 3 / 96
    columns = np.arctan2(rays[..., 0], -rays[..., 2]) / radians_per_texel - 0.5
    rows = (15.5 - 16 * np.tanh((np.arcsin(rays[..., 1]) - pitch) / radians_per_texel / 16)).clip(0, 31)
    environment = build_environment({"pitch": pitch}, {"surroundings": strip})
    assert np.abs(drawn(environment, camera) - looked_up(strip, rows, columns)).mean() < 0.004


def test_a_view_is_shown_as_it_is_and_fades_out_as_the_planner_expects():
    camera = camera_at(30, 10)
    pixels = blotches(40, 40)
    black = np.zeros((1, 1, 3), np.uint8)
    view = view_from(camera, pixels)
    opacity = coverage([view.ray_to_screen], pixel_rays(screen_to_ray(camera), (40, 40)))
    image = drawn(Environment(black, (view,)), camera, (40, 40))
    np.testing.assert_allclose(image, opacity[..., None] * pixels / 255, atol=2e-3)
    assert opacity[5:-5, 5:-5].min() == 1
    assert not drawn(Environment(black, (view,)), camera_at(210, -10)).any()


def test_finer_views_lie_on_top_and_then_the_earlier():
    lenses = (1.0, 0.5, 0.5)
    views = [
        view_from(camera_at(projection=perspective(f)), np.full((8, 8, 3), n, np.uint8)) for n, f in enumerate(lenses)
    ]
    assert drawn(Environment(views[0].pixels, tuple(views)), camera_at())[20, 30, 0] == pytest.approx(1 / 255)


@pytest.mark.parametrize("projection", [perspective(0.3), orthographic(1, 1)])
def test_the_ground_has_true_parallax_and_slides(plane, projection):
    camera = camera_at(25, 50, target=(1003, -1, 2), projection=projection)
    x, y = np.meshgrid(np.linspace(-1, 1, 257)[1::2], np.linspace(1, -1, 257)[1::2])
    ends = [np.stack([x / projection[0, 0], y / projection[1, 1], 0 * x - depth], 2) for depth in (0, 1)]
    if not camera.is_orthographic:
        ends[0] *= 0
    near, far = (end @ camera.world_to_camera[:3, :3] + camera.position for end in ends)
    points = near + (far - near) * ((-1 - near[..., 1]) / (far - near)[..., 1])[..., None] - [0.75, 0, -1.75]
    expected = looked_up(scatter(TILE), 32 * points[..., 2] - 0.5, 32 * points[..., 0] - 0.5)
    image = plane(camera, 2.5, (128, 128)).numpy()
    np.testing.assert_allclose(image[..., :3], expected, atol=0.02)


@pytest.mark.parametrize("roll", [0, 0.8])
def test_the_ground_is_filtered_like_many_samples_up_to_the_horizon(roll):
    plane = GroundPlane(blotches(64, 64, blur=0.7), SLIDING, "cpu")
    camera = camera_at(20, 8, projection=perspective(0.5))
    turn = np.eye(4)
    turn[:2, :2] = [[np.cos(roll), -np.sin(roll)], [np.sin(roll), np.cos(roll)]]
    camera = replace(camera, world_to_camera=turn @ camera.world_to_camera)
    fine = plane(camera, 0, (768, 768)).numpy()
    truth = fine.reshape(64, 12, 64, 12, 4).mean((1, 3))
    image = plane(camera, 0, (64, 64)).numpy()
    is_near = truth[..., 3] > 0.999
    assert np.abs(image - truth).mean() < 0.3 * np.abs(fine[6::12, 6::12] - truth).mean()
    assert image[is_near][:, :3].std() > 0.55 * truth[is_near][:, :3].std()
    assert not image[pixel_rays(screen_to_ray(camera), (64, 64))[..., 1] > 0].any()


def test_the_scattered_tile_keeps_its_contrast_and_hides_its_repeats():
    field = scatter(TILE)[..., 0].astype(float)
    assert field.std() == pytest.approx(TILE[..., 0].std(), rel=0.05)
    power = np.fft.irfft2(np.abs(np.fft.rfft2(field - field.mean())) ** 2)
    distance = np.hypot(*np.meshgrid(*[np.fft.fftfreq(len(field), 1 / len(field))] * 2))
    assert power[distance > 12].max() < 0.25 * power[0, 0]
    steps = np.abs(np.roll(field, 1, 0) - field).mean(1)
    assert steps.max() < 1.5 * np.median(steps)


@pytest.mark.parametrize("projection", [perspective(0.5), orthographic(2, 2)])
@pytest.mark.parametrize("elevation", [0, 10])
def test_a_crop_shows_the_same_backdrop(projection, elevation):
    camera = camera_at(20, elevation, target=(0, 0.5, 0), projection=projection)
    shot = make_shot(scene_of(box([1, 1, 1]).moved([0, 0.5, 0]), cameras={"Own": lambda _: camera}))
    backdrop = stored_backdrop(Environment(blotches(32, 64), tile=TILE), shot, "cpu")
    assert backdrop.ground_level == 0
    whole, corner = (
        backdrop.image(SimpleNamespace(camera=camera.extended((80, 80), size), size=size, time=0)).numpy()
        for size in ((80, 80), (30, 60))
    )
    assert whole[..., :3].std() > 0.02
    # Runs of pixels share a footprint, so a few take one sample more or less.
    assert np.abs(corner - whole[:60, :30]).mean() < 1e-3
    np.testing.assert_allclose(corner, whole[:60, :30], atol=0.04)
