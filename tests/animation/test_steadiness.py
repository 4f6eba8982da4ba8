"""Keyframes, propagation, noise and backgrounds. These laws hold for any model, so a tiny random one shows them."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import torch
from PIL import Image

from meshreel import load_scene, make_look, preview, render
from meshreel.animation.canvas import Canvas
from meshreel.animation.plan import plan_layers
from meshreel.config.presets import PRESETS
from meshreel.geometry.atlas import unwrap
from meshreel.geometry.noise import white_surface_noise
from meshreel.geometry.tensors import dilate
from meshreel.scene.camera import orthographic
from meshreel.scene.layers import Layer
from meshreel.scene.shapes import ellipsoid
from meshreel.scene.shot import make_shot
from tests.scenes import camera_at, gbuffer_of, quad, scene_of

BALL = ellipsoid([0.7, 0.7, 0.7])


@pytest.fixture(scope="module")
def ball_look(tiny):
    return make_look(scene_of(BALL), "red", model=tiny, steps=2)


@pytest.fixture(scope="module")
def film(tiny, ball_look):
    def frames(scene, **options):
        look = None if options.get("method") == "per-frame" else ball_look
        return np.stack(list(render(scene, "red", look=look, model=tiny, steps=2, light="none", **options))).astype(int)

    return frames


def circling(azimuth, duration=2.0):
    return scene_of(BALL, duration=duration, cameras={"Camera": lambda time: camera_at(azimuth(time))})


def plan_of(scene, preset="standard"):
    shot, canvas = make_shot(scene), Canvas((64, 64), (64, 64), (64, 64))
    return plan_layers(shot, [Layer("ball", (0,))], canvas, 64, PRESETS[preset].planner, range(shot.frame_count))


def keyframes_of(scene, preset="standard"):
    return [key.number for key in plan_of(scene, preset).keys[0]]


def test_fast_motion_gets_more_keyframes_up_to_a_bound_and_a_held_pose_one():
    held, slow, fast = (len(keyframes_of(circling(lambda t, s=speed: s * t))) for speed in (0, 40, 160))
    assert held == 1
    assert slow == len(keyframes_of(circling(lambda time: 10 * np.sin(3 * time)))) == 3
    assert slow < fast <= 6
    assert keyframes_of(circling(lambda time: 40 * time), "high") == list(range(48))
    tumbling = scene_of(BALL, duration=4, cameras={"A": lambda time: camera_at(500 * time, 80 * np.sin(7 * time))})
    assert len(keyframes_of(tumbling)) <= 6


def test_a_loop_costs_one_loop_even_if_it_is_no_whole_number_of_frames():
    once, thrice = (keyframes_of(circling(lambda time: 367 * time, seconds)) for seconds in (1, 3))
    assert len(thrice) <= len(once) + 1


def test_nothing_is_propagated_across_a_cut_and_weights_change_smoothly():
    plan = plan_of(circling(lambda time: 60 * time + 100 * (time >= 1)))
    weights = [blend.weights[0] for blend in plan.blends.values()]
    assert all((key.number >= 24) == (number >= 24) for number, blend in enumerate(weights) for key in blend)
    table = np.array([[blend.get(key, 0) for key in plan.keys[0]] for blend in weights[:24]])
    assert np.abs(np.diff(table, axis=0)).max() < 0.25


@pytest.mark.parametrize("preset", ["draft", "standard", "high"])
def test_an_orbits_second_turn_equals_its_first_in_any_range_or_batch(film, preset):
    scene, options = circling(lambda time: 360 * time), {"fps": 8, "preset": preset}
    whole = film(scene, batch_size=4, **options)
    assert np.abs(whole[:8] - whole[8:]).max() <= 1
    assert np.abs(whole[0] - whole[3]).mean() > 3
    assert np.abs(film(scene, batch_size=1, frames="10-12", **options) - whole[10:13]).max() <= 2


def test_two_clips_that_share_a_pose_look_the_same_there(film):
    left, right = (film(circling(lambda time, way=way: way * 90 * time, 0.5), frames=0) for way in (-1, 1))
    assert np.square((left - right) / 255).mean() < 1e-3


def test_the_background_holds_still_before_a_fixed_camera(film):
    scene = scene_of(
        BALL, move=lambda v, t: v + np.array([2 * t - 1, 0, 0]), duration=1, cameras={"A": lambda _: camera_at()}
    )
    frames, masks = film(scene, fps=6), np.stack(list(preview(scene, kind="mask", fps=6, size=(24, 24))))
    away = dilate(torch.tensor(masks.any((0, 3)))[None].float(), 3)[0].numpy() == 0
    assert np.ptp(frames, axis=0)[away].max() == 0
    assert np.ptp(frames, axis=0)[~away].max() > 20
    assert frames[0][away].std(0).min() > 1


@pytest.mark.parametrize("options", [{}, {"preset": "thesis"}, {"method": "per-frame"}], ids=str)
def test_a_background_of_the_users_has_clean_edges_and_no_halo(film, tmp_path, options):
    scene, options = circling(lambda time: 0), options | {"size": (60, 40), "frames": 0}
    picture = np.random.default_rng(0).integers(256, size=(40, 60, 3), dtype=np.uint8)
    Image.fromarray(picture).save(tmp_path / "plate.png")
    (mask,), (cut,) = (
        preview(scene, kind="mask", size=(60, 40), frames=0),
        film(scene, background="transparent", **options),
    )
    np.testing.assert_array_equal(cut[..., 3], mask[..., 0])
    for background, behind in (("#00ff00", [0, 255, 0]), (tmp_path / "plate.png", picture)):
        expected = cut[..., :3] * (mask / 255) + behind * (1 - mask / 255)
        np.testing.assert_allclose(film(scene, background=background, **options)[0], expected, atol=1.5)


def test_a_large_frame_is_denoised_near_the_native_size_and_has_edges_of_its_own(tiny, film):
    sizes = set()
    hook = tiny.unet.conv_in.register_forward_hook(lambda _, __, out: sizes.add(tuple(out.shape[2:])))
    (frame,) = film(circling(lambda time: 0), size=(480, 270), frames=0, background="transparent")
    hook.remove()
    assert sizes <= {(9, 16), (12, 12)}
    assert ((frame[135, :, 3] > 0) & (frame[135, :, 3] < 255)).sum() <= 2


@pytest.mark.parametrize("size", [(640, 360), (360, 640), (563, 563)])
def test_a_sphere_is_round_at_any_size(film, size):
    (frame,) = film(scene_of(BALL), size=size, frames=0, background="transparent")
    rows, columns = (frame[..., 3].max(axis).sum() / 255 for axis in (1, 0))
    assert frame.shape == (size[1], size[0], 4)
    assert rows == pytest.approx(columns, rel=0.02)


def noise_of(scene, uvs, zoom=1.0, shift=0.0, azimuth=0):
    camera = camera_at(azimuth, target=(shift, 0, 0), projection=orthographic(1 / zoom, 1 / zoom))
    return white_surface_noise("a", gbuffer_of(scene, camera, (256, 256)), uvs, (64, 64), 4)


def correlation(a, b):
    return float(torch.corrcoef(torch.stack([a.flatten(), b.flatten()]))[0, 1])


@pytest.mark.parametrize(("zoom", "azimuth"), [(1, 0), (1.7, 60), (3.3, 0), (10, 0), (10, 40)])
def test_noise_is_white_at_every_scale(zoom, azimuth):
    scene = scene_of(quad(2))
    noise = noise_of(scene, torch.tensor(unwrap([scene.pose(0)], 20).uvs), zoom, azimuth=azimuth)
    assert float(noise.var()) == pytest.approx(1, abs=0.05)
    assert abs(correlation(noise[:, 1:], noise[:, :-1])) < 0.03
    assert abs(correlation(noise[..., 1:], noise[..., :-1])) < 0.03


def test_white_noise_follows_the_surface_through_a_pan_and_a_zoom():
    scene = scene_of(quad(2))
    uvs = torch.tensor(unwrap([scene.pose(0)], 20).uvs)
    wide = noise_of(scene, uvs)
    assert correlation(noise_of(scene, uvs, shift=5 / 32)[..., :-5], wide[..., 5:]) > 0.95
    assert correlation(noise_of(scene, uvs, shift=0.25 / 32), wide) > 0.6
    assert correlation(torch.nn.functional.avg_pool2d(noise_of(scene, uvs, 2), 2), wide[:, 16:48, 16:48]) > 0.5


def test_the_same_scene_at_another_scale_and_place_gives_the_same_video(tiny):
    walk = load_scene("example:walk")
    far = replace(walk, motion=lambda time: (0.01 * walk.vertices(time) + 5000, np.ones(1, bool)))
    near, away = (np.stack(list(render(s, "red", model=tiny, steps=2, fps=Fraction(2)))) for s in (walk, far))
    assert np.abs(near.astype(int) - away).mean() < 0.5
