"""IP-Adapter, through which a model follows a reference picture."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import init_empty_weights
from diffusers import UNet2DConditionModel
from numpy.typing import NDArray
from PIL import Image

from meshreel.config.options import DEFAULT_IP_ADAPTER
from meshreel.diffusion.loading import hub
from meshreel.diffusion.loading.parts import Config, Part, check_text_width, folder_part, reading
from meshreel.diffusion.loading.single_file import kind_of, read_shapes, read_weights
from meshreel.errors import MeshreelError
from meshreel.memory import plain_memory_errors

_ENCODER = "models/image_encoder/"
# The default repository's adapters, by the text width and the number of cross-attention layers that they are for.
_SD15, _SDXL = "models/ip-adapter_sd15.safetensors", "sdxl_models/ip-adapter_sdxl_vit-h.safetensors"
_DEFAULT_FITS = {(768, 16), (2048, 70)}
_OTHERS = {
    r"to_q_lora|perceiver_resampler|image_proj\.proj\.[03]\.": "an IP-Adapter for faces",
    "double_blocks|single_blocks": "an IP-Adapter for Flux",
}


@dataclass(frozen=True, eq=False)
class IpAdapter:
    """A folder or hub repository laid out as h94/IP-Adapter is, or one file."""

    name: str
    file: Path

    @staticmethod
    def find(name: str, model: str, unet: Config) -> "IpAdapter":
        layers = _cross_attention_shapes(unet)
        if name == DEFAULT_IP_ADAPTER and (unet["cross_attention_dim"], len(layers)) not in _DEFAULT_FITS:
            raise MeshreelError(
                f"A reference picture needs an IP-Adapter, and the usual one fits only SD 1.5 and SDXL, not {model}.\n"
                "Leave out --reference, give --model one of those two, or give --ip-adapter one made for this model."
            )
        inner = _SDXL if unet.get("addition_embed_type") == "text_time" else _SD15
        file = hub.locate_file(name) if hub.names_file(name) else hub.fetch(name, [inner]) / inner
        if not file.is_file():
            raise MeshreelError(f"{name} has no {inner}. Give --ip-adapter the file itself.")
        shapes = read_shapes(file)
        keys = sorted(tuple(weight.shape) for key, weight in shapes.items() if key.endswith("to_k_ip.weight"))
        if (kind := kind_of(shapes, _OTHERS)) or not keys:
            raise MeshreelError(f'{file} is {kind or "not an IP-Adapter"}. Give a plain or a "plus" one for {model}.')
        check_text_width(file, model, unet, {width for _, width in keys})
        if keys != layers:
            raise MeshreelError(f"{file} does not fit the layers of {model}. Give an IP-Adapter made for that model.")
        return IpAdapter(name, file)

    def attach(self, unet: Any) -> None:
        """diffusers offers this only on a pipeline, so it gets a bare one."""
        from diffusers import StableDiffusionPipeline

        absent = dict.fromkeys(("vae", "text_encoder", "tokenizer", "scheduler", "safety_checker", "feature_extractor"))
        with reading(self.file):
            weights, parts = read_weights(self.file, "", unet.dtype), ("image_proj.", "ip_adapter.")
            state = {p[:-1]: {k.removeprefix(p): w for k, w in weights.items() if k.startswith(p)} for p in parts}
            pipeline = StableDiffusionPipeline(unet=unet, **absent, requires_safety_checker=False)
            pipeline.load_ip_adapter(state, "", "", image_encoder_folder=None)

    @plain_memory_errors()
    @torch.no_grad()
    def embed(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:  # [2, ...]: for no picture, and for this one
        """On the CPU, once. A look keeps the result, so the large image encoder is not needed again."""
        from transformers import CLIPImageProcessorPil

        shapes = read_shapes(self.file)
        is_plus = "image_proj.latents" in shapes  # it reads every patch
        part = self._encoder()
        takes = shapes["image_proj.proj_in.weight" if is_plus else "image_proj.proj.weight"].shape[1]
        if takes != part.config.get("hidden_size" if is_plus else "projection_dim"):
            raise MeshreelError(
                f"{self.file} was made for another image encoder than that of {part.name}.\n"
                'Give an adapter with "vit-h" in its name, or put its own encoder in image_encoder/ beside it.'
            )
        hub.download([part.source] if part.source else [])
        encoder = part.load(torch.float32)
        side = encoder.config.image_size
        # The whole picture counts. A crop to its middle would behead a standing figure.
        image = Image.fromarray(pixels).resize((side, side), Image.Resampling.BICUBIC)
        values = CLIPImageProcessorPil(do_resize=False, do_center_crop=False)(image, return_tensors="pt").pixel_values
        if is_plus:
            return encoder(torch.cat([0 * values, values]), output_hidden_states=True).hidden_states[-2].numpy()
        embedding = encoder(values).image_embeds
        return torch.cat([0 * embedding, embedding]).numpy()

    def _encoder(self) -> Part:
        """A single file takes the one beside it, or else the usual one."""
        from transformers import CLIPVisionModelWithProjection

        name = DEFAULT_IP_ADAPTER if hub.names_file(self.name) else self.name
        folder = _ENCODER
        if hub.local_file(self.name) and self.file.with_name("image_encoder").is_dir():
            name = str(self.file.parent)
            folder = "image_encoder/"
        return folder_part(CLIPVisionModelWithProjection, hub.locate(name, hub.Layout("IP-Adapter", (folder,))), folder)


def _cross_attention_shapes(unet: Config) -> list[tuple[int, ...]]:
    """Those of each layer's key projection, sorted."""
    with init_empty_weights():
        weights = UNet2DConditionModel.from_config(unet).state_dict()
    return sorted(tuple(weight.shape) for name, weight in weights.items() if name.endswith("attn2.to_k.weight"))
