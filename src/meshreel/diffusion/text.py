"""Prompts of any length, with their weights, as embeddings."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from meshreel.diffusion.emphasis import weighted


@dataclass(frozen=True, eq=False)
class Text:
    """Prompts, along any leading axes."""

    states: Tensor  # [..., T, C]
    pooled: Tensor | None = None  # [..., C], for SDXL
    image: Tensor | None = None  # a reference picture's embedding, for IP-Adapter

    def map(self, change: Callable[[Tensor], Tensor]) -> Text:
        return Text(
            change(self.states), *(None if part is None else change(part) for part in (self.pooled, self.image))
        )

    def __getitem__(self, rows: Any) -> Text:
        return self.map(lambda part: part[rows])

    @staticmethod
    def joined(parts: Sequence[Text], axis: int) -> Text:
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        states, pooled, image = (None if column[0] is None else torch.cat(column, axis) for column in columns)
        assert states is not None
        return Text(states, pooled, image)


@dataclass(frozen=True, eq=False)
class TextEncoder:
    """One CLIP encoder, or SDXL's two."""

    tokenizers: Sequence[Any]
    encoders: Sequence[Any]
    clip_skip: int = 1  # which layer from the end is read, as in A1111 and ComfyUI

    @property
    def window(self) -> int:
        return int(min(self.tokenizers[0].model_max_length, self.encoders[0].config.max_position_embeddings))

    @torch.no_grad()
    def __call__(self, prompts: Sequence[str], device: torch.device, dtype: torch.dtype) -> Text:  # [N]
        """A prompt that outgrows the window goes on in further windows, so that every word counts."""
        rows, runs = torch.arange(len(prompts)), [weighted(prompt) for prompt in [*prompts, ""]]
        tokens = [[_tokens(tokenizer, own) for own in runs] for tokenizer in self.tokenizers]
        windows = max(1, *(-(-len(own) // (self.window - 2)) for each in tokens for own in each))
        states, pooled = zip(
            *(self._encode(*parts, windows) for parts in zip(self.tokenizers, self.encoders, tokens, strict=True)),
            strict=True,
        )
        text = Text(torch.cat(states, dim=2), pooled[-1])[rows].map(lambda part: part.to(device, dtype))
        if len(self.encoders) == 1:
            return text
        # SDXL was trained with zeros for no prompt.
        said = torch.tensor([bool(prompt.strip()) for prompt in prompts], device=device)
        return text.map(lambda part: part * said.view(-1, *[1] * (part.ndim - 1)))

    def _encode(
        self, tokenizer: Any, encoder: Any, tokens: list[list[tuple[int, float]]], windows: int
    ) -> tuple[Tensor, Tensor | None]:
        """The last prompt is the empty one, from which a weight scales a token's distance."""
        room, ends = self.window - 2, [(tokenizer.bos_token_id, 1.0), (tokenizer.eos_token_id, 1.0)]
        lines = [
            [ends[0], *own[start : start + room], ends[1]] for own in tokens for start in range(0, windows * room, room)
        ]
        padded = torch.tensor([line + [(tokenizer.pad_token_id, 1.0)] * (self.window - len(line)) for line in lines])
        ids, weights = padded[..., 0].long().to(encoder.device), padded[..., 1:].to(encoder.device)
        mask = None
        if getattr(encoder.config, "use_attention_mask", False):
            mask = torch.tensor([[i < len(line) for i in range(self.window)] for line in lines], device=encoder.device)
        output = encoder(ids, attention_mask=mask, output_hidden_states=True)
        if len(self.encoders) == 2:
            states = output.hidden_states[-max(2, self.clip_skip)]
        elif self.clip_skip > 1:
            states = getattr(encoder, "text_model", encoder).final_layer_norm(output.hidden_states[-self.clip_skip])
        else:
            states = output.last_hidden_state
        states = states[-1].float().lerp(states.float(), weights).reshape(len(tokens), -1, states.shape[2])
        return states, output.text_embeds[::windows] if hasattr(output, "text_embeds") else None


def _tokens(tokenizer: Any, runs: list[tuple[str, float]]) -> list[tuple[int, float]]:
    return [
        (token, weight)
        for text, weight in runs
        for token in tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
    ]
