"""The measures and baselines of the benchmark against Cycles."""

import numpy as np
import pytest

from benchmarks.truth.baselines import cross_fade, reproject, time_weights, view_directions
from benchmarks.truth.metrics import averaged, score, ssim_map
from meshreel import scene_from_arrays
from meshreel.scene.camera import Camera, look_at, perspective
from meshreel.scene.shot import Shot

WIDTH, HEIGHT = 48, 32


def flat(level):
    return np.full((HEIGHT, WIDTH, 3), level, np.uint8)


def noise(seed):
    return np.random.default_rng(seed).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)


def test_a_steady_error_is_no_change_error_and_the_subject_is_scored_alone():
    subject = np.zeros((HEIGHT, WIDTH), bool)
    subject[:, : WIDTH // 4] = True
    truth = {number: flat(50 * number) for number in range(1, 5)}
    errors = {1: 10, 2: 10, 3: 16, 4: 0}
    frames = {n: np.where(subject[..., None], truth[n] + errors[n], truth[n]) for n in truth}
    scores = score(frames, truth, dict.fromkeys(truth, subject), cuts=[4])
    assert scores[1]["PSNR, subject"] == pytest.approx(28.13, abs=0.01)
    assert scores[1]["PSNR"] == pytest.approx(34.15, abs=0.01)
    assert [scores[n].get("Change error, subject") for n in truth] == [None, 0, 6, None]
    assert averaged(scores, [1, 2, 3])["Change error"] == 1.5
    assert averaged(scores, [2, 3])["Change error"] == 3


def test_ssim_is_its_definition_over_one_window():
    first = noise(0)
    second = first // 2 + noise(1) // 4
    a, b = (image[5:16, 15:26] @ [0.299, 0.587, 0.114] for image in (first, second))
    window = np.exp(-((np.indices((11, 11)) - 5) ** 2).sum(0) / 4.5)
    mean_a, mean_b = (np.average(x, weights=window) for x in (a, b))
    covariance = np.cov(a.ravel(), b.ravel(), aweights=window.ravel(), ddof=0)
    brightness = (2 * mean_a * mean_b + 6.5025) / (mean_a**2 + mean_b**2 + 6.5025)
    structure = (2 * covariance[0, 1] + 58.5225) / (covariance.trace() + 58.5225)
    assert ssim_map(first, second)[10, 20] == pytest.approx(brightness * structure, abs=1e-4)


def test_keys_are_weighted_by_time_and_never_across_a_cut():
    assert time_weights([0, 12, 24], 15, cuts=[]) == pytest.approx({12: 0.75, 24: 0.25})
    assert time_weights([0, 12, 24], 15, cuts=[16]) == {12: 1}
    assert time_weights([0, 12, 24], 16, cuts=[16]) == {24: 1}
    assert (cross_fade({0: flat(0), 4: flat(200)}, 1) == 50).all()


def test_reprojection_follows_a_card_and_fills_what_it_uncovers():
    corners = np.array([[-16, -2, 0], [-8, -2, 0], [-8, 6, 0], [-16, 6, 0]])
    scene = scene_from_arrays([corners + frame * np.array([6, -2, 0]) for frame in range(5)], [[0, 1, 2, 3]], fps=1)
    camera = Camera(look_at(np.zeros(3), 0, 0, HEIGHT / 2), perspective(np.pi / 2), 0.1)  # a pixel is one unit

    def truth(frame):
        pixels = noise(0)
        pixels[10 + 2 * frame : 18 + 2 * frame, 8 + 6 * frame : 16 + 6 * frame] = noise(1)[:8, :8]
        return pixels

    frames = reproject(Shot(scene, lambda _: camera, 1, 5, None), {0: truth(0), 4: truth(4)}, [1, 2])
    for number, pixels in frames.items():
        np.testing.assert_allclose(pixels, truth(number), atol=1)


def test_the_reprojected_background_turns_with_the_camera():
    scene = scene_from_arrays([[0, 99, 0], [1, 99, 0], [0, 99, 1]], [[0, 1, 2]])
    centres = (np.indices((HEIGHT, WIDTH))[::-1].reshape(2, -1).T + 0.5) / (WIDTH, HEIGHT)

    def camera(time):
        return Camera(look_at(np.zeros(3), 0.2 * time, 0, 1), perspective(1, WIDTH / HEIGHT), 0.1)

    def truth(frame):
        x, y, z = view_directions(camera(frame), centres).T
        colours = np.c_[np.sin(8 * np.arctan2(x, -z)), y / np.hypot(x, z), 0 * x]
        return (128 + 100 * colours).round().astype(np.uint8).reshape(HEIGHT, WIDTH, 3)

    frame = reproject(Shot(scene, camera, 1, 3, None), {0: truth(0), 2: truth(2)}, [1])[1]
    assert np.abs(frame - truth(1).astype(int)).mean() < 0.5
    assert np.abs(cross_fade({0: truth(0), 2: truth(2)}, 1) - truth(1).astype(int)).mean() > 10
