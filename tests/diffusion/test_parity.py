"""With meshreel's additions off, its loop is diffusers' pipeline."""

import json

import pytest
import torch

import meshreel
from benchmarks.peer import load_pipeline, our_picture, parity_inputs, their_picture
from benchmarks.random_models import FULL_SIZE, builders
from meshreel.diffusion.sampling import PREDICTIONS, Estimate, from_clean, last_steps, sample
from meshreel.diffusion.schedules import solver_steps
from tests.conftest import SHARED, needs_shared


@pytest.mark.parametrize("folder", ["tiny_folder", "tiny_v_folder"])
@pytest.mark.parametrize(("size", "guidance"), [((24, 24), 7.5), ((26, 18), 3.0), ((24, 24), 1.0)])
def test_the_loop_equals_diffusers(request, folder, size, guidance):
    path = request.getfixturevalue(folder)
    model = meshreel.load_model(str(path), device="cpu")
    inputs = parity_inputs(model, size) | {"guidance_scale": guidance}
    theirs = their_picture(load_pipeline(path, model.device), inputs, 15)
    assert (our_picture(model, inputs, 15) - theirs).abs().max() < 1e-4
    assert (our_picture(model, inputs | {"image": 1 - inputs["image"]}, 15) - theirs).abs().max() > 1e-3
    assert (our_picture(model, inputs | {"prompt": "a blue car"}, 15) - theirs).abs().max() > 1e-3


def test_the_pocket_model_equals_diffusers(pocket):
    inputs = parity_inputs(pocket, (64, 64)) | {"guidance_scale": 2.0}
    theirs = their_picture(load_pipeline("pocket", pocket.device), inputs, 15)
    assert (our_picture(pocket, inputs, 15) - theirs).abs().max() < 1e-4


def test_the_published_schedule(tiny):
    steps = tiny.schedule(15)
    assert [step.timestep for step in steps] == list(range(925, 0, -66))
    assert [step.timestep for step in last_steps(steps, 0.6)] == list(range(595, 0, -66))
    assert len(last_steps(steps, 1)) == 15
    assert len(last_steps(steps, 0)) == 1
    assert len(last_steps(tiny.schedule(11), 0.9)) == 10


def test_each_step_ends_where_the_next_begins(tiny_folder):
    model = meshreel.load_model(tiny_folder, device="cpu")
    model.scheduler.register_to_config(timestep_spacing="trailing")
    steps = model.schedule(15)
    assert [step.timestep for step in steps[:3]] == [999, 932, 866]
    assert [step.next_alpha for step in steps[:-1]] == [step.alpha for step in steps[1:]]


@pytest.mark.parametrize("kind", PREDICTIONS)
def test_every_prediction_type_recovers_the_clean_latent(kind):
    truth, alpha = Estimate(torch.tensor([0.3, -2.0]), torch.tensor([1.5, 0.2])), 0.36
    output = {"epsilon": truth.noise, "sample": truth.clean, "v_prediction": 0.6 * truth.noise - 0.8 * truth.clean}[
        kind
    ]
    estimate = PREDICTIONS[kind](truth.at(alpha), output, alpha)
    torch.testing.assert_close((estimate.clean, estimate.noise), (truth.clean, truth.noise))


@needs_shared
@pytest.mark.parametrize(
    ("family", "counts"), [("sd15", (859_520_964, 361_279_120)), ("sdxl", (2_567_463_684, 1_251_014_160))]
)
def test_the_full_size_random_models_are_the_published_ones(family, counts):
    for name, count in zip(("unet", "controlnet", "vae"), (*counts, 83_653_863), strict=True):
        with torch.device("meta"):
            part = builders(FULL_SIZE[f"random-{family}"])[name]()
        published, ours = (
            json.loads((SHARED / f"configs/{family}/{name}.json").read_bytes()),
            json.loads(part.to_json_string()),
        )
        differing = {key for key in published.keys() & ours.keys() if published[key] not in (ours[key], None)}
        assert differing <= {"_diffusers_version", "sample_size" if name == "vae" else ""}
        assert part.num_parameters() == count


def test_the_second_order_solver_is_nearer_the_exact_answer_than_ddim(tiny):
    """For Gaussian data the best denoiser is known, and it scales every latent by the same factor."""

    def estimate(latents, step):
        return from_clean(latents, latents * step.alpha**0.5 * 0.25 / (0.25 * step.alpha + 1 - step.alpha), step.alpha)

    steps = solver_steps(tiny.scheduler, [925, 751, 587, 435, 295, 170, 67])
    exact = ((1 - 0.75 * steps[-1].next_alpha) / (1 - 0.75 * steps[0].alpha)) ** 0.5
    second, first = (
        abs(float(sample(lambda _: torch.ones(1), chosen, estimate)) - exact)
        for chosen in (steps, [step._replace(second_order=False) for step in steps])
    )
    assert second < 0.6 * first
