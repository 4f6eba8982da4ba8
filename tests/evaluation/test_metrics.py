"""Each metric, on clips whose answer is known."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from transformers import CLIPConfig, CLIPImageProcessorPil, CLIPModel, CLIPTokenizer

from meshreel.evaluation.likeness import Judge, frame_consistency
from meshreel.evaluation.metrics import flicker_maps, measure
from meshreel.geometry.atlas import unwrap
from meshreel.geometry.gbuffer import rasterise
from meshreel.geometry.panorama import screen_to_ray
from meshreel.geometry.tensors import alpha_of, to_bytes
from meshreel.scene.shapes import ellipsoid
from meshreel.scene.shot import make_shot
from tests.scenes import camera_at, painted, scene_of

SIZE = (64, 64)
BALL = scene_of(ellipsoid([0.8] * 3), duration=0.5, cameras={"Round": lambda time: camera_at(60 * time)})
SHOT, ATLAS = make_shot(BALL), unwrap([BALL.pose(0)], 30)


def directions(camera):  # [3, H, W]
    x, y = np.meshgrid(*((np.arange(side) + 0.5) / side for side in SIZE))
    rays = np.tensordot(screen_to_ray(camera), [x, y, np.ones_like(x)], 1)
    return torch.tensor(rays / np.linalg.norm(rays, axis=0)).float()


def clip(surface=lambda n: 0, distance=lambda n: 0):
    """A pattern on the ball before a pattern in the distance, each brightened by a function of the frame."""
    for number in range(SHOT.frame_count):
        view = rasterise(SHOT.viewpoint(number), SIZE)
        ball = painted(view, 0.4 + 0.3 * torch.tensor(BALL.vertices(0)[BALL.faces]).float() + surface(number))
        far = 0.4 + 0.3 * directions(view.camera) + distance(number)
        yield to_bytes(ball + (1 - alpha_of(view)) * far)


def test_patterns_that_are_fixed_to_the_surface_and_the_world_do_not_flicker():
    metrics = measure(clip(), SHOT, ATLAS, clip())
    assert max(metrics.uv_mse, metrics.background_flicker) < 1e-5
    assert metrics.drift < 2e-4  # texels at the rim are read from pixels that cover much more
    assert metrics.static_distance == metrics.residual_drift == 0
    frozen = measure([next(clip())] * 12, SHOT, ATLAS)
    assert frozen.drift > 1e-3
    assert frozen.background_flicker > 10 * metrics.background_flicker


def test_flashing_is_flicker_and_a_slow_fade_is_drift():
    flashing = measure(clip(lambda n: 0.2 * (n % 2), lambda n: 0.1 * (n % 2)), SHOT, ATLAS, clip())
    assert (flashing.uv_mse, flashing.residual_uv_mse) == pytest.approx([0.2**2] * 2, rel=0.02)
    assert flashing.background_flicker == pytest.approx(0.1**2, rel=0.02)
    assert flashing.static_distance == pytest.approx(0.2 / 2**0.5, rel=0.02)
    assert flashing.drift < 2e-4
    fading = measure(clip(lambda n: 0.02 * n), SHOT, ATLAS, clip())
    assert (fading.residual_uv_mse, fading.residual_drift) == pytest.approx([0.02**2, 0.2**2], rel=0.03)


def test_sharpness_is_the_slope_and_what_cannot_be_measured_is_none():
    ramp = np.broadcast_to(np.arange(0, 256, 4, dtype=np.uint8)[:, None, None], (64, 64, 3))
    metrics = measure([ramp], SHOT, ATLAS)
    assert metrics.sharpness == pytest.approx(4 / 255, rel=1e-3)
    assert set(vars(replace(metrics, sharpness=None)).values()) == {None}


def test_a_heat_map_shows_where_the_flicker_is():
    first, second, *_ = flicker_maps(clip(lambda n: 0.2 * (n % 2)), SHOT, range(3))
    assert first.max() < 0.03
    assert second[32, 32] == pytest.approx(0.2, abs=0.01)
    assert second[5, 32] < 0.01


def test_frame_consistency_at_each_interval():
    angles = 0.05 * torch.arange(16.0)
    result = frame_consistency(torch.stack([angles.cos(), angles.sin()], dim=1))
    pairs = np.mean([np.cos(0.05 * (b - a)) for a in range(16) for b in range(a + 1, 16)])
    assert result == pytest.approx({str(gap): np.cos(0.05 * gap) for gap in (1, 5, 10, 15)} | {"all": pairs})


def test_prompt_fidelity_is_clips_own_cosine(tiny_folder, tmp_path):
    tokenizer = CLIPTokenizer.from_pretrained(tiny_folder / "tokenizer")
    tower = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    ids = {"vocab_size": len(tokenizer), "bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    torch.manual_seed(0)
    network, processor = CLIPModel(CLIPConfig(text_config=tower | ids, vision_config=tower)), CLIPImageProcessorPil()
    for part in (network, processor, tokenizer):
        part.save_pretrained(tmp_path)
    frames = list(clip())[::6]
    pixels = processor([Image.fromarray(frame) for frame in frames], return_tensors="pt")
    with torch.no_grad():
        cosines = network(**tokenizer(["a ball"], return_tensors="pt"), **pixels).logits_per_image
        expected = float(cosines.mean() / network.logit_scale.exp())
    judge = Judge(str(tmp_path), "cpu")
    assert judge(frames, "a ball").prompt_fidelity == pytest.approx(expected, abs=1e-5)
    assert judge(frames[:1] * 2, "a ball").frame_consistency == pytest.approx({"1": 1, "all": 1}, abs=1e-5)


def test_a_metric_whose_model_is_missing_is_not_measured(caplog):
    likeness = Judge("studio/absent", "cpu")(list(clip()), "a ball")
    assert (likeness.prompt_fidelity, likeness.frame_consistency) == (None, {})
    assert "Frame consistency is not measured" in caplog.text
