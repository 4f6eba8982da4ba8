"""Running out of memory, on a stand-in GPU that counts the bytes of its live tensors and refuses past a capacity.

A retry fits only if what the failed attempt held has really been freed.
"""

import errno
import gc
import pickle

import numpy as np
import pytest
import torch
import warp as wp
from PIL import Image
from transformers import BitImageProcessorPil, Dinov2Config, Dinov2Model

from benchmarks.random_models import save_random_model
from meshreel import MeshreelError, load_model, make_look, preview, render
from meshreel.animation import finishing, pipeline
from meshreel.animation.stage_two import StageTwo
from meshreel.apps.cli.main import main
from meshreel.diffusion.attention import Correspondence, Injector, Recorder
from meshreel.diffusion.batches import Batches
from meshreel.diffusion.devices import is_resident
from meshreel.diffusion.embedders import load_embedder
from meshreel.diffusion.recovery import retry
from meshreel.geometry.gbuffer import rasterise
from meshreel.memory import as_out_of_memory, plain_memory_errors
from tests.scenes import camera_at, cube, scene_of
from tests.stand_in_gpu import SHALLOW, stand_in_gpu

SCENE = scene_of(cube(), duration=3 / 24, cameras={"Spin": lambda time: camera_at(200 * time, 20, 7)})
ON_GPU = [
    torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 MiB."),
    RuntimeError("CUDA error: out of memory"),
    RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    RuntimeError("cuDNN error: CUDNN_STATUS_ALLOC_FAILED"),
    RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"),
    RuntimeError("Unable to find a valid cuDNN algorithm to run convolution"),
    RuntimeError("Invalid buffer size: 14.06 GB"),
    RuntimeError("MPS backend out of memory (MPS allocated: 8.50 GB, other allocations: 1.00 GB)."),
]
ON_HOST = [
    MemoryError(),
    OSError(errno.ENOMEM, "Cannot allocate memory"),
    RuntimeError("[enforce fail at alloc_cpu.cpp:114] data. DefaultCPUAllocator: not enough memory"),
    RuntimeError("std::bad_alloc"),
]


@pytest.fixture(scope="module", autouse=True)
def _quick_collections():
    """Each retry collects garbage, which need not search all that is imported."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(scope="module")
def shallow(tmp_path_factory):
    return save_random_model(tmp_path_factory.mktemp("shallow"), SHALLOW)


@pytest.fixture
def gpu(request):
    with stand_in_gpu(getattr(request, "param", "cuda")) as gpu:
        yield gpu


def peak_of(gpu, work):
    gc.collect()
    gpu.peak = gpu.used
    return work(), gpu.peak


def two_lines(place):
    return pytest.raises(MeshreelError, match=f"^{place} has not enough memory.\n.+$")


@pytest.mark.parametrize("error", ON_GPU + ON_HOST, ids=lambda error: str(error)[:40])
def test_each_librarys_error_halves_the_batch_and_ends_in_two_lines(error):
    def work(rows, most):
        if rows.stop - rows.start > most:
            raise type(error)(*error.args)
        return list(range(7))[rows]

    assert list(Batches(8).map(lambda rows: work(rows, 2), 7, 1)) == [[1], [2], [3], [4], [5], [6]]
    assert list(Batches(4).map(lambda rows: work(rows, 2), 7)) == [[0, 1], [2, 3], [4, 5], [6]]
    place = "The GPU" if error in ON_GPU else "This machine"
    with two_lines(place):
        list(Batches(2).map(lambda rows: work(rows, 0), 7))
    with two_lines(place), plain_memory_errors():
        work(slice(0, 1), 0)
    assert str(pickle.loads(pickle.dumps(as_out_of_memory(error)))).startswith(place)  # as Ray passes it on


@pytest.mark.parametrize(
    "allocate",
    [
        lambda: torch.empty(2**60, dtype=torch.uint8),
        lambda: np.empty(2**60, np.uint8),
        lambda: wp.empty((2**30, 2**30), wp.uint8, device="cpu"),
    ],
)
def test_the_hosts_real_errors_are_known(allocate):
    with two_lines("This machine"):
        retry(allocate)


@pytest.mark.parametrize(
    "error", [RuntimeError("shape mismatch"), MeshreelError("out of memory.glb: no mesh"), OSError("out of memory.glb")]
)
def test_other_errors_pass_untouched(error):
    def fail():
        raise error

    with pytest.raises(type(error)) as caught, plain_memory_errors():
        retry(fail, lambda on_host: pytest.fail("retried"))
    assert caught.value is error


def denoising(model, pictures, side=12):
    """A function that denoises these of the pictures, each under its own depth."""
    torch.manual_seed(0)
    latents = torch.randn(pictures, 3, side, side).to(model.device)
    depths = torch.rand(pictures, 1, 2 * side, 2 * side).to(model.device)
    conditioning = model.condition(model.embed(["", "a"])[torch.tensor([[0] * pictures, [1] * pictures])], depths, 3, 1)
    return lambda rows, *attend: model.predict(
        latents[rows], model.schedule(4)[2], conditioning[rows], *attend
    ).clean.cpu()


@pytest.mark.parametrize("gpu", ["cuda", "mps"], indirect=True)
def test_a_pass_is_split_before_any_weights_leave(shallow, gpu):
    model = load_model(shallow, precision="float32")
    denoise, recorder = denoising(model, 5), Recorder()
    denoise(slice(1), recorder)
    tokens, weights = torch.arange(144, device=model.device)[:, None], torch.ones(144, 1, device=model.device)
    maps = [{144: Correspondence(tokens.roll(picture, 0), weights)} for picture in range(5)]
    injector = Injector({0: recorder.features[0]}, [(0,), (), (0,), (0,), ()], maps, 0.7)
    expected, _ = peak_of(gpu, lambda: denoise(slice(5), injector))
    gpu.capacity = 1.05 * peak_of(gpu, lambda: denoise(slice(1), injector[:1]))[1]
    torch.testing.assert_close(denoise(slice(5), injector), expected, atol=1e-4, rtol=0)
    assert gpu.refusals == 2
    assert is_resident(model.text.encoders[0], model.device)
    denoise(slice(5))
    assert gpu.refusals == 2


def test_pictures_that_attend_to_each_other_stay_together_and_the_weights_leave(shallow, gpu, caplog):
    model = load_model(shallow, precision="float32")
    denoise = denoising(model, 3, side=4)
    expected, peak = peak_of(gpu, lambda: denoise(slice(3), Recorder(3)))
    gpu.capacity = peak - sum(weight.nbytes for weight in model.unet.parameters())
    torch.testing.assert_close(denoise(slice(3), Recorder(3)), expected, atol=1e-4, rtol=0)
    assert [message.split()[5] for message in caplog.messages] == ["text", "ControlNet", "U-Net"]
    assert model.embed(["b"]).states.device.type == gpu.device.type

    room, gpu.capacity = gpu.capacity, gpu.used + 5000
    with two_lines("The GPU"):
        denoise(slice(1))
    gpu.capacity = room
    torch.testing.assert_close(denoise(slice(3), Recorder(3)), expected, atol=1e-4, rtol=0)


def test_stored_features_give_way_first_and_the_hosts_shortage_moves_nothing_to_it(shallow, gpu):
    model, recorder = load_model(shallow), Recorder()
    denoise = denoising(model, 1)
    denoise(slice(1), recorder)
    model.features.get("key", lambda: recorder.features.pop())
    gpu.capacity = peak_of(gpu, lambda: denoise(slice(1)))[1] - 1
    denoise(slice(1))
    assert gpu.refusals == 1
    with two_lines("This machine"):
        model.recover(lambda: np.empty(2**60, np.uint8))
    assert is_resident(model.text.encoders[0], model.device)


@pytest.mark.parametrize(("gpu", "overflows"), [("cuda", False), ("cuda", True), ("mps", True)], indirect=["gpu"])
def test_the_vae_takes_fewer_pictures_and_then_tiles_also_in_float32(shallow, gpu, overflows):
    model = load_model(shallow)
    latents = torch.randn(4, 3, 22, 29, generator=torch.manual_seed(0)).to(model.device)
    half_peak = peak_of(gpu, lambda: model.decode(latents[:1]).cpu())[1]
    if overflows:
        for reference in (model, other := load_model(shallow, device="cpu")):
            reference.vae.decoder.conv_in.weight.mul_(3e4).mul_(3)
        expected = other.decode(latents.cpu())
        gpu.capacity = 1.3 * half_peak
    else:
        expected = model.decode(latents).cpu()
        gpu.capacity = 2 * half_peak
        torch.testing.assert_close(model.decode(latents).cpu(), expected, atol=0.01, rtol=0)
        assert gpu.refusals
        assert not model.vae.use_tiling
        gpu.capacity = 0.9 * half_peak
    pictures = model.decode(latents[:1])
    assert (model.vae.use_tiling, model.vae.dtype) == (True, torch.float32 if overflows else torch.float16)
    assert is_resident(model.unet, model.device)
    # Tiles are normalised one by one. Another picture's would be no nearer than this.
    assert (pictures.cpu() - expected[:1]).abs().mean() < 0.4 * (pictures.cpu() - expected[1:2]).abs().mean()
    assert model.encode(pictures).shape == latents[:1].shape
    gpu.capacity = gpu.used + 20_000
    with two_lines("The GPU"):
        model.decode(latents)


def test_weights_that_turn_out_not_to_fit_stay_on_the_host(shallow, gpu):
    expected = denoising(load_model(shallow, device="cpu"), 1, side=4)(slice(1))
    whole = peak_of(gpu, lambda: load_model(shallow, precision="float32").name)[1]
    gc.collect()
    gpu.capacity = 0.5 * whole
    model = load_model(shallow, precision="float32")
    assert not is_resident(model.unet, model.device)
    torch.testing.assert_close(denoising(model, 1, side=4)(slice(1)), expected, atol=1e-4, rtol=0)
    gpu.capacity = gpu.used + 100
    with two_lines("The GPU"):
        load_model(shallow)


@pytest.mark.parametrize("when", ["stage 1", "second frame"])
def test_geometry_that_outgrows_the_card_moves_to_the_cpu_and_no_frame_is_lost(shallow, gpu, monkeypatch, when):
    """In stage 1 torch meets the shortage. In a frame Warp does, in a thread that the stand-in cannot see."""
    options = {"steps": 2, "preset": "draft", "size": (96, 96)}
    model = load_model(shallow, precision="float32")

    def scarce(viewpoint, size, device):
        is_second = np.allclose(viewpoint.camera.position, SCENE.cameras["Spin"](1 / 24).position)
        if is_second and str(device) != "cpu":
            raise RuntimeError("Failed to allocate 294912 bytes on device 'cuda:0'")
        return rasterise(viewpoint, size, device)

    if when == "stage 1":
        gpu.capacity = gpu.used + 800_000
    else:
        monkeypatch.setattr(pipeline, "rasterise", scarce)
    frames = list(render(SCENE, "a", model=model, **options))
    assert model.geometry_device.type == "cpu"
    expected = list(render(SCENE, "a", model=shallow, device="cpu", **options))
    assert np.abs(np.subtract(frames, expected, dtype=int)).max() <= 2


def test_frames_that_depend_on_each_other_start_again_together(shallow, gpu, monkeypatch):
    model = load_model(shallow, precision="float32")
    video = render(SCENE, "a", model=model, method="generative-rendering", steps=2)
    expected = list(video)
    whole_frame = StageTwo.whole_frame

    def scarce(stage, number, *rest):
        if number == 1 and stage.noise.uvs.is_cuda:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return whole_frame(stage, number, *rest)

    monkeypatch.setattr(StageTwo, "whole_frame", scarce)
    assert np.abs(np.subtract(list(video), expected, dtype=int)).max() <= 1
    assert model.geometry_device.type == "cpu"


@pytest.mark.parametrize("kind", ["cuda", "mps"])
def test_a_full_gpu_ends_in_two_lines(shallow, kind, monkeypatch, capsys, tmp_path):
    with stand_in_gpu(kind) as gpu:
        model = load_model(shallow)
        gpu.capacity = 100
        monkeypatch.setattr(model, "is_large", kind == "mps")  # so that the estimate is the first to fail
        with two_lines("The GPU") as caught:
            make_look(SCENE, "a", model=model, steps=2, preset="draft")
        assert main(["render", "example:cloth", "a", "--model", str(shallow), "-o", str(tmp_path / "a.mp4")]) == 1
    assert capsys.readouterr().err.endswith(f"meshreel: {caught.value}\n")


def test_a_full_host_ends_in_two_lines_without_a_model_too(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(finishing, "rasterise", lambda *_: wp.empty((2**30, 2**30), wp.uint8, device="cpu"))
    for use in (list, lambda video: video.save(tmp_path / "a.mp4")):
        with two_lines("This machine") as caught:
            use(preview(SCENE))
    assert main(["preview", "example:cloth", "-o", str(tmp_path / "a.mp4")]) == 1
    assert capsys.readouterr().err.endswith(f"meshreel: {caught.value}\n")


def test_an_embedder_that_does_not_fit_beside_the_model_runs_on_the_cpu(gpu, tmp_path):
    Dinov2Model(Dinov2Config(hidden_size=8, num_hidden_layers=1, num_attention_heads=2)).save_pretrained(tmp_path)
    BitImageProcessorPil().save_pretrained(tmp_path)
    embedder = load_embedder(str(tmp_path), None)
    images = [Image.new("RGB", (9, 9), "red")]
    expected = embedder.pictures(images)
    assert gpu.used
    gpu.capacity = gpu.used
    torch.testing.assert_close(embedder.pictures(images), expected)
    assert not gpu.used
