"""The command that makes a take again, from any folder."""

import os
import shlex
import subprocess
from typing import Any

from meshreel.apps.studio.edits import setup_of
from meshreel.apps.studio.models import whole_path
from meshreel.apps.studio.order import order_of
from meshreel.apps.studio.project import Project
from meshreel.apps.studio.records import TakeRecord
from meshreel.config.options import FILE_OPTIONS, PRIVATE_OPTIONS, Settings


def command_of(project: Project, take: TakeRecord, output: str) -> str:
    setup = setup_of(project, take)
    order = order_of(project, setup)
    options: dict[str, Any] = {"look": [project.looks.file(name) for name in order.looks]}
    if clip := setup.options.get("clip"):
        options["clip"] = project.scenes.clip_source(setup.scene, clip)
    options |= setup.only(("up",)).options | order.options
    if order.needs_model:
        options |= _model_options(project, take, project.models.chosen(setup.options))
    flags = [flag for name, value in options.items() for flag in _flags(name, value)]
    prompt = [f" {order.prompt}" if order.prompt.startswith("-") else order.prompt] if order.prompt else []
    words = ["meshreel", "render", project.scenes.source(setup.scene), *prompt, *flags, "-o", output]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def _model_options(project: Project, take: TakeRecord, name: str) -> dict[str, Any]:
    """A model that this studio does not offer is left to the look, and no record can put one in the command."""
    made_by = take.options.get("model") or next((project.looks[look].made_by for look in take.looks), name)
    if made_by not in project.models.names and take.looks:
        return {}
    options: dict[str, Any] = {"model": name} | project.models.options(name)
    options = {option: value for option, value in options.items() if option not in PRIVATE_OPTIONS}
    if "lora" in options:
        options["lora"] = [f"{whole_path(lora)}:{weight}" for lora, weight in Settings(lora=options["lora"]).lora or ()]
    return {option: whole_path(value) if option in FILE_OPTIONS else value for option, value in options.items()}


def _flags(name: str, value: object) -> list[str]:
    flag = f"--{name.replace('_', '-')}"
    if str(value).lower() in ("true", "false") and isinstance(getattr(Settings(**{name: value}), name), bool):  # type: ignore[arg-type]
        return [flag] if str(value).lower() == "true" else []
    return [f"{flag}={each}" for each in (value if isinstance(value, list) else [value])]
