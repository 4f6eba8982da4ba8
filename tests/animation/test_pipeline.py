"""From keyframes to a video: with any source of pictures, in any number of threads, and with no work done twice."""

import io
import logging
import pickle
from collections import Counter
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import warp as wp
from PIL import Image

from meshreel import render
from meshreel.animation import keyframes, pipeline
from meshreel.animation.backdrop import Backdrop
from meshreel.animation.canvas import Canvas
from meshreel.animation.propagation import Residual
from meshreel.config.presets import PlannerConfig, PropagationConfig
from meshreel.geometry import rasteriser, threads
from meshreel.geometry.gbuffer import rasterise
from meshreel.geometry.tensors import alpha_of, as_image, to_bytes
from meshreel.runtime.farm import Worker
from tests.hand_made import NUMBERS, SHOT, TINT, HandMade, compositor_for
from tests.stand_in_gpu import StandInGpu, stand_in_gpu

SMALL = Canvas((72, 48), (72, 48), (72, 48))
ENLARGED = Canvas((120, 80), (60, 40), (64, 40))


@pytest.mark.parametrize("canvas", [SMALL, ENLARGED])
def test_pictures_from_any_source_become_a_video_without_a_model(canvas):
    video = HandMade(canvas)
    frames = list(video.frames())
    assert video.asked == video.plan.keyframes(NUMBERS)
    assert 1 < len(video.asked) < len(frames) / 2
    for number, frame in zip(NUMBERS, frames, strict=True):
        gbuffer = rasterise(SHOT.viewpoint(number), canvas.frame_size)
        added = frame.astype(int) - video.compositor.composite(gbuffer)
        alpha = gbuffer.alpha.numpy()
        assert np.abs(added[alpha == 1] - TINT).mean() < 1.5
        assert np.abs(added[alpha == 0]).mean() < 0.5


def test_frames_do_not_depend_on_the_number_of_threads_or_on_which_keyframes_are_kept(monkeypatch):
    video = HandMade(ENLARGED)
    monkeypatch.setattr(threads, "_cores", lambda: 1)
    expected = np.stack(list(video.frames()))
    monkeypatch.setattr(threads, "_cores", lambda: 5)
    np.testing.assert_array_equal(list(video.frames()), expected)
    monkeypatch.setattr(pipeline, "SPARE_KEYFRAMES", 0)
    there_and_back = [0, 11, 1, 10]
    np.testing.assert_array_equal(list(video.frames(there_and_back)), expected[there_and_back])


@pytest.mark.parametrize("background", ["generated", "picture", "transparent"])
@pytest.mark.parametrize("canvas", [SMALL, ENLARGED])
def test_compositing_is_the_textures_and_the_residual_over_the_background(canvas, background):
    torch.manual_seed(0)
    surface, overhang = torch.rand(2, 3, *canvas.size[::-1]) - 0.5
    behind = torch.rand(3, *canvas.frame_size[::-1])
    compositor = replace(compositor_for(canvas), backdrop=Backdrop(lambda _: as_image(behind)))
    if background != "generated":
        compositor = replace(compositor, background=as_image(behind), is_transparent=background == "transparent")
    gbuffer = rasterise(SHOT.viewpoint(3), canvas.frame_size)
    frame = compositor.composite(gbuffer, Residual(as_image(surface), as_image(overhang)))

    def enlarged(image):
        drawn = image[None, :, : canvas.drawn[1], : canvas.drawn[0]]
        return F.interpolate(drawn, canvas.frame_size[::-1], mode="bicubic")[0]

    alpha = alpha_of(gbuffer)
    shaded = torch.from_numpy(compositor.shade(gbuffer).numpy()).permute(2, 0, 1)[:3]
    colour = (shaded + alpha * enlarged(surface)).clamp(min=0).minimum(alpha)
    expected = {
        "generated": colour + (1 - alpha) * (behind + enlarged(overhang)),
        "picture": colour + (1 - alpha) * behind,
        "transparent": torch.cat([colour / alpha.clamp(min=1e-6), alpha]),
    }
    np.testing.assert_allclose(frame.astype(int), to_bytes(expected[background]), atol=1)


def test_light_multiplies_all_but_the_users_background_and_never_clips():
    gbuffer = rasterise(SHOT.viewpoint(3), SMALL.frame_size)
    plain = compositor_for(SMALL)

    def lit(compositor, gain):
        return replace(compositor, lighting=lambda _: as_image(torch.full((3, 48, 72), gain))).composite(gbuffer)

    np.testing.assert_array_equal(lit(plain, 1.0), plain.composite(gbuffer))
    np.testing.assert_allclose(lit(plain, 0.5), plain.composite(gbuffer) / 2, atol=1)
    inside = gbuffer.alpha.numpy() == 1
    assert (lit(plain, 3.0) > lit(plain, 2.0))[inside].all()
    assert lit(plain, 3.0).max() < 255
    before_white = lit(replace(plain, background=as_image(torch.ones(3, 1, 1))), 0.5)
    assert (before_white[gbuffer.alpha.numpy() == 0] == 255).all()
    np.testing.assert_array_equal(before_white[inside], lit(plain, 0.5)[inside])


def test_a_frame_between_keys_takes_under_100_launches_and_at_most_two_reads(monkeypatch):
    """At Stable Diffusion's size, with as many keyframes as a frame can have."""
    video = HandMade(Canvas((1920, 1080), (680, 384), (680, 384)))
    most = PlannerConfig().most_blended
    weights = dict.fromkeys(range(most), 1 / most)
    video.plan = replace(video.plan, weights={most: weights, most + 1: weights})
    counts = Counter()

    def count(owner, name, kind):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, **kwargs: counts.update([kind]) or original(*args, **kwargs))

    # A stand-in sees only its own thread.
    monkeypatch.setattr(pipeline, "map_frames", lambda work, tasks, size: map(work, tasks))
    with stand_in_gpu("cuda") as gpu:
        frames = pipeline.render(
            SHOT, video.plan, video.source, video.compositor, PropagationConfig(), [most, most + 1], gpu.device
        )
        next(frames)
        count(wp, "launch", "launches")
        for name in ("synchronize", "synchronize_device", "synchronize_stream"):
            count(wp, name, "reads")
        count(wp.array, "numpy", "reads")
        count(StandInGpu, "__torch_function__", "torch")
        next(frames)
        monkeypatch.undo()
    assert most < counts["launches"] < 100
    assert 1 <= counts["reads"] <= 2
    assert not counts["torch"]  # and so no wait for torch either


@pytest.fixture
def video(tiny, tiny_look):
    return render("example:cloth", look=tiny_look, model=tiny, steps=2, fps=6, size=(64, 36))


def test_each_frame_is_rasterised_once_on_the_canvas_and_once_at_its_own_size(video, monkeypatch):
    run = video.resumable
    canvas = run.plan.canvas
    run.stage()
    draw = Mock(wraps=rasteriser.draw)
    monkeypatch.setattr("meshreel.geometry.gbuffer.draw", draw)
    frames = list(video)
    sizes = Counter((call.args[2][1] // 2, call.args[2][0] // 2) for call in draw.call_args_list)
    assert canvas.size != canvas.frame_size
    assert 1 < len(run.plan.keyframes(run.inputs.numbers)) < len(frames)
    assert sizes[canvas.size] == sizes[canvas.frame_size] == len(frames)


def test_the_plan_is_made_once_and_a_worker_takes_it_as_data(video, tiny, tiny_folder, monkeypatch):
    planner = Mock(wraps=keyframes.Keyframes)
    monkeypatch.setattr(keyframes, "Keyframes", planner)
    monkeypatch.setattr(tiny, "is_large", True)  # so that the estimate reads the plan too
    expected = list(video)
    run = video.resumable
    plan = pickle.loads(pickle.dumps(run.plan))
    assert plan == run.plan
    monkeypatch.setattr(logging.getLogger("meshreel"), "handlers", [])
    settings = replace(run.inputs.settings, model=str(tiny_folder), device="cpu")
    worker = Worker(replace(run.inputs, settings=settings), torch.get_num_threads())
    pngs, _ = worker.frames((None, plan), range(3, 6))
    frames = np.stack([Image.open(io.BytesIO(png)) for png in pngs])
    assert np.abs(frames.astype(int) - expected[3:6]).max() <= 1
    assert planner.call_count == 1
