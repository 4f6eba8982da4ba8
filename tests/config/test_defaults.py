"""Each family samples as its published sources say, and a saved look brings the settings that made it."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from diffusers import DPMSolverMultistepScheduler

import meshreel
from benchmarks.random_models import save_random_model
from meshreel import MeshreelError, Settings, load_look, make_look, render
from meshreel.config.presets import PRESETS
from meshreel.config.resolve import resolve
from meshreel.diffusion.families import model_facts, schedule
from meshreel.diffusion.sampling import from_noise, sample
from meshreel.io.look_file import look_bytes
from meshreel.scene.shapes import Shape, ellipsoid
from tests.conftest import TINY
from tests.scenes import camera_at, cube, quad, scene_of

# Tiny, but with what tells each family apart.
FAMILIES = {
    "SD 1.5": replace(TINY, latent_channels=4, vae_channels=(4,) * 4, hint_channels=(4,) * 4, texts=((768, 1, 1),)),
    "SDXL": replace(TINY, texts=((8, 2, 2), (4, 2, 2)), depths=(0, 1, 2), size_width=2),
}
PUBLISHED = {
    "SD 1.5": [999, 850, 736, 645, 545, 455, 343, 233, 124, 24],
    "SDXL": [999, 845, 730, 587, 443, 310, 193, 116, 53, 13],
}
BALL = ellipsoid([0.5, 0.5, 0.5])
FLOOR = Shape(quad(6).vertices[:, [0, 2, 1]] - [0, 0.5, 0], quad().faces)
CAMERAS = {"Camera": lambda _: camera_at(0, 10)}
STILL = scene_of(BALL, cameras=CAMERAS)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folders = {name: save_random_model(tmp_path_factory.mktemp("family"), shape) for name, shape in FAMILIES.items()}
    return {name: meshreel.load_model(folder, device="cpu") for name, folder in folders.items()}


def steps_of(model, **options):
    settings = Settings(**options)
    preset = PRESETS[settings.preset]
    return schedule(model, resolve(settings, "a", preset, model_facts(model, preset)))


def timesteps(model, **options):
    return [step.timestep for step in steps_of(model, **options)]


def film(scene, model, prompt=None, **options):
    return np.stack(list(render(scene, prompt, model=model, steps=2, **options))).astype(int)


@pytest.mark.parametrize("family", FAMILIES)
def test_real_families_take_align_your_steps_with_guidance_throughout(models, family):
    model = models[family]
    assert timesteps(model) == timesteps(model, preset="draft") == PUBLISHED[family]
    assert timesteps(model, preset="high")[::2] == PUBLISHED[family]
    assert len(timesteps(model, preset="thesis")) == 15
    assert all(step.guided for preset in ("draft", "standard") for step in steps_of(model, preset=preset))


def test_any_count_of_steps_descends(models, tiny, pocket):
    for model in (*models.values(), tiny, pocket):
        for count in range(1, 103):
            chosen = timesteps(model, steps=count)
            assert chosen == sorted(set(chosen), reverse=True)
            assert len(chosen) == count


def test_an_unknown_model_gets_none_of_the_pocket_models_defaults(tiny, pocket):
    assert [len(timesteps(tiny, preset=preset)) for preset in ("draft", "standard", "high")] == [15, 15, 20]
    assert [len(timesteps(pocket, preset=preset)) for preset in ("draft", "standard", "high")] == [4, 7, 12]


def test_the_default_sampler_is_diffusers_dpm_solver(models):
    model, start = models["SD 1.5"], torch.linspace(-2, 2, 16).view(1, 4, 2, 2)

    def network(latents, timestep):
        return 0.9 * latents + 0.1 * torch.sin(latents + timestep / 300)

    solver = DPMSolverMultistepScheduler.from_config(model.scheduler.config, final_sigmas_type="sigma_min")
    solver.set_timesteps(timesteps=PUBLISHED["SD 1.5"])
    theirs = start
    for timestep in solver.timesteps:
        theirs = solver.step(network(theirs, timestep), timestep, theirs).prev_sample
    steps = steps_of(model)
    ours = sample(lambda _: start, steps, lambda z, step: from_noise(z, network(z, step.timestep), step.alpha))
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("family", "strength"), [("SD 1.5", "1.0"), ("SDXL", "0.5")])
def test_depth_strength_follows_the_family(models, family, strength):
    assert render(STILL, "a", model=models[family]).describe()["settings"]["depth_strength"] == strength


@pytest.mark.parametrize("prompt", [None, "red in a forest"])
def test_the_surroundings_are_guided_in_windows_of_the_native_size(tiny, monkeypatch, prompt):
    look = make_look(STILL, "red", model=tiny, steps=2) if prompt else None
    calls, predict = [], tiny.predict

    def spy(latents, step, conditioning, *attend):
        calls.append((latents.shape[2:], step.guided, len(conditioning.text.states), conditioning.guidance))
        return predict(latents, step, conditioning, *attend)

    monkeypatch.setattr(tiny, "predict", spy)
    tasks = []
    film(STILL, tiny, prompt or "red", look=look, progress=lambda task, *_: tasks.append(task))
    assert "Background" in tasks
    assert set(calls) == {((12, 12), True, 2, 7.5)}


def test_a_saved_look_gives_the_same_video(tiny, tmp_path):
    options = {"seed": 7, "guidance": 3, "depth_strength": 0.3, "negative": "blur"}
    first = film(STILL, tiny, "red", save_look=tmp_path / "a.look", **options)
    np.testing.assert_array_equal(film(STILL, tiny, look=tmp_path / "a.look"), first)
    for other in ({"seed": 0}, {"guidance": 7.5}, {"depth_strength": 1}):
        assert np.abs(film(STILL, tiny, look=tmp_path / "a.look", **other) - first).max() > 2


def test_a_few_step_model_does_not_take_the_guidance_of_an_ordinary_look(tiny, tiny_folder):
    few_step = meshreel.load_model(tiny_folder, device="cpu", distilled="lcm")
    looks = {model: make_look(STILL, "red", model=model, steps=1) for model in (tiny, few_step)}
    assert render(STILL, look=looks[tiny], model=few_step).describe()["settings"]["guidance"] == "1.0"
    assert render(STILL, look=looks[few_step], model=tiny).describe()["settings"]["guidance"] == "7.5"


def test_the_look_that_holds_the_set_gives_the_sky_in_any_order(tiny, tmp_path):
    scene = scene_of(BALL, FLOOR, cameras=CAMERAS)
    actor = make_look(STILL, "red", model=tiny, steps=2, seed=1)
    first = film(scene, tiny, "moss", look=actor, seed=2, save_look=tmp_path / "set.look")
    floor = load_look(tmp_path / "set.look")
    for looks in ([actor, floor], [floor, actor]):
        assert np.abs(film(scene, tiny, look=looks) - first).max() <= 1


def test_two_actors_looks_give_one_video_in_any_order(tiny):
    box = Shape(0.4 * cube().vertices + [1, 0, 0], cube().faces)
    looks = [make_look(scene_of(s), p, model=tiny, steps=2, seed=len(p)) for s, p in ((BALL, "red"), (box, "blue"))]
    scene = scene_of(BALL, box, cameras=CAMERAS)
    assert np.abs(film(scene, tiny, look=looks) - film(scene, tiny, look=looks[::-1])).max() <= 1
    with pytest.raises(MeshreelError, match="Leave out --save-look"):
        render(scene, look=looks, save_look="both.look")


def test_save_look_beside_a_look_writes_it(tiny, tiny_look, tmp_path):
    film("example:cloth", tiny, look=tiny_look, save_look=tmp_path / "copy.look", frames=0)
    assert (tmp_path / "copy.look").read_bytes() == look_bytes(tiny_look)


@pytest.mark.parametrize("method", ["per-frame", "generative-rendering"])
def test_what_a_method_would_ignore_is_refused(tiny_look, method):
    for option, value in {"look": tiny_look, "save_look": "a.look", "texture": "own"}.items():
        with pytest.raises(MeshreelError, match=f"without a look. Leave out either it or --{option.replace('_', '-')}"):
            render("example:cloth", "red", method=method, **{option: value})


def test_thesis_never_runs_the_other_stage_one(tiny_look):
    with pytest.raises(MeshreelError, match="cannot start from --texture"):
        make_look("example:cloth", "red", preset="thesis", texture="own")
    with pytest.raises(MeshreelError, match="Give --extend another preset"):
        make_look("example:cloth", look=tiny_look, preset="thesis", extend=True)


def test_a_lora_in_the_prompt_joins_the_looks_own_and_leaves_the_words(tiny, tiny_look):
    look = replace(tiny_look, provenance=replace(tiny_look.provenance, extras={"lora": ["/loras/fur.safetensors:0.5"]}))
    inputs = render("example:cloth", "red <lora:ink:0.7>", look=look).resumable.inputs
    assert inputs.prompt.strip() == "red"
    assert inputs.settings.lora == (("/loras/fur.safetensors", 0.5), ("ink", 0.7))
    with pytest.raises(MeshreelError, match="already loaded"):
        render("example:cloth", "red <lora:ink:0.7>", model=tiny)


def test_nothing_is_compiled_unless_asked_for(tiny_folder, monkeypatch):
    compiled = []
    monkeypatch.setattr("meshreel.diffusion.model.Model.compile", lambda model: compiled.append(model))
    monkeypatch.setattr("meshreel.diffusion.loading.load.SLOW_ON_CPU_CHANNELS", 1)
    monkeypatch.setattr("meshreel.runtime.estimate.seconds_per_pass", lambda _: 1e6)
    film(STILL, tiny_folder, "red", device="cpu")
    assert not compiled
    meshreel.load_model(tiny_folder, device="cpu", compile=True)
    assert len(compiled) == 1
