"""From `--model` to a closed model. A workflow needs no torch."""

import re
from contextlib import suppress

from meshreel.config.options import DEFAULT_COMFY, DEFAULT_MODEL, Settings
from meshreel.diffusion.closed.families import FAMILIES, Family, named_family
from meshreel.diffusion.closed.names import is_workflow
from meshreel.diffusion.closed.request import BuiltIn
from meshreel.errors import MeshreelError

BUILT_IN = BuiltIn


def is_closed(settings: Settings) -> bool:
    return is_workflow(settings.model or DEFAULT_MODEL) or _family(settings) is not None


def open_closed(settings: Settings) -> BuiltIn:
    """This checks what it can. Weights are read, and a server is asked, only when the first picture is wanted."""
    name = settings.model or DEFAULT_MODEL
    if is_workflow(name):
        return _open_workflow(name, settings)
    if (family := _family(settings)) is None:
        raise MeshreelError(f"{name} is neither a workflow nor {' nor '.join(row.title for row in FAMILIES)}.")
    from meshreel.diffusion.closed.pipelines.model import PipelineModel

    return PipelineModel(family, settings)


def _open_workflow(name: str, settings: Settings) -> BuiltIn:
    from meshreel.diffusion.closed.comfy.model import WorkflowModel
    from meshreel.diffusion.closed.comfy.server import Patience, Server
    from meshreel.diffusion.closed.comfy.workflow import read_workflow

    for option in ("lora", "controlnet", "vae", "text_encoder"):
        if getattr(settings, option):
            raise MeshreelError(f"--{option.replace('_', '-')} does not reach a workflow. Load it in {name} itself.")
    return WorkflowModel(read_workflow(name.strip()), Server(settings.comfy or DEFAULT_COMFY, Patience()))


def _family(settings: Settings) -> Family | None:
    """None also for a name that leads nowhere, which the loader of U-Nets reports."""
    name = settings.model or DEFAULT_MODEL
    if name in (DEFAULT_MODEL, "pocket"):
        return None
    if family := named_family(name):
        return family
    from meshreel.diffusion.loading import hub, library
    from meshreel.diffusion.loading.single_file import weight_names

    with suppress(MeshreelError):
        name = library.find(name, "model", settings.models_dir)
        if not hub.names_file(name):
            kind = hub.transformer_class(name)
            return next((row for row in FAMILIES if row.transformer == kind), None)
    if not hub.names_file(name):
        return None
    names = " ".join(weight_names(hub.locate_file(name)))
    return next((row for row in FAMILIES if re.search(row.signature, names)), None)
