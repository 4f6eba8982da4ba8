"""Cuts a layer's keyframe out of a plate, which shows all layers at once."""

import numpy as np
import torch
from numpy.typing import NDArray

from meshreel.animation.crops import Key, LayerMesh
from meshreel.geometry.fragments import fragments_of
from meshreel.geometry.gbuffer import GBuffer
from meshreel.geometry.sampling import sample_at
from meshreel.geometry.tensors import alpha_of, dilate, fill_holes, from_bytes, resize, to_bytes

# A renderer's filter spreads what is in front this many pixels past its silhouette.
FRINGE = 2


def plate_crop(
    pixels: NDArray[np.uint8], frame: GBuffer, mesh: LayerMesh, key: Key, gbuffer: GBuffer
) -> NDArray[np.uint8]:  # [H, W, 3] of the `frame` -> [h, w, 4] of the key's `gbuffer`
    """What the plate does not show of the layer is filled from what it does, and has an alpha of 0."""
    device = frame.tensor_device
    fragments = fragments_of(frame, frame.size)
    is_own = torch.isin(fragments.points.faces, torch.tensor(mesh.faces, device=device))
    stack = torch.cat([from_bytes(pixels, device), fragments.to_image((~is_own).float()[:, None])])
    left, top, right, bottom = key.crop
    whole = round(key.size[0] / (right - left)), round(key.size[1] / (bottom - top))
    if whole[0] < frame.size[0]:
        stack = resize(stack, whole)
    across, down = ((torch.arange(side, device=device) + 0.5) / side for side in key.size)
    grid = torch.stack(torch.meshgrid(left + (right - left) * across, top + (bottom - top) * down, indexing="xy"), -1)
    picture, others = sample_at(stack, grid).split(3)
    alpha = alpha_of(gbuffer)
    # On the silhouette, other layers are there by right.
    is_hidden = ((others > 0.9) & (dilate(1 - alpha, 1) == 0)) | ((grid < 0) | (grid > 1)).any(-1)
    hidden = alpha * dilate(is_hidden.float(), FRINGE)
    filled = fill_holes(picture, alpha.floor() - hidden.minimum(alpha.floor()))
    return to_bytes(torch.cat([picture.lerp(filled, hidden), 1 - hidden]))
