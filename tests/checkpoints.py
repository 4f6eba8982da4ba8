"""Saves a diffusers folder's networks in the layouts that users download: single files, LoRAs and IP-Adapters."""

import re

import torch
from safetensors.torch import load_file, save_file
from transformers import CLIPVisionConfig, CLIPVisionModelWithProjection

RESNET = {"norm1": "in_layers.0", "conv1": "in_layers.2", "norm2": "out_layers.0", "conv2": "out_layers.3"}
RESNET |= {"time_emb_proj": "emb_layers.1", "conv_shortcut": "skip_connection"}
ENDS = {
    "time_embedding.linear_1": "time_embed.0",
    "time_embedding.linear_2": "time_embed.2",
    "add_embedding.linear_1": "label_emb.0.0",
    "add_embedding.linear_2": "label_emb.0.2",
    "conv_in": "input_blocks.0.0",
    "conv_norm_out": "out.0",
    "conv_out": "out.2",
    "controlnet_cond_embedding.conv_in": "input_hint_block.0",
    "controlnet_cond_embedding.conv_out": "input_hint_block.14",
    "controlnet_mid_block": "middle_block_out.0",
    "mid_block.attentions.0": "middle_block.1",
}


def renamed(name, rules):
    for pattern, new in rules:
        name = re.sub(pattern, new, name)
    return name


def original_name(name, everything, stride=3):
    """Of a U-Net's or a ControlNet's weight, for two layers in a block."""

    def upsampler(match):
        attends = any(other.startswith(f"up_blocks.{match[1]}.attentions") for other in everything)
        return f"output_blocks.{stride * int(match[1]) + stride - 1}.{1 + attends}"

    rules = [(rf"(resnets\.\d\.){old}\b", rf"\g<1>{new}") for old, new in RESNET.items()]
    rules += [(f"^{re.escape(old)}", new) for old, new in ENDS.items()]
    rules += [
        (
            r"^down_blocks.(\d).(res|att)\w+.(\d)",
            lambda m: f"input_blocks.{stride * int(m[1]) + int(m[3]) + 1}.{int(m[2] == 'att')}",
        ),
        (r"^down_blocks.(\d).downsamplers.0.conv", lambda m: f"input_blocks.{stride * (int(m[1]) + 1)}.0.op"),
        (
            r"^up_blocks.(\d).(res|att)\w+.(\d)",
            lambda m: f"output_blocks.{stride * int(m[1]) + int(m[3])}.{int(m[2] == 'att')}",
        ),
        (r"^up_blocks.(\d).upsamplers.0", upsampler),
        (r"^mid_block.resnets.(\d)", lambda m: f"middle_block.{2 * int(m[1])}"),
        (r"^controlnet_down_blocks.(\d+)", r"zero_convs.\1.0"),
        (r"^controlnet_cond_embedding.blocks.(\d)", lambda m: f"input_hint_block.{2 * int(m[1]) + 2}"),
    ]
    return renamed(name, rules)


def weights_of(folder):
    return load_file(next(folder.glob("*.safetensors")))


def original_trunk(folder, prefix):
    weights = weights_of(folder)
    return {prefix + original_name(name, weights): weight for name, weight in weights.items()}


def original_vae(folder, prefix=""):
    rules = [
        (r"down_blocks.(\d).resnets", r"down.\1.block"),
        (r"down_blocks.(\d).downsamplers.0", r"down.\1.downsample"),
        (r"up_blocks.(\d).resnets", lambda m: f"up.{3 - int(m[1])}.block"),
        (r"up_blocks.(\d).upsamplers.0", lambda m: f"up.{3 - int(m[1])}.upsample"),
        (r"mid_block.resnets.(\d)", lambda m: f"mid.block_{int(m[1]) + 1}"),
        *[
            ("mid_block.attentions.0", "mid.attn_1"),
            ("group_norm", "norm"),
            (r"to_([qkv])", r"\1"),
            ("to_out.0", "proj_out"),
        ],
        *[("conv_shortcut", "nin_shortcut"), ("conv_norm_out", "norm_out")],
    ]
    return {prefix + renamed(n, rules): w[..., None, None] if w.ndim == 2 else w for n, w in weights_of(folder).items()}


def original_text(folder, prefix):
    return {
        f"{prefix}text_model.{name.removeprefix('text_model.')}": weight for name, weight in weights_of(folder).items()
    }


def open_clip(folder, prefix):
    rules = [
        *[("^text_model.", ""), ("^encoder.layers", "transformer.resblocks"), (r"layer_norm(\d)", r"ln_\1")],
        *[("fc1", "c_fc"), ("fc2", "c_proj"), ("self_attn", "attn"), ("final_layer_norm", "ln_final")],
        *[("embeddings.position_embedding.weight", "positional_embedding"), ("^embeddings.", "")],
    ]
    weights = {renamed(name, rules): weight for name, weight in weights_of(folder).items()}
    for name in [name for name in weights if "q_proj" in name]:
        parts = [weights.pop(name.replace("q_proj", f"{letter}_proj")) for letter in "qkv"]
        weights[name.replace("q_proj.", "in_proj_")] = torch.cat(parts)
    weights["text_projection"] = weights.pop("text_projection.weight").T.contiguous()
    return {prefix + name: weight for name, weight in weights.items()}


def save_checkpoint(folder, path, **marks):
    weights = original_trunk(folder / "unet", "model.diffusion_model.") | original_vae(
        folder / "vae", "first_stage_model."
    )
    if (folder / "text_encoder_2").exists():
        weights |= original_text(folder / "text_encoder", "conditioner.embedders.0.transformer.")
        weights |= open_clip(folder / "text_encoder_2", "conditioner.embedders.1.model.")
    else:
        weights |= original_text(folder / "text_encoder", "cond_stage_model.transformer.")
    return save(weights | marks, path)


def save(weights, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file(weights, path)
    return path


def random_lora(folder, seed=0, rank=2):
    """Pairs of down and up matrices, by network and layer."""
    generator, pairs = torch.manual_seed(seed), {}
    for network in ("unet", "text_encoder"):
        for name, weight in weights_of(folder / network).items():
            if re.search(r"(to_[qkv]|to_out.0|[qv]_proj|fc1|conv1|samplers.0.conv|proj_in)\.weight", name):
                layer = name.removesuffix(".weight").removeprefix("text_model.")
                down = 0.2 * torch.randn(rank, *weight.shape[1:], generator=generator) / weight[0, 0].numel()
                up = 0.2 * torch.randn(len(weight), rank, *[1] * (weight.ndim - 2), generator=generator)
                pairs[network, layer if network == "unet" else f"text_model.{layer}"] = down, up
    return pairs


def save_lora(pairs, path, layout, is_xl=False):
    weights = {}
    for (network, layer), (down, up) in pairs.items():
        if layout == "diffusers":
            weights |= {f"{network}.{layer}.lora_A.weight": down, f"{network}.{layer}.lora_B.weight": up}
            continue
        layer = original_name(layer, [name for _, name in pairs]) if is_xl and network == "unet" else layer
        name = f"lora_{'unet' if network == 'unet' else 'te1' if is_xl else 'te'}_{layer.replace('.', '_')}"
        # kohya scales by alpha over the rank.
        weights |= {
            f"{name}.lora_down.weight": down,
            f"{name}.lora_up.weight": 2 * up,
            f"{name}.alpha": torch.tensor(len(down) / 2),
        }
    return save(weights, path)


def save_ip_adapter(unet, folder, inner):
    """In the layout of h94/IP-Adapter."""
    torch.manual_seed(0)
    tower = {
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "projection_dim": 6,
    }
    CLIPVisionModelWithProjection(CLIPVisionConfig(**tower)).save_pretrained(folder / "models/image_encoder")
    width, layers = unet.config.cross_attention_dim, dict(unet.named_modules())
    weights = {"image_proj.proj.weight": torch.randn(4 * width, 6), "image_proj.proj.bias": torch.zeros(4 * width)}
    weights |= {"image_proj.norm.weight": torch.ones(width), "image_proj.norm.bias": torch.zeros(width)}
    for index, name in enumerate(unet.attn_processors):
        for letter in "kv" * ("attn2" in name):
            shape = layers[name.removesuffix(".processor")].to_k.weight.shape
            weights[f"ip_adapter.{index}.to_{letter}_ip.weight"] = 0.3 * torch.randn(shape)
    save(weights, folder / inner)
    return folder
