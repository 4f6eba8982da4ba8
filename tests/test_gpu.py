"""A GPU gives what the CPU gives."""

import numpy as np
import pytest
import torch

import meshreel
from meshreel.diffusion import store
from meshreel.diffusion.devices import choose_device, geometry_device
from meshreel.scene.shapes import torus
from tests.scenes import camera_at, quad, scene_of, view_of

GPU = choose_device(None)
pytestmark = pytest.mark.skipif(GPU.type == "cpu", reason="needs CUDA or MPS")


def decibels(first, second):
    return -10 * np.log10(np.mean(np.square(np.subtract(first, second, dtype=float) / 255)) + 1e-12)


def test_rasterising():
    scene, camera = scene_of(torus(1, 0.4, 200), quad(100)), camera_at(50, 30)
    ours, theirs = (view_of(scene, camera, (256, 256), device).fragments for device in (geometry_device(GPU), "cpu"))
    assert (ours.face.cpu() != theirs.face).float().mean() < 1e-3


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
