"""What stage 1 makes and stage 2 reads, as plain arrays."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from meshreel.config.prompt import Prompt
from meshreel.config.resolve import CLOSED, Provenance
from meshreel.geometry.atlas import Atlas
from meshreel.scene.arrays import Ints
from meshreel.scene.environment import Environment
from meshreel.scene.scene import SceneObject, Viewpoint
from meshreel.scene.shading import Shading

if TYPE_CHECKING:
    from meshreel.diffusion.sampling import Estimate, Step

# In place of a region, for a source view that painted whatever it shows.
EVERY_REGION = -1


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

    @staticmethod
    def none() -> Trajectory:
        nothing = np.zeros((0, 0, 0, 0, 0), np.float16)
        return Trajectory(np.zeros(0), nothing, nothing)

    def split_at(self, view: int, alpha: float) -> NDArray[np.float32]:  # [2, 1, C, h, w]
        """The clean latent and noise of the DDIM step that led through `alpha`, so that any schedule can follow it."""
        step = self._step(alpha)
        return np.stack([self.clean[step, view, None], self.noise[step, view, None]]).astype(np.float32)

    def __getitem__(self, views: list[int]) -> Trajectory:
        return Trajectory(self.alphas, self.clean[:, views], self.noise[:, views]) if len(self.alphas) else self

    @staticmethod
    def joined(parts: Sequence[Trajectory]) -> Trajectory:
        """All their views, on the first one's steps."""
        if not len(parts[0].alphas):
            return parts[0]
        steps = [[part._step(alpha) for alpha in parts[0].alphas] for part in parts]
        clean = np.concatenate([part.clean[own] for part, own in zip(parts, steps, strict=True)], 1)
        noise = np.concatenate([part.noise[own] for part, own in zip(parts, steps, strict=True)], 1)
        return Trajectory(parts[0].alphas, clean, noise)

    def _step(self, alpha: float) -> int:
        return max(0, int(np.searchsorted(self.alphas, alpha * (1 + 1e-4), side="right")) - 1)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Look:
    """The appearance of some objects. It follows them into any clip, camera or file, and rendering never changes it."""

    full_prompt: Prompt
    provenance: Provenance
    atlas: Atlas
    texture: NDArray[np.uint8]  # [H, W, 3], of the atlas's size, with every texel filled
    backdrop: NDArray[np.uint8]  # [H, W, 3]: the first source view without its subject
    sources: tuple[Viewpoint, ...]
    trajectory: Trajectory
    sides: tuple[str, ...]  # for each source, the words that say which side it shows
    face_regions: NDArray[np.uint8]  # [F], into the prompt's texts
    source_regions: tuple[int, ...] = ()  # for each source, the one region that it painted; none if each painted all
    environment: Environment | None = None
    lights: Shading | None = None  # what was divided out of the keys that it was made from
    name: str = "The look"  # for messages: its file

    def __repr__(self) -> str:
        return f"Look({self.prompt!r}, model={self.provenance.model!r})"

    @property
    def prompt(self) -> str:
        return self.full_prompt.text

    @property
    def has_latents(self) -> bool:
        return bool(len(self.trajectory.alphas))

    @property
    def is_painted(self) -> bool:
        """Made from keys, and not by a model. No keyframe redraws it."""
        return not self.has_latents and self.provenance.family != CLOSED

    @property
    def objects(self) -> tuple[SceneObject, ...]:
        return self.sources[0].pose.objects

    @property
    def source_size(self) -> tuple[int, int]:
        return self.backdrop.shape[1], self.backdrop.shape[0]

    @property
    def regions_painted(self) -> tuple[int, ...]:
        return self.source_regions or (EVERY_REGION,) * len(self.sources)

    @cached_property
    def source_faces(self) -> Ints:  # [F]
        """For each face, the one with the same texels that the source views show: itself, or the same in a copy."""
        counts = [len(o.faces) for o in self.objects]
        faces = np.arange(sum(counts))
        topologies = Counter(o.topology for o in self.objects)
        may_share = np.repeat([topologies[o.topology] > 1 for o in self.objects], counts) & self.atlas.uvs.any((1, 2))
        shown = np.stack([source.pose.shown for source in self.sources])
        first_views = np.repeat(np.where(shown.any(0), shown.argmax(0), len(shown)), counts)
        rows = faces[may_share][first_views[may_share].argsort(kind="stable")]
        places = rows - np.repeat(np.cumsum(counts) - counts, counts)[rows]
        keys = np.c_[self.atlas.uvs[rows].reshape(-1, 6).view(np.int32), places].astype(np.int32)
        _, firsts, groups = np.unique(keys.view("V28").ravel(), return_index=True, return_inverse=True)
        faces[rows] = rows[firsts][groups]
        return faces

    def picture(self, views: int | None = None) -> NDArray[np.uint8]:  # [H, W, 3]
        """The texture as each source view sees it, or only the first `views`, on one sheet."""
        from meshreel.texturing.sheets import look_sheet

        return look_sheet(self, views)

    def save(self, path: str | os.PathLike[str]) -> Path:
        from meshreel.io.look_file import save_look

        return save_look(self, path)
