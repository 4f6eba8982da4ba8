"""The pocket model's architecture: the classes of Stable Diffusion 1.5, small enough to train on a CPU."""

import torch
from diffusers import AutoencoderKL, ControlNetModel, DDIMScheduler, UNet2DConditionModel
from torch import nn
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

from training.pictures import SIZE, VAE_FACTOR

LATENT_CHANNELS = 8
TEXT_WIDTH = 48
TOKEN_WINDOW = 77
_TRUNK = {
    "in_channels": LATENT_CHANNELS,
    "block_out_channels": (32, 64, 96),
    "layers_per_block": 1,
    "norm_num_groups": 4,
    "cross_attention_dim": TEXT_WIDTH,
    "attention_head_dim": (1, 2, 3),  # diffusers reads this as the number of heads
    "use_linear_projection": True,
}


def new_vae() -> AutoencoderKL:
    vae = AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 3,
        up_block_types=("UpDecoderBlock2D",) * 3,
        block_out_channels=(16, 24, 32),
        layers_per_block=1,
        latent_channels=LATENT_CHANNELS,
        norm_num_groups=1,
        mid_block_add_attention=False,
        sample_size=SIZE,
        scaling_factor=1.0,
    )
    _initialise(vae)
    with torch.no_grad():
        # Only the mean is trained, so the posterior starts and stays narrow.
        nn.init.dirac_(vae.quant_conv.weight)
        vae.quant_conv.weight[LATENT_CHANNELS:] = 0
        vae.quant_conv.bias[LATENT_CHANNELS:] = -12
        nn.init.dirac_(vae.post_quant_conv.weight)
    return vae


def new_unet() -> UNet2DConditionModel:
    unet = UNet2DConditionModel(
        sample_size=SIZE // VAE_FACTOR,
        out_channels=LATENT_CHANNELS,
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D", "CrossAttnUpBlock2D"),
        **_TRUNK,
    )
    _initialise(unet)
    nn.init.zeros_(unet.conv_out.weight)
    return unet


def new_controlnet() -> ControlNetModel:
    controlnet = ControlNetModel(
        down_block_types=("DownBlock2D",) * 3,
        mid_block_type="UNetMidBlock2D",
        conditioning_embedding_out_channels=(8, 16, 32),
        **_TRUNK,
    )
    _initialise(controlnet)  # also replaces the zero convolutions, which only suit a U-Net that is already trained
    with torch.no_grad():
        # Shading follows the slope of depth, which is faint, so half of the first filters start as strong differences.
        slopes = controlnet.controlnet_cond_embedding.conv_in.weight[:4]
        slopes.copy_(8 * (slopes - slopes.mean((1, 2, 3), keepdim=True)))
    return controlnet


def new_text_encoder(tokenizer: CLIPTokenizer) -> CLIPTextModel:
    config = CLIPTextConfig(
        vocab_size=len(tokenizer),
        hidden_size=TEXT_WIDTH,
        intermediate_size=2 * TEXT_WIDTH,
        projection_dim=TEXT_WIDTH,
        num_hidden_layers=2,
        num_attention_heads=3,
        max_position_embeddings=TOKEN_WINDOW,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
    )
    return CLIPTextModel(config)


def new_scheduler() -> DDIMScheduler:
    """SD 1.5's timesteps, on cosine noise levels."""
    return DDIMScheduler(
        beta_schedule="squaredcos_cap_v2",
        prediction_type="v_prediction",
        steps_offset=1,
        clip_sample=False,
    )


def _initialise(network: nn.Module) -> None:
    """Keep the signal's variance through each layer, and start residual branches small."""
    for name, layer in network.named_modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            gain = 0.2 if name.endswith(("conv2", "ff.net.2", "time_emb_proj")) else 1.0
            gain = 0.5 if name.endswith(("proj_out", "to_out.0")) else gain
            gain = 1.4 if "cond_embedding" in name else gain
            nn.init.normal_(layer.weight, std=gain * layer.weight[0].numel() ** -0.5)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
