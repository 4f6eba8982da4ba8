"""Render pictures, train the text encoder, the VAE and the denoiser in turn, and save a diffusers folder.

Run the same command again to go on after a stop. See docs/pocket-model.md.
"""

import argparse
import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

import torch
from diffusers import AutoencoderKL, ControlNetModel, UNet2DConditionModel
from safetensors.torch import load_file, save_file
from torch import Tensor
from tqdm import tqdm
from transformers import CLIPTextModel, CLIPTokenizer

from training import networks
from training.dataset import load_pictures
from training.loop import Effort, fit
from training.losses import Denoiser, denoiser_loss, text_loss, vae_loss
from training.prompts import WORDS, new_tokenizer

GUIDANCE = 2.0


def main(argv: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(argv)
    torch.set_flush_denormal(True)  # denormal numbers in small gradients slow a CPU badly
    work, base, device = options.work, options.base, torch.device(options.device)
    data = load_pictures(work / "pictures", options.pictures, options.seed)
    torch.manual_seed(options.seed)
    runs: list[dict[str, object]] = []

    def record(network: str, effort: Effort) -> None:
        runs.append({"network": network, "device": device.type, **{k: round(v) for k, v in asdict(effort).items()}})

    if base:
        runs += json.loads((base / "meshreel.json").read_text())["training"]
        tokenizer = CLIPTokenizer.from_pretrained(base / "tokenizer")
        encoder = CLIPTextModel.from_pretrained(base / "text_encoder")
        vae = AutoencoderKL.from_pretrained(base / "vae").to(device)
        unet = UNet2DConditionModel.from_pretrained(base / "unet")
        denoiser = Denoiser(unet, ControlNetModel.from_pretrained(base / "controlnet")).to(device)
    else:
        denoiser = Denoiser(networks.new_unet(), networks.new_controlnet()).to(device)
        if not (work / "tokenizer").exists():  # its merges are not repeatable, so a resumed run needs the first ones
            new_tokenizer().save_pretrained(work / "tokenizer")
        tokenizer = CLIPTokenizer.from_pretrained(work / "tokenizer")
        encoder, vae = networks.new_text_encoder(tokenizer).to(device), networks.new_vae().to(device)
        record("text", fit(encoder, partial(text_loss, encoder, tokenizer), options.text_steps, work / "text.pt"))
        record("vae", fit(vae, partial(vae_loss, vae, data, options.batch // 2), options.vae_steps, work / "vae.pt"))

    latents = _encode(vae, data.colour, work / f"latents-{options.seed}-{options.pictures}-{options.vae_steps}")
    loss_at = partial(denoiser_loss, denoiser, data, latents, options.batch, device)
    record("denoiser", fit(denoiser, loss_at, options.steps, work / "denoiser.pt"))

    output = work / "model"
    parts = {"unet": denoiser.unet, "controlnet": denoiser.controlnet, "vae": vae, "text_encoder": encoder}
    for name, part in parts.items():
        torch.nn.Module.half(part).save_pretrained(output / name)
        # diffusers notes the folder that a network was loaded from, which is this machine's business.
        config = json.loads((output / name / "config.json").read_bytes())
        config.pop("_name_or_path", None)
        (output / name / "config.json").write_text(json.dumps(config, indent=2, sort_keys=True) + "\n")
    tokenizer.save_pretrained(output / "tokenizer")
    networks.new_scheduler().save_pretrained(output / "scheduler")
    words = {part: [word for words in values for word in words] for part, values in WORDS.items()}
    card = {"guidance": GUIDANCE, "words": words, "training": runs}
    (output / "meshreel.json").write_text(json.dumps(card, indent=1) + "\n")


@torch.no_grad()
def _encode(vae: AutoencoderKL, colours: Tensor, cache: Path) -> Tensor:
    if not cache.exists():
        batches = tqdm(colours.split(8), "latents", mininterval=10)
        latents = [vae.encode(batch.to(vae.device) / 127.5 - 1).latent_dist.mean.half().cpu() for batch in batches]
        save_file({"latents": torch.cat(latents).contiguous()}, cache.with_suffix(".partial"))
        cache.with_suffix(".partial").replace(cache)
    return load_file(cache)["latents"]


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
    parser.add_argument("--batch", type=int, default=32, help="crops per step")
    return parser


if __name__ == "__main__":
    main()
