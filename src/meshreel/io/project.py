"""A TOML file of options, which stands in for a long command."""

import difflib
import tomllib
from dataclasses import fields
from pathlib import Path
from typing import Any

from meshreel.config.options import Settings
from meshreel.diffusion.closed.names import is_workflow
from meshreel.errors import MeshreelError, errors_of
from meshreel.io.reserved_looks import split_name
from meshreel.io.scenes.files import check_file
from meshreel.io.scenes.load import EXAMPLE

VERSION = 1
_OWN_KEYS = ("version", "scene", "prompt", "clip", "hide", "show", "up", "look", "output")
_PATHS = ("scene", "look", "output", "sources", "keys", "plate", "audio", "reference", "models_dir")
# These are paths only if there is such a file, and otherwise names.
_PERHAPS_PATHS = ("clip", "model", "controlnet", "vae", "text_encoder", "lora", "ip_adapter", "texture", "background")
_REPEATED = ("clip", "hide", "show", "look", "lora")


def read_project(name: str) -> dict[str, Any]:
    """Options by their Python names. Paths in the file are relative to its folder."""
    path, known = Path(name).expanduser(), [*_OWN_KEYS, *(option.name for option in fields(Settings))]
    try:
        with errors_of(name):
            check_file(path)
            typed = tomllib.loads(path.read_text("utf-8-sig"))
            options = {key.lower().replace("-", "_"): value for key, value in typed.items()}
            if len(options) < len(typed):
                raise MeshreelError("It gives one option twice, in two spellings. Remove one.")
            if options.pop("version", VERSION) != VERSION:
                raise MeshreelError("It is from a newer meshreel. Upgrade meshreel.")
            for key in options.keys() - set(known):
                nearest = difflib.get_close_matches(key, known, 1, 0)[0].replace("_", "-")
                raise MeshreelError(f"There is no option {key!r}. The nearest is {nearest!r}.")
            if "scene" not in options:
                raise MeshreelError('It names no scene. Add a line such as: scene = "fox.glb"')
            options = {key: _resolved(key, value, path.parent) for key, value in options.items()}
            if "comfy" in options or is_workflow(options.get("model", "")):
                raise MeshreelError(
                    "A project file cannot choose a ComfyUI workflow or server, since a workflow runs code there.\n"
                    "Give --model and --comfy on the command line."
                )
            Settings(**{key: value for key, value in options.items() if key not in _OWN_KEYS})
    except UnicodeDecodeError as error:
        raise MeshreelError(f"{name}: It is not UTF-8, as TOML must be. Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise MeshreelError(
            f"{name}: It is not valid TOML: {error}.\nPut text in straight quotes, and a path with \\ in single ones."
        ) from error
    return options


def _resolved(key: str, value: Any, folder: Path) -> Any:
    if key in _REPEATED:
        return [_path(key, item, folder) for item in (value if isinstance(value, list) else [value])]
    if key in (*_OWN_KEYS, *_PATHS, *_PERHAPS_PATHS):
        return _path(key, value, folder)
    return value


def _path(key: str, value: Any, folder: Path) -> str:
    if not isinstance(value, str):
        raise MeshreelError(f"{key} must be text in quotes, not {value!r:.80}.")
    if key not in (*_PATHS, *_PERHAPS_PATHS) or value.startswith(EXAMPLE):
        return value
    if any(ord(letter) < 32 for letter in value):  # "scenes\new" holds a line break
        raise MeshreelError(f"In {key}, a \\ was read as an escape: {value!r}. Put the path in single quotes.")
    if key == "look" and not (folder / value).exists() and (pair := split_name(value))[0]:
        return f"{pair[0]}={_path(key, pair[1], folder)}"
    plain = value.replace("\\", "/")
    path = folder / Path(plain).expanduser()
    exists = (
        path.exists()
        or (key == "background" and "#" in path.name and bool(path.suffix))
        or (key == "lora" and Path(str(path).rpartition(":")[0]).is_file())
    )
    return str(path) + "/" * plain.endswith("/") if key in _PATHS or exists else value
