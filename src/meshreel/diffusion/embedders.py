"""Networks that place pictures, and with CLIP also text, in a space where the cosine measures likeness."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from PIL.Image import Image
from torch import Tensor
from transformers import AutoModel, BitImageProcessorPil, CLIPImageProcessorPil, CLIPTokenizer

from meshreel.diffusion import hub
from meshreel.diffusion.devices import choose_device
from meshreel.diffusion.parts import read_config, reading
from meshreel.errors import MeshreelError
from meshreel.settings import DEFAULT_EMBEDDER

_PROCESSORS = {"clip": CLIPImageProcessorPil, "dinov2": BitImageProcessorPil}


@dataclass(frozen=True, eq=False)
class Embedder:
    name: str
    network: Any
    processor: Any
    tokenizer: Any  # None for a network that reads no text

    @torch.no_grad()
    def pictures(self, images: Sequence[Image]) -> Tensor:  # [B, C], of length 1
        pixels = self.processor(list(images), return_tensors="pt").pixel_values.to(self.network.device)
        embed = self.network.get_image_features if self.tokenizer else self.network
        return F.normalize(embed(pixel_values=pixels).pooler_output, dim=1).cpu()

    @torch.no_grad()
    def text(self, prompt: str) -> Tensor:  # [C], of length 1
        window = self.network.config.text_config.max_position_embeddings
        tokens = self.tokenizer([prompt], truncation=True, max_length=window, return_tensors="pt")
        embedding = self.network.get_text_features(**tokens.to(self.network.device)).pooler_output
        return F.normalize(embedding, dim=1)[0].cpu()


def load_embedder(name: str, device: str | None) -> Embedder:
    # OpenAI's repository may hold CLIP's weights as a pickle only. transformers reads that with torch's
    # `weights_only` loader, which runs no code. Any other name must bring safetensors.
    official = name == DEFAULT_EMBEDDER
    folder = hub.fetch(name, ["*.json", "merges.txt", "pytorch_model.bin" if official else "model.safetensors"])
    kind = read_config(folder / "config.json").get("model_type")
    if kind not in _PROCESSORS:
        raise MeshreelError(f"{name} is a {kind} model. Give a CLIP or DINOv2 model to --embedder.")
    with reading(folder):
        network = AutoModel.from_pretrained(folder, use_safetensors=not official, dtype=torch.float32)
        tokenizer = CLIPTokenizer.from_pretrained(folder) if kind == "clip" else None
        return Embedder(name, network.to(choose_device(device)), _PROCESSORS[kind].from_pretrained(folder), tokenizer)
