"""IP-Adapter, through which a model follows a reference picture."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from meshreel.diffusion import hub
from meshreel.diffusion.parts import Config, check_text_width, folder_part, reading
from meshreel.diffusion.single_file import read_shapes, read_weights
from meshreel.errors import MeshreelError

_ENCODER = "models/image_encoder/"


@dataclass(frozen=True, eq=False)
class IpAdapter:
    """A folder or hub repository laid out as h94/IP-Adapter is, or one file with `image_encoder/` beside it."""

    name: str
    file: Path

    @staticmethod
    def find(name: str, model: str, unet: Config) -> "IpAdapter":
        is_xl = unet.get("addition_embed_type") == "text_time"
        inner = "sdxl_models/ip-adapter_sdxl_vit-h.safetensors" if is_xl else "models/ip-adapter_sd15.safetensors"
        file = hub.local_file(name) or hub.fetch(name, [inner]) / inner
        widths = {w.shape[1] for key, w in read_shapes(file).items() if key.endswith("to_k_ip.weight")}
        if not widths:
            raise MeshreelError(f"{file} is not an IP-Adapter.")
        check_text_width(file, model, unet, widths)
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

    @torch.no_grad()
    def embed(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:  # [2, ...]: for no picture, and for this one
        """On the CPU, once. A look keeps the result, so the large image encoder is not needed again."""
        from transformers import CLIPImageProcessorPil, CLIPVisionModelWithProjection

        beside = hub.local_file(self.name)
        name, folder = (str(beside.parent), "image_encoder/") if beside else (self.name, _ENCODER)
        source = hub.locate(name, hub.Layout("IP-Adapter", (folder,)))
        hub.download([source])
        encoder = folder_part(CLIPVisionModelWithProjection, source, folder).load(torch.float32)
        side = encoder.config.image_size
        # The whole picture counts. A crop to its middle would behead a standing figure.
        image = Image.fromarray(pixels).resize((side, side), Image.Resampling.BICUBIC)
        values = CLIPImageProcessorPil(do_resize=False, do_center_crop=False)(image, return_tensors="pt").pixel_values
        if "image_proj.latents" in read_shapes(self.file):  # the "plus" kind reads every patch
            return encoder(torch.cat([0 * values, values]), output_hidden_states=True).hidden_states[-2].numpy()
        embedding = encoder(values).image_embeds
        return torch.cat([0 * embedding, embedding]).numpy()
