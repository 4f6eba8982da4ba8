"""LoRAs and their kin in each layout that users download, against peft and against plain sums."""

import json

import pytest
import torch
from diffusers import UNet2DConditionModel
from peft import LoHaConfig, LoKrConfig, LoraConfig, get_peft_model, get_peft_model_state_dict
from safetensors.torch import load_file, save_file

from meshreel import MeshreelError, load_model
from meshreel.diffusion.loading import library
from tests import checkpoints
from tests.conftest import TINY

LAYERS = ["to_q", "to_k", "to_out.0", "conv1", "proj_in"]


def outputs(unet, encoder=None):
    generator = torch.manual_seed(0)
    states = torch.randn(1, 5, 12, generator=generator) if encoder is None else encoder(torch.arange(5)[None])[0]
    return unet(torch.randn(1, 3, 8, 8, generator=generator), 500, states).sample


def outputs_with(folder, lora):
    model = load_model(folder, device="cpu", lora=lora)
    return outputs(model.unet, model.text.encoders[0])


def original(layer, layers):
    return checkpoints.original_name(layer, layers, stride=TINY.layers + 1)


@pytest.mark.parametrize(
    ("unet", "text", "down", "up", "rename"),
    [
        ("diffusion_model.", "text_encoders.clip_l.transformer.", ".lora_down.weight", ".lora_up.weight", original),
        ("diffusion_model.", "text_encoder.", ".lora_A.weight", ".lora_B.weight", original),
        ("model.diffusion_model.", "text_encoder.", ".lora_A", ".lora_B", original),
        ("diffusion_model.", "text_encoder.", ".lora_A.default.weight", ".lora_B.default.weight", None),
        ("unet.base_model.model.", "text_encoder.base_model.model.", ".lora_A.weight", ".lora_B.weight", None),
        ("lycoris_", "lora_te1_", ".lora_down.weight", ".lora_up.weight", None),
        ("", "text_encoder.", "_lora.down.weight", "_lora.up.weight", None),
    ],
)
def test_every_layout_gives_the_same_model(tiny_folder, tmp_path, unet, text, down, up, rename):
    pairs = checkpoints.random_lora(tiny_folder)
    weights = {}
    for (network, layer), matrices in pairs.items():
        name = rename(layer, [name for _, name in pairs]) if rename and network == "unet" else layer
        stem = (unet if network == "unet" else text) + name
        weights |= dict(zip((stem + down, stem + up), matrices, strict=True))
    expected = outputs_with(tiny_folder, checkpoints.save_lora(pairs, tmp_path / "a.safetensors", "diffusers"))
    torch.testing.assert_close(
        outputs_with(tiny_folder, checkpoints.save(weights, tmp_path / "b.safetensors")), expected
    )


def test_a_lora_that_comfyui_extracted_changes_norms_and_biases_too(tiny_folder, tmp_path):
    model = load_model(tiny_folder, device="cpu")
    (encoder,) = model.text.encoders
    names = list(model.unet.state_dict())
    stems = {f"diffusion_model.{original(name, names)}": weight for name, weight in model.unet.named_parameters()}
    stems |= {
        f"text_encoders.clip_l.transformer.text_model.{name.removeprefix('text_model.')}": weight
        for name, weight in encoder.named_parameters()
    }
    generator = torch.manual_seed(0)
    weights = {"text_encoders.clip_l.transformer.text_projection.diff": torch.ones(12, 12)}
    for name, weight in stems.items():
        change = 0.05 * torch.randn(weight.shape, generator=generator)
        weights[name.replace(".weight", ".diff").replace(".bias", ".diff_b")] = change
        weight += 0.7 * change
    lora = {checkpoints.save(weights, tmp_path / "a.safetensors"): 0.7}
    torch.testing.assert_close(outputs_with(tiny_folder, lora), outputs(model.unet, encoder))


def trained(folder, config):
    torch.manual_seed(0)
    unet = get_peft_model(UNet2DConditionModel.from_pretrained(folder / "unet"), config).requires_grad_(False).eval()
    for name, weight in unet.named_parameters():
        if ".default" in name:
            weight += 0.2 * torch.randn(weight.shape)
    return unet


@pytest.mark.parametrize(
    "config",
    [
        LoraConfig(r=2, lora_alpha=1, target_modules=LAYERS, use_dora=True),
        LoraConfig(
            r=2,
            lora_alpha=1,
            target_modules=LAYERS,
            use_rslora=True,
            rank_pattern={"to_q": 3},
            alpha_pattern={"to_k": 5},
        ),
        LoHaConfig(r=2, alpha=1, target_modules=LAYERS),
        LoHaConfig(r=2, alpha=1, target_modules=LAYERS, use_effective_conv2d=True),
        LoKrConfig(r=1, alpha=2, target_modules=LAYERS),
        LoKrConfig(r=1, alpha=2, target_modules=LAYERS, decompose_both=True, use_effective_conv2d=True),
        LoKrConfig(r=16, alpha=16, target_modules=LAYERS),
    ],
    ids=["DoRA", "rsLoRA", "LoHa", "Tucker LoHa", "LoKr", "Tucker LoKr", "whole LoKr"],
)
def test_each_kind_equals_peft(tiny_folder, tiny, tmp_path, config):
    unet = trained(tiny_folder, config)
    unet.save_pretrained(tmp_path)
    ours = outputs(load_model(tiny_folder, device="cpu", lora=tmp_path / "adapter_model.safetensors").unet)
    torch.testing.assert_close(ours, outputs(unet), atol=1e-4, rtol=0)
    assert (ours - outputs(tiny.unet)).abs().max() > 0.01


def test_the_alpha_that_diffusers_notes_counts(tiny_folder, tmp_path):
    unet = trained(tiny_folder, LoraConfig(r=2, lora_alpha=5, target_modules=LAYERS))
    weights = {name.replace("base_model.model", "unet"): w for name, w in get_peft_model_state_dict(unet).items()}
    noted = json.dumps({"unet.r": 2, "unet.lora_alpha": 5, "text_encoder.lora_alpha": 1})
    save_file(weights, tmp_path / "a.safetensors", {"lora_adapter_metadata": noted})
    ours = outputs(load_model(tiny_folder, device="cpu", lora=tmp_path / "a.safetensors").unet)
    torch.testing.assert_close(ours, outputs(unet), atol=1e-4, rtol=0)


def test_a_tucker_locon_is_three_convolutions_and_a_lycoris_dora_sets_each_inputs_length(tiny_folder, tiny, tmp_path):
    generator = torch.manual_seed(0)
    shapes = {"lora_down": (2, 3, 1, 1), "lora_mid": (2, 2, 3, 3), "lora_up": (8, 2, 1, 1)}
    parts = {f"lora_unet_conv_in.{name}.weight": torch.randn(s, generator=generator) for name, s in shapes.items()}
    side = picture = torch.randn(1, 3, 6, 6, generator=generator)
    for weight in parts.values():
        side = torch.nn.functional.conv2d(side, weight, padding="same")
    locon = load_model(tiny_folder, device="cpu", lora=checkpoints.save(parts, tmp_path / "a.safetensors")).unet.conv_in
    torch.testing.assert_close(locon(picture), tiny.unet.conv_in(picture) + side)

    lengths = torch.tensor([1.0, 2, 3]).view(1, 3, 1, 1)
    path = checkpoints.save(parts | {"lora_unet_conv_in.dora_scale": lengths}, tmp_path / "b.safetensors")
    expected = torch.stack([(1 + i) * column / column.norm() for i, column in enumerate(locon.weight.unbind(1))], 1)
    half = load_model(tiny_folder, device="cpu", lora={path: 0.5}).unet.conv_in.weight
    torch.testing.assert_close(half, (tiny.unet.conv_in.weight + expected) / 2)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (["lora_unet_conv_in.mystery"], "holds lora_unet_conv_in.mystery"),
        (["lora_unet_conv_in.lora_up.weight"], "holds lora_unet_conv_in, which is not a whole layer"),
        (["lora_unet_conv_in.alpha"], "holds lora_unet_conv_in,"),
        (["lora_unet_conv_in.oft_blocks"], "an OFT"),
        (["lora_unet_elsewhere.diff"], "no layer like its lora_unet_elsewhere"),
        (["lora_unet_conv_in.diff"], "no layer like its lora_unet_conv_in"),
        (["lora_te2_text_projection.diff"], "no layer like its lora_te2_text_projection"),
    ],
)
def test_no_key_is_passed_over(tiny_folder, tmp_path, keys, cause):
    path = checkpoints.save_lora(checkpoints.random_lora(tiny_folder), tmp_path / "a.safetensors", "kohya")
    lora = checkpoints.save(load_file(path) | {key: torch.ones(2, 2) for key in keys}, tmp_path / "b.safetensors")
    with pytest.raises(MeshreelError, match=cause):
        load_model(tiny_folder, device="cpu", lora=lora)


def test_a_lora_is_found_by_its_a1111_alias_and_its_embeddings_are_named(tiny_folder, tmp_path, caplog):
    path = checkpoints.save_lora(checkpoints.random_lora(tiny_folder), tmp_path / "Lora/a.safetensors", "kohya")
    weights = load_file(path) | {"bundle_emb.inky.string_to_param.*": torch.ones(1, 12)}
    save_file(weights, path.with_stem("download (1)"), {"ss_output_name": "Ink"})
    assert library.find("ink", "lora", str(tmp_path)) == str(path.with_stem("download (1)"))
    load_model(tiny_folder, device="cpu", lora="<lora:ink:0.7>", models_dir=tmp_path)
    assert "embeddings, which are not loaded: inky" in caplog.text
    with pytest.raises(MeshreelError, match=r"no file 'ink'.*--models-dir\.$"):
        load_model(tiny_folder, device="cpu", lora="ink")
