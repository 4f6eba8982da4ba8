"""Loading models, and reading their sizes from them."""

import json
import shutil

import diffusers
import numpy as np
import pytest
import safetensors.torch
import torch

import meshreel
from meshreel import MeshreelError, load_model
from meshreel.diffusion.loading import hub, load


@pytest.fixture
def folder(tiny_folder, tmp_path):
    return shutil.copytree(tiny_folder, tmp_path / "my model")


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


def drop_a_weight(path):
    weights = safetensors.torch.load(path.read_bytes())
    del weights[max(weights)]
    safetensors.torch.save_file(weights, path, {"format": "pt"})


def test_sizes_come_from_the_model(tiny, pocket):
    assert (tiny.vae_factor, tiny.latent_channels, tiny.native_size, tiny.text.window, tiny.guidance) == (
        2,
        3,
        24,
        20,
        7.5,
    )
    assert (pocket.vae_factor, pocket.latent_channels, pocket.native_size, pocket.text.window) == (4, 8, 128, 77)


def test_the_last_word_of_a_long_prompt_counts(tiny):
    red, blue = (tiny.embed(["", "a " * 90 + colour]).states for colour in ("red", "tan"))
    assert red.shape == (2, 6 * 20, 12)
    assert torch.equal(red[0], blue[0])
    assert not torch.equal(red[1], blue[1])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda f: shutil.rmtree(f / "unet"), "no unet/config.json"),
        (lambda f: next((f / "vae").glob("*.safetensors")).rename(f / "vae/diffusion_pytorch_model.bin"), "Pickled"),
        (lambda f: next((f / "unet").glob("*.safetensors")).write_bytes(b"\x10" + bytes(9)), "unet.*cannot be loaded"),
        (lambda f: drop_a_weight(f / "text_encoder/model.safetensors"), "lacks the weight"),
        (lambda f: drop_a_weight(f / "vae/diffusion_pytorch_model.safetensors"), "vae.*cannot be loaded"),
        (lambda f: (f / "tokenizer/tokenizer.json").unlink(), "tokenizer cannot be loaded"),
        (lambda f: (f / "unet/config.json").write_text("{"), "not a model's config"),
        (lambda f: edit(f / "unet/config.json", addition_embed_type="text_image"), "does not know"),
        (lambda f: edit(f / "unet/config.json", in_channels=7), "inpainting"),
        (
            lambda f: edit(f / "controlnet/config.json", cross_attention_dim=768),
            "is for SD 1.5, and the model is a model of text width 12",
        ),
        (lambda f: edit(f / "scheduler/scheduler_config.json", prediction_type="flow"), "predicts 'flow'"),
        (lambda f: edit(f / "scheduler/scheduler_config.json", rescale_betas_zero_snr=True), "from noise alone"),
        (lambda f: edit(f / "scheduler/scheduler_config.json", beta_schedule="new"), "noise levels .* cannot be read"),
        (lambda f: edit(f / "vae/config.json", latents_mean=[1, 2, 3]), "shifts its latents"),
    ],
)
def test_a_model_that_cannot_work_is_named_in_two_lines(folder, damage, cause):
    damage(folder)
    with pytest.raises(MeshreelError, match=cause) as caught:
        load_model(folder, device="cpu")
    assert str(caught.value).count("\n") <= 1


@pytest.mark.parametrize(
    ("sampler", "config", "cause"),
    [
        ("EDMDPMSolverMultistepScheduler", {}, "an EDM model"),
        ("EDMEulerScheduler", {}, "an EDM model"),
        ("EulerDiscreteScheduler", {"timestep_type": "continuous", "prediction_type": "v_prediction"}, "an EDM model"),
        ("FlowMatchEulerDiscreteScheduler", {}, "a flow matching model"),
        ("UniPCMultistepScheduler", {"use_flow_sigmas": True}, "a flow matching model"),
        ("ScoreSdeVeScheduler", {}, "cannot be read"),
    ],
)
def test_a_model_without_whole_timesteps_is_refused_by_name(folder, sampler, config, cause):
    getattr(diffusers, sampler)(**config).save_pretrained(folder / "scheduler")
    with pytest.raises(MeshreelError, match=cause) as caught:
        load_model(folder, device="cpu")
    assert sampler in str(caught.value)


@pytest.mark.parametrize(
    "config",
    [
        {"_class_name": "DDPMScheduler", "beta_schedule": "sigmoid"},
        {"_class_name": "HeunDiscreteScheduler"},  # its default betas are not DDIM's
        {"_class_name": "CogVideoXDDIMScheduler", "snr_shift_scale": 3},
        {"_class_name": "EulerDiscreteScheduler", "beta_schedule": "scaled_linear", "use_karras_sigmas": True},
    ],
)
def test_the_noise_levels_are_those_of_the_models_own_sampler(folder, config):
    (folder / "scheduler/scheduler_config.json").write_text(json.dumps(config))
    expected = getattr(diffusers, config["_class_name"]).from_config(config).alphas_cumprod.float()
    torch.testing.assert_close(load_model(folder, device="cpu").scheduler.alphas_cumprod, expected, rtol=1e-4, atol=0)


def test_a_controlnet_from_another_folder_is_used_and_remembered_by_the_look(folder, tmp_path, monkeypatch):
    (folder / "controlnet").rename(tmp_path / "depth")
    monkeypatch.chdir(tmp_path)
    look = meshreel.make_look("example:cloth", "a", model="my model", controlnet="depth", steps=1)
    monkeypatch.chdir(folder)
    assert look.provenance.controlnet == str(tmp_path / "depth")
    assert len(list(meshreel.render("example:cloth", look=look, steps=1, frames=0))) == 1


def test_a_large_model_on_a_cpu_is_said_to_be_slow(tiny_folder, caplog, monkeypatch):
    load_model(tiny_folder, device="cpu")
    assert "slow" not in caplog.text
    monkeypatch.setattr(load, "SLOW_ON_CPU_CHANNELS", 16)
    load_model(tiny_folder, device="cpu")
    assert "slow" in caplog.text


@pytest.mark.parametrize(("precision", "levels"), [("float16", 1), ("bfloat16", 4)])
def test_half_precision_gives_nearly_the_same_frames(tiny, tiny_folder, tiny_look, precision, levels):
    half = load_model(tiny_folder, device="cpu", precision=precision)
    frames = [
        next(iter(meshreel.render("example:cloth", look=tiny_look, model=m, steps=3, frames=5))) for m in (tiny, half)
    ]
    assert half.dtype == getattr(torch, precision)
    assert np.abs(np.subtract(*frames, dtype=int)).mean() < levels


def test_a_vae_that_overflows_in_half_precision_still_gives_the_picture(tiny_folder):
    model, latents = load_model(tiny_folder, device="cpu"), torch.randn(1, 3, 8, 8, generator=torch.manual_seed(0))
    model.vae.decoder.conv_in.weight.mul_(1e5)
    expected = model.decode(latents)
    torch.nn.Module.half(model.vae)
    torch.testing.assert_close(model.decode(latents), expected, atol=0.01, rtol=0)
    assert model.vae.dtype == torch.float32
    with pytest.raises(MeshreelError, match="NaN"):
        model.decode(latents * torch.nan)


def test_an_absent_device_is_named():
    with pytest.raises(MeshreelError, match=r"no device 'cuda:99'.*cpu"):
        load_model("pocket", device="cuda:99")


def test_one_set_of_weights_is_chosen_from_a_hub_folder():
    names = ["bin", "fp16.bin", "safetensors", "fp16.safetensors", "non_ema.safetensors"]
    files = [f"unet/diffusion_pytorch_model.{name}" for name in names] + ["text_encoder/model.safetensors"]
    assert hub.weights_in(files, "unet/") == ["unet/diffusion_pytorch_model.fp16.safetensors"]
    assert hub.weights_in(files, "text_encoder/") == ["text_encoder/model.safetensors"]


def test_files_in_the_older_layout_of_sd_15_load(folder, tiny):
    """Its hub repository has half-precision variants, earlier weight names, and a tokenizer in two files."""
    renames = {"to_q": "query", "to_k": "key", "to_v": "value", "to_out.0": "proj_attn"}
    for part, path in {path.parent.name: path for path in folder.glob("*/*.safetensors")}.items():
        weights = {name: weight.half() for name, weight in safetensors.torch.load(path.read_bytes()).items()}
        if part == "vae":
            for new, old in renames.items():
                weights = {name.replace(new, old): weight for name, weight in weights.items()}
        if part == "text_encoder":
            weights["embeddings.position_ids"] = torch.arange(20)[None]
            weights = {f"text_model.{name.removeprefix('text_model.')}": weight for name, weight in weights.items()}
        path.unlink()
        safetensors.torch.save_file(weights, path.with_suffix(".fp16.safetensors"), {"format": "pt"})
    (folder / "tokenizer/tokenizer.json").unlink()
    (folder / "tokenizer/vocab.json").write_text(json.dumps(tiny.text.tokenizers[0].get_vocab()))
    (folder / "tokenizer/merges.txt").write_text("#version: 0.2\n")

    old, latents = load_model(folder, device="cpu"), torch.randn(1, 3, 8, 8, generator=torch.manual_seed(0))
    torch.testing.assert_close(old.embed(["a fox"]).states, tiny.embed(["a fox"]).states, atol=0.01, rtol=0)
    torch.testing.assert_close(old.decode(latents), tiny.decode(latents), atol=0.01, rtol=0)
