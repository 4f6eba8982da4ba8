"""A request gives what diffusers' own pipelines give."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from diffusers import (
    Flux2KleinInpaintPipeline,
    Flux2KleinPipeline,
    ZImageControlNetInpaintPipeline,
    ZImageControlNetModel,
    ZImageControlNetPipeline,
    ZImageImg2ImgPipeline,
)
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from meshreel import load_model
from meshreel.diffusion.closed.pipelines.drawing import fitting_size
from tests.diffusion.closed.samples import a_request, assert_same, noise

PART = a_request(80, 64)
BLANK = replace(PART, mask=np.full_like(PART.mask, 255))
LIGHT = replace(PART, strength=0.4)
IMAGE, DEPTH, MASK = map(Image.fromarray, (PART.image, PART.depth, PART.mask))
DEPTH_WORDS = "Match the shapes in the depth map in image {} exactly."


def direct(pipeline, **options):
    generator = torch.Generator().manual_seed(PART.seed)
    return np.array(pipeline(width=80, height=64, generator=generator, **options).images[0])


@pytest.fixture(scope="module")
def z_image(folders):
    return load_model(folders["z-image"], device="cpu")


@pytest.fixture(scope="module")
def klein(folders):
    return load_model(folders["flux2-klein"], device="cpu")


def test_z_image_equals_its_controlnet_pipelines(folders, z_image):
    controlnet = ZImageControlNetModel.from_pretrained(folders["z-image"] / "controlnet")
    plain = ZImageControlNetPipeline.from_pretrained(folders["z-image"], controlnet=controlnet)
    options = {"prompt": PART.prompt, "control_image": DEPTH, "num_inference_steps": 8, "guidance_scale": 0}
    drawn = z_image.generate(BLANK)
    assert_same(drawn, direct(plain, **options))
    inpaint = ZImageControlNetInpaintPipeline(**plain.components)
    assert_same(z_image.generate(PART), direct(inpaint, image=IMAGE, mask_image=MASK, **options))
    for changed in (PART, replace(BLANK, depth=PART.normal), replace(BLANK, prompt="a cow")):
        assert not np.array_equal(z_image.generate(changed), drawn)


def test_without_depth_a_redraw_by_z_image_equals_its_image_to_image_pipeline(folders, z_image, monkeypatch):
    pipeline = ZImageImg2ImgPipeline.from_pretrained(folders["z-image"])
    # That one draws a sample of the picture's latents, where the ControlNet's pipelines and we take the mean.
    monkeypatch.setattr("diffusers.models.autoencoders.vae.DiagonalGaussianDistribution.sample", lambda d, _: d.mean)
    expected = direct(pipeline, prompt=PART.prompt, image=IMAGE, strength=0.4, num_inference_steps=8, guidance_scale=0)
    assert_same(z_image.generate(replace(LIGHT, depth_strength=0.0)), expected, tolerance=1)


def test_klein_equals_its_pipelines(folders, klein):
    plain = Flux2KleinPipeline.from_pretrained(folders["flux2-klein"])
    options = {"num_inference_steps": 4, "guidance_scale": 1}
    assert_same(
        klein.generate(BLANK), direct(plain, prompt=f"a red fox\n{DEPTH_WORDS.format(1)}", image=DEPTH, **options)
    )
    inpaint = Flux2KleinInpaintPipeline(**plain.components, is_distilled=True)
    prompt = f"a red fox\nComplete and refine image 1, keeping its layout.\n{DEPTH_WORDS.format(2)}"
    expected = direct(
        inpaint, prompt=prompt, image=IMAGE, mask_image=MASK, image_reference=DEPTH, strength=1, **options
    )
    assert_same(klein.generate(PART), expected)

    tall = noise(4, 64, 20, 3)
    padded = Image.new("RGB", (80, 64), "grey")
    padded.paste(Image.fromarray(tall), (30, 0))
    options |= {"image": IMAGE, "mask_image": Image.new("L", (80, 64), 255), "image_reference": [DEPTH, padded]}
    prompt += "\nTake the subject's appearance and the style from image 3."
    assert_same(
        klein.generate(replace(LIGHT, references=(tall,))), direct(inpaint, prompt=prompt, strength=0.4, **options)
    )


def test_a_picture_depends_on_its_request_alone(z_image):
    request = a_request(50, 33, strength=0.05, seed=2**64 - 1)
    drawn = z_image.generate(request)
    assert drawn.shape == (33, 50, 3)
    assert_same(pickle.loads(pickle.dumps(z_image)).generate(replace(request, prompt="a (red:1.3) fox")), drawn)
    assert_same(z_image.generate(replace(request, strength=0.0)), request.image)


@given(st.integers(8, 8192), st.integers(8, 8192))
def test_any_size_becomes_one_that_the_pipelines_take(width, height):
    sides = fitting_size((width, height), 1024 * 1024)
    assert all(side % 16 == 0 and side >= 64 for side in sides)
    assert max(sides) <= 8 * min(sides)
    assert sides[0] * sides[1] <= 1024 * 1024
    assert fitting_size(sides, 1024 * 1024) == sides
