"""From a run's inputs to its model, and from both to its configuration."""

import logging
import re
from dataclasses import replace
from pathlib import Path

from meshreel.config.options import DEFAULT_IP_ADAPTER, DEFAULT_MODEL, FILE_OPTIONS, Settings
from meshreel.config.presets import Preset
from meshreel.config.resolve import Config, LookFacts, resolve, resolve_model
from meshreel.diffusion.families import model_facts
from meshreel.diffusion.loading import load
from meshreel.diffusion.model import Model
from meshreel.errors import MeshreelError
from meshreel.io.inputs import Inputs
from meshreel.io.records import shot_record

log = logging.getLogger(__name__)


def open_model(inputs: Inputs) -> Model:
    """A look of another family is refused before any weights are read."""
    looks = inputs.generated_looks
    has_reference = inputs.reference is not None or any(look.full_prompt.reference for look in looks)
    settings = resolve_model(inputs.settings, looks[0].provenance if looks else None, has_reference=has_reference)
    name = settings.model or DEFAULT_MODEL
    if family := looks and load.read_family(name, settings.models_dir):
        for look in looks:
            look.check_family(name, family)
    return load.open_model(settings)


def check_loras(model: Model, settings: Settings) -> None:
    """For a model that is already loaded, which names its files by their whole paths."""
    merged = Settings(lora=model.extras.get("lora")).lora or ()
    known = {(spelling, weight) for name, weight in merged for spelling in (Path(name).name, Path(name).stem)}
    if not all((Path(name).name, weight) in known for name, weight in settings.lora or () if weight):
        raise MeshreelError(
            "The model is already loaded, without the LoRAs that are asked for.\n"
            "Give them where it is loaded: to `load_model` as lora=, or to `meshreel studio` as --lora."
        )


def configure(inputs: Inputs, model: Model, preset: Preset) -> Config:
    for look in inputs.looks:
        look.check_family(model.name, model.family)
    leading = None
    if inputs.generated_looks:
        look = inputs.generated_looks[0]
        leading = LookFacts(look.full_prompt, look.provenance, len(inputs.looks) == 1 and not inputs.needs_look)
    reference = None
    if inputs.reference is not None:
        if model.ip_adapter is None:
            raise MeshreelError(f'A reference needs a model that was loaded with ip_adapter="{DEFAULT_IP_ADAPTER}".')
        reference = inputs.reference, model.ip_adapter.embed(inputs.reference)
    facts = model_facts(model, preset)
    config = resolve(inputs.settings, inputs.prompt, preset, facts, leading, reference, makes_look=inputs.needs_look)
    _warn_of_unknown_words(model, " ".join([config.prompt.text, *config.parts.values()]))
    return config


def describe_render(inputs: Inputs, model: Model, config: Config) -> dict[str, object]:
    """Files go by their names alone: a video is passed on, and must not tell of its maker's folders."""
    prompt = config.prompt
    resolved = {"negative": prompt.negative, "guidance": prompt.guidance, "depth_strength": prompt.depth_strength}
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
