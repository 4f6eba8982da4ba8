"""What both ways of painting a look start from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from meshreel.config.presets import SOURCE_MARGIN, MultiviewConfig
from meshreel.config.prompt import Prompt
from meshreel.config.resolve import Config, Provenance
from meshreel.diffusion.batches import Batches, batches_for
from meshreel.diffusion.families import schedule
from meshreel.diffusion.model import Model
from meshreel.diffusion.sampling import Step
from meshreel.geometry.atlas import Atlas, unwrap
from meshreel.geometry.gbuffer import GBuffer, rasterise
from meshreel.geometry.noise import screen_noise
from meshreel.geometry.tensors import alpha_of, soft_dilate, to_bytes
from meshreel.geometry.texture import TEXELS_PER_PIXEL
from meshreel.progress import Progress, silent
from meshreel.scene.scene import Viewpoint
from meshreel.texturing.illustrator import Illustrator
from meshreel.texturing.look import Look, Trajectory
from meshreel.texturing.viewpoints import frame_heights_per_unit

# The surface has at most as many texels as this many source views have pixels: about 4096 on a side for SD 1.5.
MOST_TEXTURE_PICTURES = 36
# Where this share of the latents is held to what is known, the network has nothing to add yet.
NEARLY_ALL = 0.97


@dataclass(frozen=True, eq=False)
class Layout:
    """All that is decided about a look before the model runs. The fields are those of `Look`."""

    prompt: Prompt
    face_regions: NDArray[np.uint8]
    atlas: Atlas
    sources: Sequence[Viewpoint]
    sides: Sequence[str]


@dataclass(frozen=True, eq=False)
class Painter:
    """A model, set up to draw source views."""

    model: Model | Illustrator
    config: Config
    progress: Progress

    @property
    def denoiser(self) -> Model:
        """For work on latents, which no closed model is given."""
        assert isinstance(self.model, Model)
        return self.model

    @property
    def size(self) -> tuple[int, int]:
        return self.model.native_size, self.model.native_size

    @property
    def provenance(self) -> Provenance:
        model, config = self.model, self.config
        return Provenance(
            model.name, model.controlnet_name, model.family, config.preset.name, config.seed, model.extras
        )

    @property
    def texturing(self) -> MultiviewConfig:
        """A look is changed by surface under any preset."""
        texturing = self.config.preset.texturing
        return texturing if isinstance(texturing, MultiviewConfig) else MultiviewConfig()

    @cached_property
    def steps(self) -> Sequence[Step]:
        return schedule(self.denoiser, self.config)

    @cached_property
    def batches(self) -> Batches:
        return batches_for(self.denoiser, self.size, self.config.batch_size)

    def rasterise(self, sources: Sequence[Viewpoint]) -> list[GBuffer]:
        return [rasterise(source, self.size, self.model.geometry_device) for source in sources]

    def screen_noise(self, views: range) -> Callable[[str], Tensor]:
        """Independent for each view."""
        model, seed = self.denoiser, self.config.seed
        shape = model.level_sizes(self.size)[0], model.latent_channels, model.device
        return lambda draw: torch.stack([screen_noise(f"{seed} source {view}{draw}", *shape) for view in views])

    def look(self, layout: Layout, texture: Tensor, backdrop: Tensor, trajectory: Trajectory) -> Look:
        return Look(
            full_prompt=layout.prompt,
            provenance=self.provenance,
            atlas=layout.atlas,
            texture=to_bytes(texture),
            backdrop=to_bytes(backdrop),
            sources=tuple(layout.sources),
            trajectory=trajectory,
            sides=tuple(layout.sides),
            face_regions=layout.face_regions,
        )


def source_margin(gbuffer: GBuffer) -> Tensor:  # [1, H, W]
    return soft_dilate(alpha_of(gbuffer), max(1, round(SOURCE_MARGIN * gbuffer.size[1])))


def source_atlas(sources: Sequence[Viewpoint], side: int, progress: Progress = silent) -> Atlas:
    """Fine enough for the closest of these views, when they are `side` pixels high."""
    poses = list(dict.fromkeys(source.pose for source in sources))
    density = TEXELS_PER_PIXEL * side * max(map(frame_heights_per_unit, sources))
    return unwrap(poses, density, MOST_TEXTURE_PICTURES * side**2, progress)
