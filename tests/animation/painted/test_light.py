"""Light that is fitted to keys, and looks that are made from them."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import meshreel
from meshreel.animation.painted.analysis import analyse
from meshreel.io.keys import find_keys
from meshreel.runtime import key_looks
from meshreel.scene.lights import Light, Lights
from meshreel.scene.shot import make_shot
from tests.animation.painted.shots import SIZE, ball_mask, picture, psnr, rolling_ball, save_keys, video

SCENE, SUN, OTHER_SUN = rolling_ball(), "50,40", "-60,35"
TOWARDS = np.array([np.sin(np.radians(50)), np.tan(np.radians(40)), np.cos(np.radians(50))]) * np.cos(np.radians(40))


@pytest.fixture(scope="module")
def sunlit(tmp_path_factory):
    return save_keys(tmp_path_factory.mktemp("sunlit"), {n: picture(SCENE, n, SUN) for n in (0, 12)})


@pytest.fixture(scope="module")
def look(sunlit, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(key_looks, "FEWEST_TEXELS", 2e5)
        return meshreel.make_look(SCENE, keys=sunlit).save(tmp_path_factory.mktemp("look") / "ball.look")


def shading_of(folder, scene=SCENE):
    keys = find_keys(folder)
    return analyse(make_shot(scene, size=SIZE), list(keys.paths), SIZE, keys.read).shading


def degrees_off(lights):
    return np.degrees(np.arccos(-TOWARDS @ max(lights.direct, key=lambda light: sum(light.colour)).direction))


def test_the_sun_is_found_and_shadows_follow_the_motion(sunlit, look):
    assert degrees_off(meshreel.load_look(look).lights) < 2
    lit, unlit = (video(SCENE, keys=sunlit, frames=6, light=light)[0] for light in ("auto", "none"))
    assert psnr(lit, picture(SCENE, 6, SUN)) > max(35, psnr(unlit, picture(SCENE, 6, SUN)) + 6)


def test_one_key_shows_its_sun_by_its_own_shadows(tmp_path):
    assert degrees_off(shading_of(save_keys(tmp_path, {0: picture(SCENE, 0, SUN)}))) < 5


def in_the_file(towards):
    return replace(SCENE, lights=lambda _: Lights((Light(kind="sun", colour=(9, 9, 9), direction=tuple(-towards)),)))


@pytest.mark.parametrize("numbers", [(0,), (0, 12)])
def test_a_flat_painting_stays_flat_even_under_the_files_lights(tmp_path, numbers):
    keys = save_keys(tmp_path, {number: picture(SCENE, number) for number in numbers})
    assert shading_of(keys, in_the_file(TOWARDS)).is_flat


def test_the_files_lights_count_as_far_as_the_keys_bear_them_out(sunlit):
    right, wrong = (shading_of(sunlit, in_the_file(towards)) for towards in (TOWARDS, TOWARDS * [-1, 1, 1]))
    assert 9 * right.direct_gain[1] == pytest.approx(2 * (right.ambient[1] + right.fill[1]), rel=0.35)
    assert degrees_off(wrong.with_scene(None)) < 2


def test_keys_and_their_look_are_relit(sunlit, look):
    expected = picture(SCENE, 12, OTHER_SUN)
    for source in ({"keys": sunlit}, {"look": look}):
        kept, relit = (video(SCENE, frames=12, light=light, **source)[0] for light in ("auto", OTHER_SUN))
        assert psnr(kept, picture(SCENE, 12, SUN)) > 30
        assert psnr(relit, expected) > psnr(kept, expected) + 5


def painted_over(frame, number):
    rows, columns = np.nonzero(ball_mask(SCENE, number) == 1)
    key = frame.astype(np.uint8)
    key[int(rows.mean()) - 4 : int(rows.mean()) + 4, int(columns.mean()) - 4 : int(columns.mean()) + 4] = 0, 0, 255
    return key


def is_blue(frames):
    return frames[..., 2] - frames[..., 1] > 100


@pytest.mark.parametrize("ending", ["png", "jpg"])
def test_a_paint_over_changes_only_what_was_painted_in_every_frame(look, tmp_path, ending):
    before = video(SCENE, look=look)
    keys = save_keys(tmp_path, {3: painted_over(before[3], 3), 9: before[9].astype(np.uint8)})
    if ending == "jpg":
        Image.open(keys / "3.png").save(keys / "3.jpg", quality=92)
        (keys / "3.png").unlink()
    after = video(SCENE, look=look, keys=keys)
    assert (is_blue(after).sum((1, 2)) > 35).all()
    far = ndimage.maximum_filter(is_blue(after), (1, 9, 9)) == 0
    assert (after != before).any(3)[far].mean() < (0.002 if ending == "jpg" else 1e-9)


def test_a_paint_over_is_baked_into_a_look(look, tmp_path):
    keys = save_keys(tmp_path, {3: painted_over(video(SCENE, look=look, frames=3)[0], 3)})
    mended = meshreel.make_look(SCENE, look=look, keys=keys)
    assert 0 < (mended.texture != meshreel.load_look(look).texture).any(2).mean() < 0.01
    assert is_blue(video(SCENE, look=mended, frames=9)).sum() > 35


def test_keys_correct_a_generated_shot_and_the_model_completes_a_look(tiny, tmp_path, monkeypatch):
    options = {"model": tiny, "steps": 2, "preset": "draft", "size": SIZE}
    made = meshreel.make_look(SCENE, "red", **options)
    picked = meshreel.pick_keys(SCENE, tmp_path, count=1, look=made, **options)
    (number,) = picked.frames
    before = video(SCENE, look=made, **options)
    guide = find_keys(picked.folder / "render").read(number, SIZE)[..., :3]
    np.testing.assert_array_equal(guide, before[number])
    after = video(SCENE, look=made, keys=save_keys(tmp_path, {number: painted_over(guide, number)}), **options)
    assert (is_blue(after).sum((1, 2)) > 25).all()
    assert (after != before).any(3).mean() < 0.015

    monkeypatch.setattr(key_looks, "FEWEST_TEXELS", 1e4)
    alone, completed = (meshreel.make_look(SCENE, prompt, keys=tmp_path, **options) for prompt in (None, "red"))
    assert (alone.texture != completed.texture).any()
    frames = [video(SCENE, look=each, frames=number)[0] for each in (alone, completed)]
    assert np.median(np.abs(np.subtract(*frames))) == 0
