"""Prompt fidelity and frame consistency: cosines between embeddings."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from PIL import Image
from torch import Tensor

from meshreel.config.options import DEFAULT_EMBEDDER
from meshreel.diffusion.embedders import Embedder, load_embedder
from meshreel.errors import MeshreelError
from meshreel.io.video import Pixels

log = logging.getLogger(__name__)

INTERVALS = (1, 5, 10, 15, 20)
BATCH = 8


@dataclass(frozen=True)
class Likeness:
    prompt_fidelity: float | None = None
    # By the interval in frames, and over "all" pairs. An interval that the clip is too short for is left out.
    frame_consistency: dict[str, float] = field(default_factory=dict)


class Judge:
    """`name` measures frame consistency, and also prompt fidelity if it reads text. Otherwise CLIP does that."""

    def __init__(self, name: str, device: str | None) -> None:
        self.frames = _open(name, device, "Frame consistency is" if name != DEFAULT_EMBEDDER else "Likeness is")
        reads = name == DEFAULT_EMBEDDER or (self.frames and self.frames.tokenizer)
        self.words = self.frames if reads else _open(DEFAULT_EMBEDDER, device, "Prompt fidelity is")

    def __call__(self, frames: Sequence[Pixels], prompt: str) -> Likeness:
        images = [Image.fromarray(pixels[..., :3]) for pixels in frames]
        embeddings = {
            embedder: torch.cat([embedder.pictures(images[i : i + BATCH]) for i in range(0, len(images), BATCH)])
            for embedder in {self.frames, self.words}
            if embedder
        }
        return Likeness(
            float((embeddings[self.words] @ self.words.text(prompt)).mean()) if self.words else None,
            frame_consistency(embeddings[self.frames]) if self.frames else {},
        )


def frame_consistency(embeddings: Tensor) -> dict[str, float]:  # [N, C], of length 1
    count, cosines = len(embeddings), embeddings @ embeddings.T
    means = {str(gap): cosines.diagonal(gap).mean() for gap in INTERVALS if gap < count}
    if count > 1:
        means["all"] = cosines.triu(1).sum() / (count * (count - 1) / 2)
    return {name: float(mean) for name, mean in means.items()}


def _open(name: str, device: str | None, what: str) -> Embedder | None:
    try:
        return load_embedder(name, device)
    except MeshreelError as error:
        log.warning("%s not measured. %s", what, str(error).partition("\n")[0])
        return None
