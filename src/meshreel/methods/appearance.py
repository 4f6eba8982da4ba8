"""What stage 1 makes and stage 2 reads: the substance of a look, as plain arrays."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from meshreel.geometry.atlas import Atlas
from meshreel.scene.scene import SceneObject, Viewpoint

if TYPE_CHECKING:
    from meshreel.diffusion.ddim import Estimate, Step


@dataclass(frozen=True, eq=False, repr=False)
class Reference:
    """Concept art, and what IP-Adapter reads in it."""

    pixels: NDArray[np.uint8]  # [H, W, 3]
    embedding: NDArray[np.float32]  # [2, ...]: for no picture, and for this one
    strength: float

    def __repr__(self) -> str:
        return f"Reference({hashlib.sha256(self.embedding.tobytes()).hexdigest()}, {self.strength})"


@dataclass(frozen=True)
class Guide:
    """What steers the model."""

    prompt: str
    negative: str
    guidance: float
    depth_strength: float
    parts: tuple[str, ...] = ()  # the words of faces that have their own
    reference: Reference | None = None


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Each source view's clean latent and noise at each step of stage 1."""

    alphas: NDArray[np.float64]  # [S], ascending
    clean: NDArray[np.float16]  # [S, V, C, h, w]
    noise: NDArray[np.float16]  # [S, V, C, h, w]

    @staticmethod
    def of(steps: Sequence[Step], history: Sequence[Estimate]) -> Trajectory:
        clean, noise = (
            np.stack([getattr(e, part).half().cpu().numpy() for e in history]) for part in ("clean", "noise")
        )
        return Trajectory(np.array([step.alpha for step in steps]), clean, noise)

    def leg(self, view: int, alpha: float) -> NDArray[np.float32]:  # [2, 1, C, h, w]
        """The clean latent and noise of the DDIM step that led through `alpha`, so that any schedule can follow it."""
        step = self._step(alpha)
        return np.stack([self.clean[step, view, None], self.noise[step, view, None]]).astype(np.float32)

    def joined(self, other: Trajectory) -> Trajectory:
        """With the other's views, on these steps."""
        steps = [other._step(alpha) for alpha in self.alphas]
        clean, noise = (
            np.concatenate([a, b[steps]], 1) for a, b in ((self.clean, other.clean), (self.noise, other.noise))
        )
        return Trajectory(self.alphas, clean, noise)

    def _step(self, alpha: float) -> int:
        return max(0, int(np.searchsorted(self.alphas, alpha * (1 + 1e-4), side="right")) - 1)


@dataclass(frozen=True, eq=False)
class Surroundings:
    strip: NDArray[np.uint8]  # [H, W, 3]: see geometry/panorama.py
    pitch: float


@dataclass(frozen=True, eq=False)
class Appearance:
    guide: Guide
    atlas: Atlas
    texture: NDArray[np.uint8]  # [H, W, 3], of the atlas's size, with every texel filled
    backdrop: NDArray[np.uint8]  # [H, W, 3], of the source views' size
    sources: tuple[Viewpoint, ...]
    trajectory: Trajectory
    sides: tuple[str, ...]  # for each source, the words that say which side it shows
    face_parts: NDArray[np.uint8]  # [F]: 0 for the guide's prompt, and from 1 for its parts
    surroundings: Surroundings | None = None

    @property
    def objects(self) -> tuple[SceneObject, ...]:
        return self.sources[0].pose.objects

    @property
    def source_size(self) -> tuple[int, int]:
        return self.backdrop.shape[1], self.backdrop.shape[0]

    @cached_property
    def digest(self) -> bytes:
        """Equal for looks whose source views give the same features."""
        digest = hashlib.sha256(repr((self.guide, self.sides)).encode())
        for array in (self.trajectory.clean, self.trajectory.noise, self.face_parts):
            digest.update(array.tobytes())
        return digest.digest()
