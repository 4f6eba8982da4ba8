"""Attention on MPS, which has no fused kernel for most head widths and so builds the whole matrix of scores.

Past 2^31 scores its results are wrong, and in half precision the scores overflow.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

# In one call: 256 MB of float32, and as much again for their softmax.
MOST_SCORES = 2**26


def safe_attention(device: torch.device) -> AbstractContextManager[object]:
    """Within this, every attention call is safe on `device`, whichever library makes it."""
    return _Slicing() if device.type == "mps" else nullcontext()


class _Slicing(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        return (sliced_attention if func is F.scaled_dot_product_attention else func)(*args, **kwargs or {})


def sliced_attention(
    query: Tensor,  # [..., L, D]
    key: Tensor,  # [..., S, D]
    value: Tensor,  # [..., S, D]
    attn_mask: Tensor | None = None,
    *,
    is_causal: bool = False,
    **options: Any,
) -> Tensor:  # [..., L, D]
    """`F.scaled_dot_product_attention` in float32, a slice of pictures, heads or queries at a time."""
    shape = (*query.shape[:-1], key.shape[-2])
    if is_causal:
        attn_mask = query.new_ones(shape[-2:], dtype=torch.bool).tril()
    scores = query.shape[:-1].numel() * key.shape[-2]
    axis = next((axis for axis, length in enumerate(shape[:-1]) if length > 1), None)
    if scores <= MOST_SCORES or axis is None:
        if attn_mask is not None and attn_mask.is_floating_point():
            attn_mask = attn_mask.float()
        output = F.scaled_dot_product_attention(query.float(), key.float(), value.float(), attn_mask, **options)
        return output.to(query.dtype)
    length = max(1, MOST_SCORES * shape[axis] // scores)
    outputs = []
    for start in range(0, shape[axis], length):
        rows = (*[slice(None)] * axis, slice(start, start + length))
        context = ... if axis == query.ndim - 2 else rows  # each query sees all the keys
        mask = None if attn_mask is None else attn_mask.expand(shape)[rows]
        outputs.append(sliced_attention(query[rows], key[context], value[context], mask, **options))
    return torch.cat(outputs, axis)
