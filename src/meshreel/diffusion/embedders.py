"""Networks that place pictures, and with CLIP also text, in a space where the cosine measures likeness."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from PIL.Image import Image
from torch import Tensor
from transformers import AutoModel, BitImageProcessorPil, CLIPImageProcessorPil, CLIPTokenizer

from meshreel.config.options import DEFAULT_EMBEDDER
from meshreel.diffusion.devices import choose_device
from meshreel.diffusion.loading import hub
from meshreel.diffusion.loading.parts import read_config, reading
from meshreel.diffusion.recovery import retry
from meshreel.diffusion.sliced_attention import safe_attention
from meshreel.errors import MeshreelError

_PROCESSORS = {"clip": CLIPImageProcessorPil, "dinov2": BitImageProcessorPil}


@dataclass(eq=False)
class Embedder:
    name: str
    network: Any
    processor: Any
    tokenizer: Any  # None for a network that reads no text
    device: torch.device

    @torch.no_grad()
    def pictures(self, images: Sequence[Image]) -> Tensor:  # [B, C], of length 1
        pixels = self.processor(list(images), return_tensors="pt").pixel_values
        embed = self.network.get_image_features if self.tokenizer else self.network
        return self._run(lambda device: embed(pixel_values=pixels.to(device)))

    @torch.no_grad()
    def text(self, prompt: str) -> Tensor:  # [C], of length 1
        window = self.network.config.text_config.max_position_embeddings
        tokens = self.tokenizer([prompt], truncation=True, max_length=window, return_tensors="pt")
        return self._run(lambda device: self.network.get_text_features(**tokens.to(device)))[0]

    def _run(self, embed: Callable[[torch.device], Any]) -> Tensor:  # [B, C]
        """On the device if there is room beside the model, and from then on on the CPU."""

        def work() -> Tensor:
            device = self.network.to(self.device).device
            with safe_attention(device):
                return F.normalize(embed(device).pooler_output, dim=1).cpu()

        def leave_gpu(on_host: bool) -> bool:
            if on_host or self.device.type == "cpu":
                return False
            self.device = torch.device("cpu")
            return True

        return retry(work, leave_gpu)


def load_embedder(name: str, device: str | None) -> Embedder:
    chosen = choose_device(device)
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
        return Embedder(name, network, _PROCESSORS[kind].from_pretrained(folder), tokenizer, chosen)
