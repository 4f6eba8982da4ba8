"""All that steers the model, beside the geometry."""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False, repr=False)
class Reference:
    """Concept art, and IP-Adapter's embedding of it."""

    pixels: NDArray[np.uint8]  # [H, W, 3]
    embedding: NDArray[np.float32]  # [2, ...]: of no picture, and of this one
    strength: float

    def __repr__(self) -> str:
        return f"Reference({hashlib.sha256(self.embedding.tobytes()).hexdigest()}, {self.strength})"


@dataclass(frozen=True)
class Prompt:
    text: str
    negative: str
    guidance: float
    depth_strength: float
    regional_texts: tuple[str, ...] = ()  # for faces that have words of their own
    reference: Reference | None = None

    @property
    def texts(self) -> tuple[str, ...]:
        """By region: 0 is the main one."""
        return self.text, *self.regional_texts

    @property
    def is_guided(self) -> bool:
        return self.guidance > 1
