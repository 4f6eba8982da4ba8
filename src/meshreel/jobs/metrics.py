"""Measures of a video against its geometry. A blurred or frozen video is steady too, so report them together."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from meshreel.geometry.atlas import Atlas
from meshreel.geometry.bake import bake_map, find_texels
from meshreel.geometry.images import from_bytes
from meshreel.geometry.view import see
from meshreel.jobs.pictures import CPU
from meshreel.jobs.video import Pixels
from meshreel.scene.shot import Shot


@dataclass(frozen=True)
class Metrics:
    uv_mse: float  # mean squared change of colour (0..1) over the texels that neighbouring frames both see
    sharpness: float  # root mean square image gradient inside the silhouette


def measure(frames: Iterable[Pixels], shot: Shot, atlas: Atlas) -> Metrics:
    """`frames` are the shot's, from its first on."""
    texels = find_texels(torch.tensor(atlas.uvs), atlas.size).points
    previous = torch.full((len(texels), 3), torch.nan)
    changes, gradients = [], []
    for number, pixels in enumerate(frames):
        image = from_bytes(pixels, CPU)
        view = see(shot.viewpoint(number), (image.shape[2], image.shape[1]), CPU)
        bake = bake_map(view, texels)
        baked = torch.full_like(previous, torch.nan).index_copy_(0, bake.texels, bake(image))
        changes.append(float((baked - previous).square().nanmean()))
        gradients.append(float(_squared_gradient(image, view.alpha)))
        previous = baked
    return Metrics(float(np.nanmean(changes)), float(np.sqrt(np.nanmean(gradients))))


def _squared_gradient(image: Tensor, alpha: Tensor) -> Tensor:  # [3, H, W], [1, H, W] -> []
    inside = F.max_pool2d(1 - alpha, 3, stride=1, padding=1)[0, :-1, :-1] == 0
    return (image.diff(dim=1)[:, :, :-1].square() + image.diff(dim=2)[:, :-1].square())[:, inside].mean()
