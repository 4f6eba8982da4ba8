"""Every way to make a video, on a stand-in for CUDA and for MPS, and GPUs that are there but do not work."""

import warnings
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from diffusers import UNet2DConditionModel
from PIL import Image

from benchmarks.random_models import save_random_model
from meshreel import MeshreelError, load_model, make_look, render
from meshreel.apps.cli.main import main
from meshreel.config.methods import METHODS
from meshreel.config.presets import PRESETS
from meshreel.diffusion import devices, sliced_attention
from meshreel.diffusion.attention import Recorder
from meshreel.diffusion.loading import hub
from meshreel.diffusion.model import Model
from tests import checkpoints
from tests.scenes import camera_at, cube, quad, scene_of
from tests.stand_in_gpu import SHALLOW, stand_in_gpu

SCENE = scene_of(
    cube(), quad(at=(2, 0, 0)), duration=3 / 24, cameras={"Spin": lambda time: camera_at(200 * time, 20, 7)}
)
NEARER = scene_of(cube(), quad(at=(2, 0, 0)), cameras={"Near": lambda time: camera_at(10, -60, 3)})


@pytest.fixture(scope="module")
def shallow(tmp_path_factory):
    return save_random_model(tmp_path_factory.mktemp("shallow"), SHALLOW)


@pytest.fixture(scope="module")
def adapter(shallow, tmp_path_factory):
    unet = UNet2DConditionModel.from_pretrained(shallow / "unet")
    return checkpoints.save_ip_adapter(unet, tmp_path_factory.mktemp("adapter"), "models/ip-adapter_sd15.safetensors")


@pytest.fixture(scope="module")
def film(shallow, adapter, tmp_path_factory):
    """Each of these on a device. Between them, they take every preset, every method and every kind of input."""
    folder = tmp_path_factory.mktemp("inputs")
    picture = folder / "picture.png"
    Image.fromarray(np.random.default_rng(0).integers(256, size=(6, 6, 3), dtype=np.uint8)).save(picture)
    guided = {"part": {"shape 1": "b"}, "reference": picture, "ip_adapter": adapter}
    look = make_look(SCENE, "a", model=shallow, device="cpu", steps=2, preset="draft")
    Image.open(picture).resize(look.atlas.size).save(folder / "mended.png")
    ways = {
        "draft": {"preset": "draft", "texture": "own", "background": picture, **guided},
        "standard": {"preset": "standard"},
        "high": {"preset": "high", "look": look, "background": "transparent", "size": (40, 30)},
        "thesis": {"preset": "thesis", "frames": 0},
        "feature-texture": {"look": look, "prompt": "another"},
        "static-texture": {"method": "static-texture", "look": look, "background": "red"},
        "generative-rendering": {"method": "generative-rendering", **guided},
        "per-frame": {"method": "per-frame"},
    }

    @cache
    def film(way, device):
        options = {"model": shallow, "device": device, "steps": 2}
        if way == "reworked":
            return make_look(NEARER, look=look, extend=True, texture=folder / "mended.png", **options).picture()
        prompt = None if "look" in ways[way] else "a"
        return np.stack(list(render(SCENE, **{"prompt": prompt} | options | ways[way])))

    return film


@pytest.mark.parametrize("kind", ["cuda", "mps"])
@pytest.mark.parametrize("way", [*PRESETS, *METHODS, "reworked"])
def test_a_gpu_gives_what_the_cpu_gives(film, way, kind):
    with stand_in_gpu(kind) as gpu:
        frames = film(way, kind)
    assert np.abs(np.subtract(frames, film(way, "cpu"), dtype=int)).mean() < 1
    assert gpu.peak > 0
    assert {dtype for dtype, _ in gpu.attention} <= {torch.float32 if kind == "mps" else torch.float16}


def test_the_stand_in_catches_a_tensor_that_is_left_on_the_host(shallow, monkeypatch):
    """The planted fault passes on a CPU."""
    condition = Model.condition
    monkeypatch.setattr(
        Model, "condition", lambda *given: replace(condition(*given), regions=torch.ones(1, 1, 1, 1, 1))
    )
    options = {"method": "per-frame", "steps": 1, "frames": 0}
    list(render(SCENE, "a", model=shallow, device="cpu", **options))
    with stand_in_gpu("cuda"), pytest.raises(RuntimeError, match="same device"):
        list(render(SCENE, "a", model=shallow, **options))


@pytest.mark.parametrize(
    "fault",
    [
        lambda there: there + torch.ones(3),
        lambda there: torch.cat([there[1:], torch.ones(3)]),
        lambda there: torch.ones(3)[there.long()],
        lambda there: there.index_select(0, torch.tensor([0])),
        lambda there: there.__setitem__(there > 0, torch.ones(3)),
        lambda there: torch.nn.Linear(3, 1)(there),
        lambda there: np.asarray(there),
        lambda there: there.detach().numpy(),
        lambda there: there.double(),
        lambda there: torch.from_numpy(np.ones(3)).to(there.device),
    ],
)
def test_the_stand_in_refuses_what_a_device_refuses_and_leaves_no_trace(fault):
    with stand_in_gpu("mps"):
        there = torch.ones(3, device="mps")
        assert (there[torch.tensor([0, 2])] * torch.tensor(2.0)).cpu().numpy().tolist() == [2, 2]
        with pytest.raises((RuntimeError, TypeError), match=r"same device|numpy|float64"):
            fault(there)
    assert there.device.type == "cpu"
    fault(there)


@pytest.mark.parametrize("most", [1, 40, 100, 400, 10**6])
@pytest.mark.parametrize("masking", ["none", "causal", "boolean", "added"])
def test_sliced_attention_equals_the_whole(monkeypatch, most, masking):
    torch.manual_seed(0)
    query, key, value = torch.randn(3, 4, 7, 5), torch.randn(3, 4, 9, 5), torch.randn(3, 4, 9, 6)
    options = {
        "none": {"scale": 0.3},
        "causal": {"is_causal": True},
        "boolean": {"attn_mask": torch.rand(3, 1, 1, 9) < 0.7},
        "added": {"attn_mask": torch.randn(7, 9)},
    }[masking]
    monkeypatch.setattr(sliced_attention, "MOST_SCORES", most)
    torch.testing.assert_close(
        sliced_attention.sliced_attention(query, key, value, **options),
        F.scaled_dot_product_attention(query, key, value, **options),
    )


def test_the_largest_real_call_is_sliced_far_below_what_mps_can_count(monkeypatch):
    """Three keyframes of SD 1.5 at 1024 px that attend to each other, on tensors without data."""
    scores = []
    monkeypatch.setattr(
        F, "scaled_dot_product_attention", lambda q, k, *_: scores.append(q.shape[:-1].numel() * k.shape[-2]) or q
    )
    tokens = torch.empty(2, 8, 3 * 128**2, 40, device="meta")
    assert sliced_attention.sliced_attention(tokens, tokens, tokens).shape == tokens.shape
    assert sum(scores) == 16 * (3 * 128**2) ** 2
    assert max(scores) <= 2**31 // 32


def test_on_mps_every_networks_attention_is_sliced_and_on_cuda_none(shallow, adapter, monkeypatch):
    """Ours and diffusers', in the text encoder, ControlNet, U-Net, IP-Adapter and VAE."""
    monkeypatch.setattr(sliced_attention, "MOST_SCORES", 700)
    torch.manual_seed(0)
    image, pictures, calls = torch.rand(2, 3, 20, 20), {}, {}
    for kind in ("cuda", "mps"):
        with stand_in_gpu(kind) as gpu:
            model = load_model(shallow, ip_adapter=adapter, precision="float32")
            text = model.embed(["a", "b"])[None]
            conditioning = replace(model.condition(text, image[:, :1].to(kind), 1, 1), reference_strength=1.0)
            estimate = model.predict(model.encode(image.to(kind)), model.schedule(4)[2], conditioning, Recorder(2))
            pictures[kind] = model.decode(estimate.clean).cpu()
        calls[kind] = [scores for _, scores in gpu.attention]
    torch.testing.assert_close(pictures["mps"], pictures["cuda"], atol=1e-4, rtol=0)
    assert sum(calls["mps"]) == sum(calls["cuda"])
    assert max(calls["mps"]) <= 700 < max(calls["cuda"])


OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 11040). Please update your GPU driver"


def fail_cuda(monkeypatch, count, message):
    def start(*arguments, **options):
        warnings.warn(f"CUDA initialization: {message}", stacklevel=1)
        raise RuntimeError(message)

    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
    monkeypatch.setattr(torch.cuda, "init", start)
    monkeypatch.setattr(torch, "ones", lambda *a, ones=torch.ones, **o: (start if o.get("device") else ones)(*a, **o))


@pytest.mark.filterwarnings("error:CUDA initialization")
@pytest.mark.parametrize(
    ("count", "message", "words"),
    [
        (1, OLD_DRIVER, "driver is too old.*\nUpdate the NVIDIA driver"),
        (0, OLD_DRIVER, "driver is too old"),
        (0, "Error 803: system has unsupported display driver / cuda driver combination", "\nRestart"),
        (1, "CUDA error: no kernel image is available for execution on the device\nCUDA kernel errors", "no kernels"),
        (2, "CUDA error: CUDA-capable device(s) is/are busy or unavailable\nFor debugging", "busy or unavailable.\n"),
        (1, "CUDA error: out of memory", "not enough memory"),
    ],
)
def test_a_gpu_that_cannot_be_used_is_named_before_the_hub_is_asked(
    monkeypatch, capsys, tmp_path, count, message, words
):
    fail_cuda(monkeypatch, count, message)
    monkeypatch.setattr(hub, "locate", None)
    with pytest.raises(MeshreelError, match=words) as caught:
        load_model()
    assert str(caught.value).endswith("--device cpu.")
    assert str(caught.value).count("\n") == 1
    assert main(["render", "example:cloth", "a", "-o", str(tmp_path / "a.mp4")]) == 1
    assert capsys.readouterr().err.endswith(f"meshreel: {caught.value}\n")
    assert devices.choose_device("cpu").type == "cpu"


@pytest.mark.parametrize("message", ["Found no NVIDIA driver on your system.", "No CUDA GPUs are available"])
def test_cuda_torch_without_a_gpu_takes_the_cpu(monkeypatch, message):
    fail_cuda(monkeypatch, 0, message)
    assert devices.choose_device(None).type == "cpu"
    with pytest.raises(MeshreelError, match="no device 'cuda'"):
        devices.choose_device("cuda")


def test_cpu_torch_beside_an_nvidia_gpu_says_so(monkeypatch, caplog):
    monkeypatch.setattr(devices, "present_devices", lambda: ["cpu"])
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    monkeypatch.setattr(devices.shutil, "which", lambda name: name)
    devices.choose_device("cpu")
    assert not caplog.text
    assert devices.choose_device(None).type == "cpu"
    assert "GPU stays idle" in caplog.text
