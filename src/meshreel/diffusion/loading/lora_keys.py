"""Which layer each of a LoRA's tensors changes, and how, in the layouts of kohya, LyCORIS, diffusers and ComfyUI."""

import re
from typing import NamedTuple

# The part that a tensor plays, by how its key ends.
_ROLES = {
    "down": r"[._](lora[._]down|lora_A|lora_linear_layer\.down)",
    "up": r"[._](lora[._]up|lora_B|lora_linear_layer\.up)",
    "mid": r"\.lora_mid",
    "alpha": r"\.alpha",
    "magnitude": r"\.lora_magnitude_vector",
    "dora_scale": r"\.dora_scale",
    "diff": r"\.(diff|w_norm)",
    "diff_b": r"\.(diff_b|b_norm)",
    **{role: rf"\.{role}" for role in ("hada_w1_a", "hada_w1_b", "hada_w2_a", "hada_w2_b", "hada_t1", "hada_t2")},
    **{role: rf"\.{role}" for role in ("lokr_w1", "lokr_w1_a", "lokr_w1_b", "lokr_w2", "lokr_w2_a", "lokr_w2_b")},
    "lokr_t2": r"\.lokr_t2",
}
_ENDING = re.compile(rf"(?:{'|'.join(f'(?P<{role}>{end})' for role, end in _ROLES.items())})(\.default)?(\.weight)?$")
_PEFT = "(?:base_model_model_)?"
_NETWORK = re.compile(
    rf"{_PEFT}(?:lora_|lycoris_)?"
    r"(?:(?P<second>te2|text_encoder_2|text_encoders_clip_g_transformer)_"
    r"|(?P<first>te1?|text_encoder|text_encoders_clip_[lh]_transformer)_"
    rf"|unet_|(?:model_)?diffusion_model_)?{_PEFT}(?:text_model_)?(?P<layer>.*)",
    re.DOTALL,
)
# The names that a ResNet's layers and the U-Net's two ends have in the original code.
_ORIGINAL = {
    "in_layers_0": "norm1",
    "in_layers_2": "conv1",
    "out_layers_0": "norm2",
    "out_layers_3": "conv2",
    "emb_layers_1": "time_emb_proj",
    "skip_connection": "conv_shortcut",
    "^input_blocks_0_0": "conv_in",
    "^out_0": "conv_norm_out",
    "^out_2": "conv_out",
    "^time_embed_0": "time_embedding_linear_1",
    "^time_embed_2": "time_embedding_linear_2",
    "^label_emb_0_0": "add_embedding_linear_1",
    "^label_emb_0_2": "add_embedding_linear_2",
    "^middle_block_0": "mid_block_resnets_0",
    "^middle_block_1": "mid_block_attentions_0",
    "^middle_block_2": "mid_block_resnets_1",
}
NETWORKS = ("unet", "text_encoder", "text_encoder_2")


class Target(NamedTuple):
    network: str  # one of NETWORKS
    layer: str  # as `layer_key` writes it


def split_key(key: str) -> tuple[str, str | None]:
    """The stem that a layer's tensors share, and this one's role, or None if it has none that is known."""
    ending = _ENDING.search(key)
    if ending is None:
        return key, None
    return key[: ending.start()], next(role for role in _ROLES if ending[role])


def layer_key(name: str) -> str:
    """For a module's name in diffusers or transformers. kohya's layout cannot tell dots from underscores."""
    return name.removeprefix("text_model.").replace(".", "_")


def target_of(stem: str, layers_per_block: int) -> Target:
    match = _NETWORK.fullmatch(stem.replace(".", "_"))
    assert match
    if match["first"] or match["second"]:
        network = "text_encoder" if match["first"] else "text_encoder_2"
        return Target(network, re.sub(r"to_(q|k|v|out)$", r"\1_proj", match["layer"]))
    return Target("unet", _unet_layer(match["layer"], layers_per_block + 1))


def _unet_layer(name: str, stride: int) -> str:
    for pattern, own in _ORIGINAL.items():
        name = re.sub(pattern, own, name)

    def block(match: re.Match[str]) -> str:
        way = "down" if match[1] == "input" else "up"
        number = int(match[2]) - 1 if way == "down" else int(match[2])
        kind = "attentions" if match[3] == "1" else "resnets"
        inner = f"{way}samplers_0_conv" if match[4] else f"{kind}_{number % stride}"
        return f"{way}_blocks_{number // stride}_{inner}"

    name = re.sub(r"^(input|output)_blocks_(\d+)_(\d)(_op$|_conv$)?", block, name)
    return re.sub("to_out$", "to_out_0", name.replace("processor_", ""))
