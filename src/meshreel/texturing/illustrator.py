"""A closed model as both stages use it: asked for each picture once, and checked."""

import hashlib
import logging
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from PIL import Image

from meshreel.config.resolve import CLOSED
from meshreel.diffusion.closed.request import ImageModel, ImageRequest, Picture
from meshreel.errors import MeshreelError
from meshreel.geometry import disk_cache

log = logging.getLogger(__name__)

KIND = "pictures"
# Pictures' sides are multiples of this, where the model's own side is. It suits every latent model's patches.
MULTIPLE = 16


@dataclass(eq=False, kw_only=True)
class Illustrator:
    """It has those attributes of `Model` that do not depend on latents.

    Geometry stays on the CPU. That leaves the card to the model, and a request comes out the same in every run.
    """

    model: ImageModel | None  # None draws nothing
    name: str
    identify: Callable[[], str]
    native_size: int
    controlnet_name: str | None = None
    extras: Mapping[str, Any] = field(default_factory=dict)
    steps: int | None = None
    depth_strength: float | None = None
    on_drawn: Callable[[], None] = lambda: None
    remedy: str = ""  # for the lack of a model

    family = CLOSED
    device = geometry_device = torch.device("cpu")

    @property
    def identity(self) -> str:
        """Equal for models that give the same pictures."""
        return self.identify()

    @property
    def vae_factor(self) -> int:
        return math.gcd(self.native_size, MULTIPLE)

    def recover[Result](self, work: Callable[[], Result]) -> Result:
        """A closed model sees to its own memory."""
        return work()

    def draw(self, request: ImageRequest, *, reuses: bool = True) -> Picture:
        """At the request's size."""
        if self.model is None:
            raise MeshreelError(f"New views need a model.\n{self.remedy}")
        request = replace(request, steps=self.steps, depth_strength=self.depth_strength)
        key = hashlib.sha256(repr((self.identity, request.digest())).encode()).hexdigest()
        keeps = reuses and os.environ.get("MESHREEL_KEYFRAME_CACHE") != "0"
        if keeps and (kept := disk_cache.load(key, KIND)):
            return kept["pixels"]
        try:
            answer = self.model.generate(_copied(request))
        finally:
            self.on_drawn()
        pixels = self._checked(answer, request.size)
        if request.image.any() and not pixels.any():
            log.warning("%s returned a black picture, as a safety checker or an overflow does.", self.name)
        elif keeps:
            disk_cache.save(key, {"pixels": pixels}, KIND)
        return pixels

    def _checked(self, answer: object, size: tuple[int, int]) -> Picture:
        pixels = np.asarray(answer.convert("RGB") if isinstance(answer, Image.Image) else answer)
        if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] not in (3, 4) or not pixels.size:
            given = f"{pixels.dtype} {list(pixels.shape)}" if pixels.ndim else f"{answer!r:.40}"
            raise MeshreelError(f"{self.name} returned {given}. Its generate() must return uint8 [H, W, 3].")
        return np.array(Image.fromarray(pixels[..., :3]).resize(size, Image.Resampling.LANCZOS))


def _copied(request: ImageRequest) -> ImageRequest:
    """A model may write into what it is given."""
    arrays: dict[str, Any] = {name: value.copy() for name, value in vars(request).items() if hasattr(value, "copy")}
    return replace(request, references=tuple(picture.copy() for picture in request.references), **arrays)
