"""Painted keys as a video."""

import gc
import logging
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import meshreel
from meshreel.animation.painted import pipeline
from meshreel.animation.painted.cuts import segments
from meshreel.animation.painted.keys import Key
from meshreel.apps.cli.main import main
from meshreel.config.painting import PaintConfig
from meshreel.io.inputs import Inputs
from meshreel.progress import silent
from meshreel.runtime.keys import KeyRender
from meshreel.scene.shot import make_shot
from tests.animation.painted.shots import SIZE, ball_mask, lens, picture, psnr, rolling_ball, save_keys, video

SCENE = rolling_ball()
STILL_CAMERA = rolling_ball(lambda _: lens(0))


def keys_of(tmp_path, scene, numbers=(0, 12), **options):
    return save_keys(tmp_path / "keys", {number: picture(scene, number, **options) for number in numbers})


def flat(colour):
    return np.full((*SIZE[::-1], len(colour)), colour, np.uint8)


def test_a_keys_frame_is_that_picture_and_the_others_follow_the_surface(tmp_path):
    frames = video(SCENE, keys=keys_of(tmp_path, SCENE))
    np.testing.assert_array_equal(frames[12], picture(SCENE, 12))
    assert min(psnr(frames[number], picture(SCENE, number)) for number in (1, 4, 6, 11)) > 37


def test_a_range_has_the_frames_of_the_whole(tmp_path):
    keys = keys_of(tmp_path, SCENE, range(0, 13, 2))
    np.testing.assert_array_equal(video(SCENE, keys=keys, frames="7-9"), video(SCENE, keys=keys)[7:10])


def test_a_shot_in_which_nothing_moves_holds_any_picture(tmp_path):
    scene = rolling_ball(lambda _: lens(0), travel=0, turn=0)
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(128, 150, (*SIZE[::-1], 3)), (1, 1, 0))
    key = noise.clip(0, 255).astype(np.uint8)
    errors = np.abs(video(scene, keys=save_keys(tmp_path, {0: key}), frames=5)[0] - key)
    assert errors.max() <= 5
    assert (errors > 1).mean() < 0.002


def test_paintings_that_differ_fade_evenly_and_leave_no_ghost(tmp_path):
    dark, light = (picture(STILL_CAMERA, number, plain=True) for number in (0, 12))
    frames = video(STILL_CAMERA, keys=save_keys(tmp_path, {0: dark // 2, 12: light}))
    for number in (1, 6, 9):
        expected = picture(STILL_CAMERA, number, plain=True) * (0.5 + number / 24)
        assert np.quantile(np.abs(frames[number] - expected), 0.99) < 4


def test_nothing_crosses_a_cut(tmp_path):
    scene = rolling_ball(lambda time: lens(10 * time + (25 if time > 0.55 else 0)))
    assert segments(make_shot(scene)) == [range(7), range(7, 13)]
    frames = video(scene, keys=save_keys(tmp_path, {0: flat((200, 0, 0)), 12: flat((0, 0, 200))}))
    assert frames[:7, ..., 2].max() <= 2
    assert frames[7:, ..., 0].max() <= 2


def test_a_fast_or_stepped_camera_is_no_cut():
    for camera in (lambda time: lens(300 * time**2), lambda time: lens(20 * (round(12 * time) // 2))):
        assert len(segments(make_shot(rolling_ball(camera)))) == 1


@pytest.mark.parametrize("width", [1, 4])
def test_strokes_past_the_silhouette_go_with_it(tmp_path, width):
    def outlined(number):
        outside = ndimage.distance_transform_edt(ball_mask(STILL_CAMERA, number) < 0.5)
        stroke = (outside > 0) & (outside <= width)
        return np.where(stroke[..., None], (20, 10, 60), picture(STILL_CAMERA, number)).astype(np.uint8), outside

    (frame,) = video(STILL_CAMERA, keys=save_keys(tmp_path, {n: outlined(n)[0] for n in (0, 12)}), frames=6)
    outside = outlined(6)[1]
    is_dark = frame[..., 1] < 110
    assert is_dark[(outside > 0) & (outside <= max(1, width - 1))].mean() > (0.7 if width == 1 else 0.95)
    assert is_dark[outside > width + 2].sum() < 10


@pytest.mark.parametrize("turns", [True, False])
def test_a_background_turns_with_the_camera_or_stays_as_the_keys_show(tmp_path, turns):
    scene = rolling_ball(lambda time: lens(16 * time, 0), travel=0, floor=False)

    def painted(number):
        focal = SIZE[1] / 2 / np.tan(0.3)
        bearing = np.arctan((np.arange(SIZE[0]) + 0.5 - SIZE[0] / 2) / focal) - turns * np.radians(16 * number / 12)
        behind = (128 + 100 * np.sin(14 * bearing))[None, :, None]
        ball = ball_mask(scene, number)[..., None]
        return (ball * (200, 60, 60) + (1 - ball) * behind).astype(np.uint8)

    (frame,) = video(scene, keys=save_keys(tmp_path, {n: painted(n) for n in (0, 12)}), frames=6)
    assert psnr(frame[:25], painted(6)[:25]) > 40


def test_unseen_surface_takes_its_own_objects_colour_and_the_next_frame_is_named(tmp_path, caplog):
    scene = rolling_ball(turn=3.1)
    with caplog.at_level(logging.INFO, "meshreel"):
        (frame,) = video(scene, keys=keys_of(tmp_path, scene, [0], plain=True), frames=12)
    assert np.quantile(np.abs(frame - picture(scene, 12, plain=True)), 0.98) < 8
    assert any(f"Paint frame {number} next" in caplog.text for number in range(7, 13))


def test_a_cut_out_keeps_its_alpha_and_a_colour_replaces_the_background(tmp_path):
    scene = rolling_ball(floor=False)
    keys = keys_of(tmp_path, scene)
    frames = video(scene, keys=keys, background="transparent")
    green = video(scene, keys=keys, background="#00ff00", frames=6)[0]
    for number in (0, 6):
        assert np.abs(frames[number, ..., 3] / 255 - ball_mask(scene, number)).mean() < 0.004
    assert (green[ndimage.maximum_filter(ball_mask(scene, 6), 5) == 0] == (0, 255, 0)).all()
    inside = ndimage.minimum_filter(ball_mask(scene, 6), 3) == 1
    assert psnr(green[inside], picture(scene, 6)[inside]) > 33


def test_transparent_pixels_are_unpainted(tmp_path):
    holed = np.dstack([picture(STILL_CAMERA, 0), flat((255,))])
    holed[70:, 100:] = 0
    frames = video(STILL_CAMERA, keys=save_keys(tmp_path, {0: holed, 12: picture(STILL_CAMERA, 12)}), frames="0-1")
    assert psnr(frames[0], picture(STILL_CAMERA, 0)) > 45
    assert psnr(frames[1], picture(STILL_CAMERA, 1)) > 37


def test_the_video_has_the_size_of_the_largest_key(tmp_path):
    large = np.asarray(Image.fromarray(picture(SCENE, 12)).resize((240, 144)))
    assert video(SCENE, keys=save_keys(tmp_path, {0: picture(SCENE, 0), 12: large}), frames=3).shape == (1, 144, 240, 3)


def test_a_key_in_another_aspect_than_the_files_camera_is_named(tmp_path):
    with pytest.raises(meshreel.MeshreelError, match=r"3\.png.*another aspect"):
        meshreel.render(SCENE, keys=save_keys(tmp_path, {3: flat((1, 2, 3))[:, :96]}))


def test_only_a_few_of_many_keys_are_held_at_a_time(tmp_path):
    keys = save_keys(tmp_path, {number: flat((number, 99, 99))[:24, :40] for number in range(0, 120, 3)})
    gc.collect()  # the keys of earlier tests
    most = 0
    for number, _ in enumerate(meshreel.render(SCENE, keys=keys, fps=120, light="none")):
        if number % 40 == 39:
            most = max(most, sum(type(each) is Key for each in gc.get_objects()))
    assert 0 < most < 20


def test_from_guides_to_a_video_without_torch(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shot = ["example:walk", "--camera", "orbit", "--fps", "4"]
    assert main(["keys", *shot, "--size", "64x48", "--count", "2", "-o", "keys"]) == 0
    for guide in (tmp_path / "keys/guides/clay").iterdir():
        Image.open(guide).save(tmp_path / "keys" / f"shot_{guide.stem}.JPG")
    assert main(["render", "example:walk", "--fps", "4", "--keys", "keys"]) == 1
    assert "--camera orbit" in capsys.readouterr().err
    arguments = ["render", *shot, "--keys", "keys", "-o", "frames/"]
    code = f"import sys; from meshreel.apps.cli.main import main; sys.exit(main({arguments}) or 'torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert [Image.open(path).size for path in (tmp_path / "frames").iterdir()] == [(64, 48)] * 8
    assert main(["render", *shot, "--keys", "frames", "-o", "frames/"]) == 1


def test_gathering_in_blocks_gives_the_frame_that_single_pixels_do(tmp_path):
    inputs = Inputs.read(
        SCENE, None, None, meshreel.Settings(keys=keys_of(tmp_path, SCENE), size=(640, 384), light="none")
    )
    painted = KeyRender(inputs, silent).painted()
    singly, in_blocks = (
        next(pipeline.render(replace(painted, config=PaintConfig(blocks_from=pixels)), [5])).pixels()
        for pixels in (10**9, 0)
    )
    assert 55 < psnr(singly, in_blocks) < 100
