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
import warp as wp
from PIL import Image

from meshreel import render
from meshreel.animation import pipeline, plan
from meshreel.animation.backdrop import Backdrop
from meshreel.animation.canvas import Canvas
from meshreel.animation.propagation import Residual
from meshreel.config.presets import PropagationConfig
from meshreel.geometry import rasteriser, threads
from meshreel.geometry.gbuffer import rasterise
from meshreel.geometry.kernels import struct
from meshreel.geometry.lighting import Lighting
from meshreel.geometry.tensors import alpha_of, as_image, to_bytes
from meshreel.runtime.farm import Worker
from meshreel.scene.camera import orthographic, perspective
from meshreel.scene.layers import Layer
from meshreel.scene.shapes import Shape, ellipsoid
from meshreel.scene.shot import make_shot
from tests.hand_made import SHOT, HandMade, compositor_for, furry, stripes
from tests.scenes import camera_at, cube, quad, scene_of
from tests.stand_in_gpu import StandInGpu, stand_in_gpu

SMALL = Canvas((72, 48), (72, 48), (72, 48))
ENLARGED = Canvas((120, 80), (60, 40), (64, 40))


@pytest.mark.parametrize("canvas", [SMALL, ENLARGED])
def test_pictures_from_any_source_become_a_video_without_a_model(canvas):
    video = HandMade(canvas)
    frames = list(video.frames())
    assert video.asked == video.plan.keyframes(video.numbers)
    assert 1 < len(video.asked) < len(frames) / 2
    for number, frame in enumerate(frames):
        gbuffer = video.gbuffer(number)
        added = frame.astype(int) - video.compositor.composite(gbuffer)
        alpha = gbuffer.alpha.numpy()
        expected = stripes(gbuffer, video.meshes[0], SHOT.scene.pose(0))
        assert np.corrcoef(added.mean(2)[alpha == 1], expected[alpha == 1, 0])[0, 1] > 0.85
        assert not added[alpha == 0].any()


def test_a_source_may_give_its_pictures_in_any_order():
    video = HandMade(SMALL)
    expected, source = list(video.frames()), video.source
    video.source = lambda keys: source(keys[::-1])
    np.testing.assert_array_equal(list(video.frames()), expected)


def test_frames_do_not_depend_on_the_number_of_threads_or_on_which_keyframes_are_kept(monkeypatch):
    video = HandMade(ENLARGED)
    monkeypatch.setattr(threads, "_cores", lambda: 1)
    expected = np.stack(list(video.frames()))
    monkeypatch.setattr(threads, "_cores", lambda: 5)
    np.testing.assert_array_equal(list(video.frames()), expected)
    monkeypatch.setattr(pipeline, "SPARE_KEYFRAMES", 0)
    there_and_back = [11, 0, 10, 1, 11]
    np.testing.assert_array_equal(list(video.frames(there_and_back)), expected[there_and_back])


@pytest.mark.parametrize("background", ["generated", "picture", "transparent"])
def test_compositing_is_the_textures_and_the_residual_over_the_background(background):
    torch.manual_seed(0)
    behind = torch.rand(3, *SMALL.frame_size[::-1])
    compositor = replace(compositor_for(SMALL), backdrop=Backdrop(lambda _: as_image(behind)))
    if background != "generated":
        compositor = replace(compositor, background=as_image(behind), is_transparent=background == "transparent")
    gbuffer = rasterise(SHOT.viewpoint(3), SMALL.frame_size)
    alpha = alpha_of(gbuffer)
    surface = torch.zeros_like(behind)
    surface[:, 15:35, 20:60] = alpha[:, 15:35, 20:60] * (torch.rand(3, 20, 40) - 0.5)
    residual = struct(Residual, origin=wp.vec2i(20, 15), surface=as_image(surface[:, 15:35, 20:60]))
    shaded = torch.from_numpy(compositor.shade(gbuffer).numpy()).permute(2, 0, 1)[:3]
    colour = (shaded + surface).clamp(min=0).minimum(alpha)
    known = np.ones(gbuffer.shape, bool)
    if background != "generated":  # the matte is finer, and where it alone covers a pixel, a neighbour gives the colour
        matte = torch.from_numpy(gbuffer.matte.numpy())[None]
        known = ((alpha > 0) | (matte == 0))[0].numpy()
        colour, alpha = colour * matte / alpha.clamp(min=1e-6), matte
    expected = colour + (1 - alpha) * behind
    if background == "transparent":
        expected = torch.cat([colour / alpha.clamp(min=1e-6), alpha])
    frame = compositor.composite(gbuffer, residual).astype(int)
    np.testing.assert_allclose(frame[known], to_bytes(expected)[known], atol=1)


def test_light_falls_on_all_but_the_users_background_and_never_clips():
    gbuffer = rasterise(SHOT.viewpoint(3), SMALL.frame_size)
    plain = compositor_for(SMALL)

    def lit(compositor, *levels):
        lighting = Lighting(*(as_image(torch.full((3, 48, 72), level)) for level in levels))
        return replace(compositor, lighting=lambda _: lighting).composite(gbuffer)

    np.testing.assert_allclose(lit(plain, 1.0).astype(int), plain.composite(gbuffer), atol=0.5)
    powers = (plain.composite(gbuffer) / 255 + 0.055) / 1.055
    np.testing.assert_allclose(lit(plain, 0.5, 0.1), 255 * (1.055 * np.sqrt(powers**2 / 4 + 0.1) - 0.055), atol=1)
    inside = (gbuffer.alpha.numpy() == 1) & (gbuffer.matte.numpy() == 1)
    assert (lit(plain, 3.0) > lit(plain, 1.5))[inside].all()
    assert lit(plain, 3.0).max() < 255
    before_white = lit(replace(plain, background=as_image(torch.ones(3, 1, 1))), 0.5)
    assert (before_white[gbuffer.matte.numpy() == 0] == 255).all()
    np.testing.assert_array_equal(before_white[inside], lit(plain, 0.5)[inside])


@pytest.mark.parametrize("actors", [1, 30])
def test_a_frame_between_keys_takes_under_20_launches_and_at_most_two_reads(monkeypatch, actors):
    """With fur, however many layers it has."""
    balls = [ellipsoid([0.3] * 3, sides=8).moved([0.7 * (n % 6) - 1.8, 0.7 * (n // 6) - 1.4, 0]) for n in range(actors)]
    shot = make_shot(scene_of(*balls, duration=2 / 24, cameras={"Still": lambda _: camera_at()}))
    layers = tuple(Layer("ball", (n,), copy_of=0 if n else None) for n in range(actors))
    video = HandMade(Canvas((320, 180), (320, 180), (320, 180)), shot=shot, layers=layers, draw=furry)
    assert len(video.plan.blends[1].weights) == actors
    counts = Counter()

    def count(owner, name, kind):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, **kwargs: counts.update([kind]) or original(*args, **kwargs))

    # A stand-in sees only its own thread.
    monkeypatch.setattr(pipeline, "map_frames", lambda work, tasks, size: map(work, tasks))
    with stand_in_gpu("cuda") as gpu:
        frames = pipeline.render(
            shot, video.plan, video.source, video.compositor, PropagationConfig(), [0, 1], gpu.device
        )
        next(frames)
        count(wp, "launch", "launches")
        for name in ("synchronize", "synchronize_device", "synchronize_stream"):
            count(wp, name, "reads")
        count(wp.array, "numpy", "reads")
        count(StandInGpu, "__torch_function__", "torch")
        next(frames)
        monkeypatch.undo()
    assert 6 < counts["launches"] < 20
    assert 1 <= counts["reads"] <= 2
    assert not counts["torch"]  # and so no wait for torch either


@pytest.fixture
def video(tiny, tiny_look):
    return render("example:cloth", look=tiny_look, model=tiny, steps=2, fps=6, size=(64, 36))


def test_each_frame_is_rasterised_once(video, monkeypatch):
    run = video.resumable
    run.stage()
    draw = Mock(wraps=rasteriser.draw)
    monkeypatch.setattr("meshreel.geometry.gbuffer.draw", draw)
    frames = list(video)
    sizes = Counter((call.args[2][1] // 2, call.args[2][0] // 2) for call in draw.call_args_list)
    assert 1 < len(run.plan.keyframes(run.inputs.numbers)) < len(frames)
    assert sizes[run.plan.canvas.frame_size] == len(frames)
    assert not sizes[run.plan.canvas.size]


def test_the_plan_is_made_once_and_a_worker_takes_it_as_data(video, tiny, tiny_folder, monkeypatch):
    planner = Mock(wraps=plan.plan_layers)
    monkeypatch.setattr(plan, "plan_layers", planner)
    monkeypatch.setattr(tiny, "is_large", True)  # so that the estimate reads the plan too
    expected = list(video)
    run = video.resumable
    sent = pickle.loads(pickle.dumps(run.plan))
    assert sent == run.plan
    monkeypatch.setattr(logging.getLogger("meshreel"), "handlers", [])
    settings = replace(run.inputs.settings, model=str(tiny_folder), device="cpu")
    worker = Worker(replace(run.inputs, settings=settings), torch.get_num_threads())
    pngs, _ = worker.frames((None, sent), range(3, 6))
    frames = np.stack([Image.open(io.BytesIO(png)) for png in pngs])
    assert np.abs(frames.astype(int) - expected[3:6]).max() <= 1
    assert planner.call_count == 1


@pytest.mark.parametrize("projection", [perspective(0.7, 1.5), orthographic(1.8, 1.2)], ids=["perspective", "flat"])
def test_runs_of_pixels_are_shaded_as_single_ones_are(projection):
    """The floor is magnified in front, and minified towards the horizon."""
    floor = Shape(quad(9).vertices[:, [0, 2, 1]], quad().faces)
    shot = make_shot(scene_of(floor, cube(), cameras={"Low": lambda _: camera_at(30, 15, 6, projection=projection)}))
    compositor = compositor_for(Canvas((75, 50), (24, 16), (24, 16)), shot=shot)
    gbuffer = rasterise(shot.viewpoint(0), (75, 50))
    assert compositor.binding.is_magnified(gbuffer)
    np.testing.assert_allclose(compositor.composite(gbuffer), 255 * compositor.static(gbuffer).numpy()[..., :3], atol=1)
