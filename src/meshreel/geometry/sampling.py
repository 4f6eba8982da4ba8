"""Fixed sparse linear maps. The geometry is worked out once, and each use is one weighted gather."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor


@dataclass(frozen=True, eq=False)
class SparseMap:
    index: Tensor  # [P, K] int32 rows of the input
    weights: Tensor  # [P, K]

    def __call__(self, rows: Tensor) -> Tensor:  # [N, C] -> [P, C]
        return F.embedding_bag(self.index, rows.contiguous(), per_sample_weights=self.weights, mode="sum")

    def __getitem__(self, rows: Tensor) -> "SparseMap":
        return SparseMap(self.index[rows], self.weights[rows])


def bilinear(coordinates: Tensor, sizes: Tensor) -> SparseMap:  # [P, 2] in 0..1; [2] or [P, 2] as (width, height)
    """Samples a flattened image between its pixel centres, repeating its border."""
    position = coordinates * sizes - 0.5
    corner = position.floor()
    (right, down), (left, up) = (position - corner).unbind(1), (1 + corner - position).unbind(1)
    (x0, y0), (x1, y1) = ((corner.int() + step).clamp(min=0).minimum(sizes - 1).unbind(1) for step in (0, 1))
    top, bottom = y0 * sizes[..., 0], y1 * sizes[..., 0]
    index = torch.stack([top + x0, top + x1, bottom + x0, bottom + x1], dim=1)
    return SparseMap(index.int(), torch.stack([left * up, right * up, left * down, right * down], dim=1))


def as_rows(image: Tensor) -> Tensor:  # [C, H, W] -> [H * W, C]
    return image.flatten(1).T


def sample_at(image: Tensor, coordinates: Tensor, mode: str = "bilinear") -> Tensor:  # [C, H, W], [h, w, 2] in 0..1
    """[C, h, w], repeating the border."""
    return F.grid_sample(image[None], 2 * coordinates[None] - 1, mode, padding_mode="border", align_corners=False)[0]
