"""A model behind diffusers' own img2img pipeline, as a closed model: steadiness, sharpness and pictures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from diffusers import StableDiffusionControlNetImg2ImgPipeline
from PIL import Image

import meshreel
from benchmarks.peer import frame_by_frame, load_pipeline
from benchmarks.quality import OURS, PEER, SCENES
from benchmarks.report import labelled, save_sheet
from meshreel.diffusion.closed.request import ImageRequest, Picture
from meshreel.diffusion.families import THESIS_STEPS
from meshreel.diffusion.loading.load import open_model
from meshreel.evaluation.metrics import measure
from meshreel.scene.shot import make_shot

FRAMES = 48
# Of frame by frame, only this many are drawn. They are independent, so more would measure the same.
PEER_FRAMES = 12


def shifted(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """By up to 3% of its side, and scaled by as much."""
    x, y, scale = rng.uniform(-0.03, 0.03, 3)
    matrix = 1 + scale, 0, (x - scale / 2) * image.width, 0, 1 + scale, (y - scale / 2) * image.height
    return image.transform(image.size, Image.Transform.AFFINE, matrix, Image.Resampling.BICUBIC)


def tinted(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    pixels = np.asarray(image) * rng.uniform(0.85, 1.15, 3) + rng.uniform(-15, 15, 3)
    return Image.fromarray(pixels.clip(0, 255).round().astype(np.uint8))


def resized(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    width, height = (round(side * rng.uniform(0.9, 1.6)) for side in image.size)
    return image.resize((width, height), Image.Resampling.LANCZOS)


type Fault = Callable[[Image.Image, np.random.Generator], Image.Image]
FAULTS: dict[str, Sequence[Fault]] = {"Closed": (), "Closed, shifted, tinted and resized": (shifted, tinted, resized)}


@dataclass(eq=False)
class Img2Img:
    """It ignores the mask and the references. Its `faults` differ from picture to picture."""

    pipeline: Any
    size: int
    guidance: float
    faults: Sequence[Fault] = ()
    count: int = 0

    def generate(self, request: ImageRequest) -> Picture:
        self.count += 1
        (image,) = self.pipeline(
            request.prompt,
            negative_prompt=request.negative,
            image=Image.fromarray(request.image),
            control_image=Image.fromarray(request.depth),
            strength=request.strength,
            num_inference_steps=request.steps or THESIS_STEPS,
            guidance_scale=self.guidance,
            controlnet_conditioning_scale=1.0,
            generator=torch.Generator().manual_seed(request.seed),
        ).images
        rng = np.random.default_rng(request.seed)
        for fault in self.faults:
            image = fault(image, rng)
        return np.asarray(image)


def img2img_pipeline(pipeline: Any) -> Any:
    result = StableDiffusionControlNetImg2ImgPipeline(**pipeline.components, requires_safety_checker=False)
    result.set_progress_bar_config(disable=True)
    return result


def run(name: str, device: str | None, prompts: Sequence[str], sheet: Path) -> None:
    """Prompts take the scenes in turn, held in their first pose. The camera goes right round."""
    model = open_model(meshreel.Settings(model=name, device=device))
    peer, side = load_pipeline(name, model.device), model.native_size
    scores: dict[str, list[tuple[float, ...]]] = {method: [] for method in (PEER, OURS, *FAULTS)}
    strips = []
    for seed, prompt in enumerate(prompts):
        scene = replace(meshreel.load_scene(SCENES[seed % len(SCENES)]), duration=0.0)
        framing: dict[str, Any] = {"camera": "orbit", "fps": 24, "duration": FRAMES / 24, "size": (side, side)}
        shot = make_shot(scene, **framing)
        look = meshreel.make_look(scene, prompt, model=model, seed=seed, **framing)
        frames = frame_by_frame(peer, shot, range(PEER_FRAMES), look.full_prompt, THESIS_STEPS, seed)
        videos = {
            PEER: (list(frames), FRAMES),
            OURS: (list(meshreel.render(scene, look=look, model=model, light="none", **framing)), 0),
        }
        for method, faults in FAULTS.items():
            closed = Img2Img(img2img_pipeline(peer), side, model.guidance, faults)
            video = list(meshreel.render(scene, prompt, model=closed, seed=seed, light="none", **framing))
            videos[method] = video, closed.count
        for method, (video, count) in videos.items():
            metrics = measure(video, shot, look.atlas)
            scores[method].append((metrics.uv_mse or 0, metrics.sharpness or 0, count))
            strips.append(labelled(np.hstack([*video[:2], *video[3 :: len(video) // 6]]), f"{prompt}: {method}"))
        print(f"{prompt}: " + "; ".join(f"{m} {s[-1][0]:.5f}, {s[-1][1]:.3f}" for m, s in scores.items()), flush=True)
    save_sheet(strips, sheet)

    means = {method: np.mean(rows, axis=0) for method, rows in scores.items()}
    print("\n| | UV-MSE | Times steadier | Sharpness | Share of diffusers' | Most pictures |\n" + "|---" * 6 + "|")
    for method, (mse, sharpness, _) in means.items():
        times, share = means[PEER][0] / mse, sharpness / means[PEER][1]
        most = max(count for *_, count in scores[method]) or ""
        print(f"| {method} | {mse:.5f} | {times:.0f} | {sharpness:.3f} | {share:.2f} | {most} |")
