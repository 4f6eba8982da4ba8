"""From a run's inputs to its model, and from both to its configuration."""

import logging
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from meshreel.config.options import DEFAULT_IP_ADAPTER, DEFAULT_MODEL, FILE_OPTIONS, Settings
from meshreel.config.presets import Preset, for_closed_model
from meshreel.config.resolve import CLOSED, NO_MODEL, OBJECT, Config, LookFacts, resolve, resolve_model
from meshreel.diffusion.closed.load import is_closed
from meshreel.diffusion.families import model_facts
from meshreel.diffusion.loading import load
from meshreel.diffusion.model import Model
from meshreel.errors import MeshreelError
from meshreel.io.inputs import Inputs
from meshreel.io.records import shot_record
from meshreel.runtime.closed_models import (
    closed_facts,
    closed_method,
    illustrator_of,
    may_open,
    open_closed,
    without_model,
)
from meshreel.texturing.illustrator import Illustrator

log = logging.getLogger(__name__)


def open_model(inputs: Inputs) -> Model | Illustrator:
    settings, looks = inputs.settings, inputs.generated_looks
    leading = looks[0].provenance if looks else None
    if settings.model == NO_MODEL or (settings.model is None and leading and not may_open(leading.model)):
        return without_model(inputs)
    settings = resolve_model(settings, leading)
    if is_closed(settings):
        return open_closed(settings)
    families = {look.provenance.family for look in looks if look.full_prompt.reference}
    own = load.read_family(settings.model or DEFAULT_MODEL, settings.models_dir) if families else None
    if inputs.reference is not None or own in families or (families - {CLOSED} and own is None):
        settings = replace(settings, ip_adapter=settings.ip_adapter or DEFAULT_IP_ADAPTER)
    return load.open_model(settings)


def given_model(model: object, settings: Settings) -> Model | Illustrator:
    """From what was passed as `model=`."""
    given = model if isinstance(model, Model | Illustrator) else illustrator_of(model)
    if given.name.startswith(OBJECT) and (settings.workers or settings.ray):
        raise MeshreelError("Workers load the model by its name, and a Python object has none. Leave out workers.")
    _check_loras(given, settings)
    return given


def with_options(model: Model | Illustrator, settings: Settings) -> Model | Illustrator:
    """A closed model takes these with each request."""
    if isinstance(model, Model):
        return model
    return replace(model, steps=settings.steps, depth_strength=settings.depth_strength)


def _check_loras(model: Model | Illustrator, settings: Settings) -> None:
    """For a model that is already loaded, which names its files by their whole paths."""
    merged = Settings(lora=model.extras.get("lora")).lora or ()
    known = {(spelling, weight) for name, weight in merged for spelling in (Path(name).name, Path(name).stem)}
    if not all((Path(name).name, weight) in known for name, weight in settings.lora or () if weight):
        raise MeshreelError(
            "The model is already loaded, without the LoRAs that are asked for.\n"
            "Give them where it is loaded: to `load_model` as lora=, or to `meshreel studio` as --lora."
        )


def configure(inputs: Inputs, model: Model | Illustrator, preset: Preset) -> Config:
    facts = model_facts(model, preset) if isinstance(model, Model) else closed_facts(model, inputs, preset)
    leading = None
    if inputs.generated_looks:
        look = inputs.generated_looks[0]
        prompt = look.full_prompt
        if look.provenance.family != model.family:  # its scales and its embedding mean nothing to this one
            kept = None if isinstance(model, Model) else prompt.reference
            prompt = replace(prompt, guidance=facts.guidance, depth_strength=facts.depth_strength, reference=kept)
        leading = LookFacts(prompt, look.provenance, len(inputs.looks) == 1 and not inputs.needs_look)
    reference = None if inputs.reference is None else (inputs.reference, _embedding(model, inputs.reference))
    config = resolve(inputs.settings, inputs.prompt, preset, facts, leading, reference, makes_look=inputs.needs_look)
    if isinstance(model, Model):
        _warn_of_unknown_words(model, " ".join([config.prompt.text, *config.parts.values()]))
        return config
    return replace(config, method=closed_method(model, config.method), preset=for_closed_model(preset))


def _embedding(model: Model | Illustrator, picture: NDArray[np.uint8]) -> NDArray[np.float32] | None:
    if isinstance(model, Illustrator):
        return None
    if model.ip_adapter is None:
        raise MeshreelError(f'A reference needs a model that was loaded with ip_adapter="{DEFAULT_IP_ADAPTER}".')
    return model.ip_adapter.embed(picture)


def describe_render(inputs: Inputs, model: Model | Illustrator, config: Config) -> dict[str, object]:
    """Files go by their names alone: a video is passed on, and must not tell of its maker's folders."""
    prompt = config.prompt
    resolved: dict[str, object] = {
        "negative": prompt.negative,
        "guidance": prompt.guidance,
        "depth_strength": prompt.depth_strength,
    }
    if isinstance(model, Illustrator):
        resolved = {"negative": prompt.negative}
    typed = replace(inputs.settings, model=model.name, **model.extras).as_text()
    typed |= {name: str(value) for name, value in (resolved | {"seed": config.seed}).items()}
    for name in typed.keys() & FILE_OPTIONS:
        if name in ("plate", "background") or Path(typed[name]).expanduser().exists():
            typed[name] = Path(typed[name]).name
    if "lora" in typed:
        typed["lora"] = "\n".join(Path(line).name for line in typed["lora"].splitlines())
    looks = [{"prompt": look.prompt, "seed": look.provenance.seed} for look in inputs.looks]
    return shot_record(inputs.shot, typed) | {"prompt": prompt.text, "seed": config.seed, "looks": looks}


def _warn_of_unknown_words(model: Model, text: str) -> None:
    known = {word for words in model.words.values() for word in words}
    if known and not known & set(re.findall(r"[^\W\d_]+", text.lower())):
        kinds = "".join(f"\n  {kind}: {', '.join(words)}" for kind, words in model.words.items())
        log.warning("The %s model knows none of the prompt's words. It knows:%s", Path(model.name).name, kinds)
