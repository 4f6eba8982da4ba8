"""All that steers the model, beside the geometry."""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

BACK = "back view"


@dataclass(frozen=True, eq=False, repr=False)
class Reference:
    """Concept art, and IP-Adapter's embedding of it."""

    pixels: NDArray[np.uint8]  # [H, W, 3]
    embedding: NDArray[np.float32] | None  # [2, ...]: of no picture, and of this one. A closed model needs none
    strength: float

    def __repr__(self) -> str:
        known_by = self.pixels if self.embedding is None else self.embedding
        return f"Reference({hashlib.sha256(known_by.tobytes()).hexdigest()}, {self.strength})"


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

    def text_for(self, side: str, region: int = 0) -> str:
        return _joined(self.texts[region], side)

    def negative_for(self, side: str) -> str:
        """Left alone, a model gives the back of a head a face of its own."""
        return _joined(self.negative, "face" if side == BACK else "")


def _joined(*texts: str) -> str:
    return ", ".join(filter(None, texts))
