"""What stage 1 makes and stage 2 reads: the substance of a look, as plain arrays."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from meshreel.geometry.atlas import Atlas
from meshreel.scene.scene import SceneObject, Viewpoint


@dataclass(frozen=True)
class Guide:
    """What steers the model."""

    prompt: str
    negative: str
    guidance: float
    depth_strength: float


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Each source view's clean latent and noise at each step of stage 1."""

    alphas: NDArray[np.float64]  # [S], ascending
    clean: NDArray[np.float16]  # [S, V, C, h, w]
    noise: NDArray[np.float16]  # [S, V, C, h, w]

    def leg(self, view: int, alpha: float) -> NDArray[np.float32]:  # [2, 1, C, h, w]
        """The clean latent and noise of the DDIM step that led through `alpha`, so that any schedule can follow it."""
        step = max(0, int(np.searchsorted(self.alphas, alpha * (1 + 1e-4), side="right")) - 1)
        return np.stack([self.clean[step, view, None], self.noise[step, view, None]]).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Appearance:
    guide: Guide
    atlas: Atlas
    texture: NDArray[np.uint8]  # [H, W, 3], of the atlas's size, with every texel filled
    backdrop: NDArray[np.uint8]  # [H, W, 3], of the source views' size
    sources: tuple[Viewpoint, ...]
    trajectory: Trajectory

    @property
    def objects(self) -> tuple[SceneObject, ...]:
        return self.sources[0].pose.objects

    @property
    def source_size(self) -> tuple[int, int]:
        return self.backdrop.shape[1], self.backdrop.shape[0]
