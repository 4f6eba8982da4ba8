"""Rewrites a diffusers folder's networks under the names that their single files have."""

import re

import torch
from safetensors.torch import load_file

_Z_IMAGE = {
    r"all_(final_layer|x_embedder)\.2-1": r"\1",
    r"to_out\.0": "out",
    r"norm_([qk])": r"\1_norm",
}
_KLEIN = {
    "x_embedder": "img_in",
    "context_embedder": "txt_in",
    r"time_guidance_embed.*linear_1": "time_in.in_layer",
    r"time_guidance_embed.*linear_2": "time_in.out_layer",
    r"(modulation\w*)\.linear": r"\1.lin",
    "^proj_out": "final_layer.linear",
    r"norm_out\.linear": "final_layer.adaLN_modulation.1",
    r"norm_(added_)?q\.weight": r"\1norm.query_norm.scale",
    r"norm_(added_)?k\.weight": r"\1norm.key_norm.scale",
    r"single_transformer_blocks\.(\d+)\.attn": r"single_blocks.\1",
    "to_qkv_mlp_proj": "linear1",
    r"to_out\.weight": "linear2.weight",
    "transformer_blocks": "double_blocks",
    r"attn\.to_add_out": "txt_attn.proj",
    r"attn\.add_([qkv])_proj": r"txt_attn.to_\1",
    r"attn\.added_": "txt_attn.",
    r"\.attn\.": ".img_attn.",
    r"to_out\.0": "proj",
    r"ff\.linear_": "img_mlp.",
    r"ff_context\.linear_": "txt_mlp.",
    r"mlp\.in": "mlp.0",
    r"mlp\.out": "mlp.2",
}


def weights_of(folder):
    return load_file(next(folder.glob("*.safetensors")))


def original_transformer(folder, family):
    weights = {}
    for name, weight in weights_of(folder / "transformer").items():
        for pattern, replacement in (_Z_IMAGE if family == "z-image" else _KLEIN).items():
            name = re.sub(pattern, replacement, name)
        weights[name] = weight
    for name in [name for name in weights if ".to_q." in name]:
        parts = [weights.pop(name.replace("to_q", f"to_{letter}")) for letter in "qkv"]
        weights[name.replace("to_q", "qkv")] = torch.cat(parts)
    if family != "z-image":  # its shift comes before its scale
        name = "final_layer.adaLN_modulation.1.weight"
        weights[name] = weights[name].roll(len(weights[name]) // 2, 0)
    return weights


def original_vae(folder, levels=4):
    renames = {
        r"down_blocks\.(\d)\.resnets": r"down.\1.block",
        r"down_blocks\.(\d)\.downsamplers\.0": r"down.\1.downsample",
        r"up_blocks\.(\d)\.resnets": lambda match: f"up.{levels - 1 - int(match[1])}.block",
        r"up_blocks\.(\d)\.upsamplers\.0": lambda match: f"up.{levels - 1 - int(match[1])}.upsample",
        r"mid_block\.resnets\.(\d)": lambda match: f"mid.block_{int(match[1]) + 1}",
        r"mid_block\.attentions\.0": "mid.attn_1",
        "group_norm": "norm",
        r"to_out\.0": "proj_out",
        r"to_([qkv])": r"\1",
        "conv_shortcut": "nin_shortcut",
        "conv_norm_out": "norm_out",
        "^quant_conv": "encoder.quant_conv",
        "^post_quant_conv": "decoder.post_quant_conv",
    }
    weights = {}
    for name, weight in weights_of(folder / "vae").items():
        for pattern, replacement in renames.items():
            name = re.sub(pattern, replacement, name)
        weights[name] = weight[..., None, None] if weight.ndim == 2 else weight
    return weights
