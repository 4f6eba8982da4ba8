"""The three methods beside the default."""

import numpy as np
import pytest
import torch

from meshreel import render
from meshreel.animation.baselines.generative_rendering import choose_keyframes, feature_texture, normalise
from meshreel.animation.correspondence import surface_tokens
from meshreel.animation.frame_noise import FrameNoise
from meshreel.config.methods import METHODS
from meshreel.diffusion.attention import Recorder
from tests.scenes import CPU, camera_at, gbuffer_of, quad, scene_of


def film(model, **options):
    defaults = {"prompt": "red stripes", "steps": 3, "fps": 2}
    return np.stack(list(render("example:cloth", model=model, **defaults | options))).astype(int)


@pytest.mark.parametrize(
    ("preset", "methods"),
    [
        ("thesis", ["feature-texture", "generative-rendering", "per-frame"]),
        ("high", ["generative-rendering", "per-frame"]),
    ],
)
def test_with_one_seed_all_methods_that_draw_whole_frames_start_from_the_same_noise(tiny, monkeypatch, preset, methods):
    drawn, noise = [], FrameNoise.__call__
    monkeypatch.setattr(FrameNoise, "__call__", lambda *arguments: drawn.append(noise(*arguments)) or drawn[-1])
    for method in methods:
        film(tiny, method=method, duration=0.5, steps=1, preset=preset)
    assert len(drawn) == len(methods)
    assert all(torch.equal(drawn[0], other) for other in drawn[1:])


@pytest.mark.parametrize("method", list(METHODS)[1:])
def test_batch_size_does_not_change_any_method(tiny, tiny_look, method):
    look = tiny_look if method == "static-texture" else None
    singly, together = (film(tiny, look=look, method=method, batch_size=size) for size in (1, 3))
    assert np.abs(singly - together).max() <= 1
    assert np.abs(singly[0] - singly[1]).max() > 10


def test_each_method_runs_only_the_stages_that_it_needs(tiny, tiny_look, monkeypatch):
    monkeypatch.setattr("meshreel.runtime.looks.paint_look", None)
    assert np.abs(film(tiny, method="per-frame") - film(tiny, method="generative-rendering")).max() > 1
    monkeypatch.setattr(tiny, "predict", None)
    assert len(film(tiny, look=tiny_look, method="static-texture", preset="thesis")) == 4


def test_keyframes_attend_to_each_other():
    torch.manual_seed(0)
    query, key, value = torch.randn(3, 2, 3, 2, 5, 4)
    recorder = Recorder(3)
    result = recorder(0, *(part.flatten(0, 1) for part in (query, key, value))).unflatten(0, (2, 3))
    keys, values = (torch.cat(part.unbind(1), dim=2) for part in (key, value))
    for picture in range(3):
        expected = (query[:, picture] @ keys.mT / 2).softmax(-1) @ values
        torch.testing.assert_close(result[:, picture], expected)
        torch.testing.assert_close(tuple(recorder.features[picture][0]), (key[:, picture], value[:, picture], expected))


def test_keyframes_are_drawn_anew_for_each_step_and_seed(tiny):
    draws = {tuple(choose_keyframes(50, seed, step)) for seed in (0, 1) for step in tiny.schedule(4)}
    assert len(draws) == 8
    assert {len(set(draw)) for draw in draws} == {3}


def test_the_feature_texture_is_half_the_first_keyframe_that_sees_a_point_and_half_the_mean():
    scene = scene_of(quad(1))
    blind, seeing = gbuffer_of(scene, camera_at(target=(50, 0, 0))), gbuffer_of(scene)
    index, weights = feature_texture(surface_tokens(seeing, [(4, 4)]), [blind, seeing, seeing], CPU)[16]
    shares = torch.zeros(3).index_add(0, index[5] // 16, weights[5])
    assert shares.tolist() == pytest.approx([0, 0.75, 0.25])


def test_normalisation_goes_by_the_background_alone():
    first = torch.randn(2, 8, 8, generator=torch.manual_seed(0))
    background = torch.ones(3, 1, 8, 8)
    background[:, :, :4], background[2] = 0, 0
    subject = 5 * (1 - background[0])
    result = normalise(torch.stack([first, first + 0.3 + subject, first + 0.3]), background)
    torch.testing.assert_close(result, torch.stack([first, first + subject, first + 0.3]))
