"""Z-Image and klein as users have them: single files, quantised files, LoRAs, a ComfyUI folder and the hub."""

import shutil
from dataclasses import replace
from types import SimpleNamespace

import gguf
import numpy as np
import pytest
import torch
from diffusers import ZImageControlNetModel
from huggingface_hub import constants
from safetensors.torch import save_file

from benchmarks.random_transformers import wake
from meshreel import MeshreelError, load_model
from meshreel.config.options import Settings
from meshreel.diffusion.closed import families
from meshreel.diffusion.closed.pipelines.model import PipelineModel
from meshreel.diffusion.loading.hub import list_files
from tests.diffusion.closed.originals import original_transformer, original_vae, weights_of
from tests.diffusion.closed.samples import a_request, assert_same
from tests.mock_hub import NAME, SERVER

REQUEST = a_request(64, 64, steps=1)
both = pytest.mark.parametrize("family", ["z-image", "flux2-klein"])
# A layer of each family's transformer: under diffusers' name, and as LoRA trainers name it.
LAYERS = {
    "z-image": ("layers.1.attention.to_out.0", "layers.1.attention.to_out.0"),
    "flux2-klein": ("single_transformer_blocks.0.attn.to_out", "single_blocks.0.linear2"),
}


def drawn(name, **options):
    return load_model(name, device="cpu", **options).generate(REQUEST)


def saved(weights, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file({name: weight.contiguous() for name, weight in weights.items()}, path)
    return path


def transformer_of(model):
    return model.drawing.components["transformer"]


@pytest.fixture(scope="module")
def expected(folders):
    return {family: drawn(folder) for family, folder in folders.items()}


@pytest.fixture
def served(folders, tmp_path, monkeypatch, caplog):
    def serve(family):
        paths = [folders[family] / file for file in list_files(folders[family])]
        files = {path.relative_to(folders[family]).as_posix(): path.read_bytes() for path in paths if path.is_file()}
        SERVER.state = SimpleNamespace(files=files | {"whole.safetensors": b"0"}, fetched=[], refused=[], log=caplog)
        return SERVER.state

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    return serve


def fetched_weights(state):
    return {name.partition("/")[0] for name, _ in state.fetched if name.endswith(".safetensors")}


def test_a_hub_models_weights_come_with_the_first_picture_and_only_once(served, expected, monkeypatch, caplog):
    state = served("flux2-klein")
    model = load_model(NAME, device="cpu")
    assert not fetched_weights(state)
    assert_same(model.generate(REQUEST), expected["flux2-klein"])
    assert fetched_weights(state) == {"transformer", "vae", "text_encoder"}
    assert caplog.text.count("Downloading") == 1
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert load_model(NAME, device="cpu").identity == model.identity


@both
def test_a_comfyui_folder_spares_every_large_download(folders, served, expected, tmp_path, family, monkeypatch):
    folder, models = folders[family], tmp_path / "ComfyUI/models"
    names = {"z-image": ("z_image_turbo_bf16", "ae"), "flux2-klein": ("flux-2-klein-4b", "flux2-vae")}[family]
    saved(original_transformer(folder, family), models / f"diffusion_models/{names[0]}.safetensors")
    saved(original_vae(folder), models / f"vae/{names[1]}.safetensors")
    saved(weights_of(folder / "text_encoder"), models / "text_encoders/qwen_3_4b.safetensors")
    control = "model_patches/Z-Image-Turbo-Fun-Controlnet-{}-2.1-8steps.safetensors"
    saved(weights_of(folders["z-image"] / "controlnet"), models / control.format("Union"))
    saved({"other": torch.ones(1)}, models / control.format("Tile"))
    state = served(family)
    row = replace(families.named_family(family), repository=NAME)
    settings = Settings(model=family, models_dir=models.parent, device="cpu")
    assert_same(PipelineModel(row, settings).generate(REQUEST), expected[family])
    assert not fetched_weights(state)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert PipelineModel(row, settings).name.endswith(f"{names[0]}.safetensors")


@both
def test_a_scaled_eight_bit_file_gives_the_weights_that_it_stands_for(folders, tmp_path, family):
    plain, packed = {}, {}
    for name, weight in original_transformer(folders[family], family).items():
        plain[name] = packed[f"model.diffusion_model.{name}"] = weight
        if weight.ndim == 2 and name.endswith(".weight"):
            scale, stem = weight.abs().max() / 448, f"model.diffusion_model.{name.removesuffix('.weight')}"
            small = (weight / scale).to(torch.float8_e4m3fn)
            marker = torch.tensor(list(b'{"format": "float8_e4m3fn"}'), dtype=torch.uint8)
            packed |= {f"{stem}.weight": small, f"{stem}.weight_scale": scale, f"{stem}.comfy_quant": marker}
            plain[name] = small.float() * scale
    paths = saved(plain, tmp_path / "plain.safetensors"), saved(packed, tmp_path / "fp8.safetensors")
    assert_same(*(drawn(path, text_encoder=folders[family]) for path in paths))


@pytest.mark.parametrize(("channels", "refiner"), [(16, None), (33, "control_layers")])
def test_the_controlnets_earlier_releases_are_told_by_their_weights(folders, tmp_path, channels, refiner):
    config = ZImageControlNetModel.load_config(folders["z-image"] / "controlnet") | {"control_in_dim": channels}
    controlnet = ZImageControlNetModel.from_config(config | {"add_control_noise_refiner": refiner})
    wake(controlnet)
    controlnet.save_pretrained(tmp_path / "folder")
    untrained = {"control_noise_refiner.0.after_proj.weight": torch.zeros(32, 32)} if refiner else {}
    file = saved(controlnet.state_dict() | untrained, tmp_path / "union.safetensors")
    assert_same(*(drawn(folders["z-image"], controlnet=name) for name in (file, tmp_path / "folder")))


def a_lora(path, family, folder, style="trainer"):
    """Also the change that it stands for."""
    name, trainers = LAYERS[family]
    rows, columns = weights_of(folder / "transformer")[f"{name}.weight"].shape
    generator = torch.Generator().manual_seed(1)
    up, down = torch.randn(rows, 2, generator=generator), torch.randn(2, columns, generator=generator)
    stem = f"diffusion_model.{trainers}" if style == "trainer" else f"transformer.{name}"
    return saved({f"{stem}.lora_A.weight": down, f"{stem}.lora_B.weight": up}, path), up @ down


@both
def test_loras_are_merged_by_their_weights(folders, tmp_path, family):
    first, change = a_lora(tmp_path / "loras/ink.safetensors", family, folders[family])
    second, _ = a_lora(tmp_path / "other.safetensors", family, folders[family], "diffusers")
    model = load_model(folders[family], device="cpu", models_dir=tmp_path, lora=["ink:0.7", (second, -0.2)])
    name = f"{LAYERS[family][0]}.weight"
    before = weights_of(folders[family] / "transformer")[name]
    torch.testing.assert_close(transformer_of(model).get_parameter(name), before + 0.5 * change)
    assert model.extras["lora"] == [f"{first}:0.7", f"{second}:-0.2"]
    assert model.identity != load_model(folders[family], device="cpu").identity


def test_a_lora_of_comfyuis_fused_attention_is_split(folders, tmp_path):
    up, down = torch.arange(96.0).reshape(96, 1), torch.ones(1, 32)
    parts = {"qkv.lora_A.weight": down, "qkv.lora_B.weight": up, "qkv.alpha": torch.tensor(0.5)}
    parts |= {"out.lora_A.weight": 2 * down, "out.lora_B.weight": -up[:32], "out.alpha": torch.tensor(0.25)}
    named = {f"diffusion_model.layers.0.attention.{name}": tensor for name, tensor in parts.items()}
    model = load_model(folders["z-image"], device="cpu", lora=saved(named, tmp_path / "ink.safetensors"))
    before = weights_of(folders["z-image"] / "transformer")
    for layer, change in (("to_k", 0.5 * up[32:64]), ("to_out.0", -0.5 * up[:32])):
        name = f"layers.0.attention.{layer}.weight"
        torch.testing.assert_close(transformer_of(model).get_parameter(name), before[name] + change)


@both
def test_a_gguf_file_stays_quantised_and_takes_a_lora(folders, expected, tmp_path, family):
    writer = gguf.GGUFWriter(tmp_path / "model-Q8_0.gguf", "flux")
    for name, weight in original_transformer(folders[family], family).items():
        if weight.ndim == 2 and weight.shape[1] % 32 == 0 and ("layers." in name or "blocks." in name):
            kind = gguf.GGMLQuantizationType.Q8_0
            writer.add_tensor(name, gguf.quantize(weight.numpy(), kind), raw_dtype=kind)
        else:
            writer.add_tensor(name, weight.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    options = {"text_encoder": folders[family], "offload": True}
    model = load_model(tmp_path / "model-Q8_0.gguf", device="cpu", **options)
    assert_same(model.generate(REQUEST), expected[family], tolerance=2)
    assert any(weight.dtype == torch.uint8 for weight in transformer_of(model).parameters())
    lora, _ = a_lora(tmp_path / "ink.safetensors", family, folders[family])
    assert_same(drawn(model.name, lora=lora, **options), drawn(folders[family], lora=lora), tolerance=3)


@both
def test_eight_bits_change_the_picture_little(folders, expected, family):
    model = load_model(folders[family], device="cpu", quantise=8)
    assert 0 < np.abs(model.generate(REQUEST).astype(int) - expected[family]).mean() < 2
    assert transformer_of(model).get_submodule(LAYERS[family][0]).weight.dtype == torch.float8_e4m3fn


def test_the_identity_follows_the_weights_and_the_options(folders, tmp_path):
    copy = shutil.copytree(folders["z-image"], tmp_path / "copy")

    def identity(**options):
        return load_model(copy, device="cpu", **options).identity

    first = identity()
    assert identity(offload=True) == first
    assert len({first, identity(quantise=8), identity(steps=3), identity(depth_strength=0.5)}) == 4
    saved(weights_of(copy / "vae") | {"more": torch.ones(1)}, copy / "vae/other.safetensors")
    assert identity() != first


def test_a_folder_that_says_it_is_not_distilled_gets_a_warning(folders, tmp_path, caplog):
    copy = shutil.copytree(folders["flux2-klein"], tmp_path / "copy")
    load_model(copy, device="cpu")
    assert "not distilled" not in caplog.text
    (copy / "model_index.json").write_text('{"is_distilled": false}')
    load_model(copy, device="cpu")
    assert "not distilled" in caplog.text


def test_what_does_not_fit_is_named_before_any_weights_are_loaded(folders, tmp_path):
    z_image, klein = folders.values()
    weights = original_transformer(klein, "flux2-klein")
    wider = saved(weights | {"txt_in.weight": torch.ones(32, 99)}, tmp_path / "klein-9b.safetensors")
    packed = saved(weights | {"txt_in.weight": torch.ones(32, 12, dtype=torch.uint8)}, tmp_path / "fp4.safetensors")
    base = saved(weights, tmp_path / "flux-2-klein-base-4b.safetensors")
    lora, _ = a_lora(tmp_path / "ink.safetensors", "flux2-klein", klein, "diffusers")
    for name, options, words in [
        (wider, {"text_encoder": klein}, r"is not the transformer of FLUX.2 klein 4B: its context_embedder.weight is"),
        (wider, {"text_encoder": z_image}, "is not a folder of FLUX.2 klein"),
        (packed, {"text_encoder": klein}, "is quantised to integers"),
        (base, {}, "is a base model"),
        (z_image, {"lora": lora}, r"no layer for transformer.single.*\nGive a LoRA or LoKr that was made for Z-Image"),
        (z_image, {"lora": base}, "made for Z-Image"),
        (z_image, {"controlnet": lora}, "is not a ControlNet for Z-Image"),
        (z_image, {"vae": lora}, "is not the VAE of Z-Image"),
        (klein, {"controlnet": lora}, "takes no --controlnet"),
        ("z-image", {}, "Cannot fetch Tongyi-MAI/Z-Image-Turbo"),
        ("FLUX2-klein", {}, "Cannot fetch black-forest-labs/FLUX.2-klein-4B"),
    ]:
        with pytest.raises(MeshreelError, match=words):
            load_model(name, device="cpu", **options)
