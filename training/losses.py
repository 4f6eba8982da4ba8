"""What each network is asked to do at a training step."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from diffusers import AutoencoderKL, ControlNetModel, UNet2DConditionModel
from torch import Tensor, nn
from transformers import CLIPTextModel, CLIPTokenizer

from training.networks import TOKEN_WINDOW, VAE_FACTOR, new_scheduler
from training.pictures import SIZE, Picture
from training.prompts import codes, random_prompt

LATENT_NOISE = 0.07
# Most steps see crops around the subject, which teach several times more per operation than whole pictures.
WHOLE_EVERY = 4


def text_loss(encoder: CLIPTextModel, tokenizer: CLIPTokenizer, step: int) -> Tensor:
    rng = np.random.default_rng(step)
    prompts, labels = zip(*(random_prompt(rng) for _ in range(32)), strict=True)
    tokens = tokenizer(list(prompts), padding="max_length", max_length=TOKEN_WINDOW, truncation=True)["input_ids"]
    ids = torch.tensor(tokens, device=encoder.device)
    return F.mse_loss(encoder(ids)[0], codes(ids.new_tensor(labels), ids == tokenizer.eos_token_id))


def vae_loss(vae: AutoencoderKL, data: Picture, batch: int, step: int) -> Tensor:
    side = SIZE if step % (2 * WHOLE_EVERY) == 0 else 40
    crops = _crops(data.depth, max(2, batch * 40**2 // side**2), side, 1)
    image = crops.of(data.colour).to(vae.device) / 127.5 - 1
    latent = vae.encode(image).latent_dist.mean
    # Fixed noise against a fixed power spends the latent's range on what shows most, and keeps the decoder smooth.
    power = latent.square().mean()
    error = vae.decode(latent + LATENT_NOISE * power.sqrt() * torch.randn_like(latent)).sample - image
    edges = error.diff(dim=2).abs().mean() + error.diff(dim=3).abs().mean()
    return error.abs().mean() + 0.5 * edges + 2 * error.square().mean() + 0.01 * power.log().square()


class Denoiser(nn.Module):
    def __init__(self, unet: UNet2DConditionModel, controlnet: ControlNetModel) -> None:
        super().__init__()
        self.unet, self.controlnet = unet, controlnet
        self.register_buffer("alphas", new_scheduler().alphas_cumprod, persistent=False)

    def forward(self, clean: Tensor, noise: Tensor, t: Tensor, text: Tensor, depth: Tensor) -> Tensor:
        """The error of the predicted velocity."""
        alpha = self.get_buffer("alphas")[t].view(-1, 1, 1, 1)
        noisy = alpha.sqrt() * clean + (1 - alpha).sqrt() * noise
        down, mid = self.controlnet(noisy, t, text, depth.expand(-1, 3, -1, -1), return_dict=False)
        velocity = self.unet(
            noisy, t, text, down_block_additional_residuals=down, mid_block_additional_residual=mid, return_dict=False
        )[0]
        return F.mse_loss(velocity, alpha.sqrt() * noise - (1 - alpha).sqrt() * clean)


def denoiser_loss(
    denoiser: Denoiser, data: Picture, latents: Tensor, batch: int, device: torch.device, step: int
) -> Tensor:
    count, side = (batch // 4, SIZE) if step % WHOLE_EVERY == 0 else (batch, SIZE // 2)
    crops = _crops(data.depth, count, side, VAE_FACTOR)
    clean, depth, labels = crops.of(latents, VAE_FACTOR).float(), crops.of(data.depth).float(), data.label[crops.rows]
    labels[torch.rand(count) < 0.05, 0] = -1
    labels[torch.rand(count) < 0.1] = -1
    # Attention over repeated tokens only depends on their shares, so a few stand in for the whole window.
    text = codes(labels, torch.arange(8) >= (torch.rand(count, 1) ** 2 * 8).floor())
    text = text + 0.05 * torch.randn_like(text)
    # Stratified, and thinned at the lowest noise levels, where little can be predicted.
    t = (((torch.arange(count) + torch.rand(count)) / count) ** 0.8 * 1000).long().clamp(max=999)
    return denoiser(*(part.to(device) for part in (clean, torch.randn_like(clean), t, text, depth)))


@dataclass(frozen=True)
class _Crops:
    rows: Tensor  # [B]
    corners: Tensor  # [B, 2] as (y, x) in pixels
    side: int

    def of(self, images: Tensor, shrink: int = 1) -> Tensor:  # [N, C, H, W] -> [B, C, side / shrink, side / shrink]
        side, places = self.side // shrink, zip(self.rows.tolist(), (self.corners // shrink).tolist(), strict=True)
        return torch.stack([images[row, :, y : y + side, x : x + side] for row, (y, x) in places])


def _crops(depth: Tensor, count: int, side: int, stride: int) -> _Crops:
    rows = torch.randint(len(depth), (count,))
    places = torch.randint(SIZE * SIZE, (count, 16))
    centre = places.gather(1, torch.multinomial((depth.flatten(1)[rows[:, None], places] > 0) + 0.02, 1))
    corners = (torch.cat([centre // SIZE, centre % SIZE], dim=1) - side // 2).clamp(0, SIZE - side)
    return _Crops(rows, corners // stride * stride, side)
