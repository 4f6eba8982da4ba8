"""What each network is asked to do at a training step."""

import numpy as np
import torch
import torch.nn.functional as F
from diffusers import AutoencoderKL, ControlNetModel, UNet2DConditionModel
from torch import Tensor, nn
from transformers import CLIPTextModel, CLIPTokenizer

from training.dataset import Examples
from training.networks import TOKEN_WINDOW, new_scheduler
from training.pictures import SIZE, Picture
from training.prompts import codes, random_prompt

LATENT_NOISE = 0.07
# Most of the VAE's steps see crops around the subject, which teach several times more per operation.
WHOLE_EVERY = 8
CROP = 40
# The shares of the examples without a prompt, for guidance, and without the ControlNet, for pipelines that have none.
NO_PROMPT = 0.1
NO_DEPTH = 0.06


def text_loss(encoder: CLIPTextModel, tokenizer: CLIPTokenizer, step: int) -> Tensor:
    rng = np.random.default_rng(step)
    prompts, labels = zip(*(random_prompt(rng) for _ in range(32)), strict=True)
    tokens = tokenizer(list(prompts), padding="max_length", max_length=TOKEN_WINDOW, truncation=True)["input_ids"]
    ids = torch.tensor(tokens, device=encoder.device)
    return F.mse_loss(encoder(ids)[0], codes(ids.new_tensor(labels), ids == tokenizer.eos_token_id))


def vae_loss(vae: AutoencoderKL, data: Picture, batch: int, step: int) -> Tensor:
    side = SIZE if step % WHOLE_EVERY == 0 else CROP
    image = _crops(data, max(2, batch * CROP**2 // side**2), side).to(vae.device) / 127.5 - 1
    latent = vae.encode(image).latent_dist.mean
    # Fixed noise against a fixed power spends the latent's range on what shows most, and keeps the decoder smooth.
    power = latent.square().mean()
    error = vae.decode(latent + LATENT_NOISE * power.sqrt() * torch.randn_like(latent)).sample - image
    edges = error.diff(dim=2).abs().mean() + error.diff(dim=3).abs().mean()
    return error.abs().mean() + 0.5 * edges + 2 * error.square().mean() + 0.01 * power.log().square()


class Denoiser(nn.Module):
    def __init__(self, unet: UNet2DConditionModel, controlnet: ControlNetModel) -> None:
        super().__init__()
        self.unet = unet
        self.controlnet = controlnet
        self.register_buffer("alphas", new_scheduler().alphas_cumprod, persistent=False)
        # The slopes of depth are too faint for bfloat16.
        first = controlnet.controlnet_cond_embedding.conv_in
        first.forward = torch.autocast("cuda", enabled=False)(first.forward)

    def forward(self, noisy: Tensor, t: Tensor, text: Tensor, depth: Tensor, no_depth: Tensor) -> Tensor:
        """The velocity. `no_depth` [B, 1, 1, 1] marks the pictures that get nothing from the ControlNet."""
        with torch.autocast(noisy.device.type, torch.bfloat16, enabled=noisy.is_cuda, cache_enabled=False):
            down, mid = self.controlnet(noisy, t, text, depth.expand(-1, 3, -1, -1), return_dict=False)
            down = [residual.masked_fill(no_depth, 0) for residual in down]
            mid = mid.masked_fill(no_depth, 0)
            output = self.unet(noisy, t, text, down_block_additional_residuals=down, mid_block_additional_residual=mid)
        return output.sample.float()


def denoiser_loss(denoiser: Denoiser, examples: Examples) -> Tensor:
    """The velocity's error where the label holds. It never reads the host, so that a CUDA graph can replay it."""
    clean = examples.latents.float()
    count = len(clean)

    def uniform(*shape: int) -> Tensor:
        return torch.rand(count, *shape, device=clean.device)

    unprompted = uniform(1) < NO_PROMPT
    weight = examples.region.float().masked_fill(unprompted[..., None, None], 1)
    # Attention over repeated tokens only depends on their shares, so a few stand in for the whole window.
    ended = torch.arange(8, device=clean.device) >= (uniform(1) ** 2 * 8).floor()
    text = codes(examples.label.masked_fill(unprompted, -1), ended)
    text = text + 0.05 * torch.randn_like(text)
    # Stratified, and thinned at the lowest noise levels, where little can be predicted.
    t = (((torch.arange(count, device=clean.device) + uniform()) / count) ** 0.8 * 1000).long().clamp(max=999)
    alpha = denoiser.get_buffer("alphas").index_select(0, t).view(-1, 1, 1, 1)
    noise = torch.randn_like(clean)
    noisy = alpha.sqrt() * clean + (1 - alpha).sqrt() * noise
    velocity = denoiser(noisy, t, text, examples.depth.float(), uniform(1, 1, 1) < NO_DEPTH)
    return (weight * (velocity - (alpha.sqrt() * noise - (1 - alpha).sqrt() * clean)).square()).mean()


def _crops(data: Picture, count: int, side: int) -> Tensor:  # [count, 3, side, side]
    """Mostly centred on a surface."""
    rows = torch.randint(len(data.depth), (count,))
    places = torch.randint(SIZE * SIZE, (count, 16))
    centre = places.gather(1, torch.multinomial((data.depth.flatten(1)[rows[:, None], places] > 0) + 0.02, 1))
    corners = (torch.cat([centre // SIZE, centre % SIZE], dim=1) - side // 2).clamp(0, SIZE - side)
    chosen = zip(rows.tolist(), corners.tolist(), strict=True)
    return torch.stack([data.colour[row, :, y : y + side, x : x + side] for row, (y, x) in chosen])
