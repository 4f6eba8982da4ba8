"""The method's effects, on the one trained model that is always at hand."""

from dataclasses import replace

import av
import numpy as np
import pytest

import meshreel
from benchmarks.peer import frame_by_frame, load_pipeline
from meshreel.apps.cli.main import main
from meshreel.config.prompt import Prompt
from meshreel.diffusion.loading.hub import POCKET
from meshreel.evaluation.metrics import measure
from meshreel.geometry.gbuffer import rasterise
from meshreel.scene.shot import make_shot
from tests.scenes import CPU


@pytest.fixture(scope="module")
def teapot():
    return make_shot(replace(meshreel.load_scene("example:turntable"), duration=0.0), size=(128, 128))


@pytest.fixture(scope="module")
def draw(pocket, teapot):
    pipeline = load_pipeline("pocket", CPU)
    return lambda prompt, count=1: list(
        frame_by_frame(pipeline, teapot, range(count), Prompt(prompt, "", pocket.guidance, 1), 15)
    )


def inside(shot, number=0):
    return rasterise(shot.viewpoint(number), shot.size).alpha.numpy() > 0.5


def test_it_fits_in_the_wheel():
    assert sum(path.stat().st_size for path in POCKET.rglob("*.*")) < 16e6


@pytest.mark.slow
def test_an_orbit_is_steady_and_stays_sharp(pocket, teapot, draw):
    look = meshreel.make_look(teapot.scene, "lava at night", model=pocket, preset="thesis")
    videos = [
        meshreel.render(teapot.scene, look=look, model=pocket, frames="0-5", consistency=c, preset="thesis")
        for c in (None, 0)
    ]
    ours, loose, theirs = (measure(v, teapot, look.atlas) for v in (*videos, draw("lava at night", 6)))
    assert theirs.uv_mse > 10 * ours.uv_mse
    assert loose.uv_mse > 1.2 * ours.uv_mse
    assert ours.sharpness > 0.55 * theirs.sharpness  # the method as published blurs: see docs/figures.md


@pytest.mark.parametrize("prompt", ["purple camouflage in a desert", "ice at night"])
@pytest.mark.slow
def test_the_default_preset_is_steady_and_not_static_on_prompts_that_tuned_nothing(pocket, teapot, draw, prompt):
    look = meshreel.make_look(teapot.scene, prompt, model=pocket)
    ours, static = (
        list(meshreel.render(teapot.scene, look=look, model=pocket, frames="0-5", method=method))
        for method in ("feature-texture", "static-texture")
    )
    ours, frozen, theirs = (measure(video, teapot, look.atlas, static) for video in (ours, static, draw(prompt, 6)))
    assert theirs.uv_mse > 20 * ours.uv_mse
    # Fine cracks fade: see docs/figures.md. These bounds catch steadiness that is bought with more blur.
    assert ours.sharpness > 0.4 * theirs.sharpness
    assert ours.sharpness > 0.75 * frozen.sharpness
    assert ours.static_distance > 0.02
    assert ours.residual_uv_mse > 1e-5


@pytest.mark.parametrize(
    ("prompt", "channel"), [("a red fox", 0), ("Green marble, polished", 1), ("blue brick teapot", 2)]
)
def test_the_prompt_decides_the_picture(pocket, teapot, prompt, channel):
    (frame,) = meshreel.render(teapot.scene, prompt, model=pocket, preset="draft", frames=0)
    colour = frame[inside(teapot)].mean(0)
    assert colour[channel] > 1.2 * np.delete(colour, channel).max()


def test_it_follows_depth_and_only_fur_grows_past_the_silhouette(teapot, draw):
    mask = inside(teapot)
    pictures = (draw(f"yellow {material} at night")[0] for material in ("metal", "fur"))
    gold, fur = (picture[..., 0] > picture[..., 2] for picture in pictures)  # the night is blue
    assert (gold & mask).sum() / (gold | mask).sum() > 0.9
    assert (fur & ~mask).sum() > (gold & ~mask).sum() + 0.05 * mask.sum()


def test_it_paints_a_meadow_under_a_sky_that_meet_at_the_true_horizon(pocket):
    options = {"model": pocket, "preset": "draft", "height": 0, "size": (192, 108)}
    (frame,) = meshreel.render("example:walk", "red under the sky", method="static-texture", frames=0, **options)
    _, green, blue = np.moveaxis(frame[:, :60].astype(int), 2, 0)
    assert (blue > green)[:36].all()
    assert (green > blue + 30)[64:].all()
    assert np.abs(np.diff(blue[:36].mean(0))).max() < 3  # no seam between the views


@pytest.mark.parametrize(("prompt", "warned"), [("a knight in armour", True), ("a GOLDEN knight", False)])
def test_a_prompt_without_its_words_gets_a_list_of_them(pocket, caplog, prompt, warned):
    meshreel.make_look("example:cloth", prompt, model=pocket, steps=1)
    assert all(word in caplog.text for word in ("marble", "purple", "snow")) == warned


@pytest.mark.slow
def test_the_demo_shows_clay_beside_a_moving_coloured_result(tmp_path, monkeypatch):
    monkeypatch.setattr("meshreel.apps.demo.KEYS_SIZE", (256, 144))
    assert main(["demo", "-o", str(tmp_path / "demo.mp4")]) == 0
    with av.open(str(tmp_path / "demo-keys.mp4")) as container:
        painted = np.stack([frame.to_ndarray(format="rgb24")[:144] for frame in container.decode(video=0)]).astype(int)
    columns = [np.nonzero(frame[..., 0] > 3 * frame[..., 1])[1] for frame in painted]  # the gnome's red
    assert len(painted) == 60
    assert min(map(len, columns)) > 0.3 * max(map(len, columns)) > 30
    with av.open(str(tmp_path / "demo.mp4")) as container:
        frames = np.stack([frame.to_ndarray(format="rgb24")[:320] for frame in container.decode(video=0)]).astype(int)
    clay, result = np.split(frames, 2, axis=2)
    body = clay[..., 0] > 90
    assert len(frames) == 48
    assert np.ptp(clay[body], axis=1).mean() < 20
    assert np.ptp(result[body], axis=1).mean() > 50
    assert np.abs(result[6] - result[18])[body[6] != body[18]].mean() > 40
