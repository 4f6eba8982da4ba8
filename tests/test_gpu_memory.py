"""Running out of a real card's memory, under a limit on torch's allocator."""

import gc
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
import torch

import meshreel
from benchmarks.random_models import Architecture, save_random_model
from meshreel.diffusion.attention import Recorder
from meshreel.diffusion.devices import is_resident

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")

MB = 2**20
# SD 1.5's VAE and size, with a U-Net of about 90 MB.
NARROW = replace(Architecture(), channels=(128, 256, 256), layers=1, depths=(1, 1, 0), texts=((256, 2, 4),))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_random_model(tmp_path_factory.mktemp("narrow"), NARROW, torch.float16)


def reserved():
    gc.collect()
    torch.cuda.empty_cache()
    return torch.cuda.memory_reserved()


@contextmanager
def room_for(more):
    """This many bytes beside what is in use now."""
    torch.cuda.set_per_process_memory_fraction(max(0, reserved() + more) / torch.cuda.mem_get_info()[1])
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def measured(work):
    """The result, and the most that the work had allocated at once."""
    reserved()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    return work(), torch.cuda.max_memory_allocated() - before


def denoising(model, pictures):
    torch.manual_seed(0)
    text = model.embed(["a"] * pictures)[None]
    conditioning = model.condition(text, torch.rand(pictures, 1, 512, 512).cuda(), 1, 1)
    latents = torch.randn(pictures, 4, 64, 64).cuda()
    return lambda *attend: model.predict(latents, model.schedule(4)[2], conditioning, *attend).noise.cpu()


def test_a_pass_is_split_and_gives_the_same(folder, caplog):
    model = meshreel.load_model(folder)
    denoise = denoising(model, 32)
    expected, peak = measured(denoise)
    with room_for(peak / 3):
        torch.testing.assert_close(denoise(), expected, atol=0.03, rtol=0)
    assert "now take a batch of" in caplog.text
    assert is_resident(model.unet, model.device)


def test_the_networks_leave_the_card_and_the_model_outlives_a_failure(folder):
    model = meshreel.load_model(folder)
    denoise = denoising(model, 8)
    expected = denoise(Recorder(8))
    with room_for(-reserved()), pytest.raises(meshreel.MeshreelError, match=r"^The GPU has not enough memory.\n.+$"):
        denoise(Recorder(8))
    assert not is_resident(model.unet, model.device)
    torch.testing.assert_close(denoise(Recorder(8)), expected, atol=0.03, rtol=0)


def test_the_vae_works_in_tiles_after_its_move_to_float32(folder):
    model = meshreel.load_model(folder)
    latents = torch.randn(1, 4, 128, 128, generator=torch.manual_seed(0)).cuda()
    _, peak = measured(lambda: model.decode(latents).cpu())
    model.vae.decoder.conv_in.weight.mul_(3e4).mul_(10)
    with room_for(1.2 * peak):
        pictures = model.decode(latents)
    assert (model.vae.dtype, model.vae.use_tiling) == (torch.float32, True)
    assert pictures.shape == (1, 3, 1024, 1024)
    assert pictures.std() > 0.01


def test_weights_that_do_not_fit_stay_on_the_host(folder):
    whole = meshreel.load_model(folder)
    expected = denoising(whole, 1)()
    vae, unet = (sum(weight.nbytes for weight in network.parameters()) for network in (whole.vae, whole.unet))
    del whole
    with room_for(vae + unet):
        model = meshreel.load_model(folder)
    assert not is_resident(model.controlnet, model.device) or not is_resident(model.unet, model.device)
    torch.testing.assert_close(denoising(model, 1)(), expected, atol=0.03, rtol=0)


def test_a_shot_that_is_too_large_for_the_card_is_rasterised_on_the_cpu():
    model = meshreel.load_model("pocket")
    look = meshreel.make_look("example:walk", "lava", model=model, preset="draft")
    video = meshreel.render("example:walk", look=look, model=model, preset="draft", frames=0, size=(1280, 1280))
    expected, peak = measured(lambda: np.stack(list(video)))
    with room_for(max(peak / 4, 64 * MB)):
        frames = np.stack(list(video))
    assert model.geometry_device.type == "cpu"
    assert np.abs(np.subtract(frames, expected, dtype=int)).mean() < 2
