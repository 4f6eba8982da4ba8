"""Pictures of stage 2 from a closed model."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from meshreel.animation.crops import Key
from meshreel.animation.pipeline import Pixels
from meshreel.animation.stage_two import Frames, Stage
from meshreel.config.prompt import Prompt
from meshreel.config.resolve import Config
from meshreel.geometry.gbuffer import GBuffer
from meshreel.geometry.tensors import alpha_of, from_bytes, to_bytes
from meshreel.texturing.alignment import colour_matched
from meshreel.texturing.illustrator import Illustrator
from meshreel.texturing.requests import Draft, redraw

# No features hold a closed model to the look, so full --consistency takes this share off its strength instead.
HELD = 0.6


def in_one_text(prompt: Prompt) -> Prompt:
    """A request has no regions. A redraw is light, and each part keeps its colour, so the words may mix."""
    return replace(prompt, text=", ".join(filter(None, dict.fromkeys(prompt.texts))), regional_texts=())


def redraw_key(
    model: Illustrator, config: Config, prompt: Prompt, key: Key, gbuffer: GBuffer, render: Pixels, plate: Pixels | None
) -> Pixels:
    """A light redraw of the look's `render`. A crop of the `plate` is redrawn further, towards that render."""
    wanted = from_bytes(render, "cpu")
    draft = Draft.of(gbuffer, wanted if plate is None else from_bytes(plate[..., :3], "cpu"), False)
    picture = redraw(
        model,
        config,
        in_one_text(prompt),
        draft,
        name=f"keyframe {key.number}",
        strength=config.denoise * (1 - HELD * config.consistency if plate is None else 1),
        references=[] if plate is None else [render],
    )
    if plate is None:
        return to_bytes(colour_matched(picture, wanted, torch.ones_like(draft.depth)))
    return to_bytes(colour_matched(picture, wanted, alpha_of(gbuffer).floor(), locally=False))


def closed_per_frame(stage: Stage, numbers: Sequence[int]) -> Frames:
    """Each frame from its clay and depth alone."""
    assert isinstance(stage.model, Illustrator)
    config = stage.config
    prompt = in_one_text(replace(config.prompt, regional_texts=tuple(config.parts.values())))
    for number in numbers:
        gbuffer = stage.rasterise(number)
        draft = Draft.in_clay(gbuffer)
        picture = redraw(stage.model, config, prompt, draft, name=f"frame {number}", strength=1)
        yield stage.whole_frame(number, gbuffer, picture)
