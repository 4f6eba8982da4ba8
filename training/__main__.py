"""Render pictures, train the text encoder, the VAE and the denoiser in turn, and save a diffusers folder.

Run the same command again to go on after a stop. See docs/pocket-model.md.
"""

import argparse
import json
import math
import os
import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import torch
from diffusers import AutoencoderKL, ControlNetModel, UNet2DConditionModel
from transformers import CLIPTextModel, CLIPTokenizer

from training import networks
from training.dataset import SIZES, Dataset, rendering, square_pictures
from training.loop import Budget, Effort, fit
from training.losses import Denoiser, denoiser_loss, text_loss, vae_loss
from training.prompts import WORDS, new_tokenizer

GUIDANCE = 2.0
VAE_BATCH = 16


@dataclass(frozen=True)
class Parts:
    tokenizer: CLIPTokenizer
    text_encoder: CLIPTextModel
    vae: AutoencoderKL
    denoiser: Denoiser
    runs: list[dict[str, object]]  # what their training has cost


def main(argv: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(argv)
    budget = Budget(options.steps, time.monotonic() + 60 * options.minutes)
    torch.set_flush_denormal(True)  # denormal numbers in small gradients slow a CPU badly
    torch.manual_seed(options.seed)
    device = torch.device(options.device)
    with rendering(options.work / "pictures", options.pictures, options.seed, options.workers) as shards:
        parts = _loaded(options.base, device) if options.base else _new(options, shards, device)
        dataset = Dataset(shards, parts.vae)
        # Against the clock, training starts on the first pictures. Otherwise it waits for all, and is repeatable.
        dataset.take_in(at_least=len(SIZES) if math.isfinite(options.minutes) else len(shards))
        effort = fit(
            parts.denoiser,
            lambda step: denoiser_loss(parts.denoiser, dataset.draw(step, options.batch)),
            budget,
            options.work / "denoiser.pt",
            graphs=len(SIZES) if device.type == "cuda" and not options.eager else 0,
            between_steps=dataset.take_in,
        )
    parts.runs.append(_run("denoiser", device, effort) | {"batch": options.batch, "pictures": len(dataset)})
    _save(parts, options.work / "model")


def _loaded(base: Path, device: torch.device) -> Parts:
    unet = UNet2DConditionModel.from_pretrained(base / "unet")
    return Parts(
        CLIPTokenizer.from_pretrained(base / "tokenizer"),
        CLIPTextModel.from_pretrained(base / "text_encoder"),
        AutoencoderKL.from_pretrained(base / "vae").to(device),
        Denoiser(unet, ControlNetModel.from_pretrained(base / "controlnet")).to(device),
        json.loads((base / "meshreel.json").read_text())["training"],
    )


def _new(options: argparse.Namespace, shards: Sequence[Future[Path]], device: torch.device) -> Parts:
    """With a trained text encoder and VAE."""
    work = options.work
    denoiser = Denoiser(networks.new_unet(), networks.new_controlnet()).to(device)
    if not (work / "tokenizer").exists():  # its merges are not repeatable, so a resumed run needs the first ones
        new_tokenizer().save_pretrained(work / "tokenizer")
    tokenizer = CLIPTokenizer.from_pretrained(work / "tokenizer")
    encoder = networks.new_text_encoder(tokenizer).to(device)
    vae = networks.new_vae().to(device)
    text_effort = fit(encoder, partial(text_loss, encoder, tokenizer), Budget(options.text_steps), work / "text.pt")
    loss_at = partial(vae_loss, vae, square_pictures(shards), VAE_BATCH)
    vae_effort = fit(vae, loss_at, Budget(options.vae_steps), work / "vae.pt")
    return Parts(
        tokenizer, encoder, vae, denoiser, [_run("text", device, text_effort), _run("vae", device, vae_effort)]
    )


def _run(network: str, device: torch.device, effort: Effort) -> dict[str, object]:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    return {"network": network, "device": name, **{key: round(value) for key, value in asdict(effort).items()}}


def _save(parts: Parts, output: Path) -> None:
    modules = {"vae": parts.vae, "text_encoder": parts.text_encoder, **dict(parts.denoiser.named_children())}
    for name, module in modules.items():
        torch.nn.Module.half(module).save_pretrained(output / name)
        # diffusers notes the folder that a network was loaded from, which is this machine's business.
        config = json.loads((output / name / "config.json").read_bytes())
        config.pop("_name_or_path", None)
        (output / name / "config.json").write_text(json.dumps(config, indent=2, sort_keys=True) + "\n")
    parts.tokenizer.save_pretrained(output / "tokenizer")
    networks.new_scheduler().save_pretrained(output / "scheduler")
    words = {part: [word for words in values for word in words] for part, values in WORDS.items()}
    card = {"guidance": GUIDANCE, "words": words, "training": parts.runs}
    (output / "meshreel.json").write_text(json.dumps(card, indent=1) + "\n")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m training", description=__doc__)
    parser.formatter_class = argparse.ArgumentDefaultsHelpFormatter
    parser.add_argument("--work", type=Path, default=Path("runs/pocket"), help="for pictures, checkpoints and model/")
    parser.add_argument("--base", type=Path, help="a finished model whose denoiser is to be trained further")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu", help="a torch device")
    parser.add_argument("--seed", type=int, default=0, help="picks the pictures; shard k uses seed + k")
    parser.add_argument("--pictures", type=int, default=12000, help="how many to render")
    parser.add_argument("--text-steps", type=int, default=1500, help="for the text encoder")
    parser.add_argument("--vae-steps", type=int, default=4500, help="for the VAE")
    parser.add_argument("--steps", type=int, default=10400, help="for the U-Net and its ControlNet")
    parser.add_argument("--minutes", type=float, default=math.inf, help="fit fewer steps into this time, if need be")
    parser.add_argument("--batch", type=int, default=8, help="pictures per step")
    parser.add_argument("--workers", type=int, default=os.cpu_count(), help="processes that render pictures")
    parser.add_argument("--eager", action="store_true", help="on CUDA, do not replay steps from graphs")
    return parser


if __name__ == "__main__":
    main()
