"""A GPU gives what the CPU gives."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import meshreel
from meshreel.animation.canvas import Canvas
from meshreel.apps import demo
from meshreel.diffusion import store
from meshreel.diffusion.devices import choose_device, geometry_device
from meshreel.geometry import kernels
from meshreel.geometry.exposure import daylight
from meshreel.geometry.gbuffer import rasterise
from meshreel.geometry.lighting import Illuminator
from meshreel.geometry.occluders import Tracer
from meshreel.geometry.probes import probes_of, project_probes
from meshreel.scene.shapes import torus
from meshreel.scene.shot import make_shot
from tests.geometry.test_cutouts import changed, with_cutout
from tests.hand_made import SHOT, HandMade, compositor_for, furry
from tests.remeshed import metaballs, remeshed_scene
from tests.scenes import camera_at, faces_of, gbuffer_of, quad, scene_of

GPU = choose_device(None)
pytestmark = pytest.mark.skipif(GPU.type == "cpu", reason="needs CUDA or MPS")


def decibels(first, second):
    return -10 * np.log10(np.mean(np.square(np.subtract(first, second, dtype=float) / 255)) + 1e-12)


def test_rasterising():
    scene, camera = scene_of(torus(1, 0.4, 200), quad(100)), camera_at(50, 30)
    ours, theirs = (faces_of(gbuffer_of(scene, camera, (256, 256), device)) for device in (geometry_device(GPU), "cpu"))
    assert (ours.cpu() != theirs).float().mean() < 1e-3


@pytest.fixture(scope="module")
def videos():
    """On the GPU and on the CPU."""
    if GPU.type != "cuda":
        pytest.skip("needs CUDA: beside MPS, kernels run on the CPU")
    device = kernels.kernel_device(str(GPU))
    assert device.startswith("cuda")
    return [HandMade(Canvas((640, 360), (256, 144), (256, 144)), device) for device in (device, "cpu")]


@pytest.mark.skipif(GPU.type != "cuda", reason="needs CUDA: beside MPS, kernels run on the CPU")
def test_light_and_painted_keys():
    options = {"keys": demo.KEYS, "frames": 20}
    ours, theirs = (next(iter(meshreel.render("example:yard", device=name, **options))) for name in ("cuda", "cpu"))
    assert decibels(ours, theirs) > 45


def test_passes_and_the_lens(videos):
    options = {"keys": demo.KEYS, "frames": 20, "passes": "all", "shutter": 1, "f_stop": 0.5}
    ours, theirs = (next(meshreel.render("example:yard", device=name, **options).frames()) for name in ("cuda", "cpu"))
    assert decibels(ours.pixels(), theirs.pixels()) > 45
    for name, plane in theirs.passes.items():
        assert np.isclose(ours.passes[name], plane, rtol=1e-4, atol=0.02).mean() > 0.995, name


def test_cut_outs_holdouts_and_remeshed_objects(videos):
    frames = [metaballs([[-x, 0, 0], [x, 0, 0]]) for x in (0.3, 0.5, 0.7)]
    scene = remeshed_scene(frames, quad(0.6, (0.6, 0.6, 1)), quad(0.3, (-0.8, 0, 1)), quad(2, (0, 0, -1)))
    scene = changed(changed(with_cutout(scene, index=1), 2, is_holdout=True), 3, is_shadow_catcher=True)
    shot = make_shot(replace(scene, cameras={"Front": lambda _: camera_at(10, 10)}))

    def maps(device):
        gbuffer = rasterise(shot.viewpoint(1), (256, 256), device)
        light = Illuminator(shot, daylight(shot), Tracer(shot, device)).shade(gbuffer)
        later = project_probes(rasterise(shot.viewpoint(2), (256, 256), device), probes)
        texture = compositor_for(videos[0].canvas, device, shot).shade(gbuffer)
        return gbuffer.matte.numpy(), light.diffuse.numpy()[..., :3], texture.numpy(), later.coordinates

    probes = probes_of(rasterise(shot.viewpoint(1), (64, 64)))
    for ours, theirs in zip(*(maps(video.device) for video in videos), strict=True):
        assert decibels(255 * ours, 255 * theirs) > 40


def test_shading(videos):
    ours, theirs = (v.compositor.static(v.canvas.rasterise(SHOT.viewpoint(3), v.device)).numpy() for v in videos)
    assert decibels(255 * ours, 255 * theirs) > 50


def test_propagation_and_fur(videos):
    assert decibels(*(replace(video, draw=furry).added(3) for video in videos)) > 45


def test_compositing(videos):
    assert decibels(*(video.compositor.composite(video.gbuffer(3)) for video in videos)) > 50


def test_frames_between_keys_in_several_threads(videos):
    assert decibels(*(list(video.frames()) for video in videos)) > 45


def test_both_stages_in_half_precision(pocket, monkeypatch):
    model = meshreel.load_model("pocket")
    assert (model.device.type, model.dtype) == (GPU.type, torch.float16)
    look, cpu_look = (meshreel.make_look("example:walk", "lava", model=m) for m in (model, pocket))
    assert decibels(look.picture(), cpu_look.picture()) > 25

    def film(model, **options):
        return list(meshreel.render("example:walk", look=look, model=model, frames="0-5", **options))

    frames = film(model)
    assert decibels(frames, film(pocket)) > 35
    assert decibels(frames, film(model, batch_size=1)) > 40
    monkeypatch.setattr(store, "MEMORY_SHARE", 1e-4)
    model.features = store.FeatureStore(GPU)
    assert decibels(frames, film(model)) > 40
