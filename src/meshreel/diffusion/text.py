"""Prompts of any length, as embeddings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Text:
    """Prompts, along any leading axes."""

    states: Tensor  # [..., T, C]

    def __getitem__(self, rows: Any) -> "Text":
        return Text(self.states[rows])

    @staticmethod
    def joined(parts: Sequence["Text"], axis: int) -> "Text":
        return Text(torch.cat([part.states for part in parts], axis))


@dataclass(frozen=True, eq=False)
class TextEncoder:
    tokenizer: Any
    encoder: Any

    @property
    def width(self) -> int:
        return int(self.encoder.config.hidden_size)

    @property
    def window(self) -> int:
        return int(min(self.tokenizer.model_max_length, self.encoder.config.max_position_embeddings))

    @torch.no_grad()
    def __call__(self, prompts: Sequence[str], device: torch.device, dtype: torch.dtype) -> Text:  # [N]
        """A prompt that outgrows the window goes on in further windows, so that every word counts."""
        tokenizer, room = self.tokenizer, self.window - 2
        tokens = tokenizer(list(prompts), add_special_tokens=False, verbose=False)["input_ids"]
        starts = range(0, max(1, *map(len, tokens)), room)
        windows = [
            [tokenizer.bos_token_id, *ids[s : s + room], tokenizer.eos_token_id] for ids in tokens for s in starts
        ]
        padded = [ids + [tokenizer.pad_token_id] * (self.window - len(ids)) for ids in windows]
        mask = None
        if getattr(self.encoder.config, "use_attention_mask", False):
            mask = torch.tensor(
                [[i < len(ids) for i in range(self.window)] for ids in windows], device=self.encoder.device
            )
        states: Tensor = self.encoder(torch.tensor(padded, device=self.encoder.device), attention_mask=mask)[0]
        return Text(states.reshape(len(prompts), -1, self.width).to(device, dtype))
