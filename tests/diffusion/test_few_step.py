"""Few-step models are taken for such only on clear evidence, and are sampled as their authors say."""

import shutil

import pytest
import torch
from diffusers import DDIMScheduler, LCMScheduler, TCDScheduler, UNet2DConditionModel
from safetensors.torch import load_file, save_file

from benchmarks.peer import load_pipeline
from meshreel import MeshreelError, load_model
from meshreel.diffusion.distilled import Distilled, by_names
from tests import checkpoints
from tests.diffusion.loading.test_models import edit
from tests.diffusion.loading.test_user_models import difference, frame
from tests.scenes import CPU

TRAILING = Distilled("trailing")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("stabilityai/sdxl-turbo", TRAILING),
        ("stabilityai/sd-turbo", TRAILING),
        ("/hub/models--stabilityai--sdxl-turbo/snapshots/71153311d3", TRAILING),
        ("sd_xl_turbo_1.0_fp16.safetensors", TRAILING),
        ("sdxl_lightning_8step.safetensors", Distilled("trailing", 8)),
        ("SG161222/RealVisXL_V5.0_Lightning", TRAILING),
        ("juggernautXL_v9Rdphoto2Lightning.safetensors", TRAILING),
        ("dreamshaperXL_lightningDPMSDE.safetensors", TRAILING),
        ("dreamshaperXL_v21TurboDPMSDE.safetensors", TRAILING),
        ("realvisxlV40_v40LightningBakedvae.safetensors", TRAILING),
        ("wildcardxXLLIGHTNING_wildcardxXL.safetensors", TRAILING),
        ("realisticVisionV60B1_v51HyperVAE.safetensors", TRAILING),
        ("dreamshaper_8LCM.safetensors", Distilled("lcm")),
        ("Lykon/dreamshaper-8-lcm", Distilled("lcm")),
        ("hyperRealism_30.safetensors", None),
        ("hyper_realism_xl_v3.safetensors", None),
        ("hyper_30.safetensors", None),
        ("photoXL_v2HyperRealistic.safetensors", None),
        ("sdxl_hyper_detail.safetensors", None),
        ("turboCars_v10.safetensors", None),
        ("blueLightning_v1.safetensors", None),
        ("lightningStormXL_v2.safetensors", None),
        ("dreamXL_v3NonTurbo.safetensors", None),
        ("calcMix_4steps.safetensors", None),
        ("D:\\turbo\\lcm\\dreamshaper_8.safetensors", None),
    ],
)
def test_checkpoints_by_name(name, expected):
    assert by_names([name], []) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("latent-consistency/lcm-lora-sdv1-5", Distilled("lcm")),
        ("LCM_LoRA_Weights_SD15.safetensors", Distilled("lcm")),
        ("loras/lcm/SD1.5/pytorch_lora_weights.safetensors", Distilled("lcm")),
        ("h1t/TCD-SD15-LoRA", Distilled("tcd")),
        ("TCD-SDXL-LoRA/pytorch_lora_weights.safetensors", Distilled("tcd")),
        ("pcm_sd15_smallcfg_2step_converted.safetensors", Distilled("pcm", 2)),
        ("pcm_sdxl_normalcfg_4step_converted_fp16.safetensors", Distilled("pcm", 4, 3)),
        ("pcm_sdxl_normalcfg_16step_converted.safetensors", Distilled("pcm", 16, 7.5)),
        ("pcm_sd15_lcmlike_lora_converted.safetensors", Distilled("lcm")),
        ("dmd2_sdxl_4step_lora_fp16.safetensors", Distilled("dmd2")),
        ("Hyper-SD15-8steps-CFG-lora.safetensors", Distilled("trailing", 8, 7.5)),
        ("Hyper-SDXL-2steps-lora.safetensors", Distilled("trailing", 2)),
        ("Hyper-SD15-1step-lora.safetensors", Distilled("tcd")),
        ("sdxl_lightning_2step_lora.safetensors", Distilled("trailing", 2)),
        ("sd_xl_turbo_lora_v1.safetensors", TRAILING),
        ("lightning_effects.safetensors", None),
        ("sdxl_lightning_bolts.safetensors", None),
        ("LightningXL_v2.safetensors", None),
        ("lightning_3000steps.safetensors", None),
        ("porsche_911_turbo.safetensors", None),
        ("tcd_comics_sdxl.safetensors", None),
        ("ink_for_lcm.safetensors", None),
        ("lcm/hyperrealism.safetensors", None),
    ],
)
def test_loras_by_name(name, expected):
    assert by_names([], [name]) == expected


def test_a_suggestive_name_runs_as_ordinary_and_names_the_override(tiny_folder, tmp_path, caplog):
    caplog.set_level("INFO", "meshreel")
    folder = shutil.copytree(tiny_folder, tmp_path / "hyperRealism_30")
    model = load_model(folder, device="cpu")
    assert (model.distilled, model.guidance) == (None, 7.5)
    assert "give --distilled trailing" in caplog.text
    assert load_model(folder, device="cpu", distilled="trailing").guidance == 1
    edit(folder / "scheduler/scheduler_config.json", _class_name="TCDScheduler")
    assert load_model(folder, device="cpu").distilled == Distilled("tcd")
    assert load_model(folder, device="cpu", distilled="no").distilled is None


def test_a_renamed_lora_is_known_by_its_metadata_unless_it_is_too_weak(tiny_folder, tmp_path):
    path = checkpoints.save_lora(checkpoints.random_lora(tiny_folder), tmp_path / "fast.safetensors", "kohya")
    save_file(load_file(path), tmp_path / "quick.safetensors", {"ss_output_name": "pcm_sd15_normalcfg_8step"})
    models = [load_model(tiny_folder, device="cpu", lora={tmp_path / "quick": weight}) for weight in (1, 0.2, -1)]
    assert [(model.distilled, model.guidance) for model in models] == [
        (Distilled("pcm", 8, 4.5), 4.5),
        (None, 7.5),
        (None, 7.5),
    ]


def test_a_checkpoint_for_one_step_is_refused(tiny_folder, tmp_path):
    with pytest.raises(MeshreelError, match=r"one step.*\n.*2, 4 or 8"):
        load_model(shutil.copytree(tiny_folder, tmp_path / "sdxl_lightning_1step_x0"), device="cpu")


class TrailingLcm(LCMScheduler):
    def set_timesteps(self, count, device=None):
        """As DMD2's authors give them."""
        super().set_timesteps(timesteps=[999, 749, 499, 249])


@pytest.mark.parametrize(
    ("name", "sampler", "config", "call"),
    [
        ("dream-LCM", LCMScheduler, {}, {}),
        ("whole", LCMScheduler, {}, {"guidance_scale": 7.5}),
        ("dreamXL_Lightning", DDIMScheduler, {"timestep_spacing": "trailing", "set_alpha_to_one": True}, {}),
        ("dream-PCM", DDIMScheduler, {"timestep_spacing": "trailing", "set_alpha_to_one": False}, {}),
        ("dream-TCD", TCDScheduler, {}, {"eta": 0.3}),
        ("dream-DMD2", TrailingLcm, {}, {}),
    ],
)
def test_they_equal_diffusers_and_run_both_stages_unguided(tiny_folder, tmp_path, name, sampler, config, call):
    folder = shutil.copytree(tiny_folder, tmp_path / name)
    if name == "whole":  # a whole LCM takes its guidance as an input
        torch.manual_seed(0)
        shape = UNet2DConditionModel.load_config(folder / "unet") | {"time_cond_proj_dim": 6}
        UNet2DConditionModel.from_config(shape).save_pretrained(folder / "unet")
    model = load_model(folder, device="cpu")
    pipeline = load_pipeline(folder, CPU)
    pipeline.scheduler = sampler.from_config(pipeline.scheduler.config, **config)
    assert difference(model, pipeline, guidance_scale=1, theirs=call) < 1e-4
    seen = set()
    model.unet.register_forward_pre_hook(lambda _, inputs: seen.add((len(inputs[0]), int(inputs[1]))))
    frame(model=model, batch_size=1, steps=None)
    assert seen == {(1, timestep) for timestep in pipeline.scheduler.timesteps.tolist()}
