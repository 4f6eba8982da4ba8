"""From a prompt and what is known of a picture to a closed model's request, and to its answer, registered."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from meshreel.config.prompt import Prompt
from meshreel.config.resolve import Config
from meshreel.diffusion.closed.request import ImageRequest, Picture
from meshreel.geometry.depth import depth_image
from meshreel.geometry.fragments import fragments_of
from meshreel.geometry.gbuffer import GBuffer
from meshreel.geometry.normals import corner_normals
from meshreel.geometry.passes import clay_pass
from meshreel.geometry.tensors import as_tensor, from_bytes, to_bytes
from meshreel.texturing.alignment import registered
from meshreel.texturing.illustrator import Illustrator


@dataclass(frozen=True, eq=False)
class Draft:
    """What a picture starts from."""

    image: Tensor  # [3, H, W]
    unknown: Tensor  # [1, H, W] of bool
    depth: Tensor  # [1, H, W]
    normal: Tensor  # [3, H, W]

    @staticmethod
    def of(gbuffer: GBuffer, image: Tensor, unknown: Tensor | bool, depth: Tensor | None = None) -> "Draft":
        depth = depth_image(gbuffer) if depth is None else depth
        return Draft(image, torch.as_tensor(unknown).expand_as(depth), depth, normal_image(gbuffer))

    @staticmethod
    def in_clay(gbuffer: GBuffer, depth: Tensor | None = None) -> "Draft":
        """While nothing is known. A model that reads no depth then still has the shape."""
        return Draft.of(gbuffer, from_bytes(clay_pass(gbuffer), gbuffer.tensor_device), True, depth)


def normal_image(gbuffer: GBuffer) -> Tensor:  # [3, H, W]
    """In camera space, and grey where there is no surface, as the normal pass is."""
    fragments = fragments_of(gbuffer)
    normals = fragments.points.interpolate(as_tensor(corner_normals(gbuffer), gbuffer.tensor_device))
    return 0.5 + 0.5 * fragments.resolve(F.normalize(normals, dim=1))


def redraw(
    model: Illustrator,
    config: Config,
    prompt: Prompt,
    draft: Draft,
    *,
    name: str,
    strength: float,
    side: str = "",
    references: Sequence[Picture] = (),
    registers: bool = True,
) -> Tensor:  # [3, H, W]
    """Pictures of different `name` have different seeds. The user's reference comes before the others."""
    if strength == 0:
        return draft.image
    request = ImageRequest(
        prompt=prompt.text_for(side),
        negative=prompt.negative_for(side),
        seed=_seed(config.seed, name),
        image=to_bytes(draft.image),
        strength=round(strength, 2),
        depth=to_bytes(draft.depth.expand_as(draft.image)),
        normal=to_bytes(draft.normal),
        mask=to_bytes(draft.unknown.float())[..., 0],
        references=(*([prompt.reference.pixels] if prompt.reference else []), *references),
    )
    picture = from_bytes(model.draw(request, reuses=config.preset.reuses_keyframes), draft.image.device)
    return registered(picture, draft.image, draft.depth, draft.unknown) if registers else picture


def _seed(seed: int, name: str) -> int:
    """Under 2^31, which every service takes."""
    return int.from_bytes(hashlib.sha256(f"{seed} {name}".encode()).digest()[:4]) >> 1
