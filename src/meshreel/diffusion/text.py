"""Prompts of any length, with their weights, as embeddings."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from meshreel.config.prompt_syntax import BREAK
from meshreel.diffusion.emphasis import weighted

# Tokens and their weights: as many as fit in the encoder's window, between its start and end tokens.
Chunk = list[tuple[int, float]]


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
        rows = torch.arange(len(prompts))
        chunks = [[_chunks(tokenizer, own, self.window - 2) for own in [*prompts, ""]] for tokenizer in self.tokenizers]
        windows = max(len(own) for each in chunks for own in each)
        states, pooled = zip(
            *(self._encode(*parts, windows) for parts in zip(self.tokenizers, self.encoders, chunks, strict=True)),
            strict=True,
        )
        text = Text(torch.cat(states, dim=2), pooled[-1])[rows].map(lambda part: part.to(device, dtype))
        if len(self.encoders) == 1:
            return text
        # SDXL was trained with zeros for no prompt.
        said = torch.tensor([bool(prompt.strip()) for prompt in prompts], device=device)
        return text.map(lambda part: part * said.view(-1, *[1] * (part.ndim - 1)))

    def _encode(
        self, tokenizer: Any, encoder: Any, prompts: list[list[Chunk]], windows: int
    ) -> tuple[Tensor, Tensor | None]:
        """The last prompt is the empty one, from which a weight scales a token's distance."""
        filled = [chunk for own in prompts for chunk in own + [[]] * (windows - len(own))]
        lines = [[(tokenizer.bos_token_id, 1.0), *chunk, (tokenizer.eos_token_id, 1.0)] for chunk in filled]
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
        states = states[-1].float().lerp(states.float(), weights).reshape(len(prompts), -1, states.shape[2])
        return states, output.text_embeds[::windows] if hasattr(output, "text_embeds") else None


def _chunks(tokenizer: Any, prompt: str, room: int) -> list[Chunk]:
    """A new chunk starts when one is full, and after each BREAK. A weight carries on across both."""
    chunks: list[Chunk] = [[]]
    for run, weight in weighted(prompt):
        for index, text in enumerate(BREAK.split(run)):
            if index:
                chunks.append([])
            for token in tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]:
                if len(chunks[-1]) == room:
                    chunks.append([])
                chunks[-1].append((token, weight))
    # An empty chunk says nothing, and would cost every prompt another window.
    return [chunk for chunk in chunks if chunk] or [[]]
