"""Whole frames of remeshed objects and shadow catchers."""

from dataclasses import replace

import numpy as np
import pytest

from meshreel.animation.canvas import Canvas
from meshreel.evaluation.metrics import measure
from meshreel.geometry.atlas import unwrap
from meshreel.geometry.exposure import daylight
from meshreel.geometry.filters import upload_image
from meshreel.geometry.gbuffer import rasterise
from meshreel.geometry.lighting import Illuminator
from meshreel.geometry.occluders import Tracer
from meshreel.scene.shapes import Shape
from meshreel.scene.shot import make_shot
from tests.animation.painted.shots import SIZE, lens, picture, psnr, rolling_ball, save_keys, video
from tests.hand_made import HandMade, compositor_for
from tests.remeshed import FPS, ball, remeshed_scene
from tests.scenes import scene_of

CANVAS = Canvas(SIZE, SIZE, SIZE)
COUNT = 7


@pytest.fixture(scope="module")
def balls():
    """The same motion, with fixed triangles and with new ones in every frame."""
    cameras = {"camera": lambda time: lens(30 * time)}
    frames = [ball(number, (number / FPS, 0.6, 0), 1.1, 800) for number in range(COUNT)]
    timing = {"duration": (COUNT - 1) / FPS, "cameras": cameras, "fps": FPS, "ends_on_frame": True}
    fixed = scene_of(Shape(frames[0].positions, frames[0].faces), move=lambda v, t: v + np.array([t, 0, 0]), **timing)
    return fixed, replace(remeshed_scene(frames), cameras=cameras)


def flicker(frames, fixed):
    return measure(frames, make_shot(fixed), unwrap([fixed.pose(0)], 20)).uv_mse


def test_painted_keys_stay_on_a_remeshed_ball(balls, tmp_path):
    keys = save_keys(tmp_path, {0: picture(balls[0], 0)})
    fixed, remeshed = (video(scene, keys=keys, size=SIZE, light="30,40").astype(np.uint8) for scene in balls)
    assert psnr(fixed, remeshed) > 38
    assert flicker(remeshed, balls[0]) < 2 * flicker(fixed, balls[0])
    np.testing.assert_array_equal(video(balls[1], keys=keys, size=SIZE, light="30,40", frames=4)[0], remeshed[4])


def test_keyframes_stay_on_a_remeshed_ball(balls):
    videos = (HandMade(CANVAS, shot=make_shot(scene), colour=(120, 120, 120)) for scene in balls)
    fixed, remeshed = (list(each.frames()) for each in videos)
    assert np.std(remeshed[3][38:58, 70:90]) > 10
    assert psnr(fixed, remeshed) > 38
    assert flicker(remeshed, balls[0]) < 2 * flicker(fixed, balls[0])


def test_a_catcher_darkens_the_users_background_as_its_alpha_would():
    scene = rolling_ball()
    shot = make_shot(replace(scene, objects=(scene.objects[0], replace(scene.objects[1], is_shadow_catcher=True))))
    gbuffer = rasterise(shot.viewpoint(6), SIZE)
    lit = replace(
        compositor_for(CANVAS, shot=shot), lighting=Illuminator(shot, daylight(shot), Tracer(shot, "cpu")).shade
    )
    white = upload_image(np.full((1, 1, 3), 255, np.uint8), "cpu")
    over_white = replace(lit, background=white).composite(gbuffer).astype(int)
    alone = replace(lit, background=white, is_transparent=True).composite(gbuffer).astype(int)
    beside = gbuffer.matte.numpy() == 0
    assert (alone[beside][:, 3] > 50).sum() > 100
    assert np.median(alone[beside][:, 3]) == 0
    assert not alone[beside][:, :3].any()
    np.testing.assert_allclose(over_white[beside][:, 0], 255 - alone[beside][:, 3], atol=1)
