"""The models that users already have. Each equals diffusers' own pipeline, on small models in the real layouts."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from diffusers import AutoencoderKL, UNet2DConditionModel
from PIL import Image
from safetensors.torch import load_file, save_file
from transformers import CLIPImageProcessorPil, CLIPVisionModelWithProjection

from benchmarks.peer import load_pipeline, our_picture, parity_inputs, their_picture
from benchmarks.random_models import FULL_SIZE, Architecture, builders, save_random_model
from meshreel import MeshreelError, load_look, load_model, make_look, render
from meshreel.config.methods import METHODS
from meshreel.config.options import Settings
from meshreel.config.prompt import Reference
from meshreel.diffusion import devices
from meshreel.diffusion.distilled import Distilled, choose_distilled
from meshreel.diffusion.emphasis import weighted
from meshreel.diffusion.ip_adapter import IpAdapter
from meshreel.diffusion.loading import hub, library
from meshreel.diffusion.loading.lora_keys import layer_key, target_of
from meshreel.diffusion.loading.single_file import _trunk, clip_tokenizer, file_checkpoint, file_vae
from tests import checkpoints
from tests.conftest import TINY
from tests.scenes import CPU, cube, scene_of

# Heads, groups and the tokenizer are not in a single file, so these have their families' own.
SD1 = Architecture(
    channels=(32, 64), vae_channels=(32,) * 4, hint_channels=(4, 4, 8, 8), texts=((64, 3, 1),), depths=(1, 0)
)
XL = replace(SD1, heads=(1, 1), texts=((64, 3, 1), (128, 3, 2)), depths=(0, 2), size_width=8, vae_scale=0.13025)
TINY_XL = replace(TINY, texts=((8, 2, 2), (4, 2, 2)), depths=(0, 1, 2), size_width=2, small_vae=True)
STILL = scene_of(cube())


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {
        name: save_random_model(tmp_path_factory.mktemp(name), shape, tokenizer=clip_tokenizer)
        for name, shape in (("sd1", SD1), ("xl", XL))
    }


@pytest.fixture(scope="module")
def xl_folder(tmp_path_factory):
    return save_random_model(tmp_path_factory.mktemp("tiny-xl"), TINY_XL)


def difference(model, pipeline, steps=4, theirs=None, reference=None, **changes):
    inputs = parity_inputs(model, (48, 32)) | changes
    ours = our_picture(model, inputs | {"generator": torch.manual_seed(5)}, steps, reference)
    return float(
        (ours - their_picture(pipeline, inputs | {"generator": torch.manual_seed(5)} | (theirs or {}), steps))
        .abs()
        .max()
    )


QUICK = {"duration": 0.04, "preset": "draft", "steps": 2}


def frame(scene=STILL, **options):
    return next(iter(render(scene, **{"prompt": "a", "frames": 0} | QUICK | options))).astype(int)


@pytest.mark.parametrize("negative", ["blur", None])
def test_sdxl_equals_diffusers(xl_folder, negative):
    assert (
        difference(load_model(xl_folder, device="cpu"), load_pipeline(xl_folder, CPU), 15, negative_prompt=negative)
        < 1e-4
    )


def test_sdxl_runs_every_method_and_injects_one_block_of_each_stack(xl_folder):
    model, rough = load_model(xl_folder, device="cpu"), []
    model.small_vae.decoder.register_forward_hook(lambda *_: rough.append(1))
    look = make_look(STILL, "a", model=model, steps=3, duration=0.04)
    count = len(rough)
    looks = {name: look if method.needs_look else None for name, method in METHODS.items()}
    assert len({frame(look=own, model=model, method=method).tobytes() for method, own in looks.items()}) == 4
    assert len(model._processors) == 4
    assert len(rough) == count > 0  # the small VAE helps to make the look, and never draws a frame


@pytest.mark.parametrize("family", ["sd1", "xl"])
def test_single_files_equal_their_folder_in_diffusers(folders, tmp_path, family):
    folder, root = folders[family], tmp_path / "ComfyUI"
    checkpoints.save_checkpoint(folder, root / "models/checkpoints/more/My Model.v2.safetensors")
    checkpoints.save(
        checkpoints.original_trunk(folder / "controlnet", "control_model."),
        root / "models/controlnet/b_depth.safetensors",
    )
    shutil.copy(
        next((folders["sd1" if family == "xl" else "xl"] / "controlnet").glob("*.safetensors")),
        root / "models/controlnet/a_depth.safetensors",
    )
    checkpoints.save(checkpoints.original_vae(folder / "vae"), root / "models/vae/fixed.safetensors")
    model, pipeline = load_model("my model.v2", device="cpu", models_dir=root, vae="fixed"), load_pipeline(folder, CPU)
    assert model.controlnet_name.endswith("b_depth.safetensors")
    assert model.native_size == (1024 if family == "xl" else 512)
    assert difference(model, pipeline) < 1e-4
    loose = [next((folder / part).glob("*.safetensors")) for part in ("controlnet", "vae")]
    assert difference(load_model(folder, loose[0], "cpu", vae=loose[1]), pipeline) < 1e-4


@pytest.mark.parametrize("name", FULL_SIZE)
def test_the_real_architectures_are_read_off_their_weights(name):
    with torch.device("meta"):
        unet = builders(FULL_SIZE[name])["unet"]()
    for key, value in _trunk(unet.state_dict(), 1280).items():
        assert np.all(np.array(value) == np.array(unet.config[key])), key
    layers = [key.removesuffix(".weight") for key in unet.state_dict() if key.endswith(".weight")]
    for layer in layers:  # a LoRA reaches each of them by its original name
        assert target_of(f"diffusion_model.{checkpoints.original_name(layer, layers)}", 2) == ("unet", layer_key(layer))


def test_the_bundled_vocabulary_is_clips():
    assert clip_tokenizer("!")("A photo of a cat", padding="max_length")["input_ids"][:8] == [
        49406,
        320,
        1125,
        539,
        320,
        2368,
        49407,
        0,
    ]


def test_a_checkpoint_that_predicts_v_says_so(folders, tmp_path):
    path = checkpoints.save_checkpoint(
        folders["xl"], tmp_path / "a.safetensors", v_pred=torch.zeros(1), ztsnr=torch.zeros(1)
    )
    scheduler = load_model(path, folders["xl"] / "controlnet", "cpu").scheduler
    assert (scheduler.config.prediction_type, float(scheduler.alphas_cumprod[-1])) == ("v_prediction", 0)


@pytest.fixture(scope="module")
def xl_weights(folders, tmp_path_factory):
    return load_file(checkpoints.save_checkpoint(folders["xl"], tmp_path_factory.mktemp("single") / "a.safetensors"))


def test_sdxl_with_its_text_projection_as_a_linear_layer_reads_prompts_alike(folders, xl_weights, tmp_path):
    weights = dict(xl_weights)
    name = "conditioner.embedders.1.model.text_projection"
    weights[f"{name}.weight"] = weights.pop(name).T.contiguous()
    weights["conditioner.embedders.0.transformer.text_projection.weight"] = torch.ones(64, 64)
    model = load_model(checkpoints.save(weights, tmp_path / "a.safetensors"), folders["xl"] / "controlnet", "cpu")
    states, _, pooled, _ = load_pipeline(folders["xl"], CPU).encode_prompt("a fox")
    torch.testing.assert_close(model.embed(["a fox"]).states, states)
    torch.testing.assert_close(model.embed(["a fox"]).pooled, pooled)


def test_a_pruned_sdxl_keeps_every_block_of_its_decoder(folders, xl_weights, tmp_path):
    config = UNet2DConditionModel.load_config(folders["xl"] / "unet")
    config |= {"reverse_transformer_layers_per_block": [[2, 1, 3], 1], "mid_block_type": "UNetMidBlock2D"}
    pruned = UNet2DConditionModel.from_config(config)
    pruned.save_pretrained(tmp_path / "unet")
    weights = {name: weight for name, weight in xl_weights.items() if not name.startswith("model.")}
    weights |= checkpoints.original_trunk(tmp_path / "unet", "model.diffusion_model.")
    loaded = file_checkpoint(checkpoints.save(weights, tmp_path / "a.safetensors")).unet.load(torch.float32)
    added = {"text_embeds": torch.ones(1, 128), "time_ids": torch.ones(1, 6)}
    inputs = (torch.linspace(-1, 1, 256).view(1, 4, 8, 8), 500, torch.linspace(-1, 1, 384).view(1, 2, 192))
    torch.testing.assert_close(*(unet(*inputs, added_cond_kwargs=added).sample for unet in (loaded, pruned)))


@pytest.mark.parametrize("layout", ["diffusers", "original"])
@pytest.mark.parametrize("names", [("query", "key", "value", "proj_attn"), ("to_q", "to_k", "to_v", "to_out.0")])
def test_a_vae_decodes_alike_whatever_its_attention_layers_are_called(folders, tmp_path, layout, names):
    folder = folders["sd1"] / "vae"
    weights = checkpoints.weights_of(folder) if layout == "diffusers" else checkpoints.original_vae(folder)
    patterns = ("to_q|q", "to_k|k", "to_v|v", "to_out.0|proj_out")
    rules = [(rf"\.({pattern})\.", f".{name}.") for pattern, name in zip(patterns, names, strict=True)]
    path = checkpoints.save({checkpoints.renamed(n, rules): w for n, w in weights.items()}, tmp_path / "a.safetensors")
    picture = torch.rand(1, 3, 32, 32, generator=torch.manual_seed(0))
    expected = AutoencoderKL.from_pretrained(folder)(picture).sample
    torch.testing.assert_close(file_vae(path, is_xl=False).load(torch.float32)(picture).sample, expected)


def test_what_a_single_file_says_of_its_training_is_followed_or_refused(xl_weights, tmp_path):
    def read(stem, mark="unknown", metadata=None):
        # The vocabulary is most of the file, and only its width is read here.
        weights = {name: weight[:1] if "token_embedding" in name else weight for name, weight in xl_weights.items()}
        save_file(weights | {mark: torch.ones(1)}, tmp_path / f"{stem}.safetensors", metadata)
        return file_checkpoint(tmp_path / f"{stem}.safetensors")

    assert read("a", metadata={"modelspec.prediction_type": "v"}).scheduler["prediction_type"] == "v_prediction"
    assert read("animeXL_vPred10").scheduler["prediction_type"] == "v_prediction"
    assert "prediction_type" not in read("vPredator", "ztsnr").scheduler
    (tmp_path / "b.yaml").write_text("params:\n  # parameterization: v\n  linear_end: 0.02\n")
    assert read("b").scheduler == read("a").scheduler | {"beta_end": 0.02}
    turbo = {"modelspec.architecture": "stable-diffusion-xl-turbo-v1"}
    assert read("a", metadata=turbo).unet.config["sample_size"] == 64
    assert choose_distilled(None, "a", read("a", metadata=turbo), []) == Distilled("trailing")
    assert choose_distilled(None, "a", read("a", metadata=turbo | {"sd_merge_recipe": "{}"}), []) is None
    for mark, metadata, cause in [
        ("edm_mean", None, "an EDM model"),
        ("edm_vpred.sigma_max", None, "an EDM model"),
        ("unknown", {"modelspec.prediction_type": "flow"}, "a flow matching model"),
        ("model.diffusion_model.out.2.weight_scale", None, "quantised"),
    ]:
        with pytest.raises(MeshreelError, match=cause):
            read("a", mark, metadata)


def test_the_real_depth_controlnet_is_taken_from_among_its_namesakes(folders, tmp_path, caplog):
    def save(name, **marks):
        weights = checkpoints.original_trunk(folders["sd1"] / "controlnet", "control_model.")
        return str(checkpoints.save(weights | marks, tmp_path / f"models/controlnet/{name}.safetensors"))

    caplog.set_level("INFO", "meshreel")
    model = shutil.copytree(folders["sd1"], tmp_path / "model", ignore=shutil.ignore_patterns("controlnet"))
    for name in ("control_sd15_inpaint_depth_hand_fp16", "control_sd15_temporalnet_depth", "DepthOfField", "canny"):
        save(name)
    with pytest.raises(MeshreelError, match=r"Cannot fetch lllyasviel/control_v11f1p_sd15_depth.*\n.*--controlnet"):
        load_model(model, device="cpu", models_dir=tmp_path)
    assert "depth_hand_fp16.safetensors may not be for whole depth maps" in caplog.text
    save("a_depth", difference=torch.ones(1))
    save("b_depth", task_embedding=torch.ones(1))
    save("controlnet-depth-small/diffusion_pytorch_model")
    for name in ("controlnet11Models_depth/diffusion_pytorch_model", "z/control_v11f1p_sd15_depth_fp16"):
        best = save(name)
        assert load_model(model, device="cpu", models_dir=tmp_path).controlnet_name == best


def test_what_cannot_work_is_named_before_any_weights_load(folders, tmp_path, monkeypatch):
    monkeypatch.setattr(UNet2DConditionModel, "__init__", None)
    xl, sd1 = checkpoints.save_checkpoint(folders["xl"], tmp_path / "xl.safetensors"), folders["sd1"]
    lora = checkpoints.save_lora(checkpoints.random_lora(sd1), tmp_path / "lora.safetensors", "kohya")
    flux = checkpoints.save({"double_blocks.0.img_attn.qkv.weight": torch.zeros(1)}, tmp_path / "b.safetensors")
    (tmp_path / "old.ckpt").write_bytes(b"\x80\x02")
    (tmp_path / "cut.safetensors").write_bytes(xl.read_bytes()[:-9])
    (tmp_path / "flux/transformer").mkdir(parents=True)
    (tmp_path / "flux/transformer/config.json").write_text("{}")
    (tmp_path / "flux/model_index.json").write_text('{"_class_name": "FluxPipeline"}')
    for name, options, cause in [
        (xl, {"controlnet": sd1 / "controlnet"}, "does not fit.*text width 64, and the model is .* 192"),
        (folders["xl"], {"lora": lora}, "lora.safetensors is for .* 64"),
        (folders["xl"], {"vae": sd1 / "vae"}, "another family"),
        (sd1, {"lora": xl}, "not a LoRA"),
        (sd1, {"controlnet": lora}, "not a whole ControlNet"),
        (sd1, {"clip_skip": 4}, "past the 3 layers"),
        (sd1, {"lora": "absent", "models_dir": tmp_path}, "no lora files called 'absent'.\n.*lora"),
        (lora, {}, "a LoRA: give it to --lora"),
        (flux, {}, "Flux"),
        (tmp_path / "flux", {}, "Flux"),
        (tmp_path / "old.ckpt", {}, "pickled.*\n.*convert"),
        (tmp_path / "cut.safetensors", {}, "damaged"),
    ]:
        with pytest.raises(MeshreelError, match=cause) as caught:
            load_model(name, device="cpu", **options)
        assert str(caught.value).count("\n") <= 1


def test_names_are_found_in_an_a1111_folder_and_a_clash_is_named(tmp_path):
    for name in (
        "Lora/a/ink.safetensors",
        "Lora/b/ink.safetensors",
        "Lora/oil.pt",
        "Lora/oil.safetensors",
        "VAE/oil.safetensors",
    ):
        (tmp_path / "models" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "models" / name).touch()
    assert library.find("OIL", "lora", str(tmp_path)) == str(tmp_path / "models/Lora/oil.safetensors")
    assert library.find("b\\ink", "lora", str(tmp_path / "models")).endswith("b/ink.safetensors")
    with pytest.raises(MeshreelError, match="several lora files"):
        library.find("ink", "lora", str(tmp_path))


@pytest.mark.parametrize(("family", "layout"), [("sd1", "diffusers"), ("sd1", "kohya"), ("xl", "kohya")])
def test_loras_add_their_weighted_products(folders, tmp_path, family, layout):
    folder, pipeline, typed = folders[family], load_pipeline(folders[family], CPU), []
    for seed, weight in enumerate((0.8, -0.3)):
        pairs = checkpoints.random_lora(folder, seed)
        typed.append(
            f"{checkpoints.save_lora(pairs, tmp_path / f'{seed}.safetensors', layout, family == 'xl')}:{weight}"
        )
        for (network, layer), (down, up) in pairs.items():
            owner = getattr(pipeline, network)
            own = owner.get_submodule(layer if hasattr(owner, "text_model") else layer.removeprefix("text_model."))
            own.weight += weight * (up.flatten(1) @ down.flatten(1)).view_as(own.weight)
    assert difference(load_model(folder, device="cpu", lora=typed), pipeline) < 1e-4
    assert difference(load_model(folder, device="cpu"), pipeline) > 1e-2


@pytest.mark.parametrize("family", ["sd1", "xl"])
def test_a_kohya_lora_gives_the_u_net_that_diffusers_gives(folders, tmp_path, family):
    pairs = {key: pair for key, pair in checkpoints.random_lora(folders[family]).items() if key[0] == "unet"}
    lora = checkpoints.save_lora(pairs, tmp_path / "a.safetensors", "kohya", family == "xl")
    pipeline = load_pipeline(folders[family], CPU)
    pipeline.load_lora_weights(lora.parent, weight_name=lora.name)
    assert difference(load_model(folders[family], device="cpu", lora=lora), pipeline) < 1e-4


def test_a_lora_changes_the_pocket_models_video_and_its_look_remembers_it(pocket, tmp_path):
    pairs = {
        key: (down.float(), up.float())
        for key, (down, up) in checkpoints.random_lora(hub.POCKET).items()
        if key[0] == "unet"
    }
    lora, options = (
        checkpoints.save_lora(pairs, tmp_path / "a.safetensors", "kohya"),
        {"prompt": "gold", "method": "per-frame"},
    )
    plain = frame(model=pocket, **options)
    np.testing.assert_array_equal(frame(model="pocket", lora={lora: 0}, **options), plain)
    assert np.abs(frame(model="pocket", lora=f"<lora:{lora}:1,5>", **options) - plain).mean() > 5
    look = make_look(STILL, "gold", model="pocket", lora=lora, preset="draft", steps=1, duration=0.04).save(
        tmp_path / "a.look"
    )
    assert render(STILL, look=look).describe()["settings"]["lora"] == "a.safetensors:1.0"
    assert "a.safetensors" not in str(render(STILL, look=look, lora="none").describe())


@pytest.mark.parametrize(
    "inner", ["models/ip-adapter_sd15.safetensors", "sdxl_models/ip-adapter_sdxl_vit-h.safetensors"]
)
def test_a_reference_equals_diffusers_and_stays_in_the_look(tiny_folder, xl_folder, tmp_path, inner):
    folder = xl_folder if "sdxl" in inner else tiny_folder
    pipeline = load_pipeline(folder, CPU)
    adapter = checkpoints.save_ip_adapter(pipeline.unet, tmp_path / "adapter", inner)
    pipeline.image_encoder = CLIPVisionModelWithProjection.from_pretrained(adapter / "models/image_encoder")
    pipeline.feature_extractor = CLIPImageProcessorPil()
    pipeline.load_ip_adapter(str(adapter), *inner.split("/"), image_encoder_folder=None)
    pipeline.set_ip_adapter_scale(0.6)
    pixels, model = (
        np.random.default_rng(0).integers(256, size=(224, 224, 3), dtype=np.uint8),
        load_model(folder, device="cpu", ip_adapter=adapter),
    )
    reference = Reference(pixels, model.ip_adapter.embed(pixels), 0.6)
    assert difference(model, pipeline, reference=reference, theirs={"ip_adapter_image": Image.fromarray(pixels)}) < 1e-4
    assert difference(model, load_pipeline(folder, CPU)) < 1e-4

    Image.fromarray(pixels).save(tmp_path / "art.png")
    options = {"model": folder, "reference": tmp_path / "art.png", "ip_adapter": adapter}
    look = make_look(STILL, "a", **QUICK, **options).save(tmp_path / "a.look")
    direct = frame(**options)
    shutil.rmtree(adapter / "models/image_encoder")
    np.testing.assert_array_equal(load_look(look).full_prompt.reference.pixels, pixels)
    np.testing.assert_array_equal(frame(look=look), direct)
    assert np.abs(frame(model=folder) - direct).mean() > 1


def test_a_reference_that_the_usual_adapter_cannot_serve_is_refused_without_asking_the_hub(tmp_path, monkeypatch):
    monkeypatch.setattr(hub, "hub", None)
    Image.new("RGB", (8, 8)).save(tmp_path / "art.png")
    with pytest.raises(MeshreelError, match=r"only SD 1.5 and SDXL, not pocket.\nLeave out --reference"):
        frame(model="pocket", reference=tmp_path / "art.png")


@pytest.mark.parametrize("name", FULL_SIZE)
def test_the_usual_adapter_is_fetched_for_the_real_architectures(name):
    with torch.device("meta"):
        config = dict(builders(FULL_SIZE[name])["unet"]().config)
    with pytest.raises(MeshreelError, match="Cannot fetch h94/IP-Adapter") as caught:
        IpAdapter.find("h94/IP-Adapter", name, config)
    assert "pocket" not in str(caught.value)


def test_an_adapter_that_does_not_fit_is_named(tiny, tiny_folder, tmp_path):
    path = checkpoints.save_ip_adapter(tiny.unet, tmp_path, "models/a.safetensors") / "models/a.safetensors"
    weights = load_file(path)
    for changes, cause in [
        ({"ip_adapter.99.to_k_ip.weight": torch.ones(8, 12)}, "does not fit the layers"),
        ({"ip_adapter.0.to_q_lora.down.weight": torch.ones(8, 12)}, "for faces"),
        ({"image_proj.proj.weight": torch.ones(48, 7)}, "another image encoder"),
    ]:
        changed = checkpoints.save(weights | changes, path.with_stem("b"))
        with pytest.raises(MeshreelError, match=cause):
            load_model(tiny_folder, device="cpu", ip_adapter=changed).ip_adapter.embed(np.zeros((8, 8, 3), np.uint8))


@pytest.mark.parametrize("family", ["sd1", "xl"])
def test_clip_skip_counts_layers_as_a1111_does(folders, family):
    model, pipeline = load_model(folders[family], device="cpu", clip_skip=3), load_pipeline(folders[family], CPU)
    if family == "xl":
        expected = pipeline.encode_prompt("a fox", clip_skip=1)[0]
    else:  # diffusers' own clip_skip fails with this transformers, so its last two layers are taken off
        owner = getattr(pipeline.text_encoder, "text_model", pipeline.text_encoder)
        owner.encoder.layers = owner.encoder.layers[:1]
        expected = pipeline.encode_prompt("a fox", CPU, 1, False)[0]
    torch.testing.assert_close(model.embed(["a fox"]).states, expected)


@pytest.mark.parametrize(
    ("prompt", "runs"),
    [
        ("a (red:1.5) fox", [("a ", 1), ("red", 1.5), (" fox", 1)]),
        ("((a) [b]: 0,5 )", [("a", 0.55), (" ", 0.5), ("b", 0.5 / 1.1)]),
        ("16:9 :) \\(sic\\) (open", [("16:9 :) (sic) (open", 1)]),
        ("(at 5:30 pm)", [("at 5:30 pm", 1.1)]),
    ],
)
def test_weights_as_users_write_them(prompt, runs):
    assert weighted(prompt) == [(text, pytest.approx(weight)) for text, weight in runs]


def test_a_weight_scales_its_words_distance_from_no_prompt(tiny):
    plain, same, heavy, empty = tiny.embed(["a b c", "a (b:1) c", "a (b:1.5) c", ""]).states
    torch.testing.assert_close(same, plain)
    torch.testing.assert_close(heavy, plain + (plain - empty) * 0.5 * (torch.arange(20) == 2)[:, None])
    assert Settings(lora="C:\\loras\\a.safetensors").lora == (("C:\\loras\\a.safetensors", 1),)


@pytest.mark.parametrize("name", ["text encoder", "ControlNet", "U-Net"])
def test_a_value_that_is_not_finite_stops_the_run_and_names_its_source(tiny_folder, name):
    model = load_model(tiny_folder, device="cpu")
    network = {"text encoder": model.text.encoders[0], "ControlNet": model.controlnet, "U-Net": model.unet}[name]
    list(network.parameters())[-1].fill_(torch.inf)
    with pytest.raises(MeshreelError, match=f"The {name} of .* gave NaN"):
        frame(model=model, method="per-frame")


def test_weights_that_do_not_fit_the_card_visit_it_and_give_the_same_picture(xl_folder, monkeypatch):
    whole = load_model(xl_folder, device="cpu")
    room = sum(p.nbytes for network in (whole.unet, whole.vae, *whole.networks.small) for p in network.parameters())
    monkeypatch.setattr(devices, "room_for_weights", lambda device: room)
    model = load_model(xl_folder, device="cpu")
    assert [next(network.parameters()).device.type for network in (model.unet, model.controlnet)] == ["cpu", "meta"]
    assert model.vae.use_tiling
    np.testing.assert_allclose(frame(model=model), frame(model=whole), atol=1)


def test_a_large_model_says_how_long_it_will_take(tiny, caplog, monkeypatch):
    monkeypatch.setattr(tiny, "is_large", True)
    caplog.set_level("INFO", "meshreel")
    frame(model=tiny)
    assert caplog.text.count("This will take about") == 1
