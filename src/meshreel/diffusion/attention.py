"""The project's one attention processor, and what it can be asked to do: record features, or inject them.

Batches hold the CFG branches first: G branches of B pictures each. N is heads, L tokens and D a head's width.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from diffusers.models.attention_processor import Attention
from torch import Tensor

# Takes a layer's number and its queries, keys and values [G * B, N, L, D], and gives its output in that shape.
Attend = Callable[[int, Tensor, Tensor, Tensor], Tensor]


def plain(layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(query, key, value)


class Processor:
    """Self-attention, with its core left to `attend`."""

    def __init__(self, layer: int) -> None:
        self.layer = layer
        self.attend: Attend = plain

    def __call__(
        self, attn: Attention, hidden_states: Tensor, encoder_hidden_states: None = None, attention_mask: None = None
    ) -> Tensor:  # [G * B, L, C]
        query, key, value = (
            project(hidden_states).unflatten(2, (attn.heads, -1)).transpose(1, 2)
            for project in (attn.to_q, attn.to_k, attn.to_v)
        )
        output: Tensor = attn.to_out[0](self.attend(self.layer, query, key, value).transpose(1, 2).flatten(2))
        return output


class LayerFeatures(NamedTuple):
    """One picture's features in one layer, each [G, N, L, D]. Keys and values are kept already projected."""

    key: Tensor
    value: Tensor
    output: Tensor


Features = Mapping[int, LayerFeatures]


class Recorder:
    """Keeps each picture's features (eq. 5.6). Several pictures all attend to each other (eq. 4.1)."""

    def __init__(self, pictures: int = 1) -> None:
        self.features: list[dict[int, LayerFeatures]] = [{} for _ in range(pictures)]

    def __call__(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        count = len(self.features)
        query, key, value = (part.unflatten(0, (-1, count)).transpose(1, 2) for part in (query, key, value))
        output = plain(layer, query.flatten(2, 3), key.flatten(2, 3), value.flatten(2, 3)).unflatten(2, (count, -1))
        for picture, features in enumerate(self.features):
            features[layer] = LayerFeatures(key[:, :, picture], value[:, :, picture], output[:, :, picture])
        return output.transpose(1, 2).flatten(0, 1)


class Correspondence(NamedTuple):
    """Baking sources' features and rendering them to a picture, as one map of K taps into their joined tokens."""

    tokens: Tensor  # [L, K]
    weights: Tensor  # [L, K]; a row sums to 1, or to 0 where no source sees the surface


@dataclass(frozen=True)
class Injector:
    """Cross-image attention and feature-texture injection (eq. 4.5). The CFG branches never mix."""

    sources: Mapping[int, Features]
    picks: Sequence[tuple[int, ...]]  # for each picture, its sources
    correspondences: Sequence[Mapping[int, Correspondence]] = ()  # for each picture, by a layer's token count
    alpha: float = 0.0

    def __getitem__(self, rows: slice) -> Injector:
        return replace(self, picks=self.picks[rows], correspondences=self.correspondences[rows])

    def __call__(self, layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        query, key, value = (part.unflatten(0, (-1, len(self.picks))) for part in (query, key, value))
        outputs = []
        # Neighbouring pictures with the same sources share one fused call, which needs no mask.
        for picks, group in itertools.groupby(range(len(self.picks)), self.picks.__getitem__):
            pictures = list(group)
            rows, sources = slice(pictures[0], pictures[-1] + 1), [self.sources[pick][layer] for pick in picks]
            keys = _extend(key[:, rows], [source.key for source in sources])
            values = _extend(value[:, rows], [source.value for source in sources])
            output = plain(layer, query[:, rows].flatten(0, 1), keys, values).unflatten(0, (-1, len(pictures)))
            if self.alpha and sources:
                maps = [self.correspondences[picture][query.shape[3]] for picture in pictures]
                index, weights = (torch.stack(column) for column in zip(*maps, strict=True))
                output = blend_features(
                    output, torch.cat([s.output for s in sources], dim=2), index, self.alpha * weights
                )
            outputs.append(output)
        return torch.cat(outputs, dim=1).flatten(0, 1)


def _extend(own: Tensor, others: Sequence[Tensor]) -> Tensor:  # [G, B, N, L, D], [G, N, S, D] each
    return torch.cat([own, *(other[:, None].expand(-1, own.shape[1], -1, -1, -1) for other in others)], dim=3).flatten(
        0, 1
    )


def blend_features(
    own: Tensor,  # [G, B, N, L, D]
    sources: Tensor,  # [G, N, S, D]
    index: Tensor,  # [B, L, K]
    weights: Tensor,  # [B, L, K], alpha included
) -> Tensor:  # [G, B, N, L, D]
    """own + mask * alpha * (rendered - own). The output projection is linear, so blending before it is exact."""
    rows, weights = sources.permute(2, 0, 1, 3).flatten(1), weights.to(own.dtype)
    rendered = _weighted_rows(rows, index.flatten(0, 1), weights.flatten(0, 1))
    rendered = rendered.view(*index.shape[:2], *sources.shape[:2], -1).permute(2, 0, 3, 1, 4)
    return rendered.addcmul(own, 1 - weights.sum(2)[:, None, :, None])


def _weighted_rows(rows: Tensor, index: Tensor, weights: Tensor) -> Tensor:  # [S, C], [P, K], [P, K] -> [P, C]
    if rows.device.type != "mps":
        return F.embedding_bag(index, rows, per_sample_weights=weights, mode="sum")
    total = rows.new_zeros(len(index), rows.shape[1])  # older releases of torch lack that kernel on MPS
    for tap, weight in zip(index.T, weights.T, strict=True):
        total += rows[tap] * weight[:, None]
    return total
