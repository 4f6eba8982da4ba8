"""Decides, once, all that the user left open. What they gave wins, then the leading look, then the model's family."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meshreel.config.methods import METHODS, Method
from meshreel.config.options import DEFAULT_REFERENCE_STRENGTH, Settings
from meshreel.config.presets import Preset
from meshreel.config.prompt import Prompt, Reference

# The family of every model that gives only pictures.
CLOSED = "closed"
# In place of a model's name: none at all; and before the name of its class, a user's object.
NO_MODEL, OBJECT = "none", "Python object "

type GivenReference = tuple[NDArray[np.uint8], NDArray[np.float32] | None]


@dataclass(frozen=True)
class Provenance:
    """What made a look, beside its prompt."""

    model: str
    controlnet: str | None
    family: str
    preset: str
    seed: int
    extras: Mapping[str, Any] = field(default_factory=dict)  # the model's other options, by their names in Settings


@dataclass(frozen=True)
class LookFacts:
    """What the leading look says to a render that uses it."""

    prompt: Prompt
    provenance: Provenance
    is_alone: bool  # it holds every object of the shot


@dataclass(frozen=True)
class ModelFacts:
    name: str
    extras: Mapping[str, Any]
    guidance: float
    depth_strength: float
    step_count: int  # for the preset in use
    native_size: int
    vae_factor: int


@dataclass(frozen=True, kw_only=True)
class Config:
    """The settings of both stages, with nothing left open."""

    prompt: Prompt
    rewords_looks: bool  # the prompt's text stands in for the looks' own
    parts: Mapping[str, str]  # words for a new look, by object or material
    environment: str | None  # words for the ground and the distance, in place of the prompt's
    allows_ground: bool
    seed: int
    preset: Preset
    method: Method
    step_count: int
    consistency: float
    denoise: float
    repaint: float
    front: float
    native_size: int
    vae_factor: int
    batch_size: int | None  # it changes no frame, and may follow the free memory


def resolve(
    settings: Settings,
    text: str,
    preset: Preset,
    model: ModelFacts,
    look: LookFacts | None = None,
    reference: GivenReference | None = None,
    *,
    makes_look: bool = True,
) -> Config:
    """`reference` is the user's picture and its embedding. `text` is for the look that is made, if one is."""
    usual = look.prompt if look else Prompt("", "", model.guidance, model.depth_strength)
    prompt = Prompt(
        text=text or usual.text,
        negative=_given(settings.negative, usual.negative),
        guidance=settings.guidance or _guidance(model, look),
        depth_strength=_given(settings.depth_strength, usual.depth_strength),
        reference=_reference(settings, look, reference),
    )
    return Config(
        prompt=prompt,
        rewords_looks=bool(text) and not makes_look,
        parts=dict(settings.part or ()),
        environment=settings.environment or None,
        allows_ground=settings.ground == "auto" and settings.background.strip().lower() == "generated",
        seed=_given(settings.seed, look.provenance.seed if look else 0),
        preset=preset,
        method=METHODS[settings.method],
        step_count=settings.steps or model.step_count,
        consistency=settings.consistency,
        denoise=settings.denoise,
        repaint=settings.repaint,
        front=settings.front,
        native_size=model.native_size,
        vae_factor=model.vae_factor,
        batch_size=settings.batch_size,
    )


def resolve_model(settings: Settings, look: Provenance | None) -> Settings:
    """Which model to load: the leading look's, with its LoRAs and the rest, unless the user names another."""
    if look and settings.model is None:
        remembered = {"model": look.model, "controlnet": look.controlnet, **look.extras}
        settings = replace(settings, **{k: v for k, v in remembered.items() if getattr(settings, k) is None})
    return settings


def _guidance(model: ModelFacts, look: LookFacts | None) -> float:
    """The look's, unless another model has taken its place and one of the two is unguided, as few-step models are."""
    if look is None:
        return model.guidance
    is_same = (model.name, model.extras) == (look.provenance.model, look.provenance.extras)
    return look.prompt.guidance if is_same or min(look.prompt.guidance, model.guidance) > 1 else model.guidance


def _reference(settings: Settings, look: LookFacts | None, given: GivenReference | None) -> Reference | None:
    """It steers the whole picture, so a look's own counts only where no other look shares that."""
    if given:
        return Reference(*given, _given(settings.reference_strength, DEFAULT_REFERENCE_STRENGTH))
    if look and look.is_alone and (kept := look.prompt.reference):
        return replace(kept, strength=_given(settings.reference_strength, kept.strength))
    return None


def _given(value: Any, default: Any) -> Any:
    return default if value is None else value
