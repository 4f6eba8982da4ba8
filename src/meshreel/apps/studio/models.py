"""The models that the page may choose: the one that the studio was started with, the pocket one, and none.

No record and no look can have another loaded, so none can have a workflow run or choose a server.
"""

import json
from collections.abc import Callable, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

import meshreel
from meshreel.config.options import DEFAULT_MODEL, Settings
from meshreel.config.resolve import NO_MODEL
from meshreel.errors import MeshreelError

POCKET = "pocket"


class Models:
    def __init__(self, options: Mapping[str, Any]) -> None:
        self.default = whole_path(Settings(**options).model or DEFAULT_MODEL)
        self.names = list(dict.fromkeys([self.default, POCKET, NO_MODEL]))
        self._options = {name: value for name, value in options.items() if name != "model"}
        self._loaded: dict[str, Any] = {}

    def chosen(self, options: Mapping[str, str]) -> str:
        name = options.get("model", self.default)
        if name not in self.names:
            raise MeshreelError(f"This studio was not started with {name}. Pick another model.")
        return name

    def options(self, name: str) -> dict[str, Any]:
        """The studio's model options are for its own model."""
        return {option: value for option, value in self._options.items() if name == self.default or option == "device"}

    def load(self, name: str, announce: Callable[[str], None]) -> Any:
        """It stays loaded until another is asked for."""
        if name == NO_MODEL:
            return name
        if name not in self._loaded:
            self._loaded.clear()
            announce("Loading the model")
            self._loaded[name] = meshreel.load_model(name, **self.options(name))
        return self._loaded[name]


def whole_path(name: str) -> str:
    """If it is that of a file, as looks record it."""
    path = Path(name).expanduser()
    return str(path.absolute()) if name not in (POCKET, NO_MODEL) and path.exists() else name


def pocket_words() -> dict[str, list[str]]:
    return json.loads((files("meshreel") / POCKET / "meshreel.json").read_bytes())["words"]
