"""The options that the page offers, from the one definition of them.

None of them names a file, a server or a workflow. Whatever comes from the page or from a record passes through here.
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from meshreel.config.kinds import SWITCH, UP, Kind, checked, parse_colour
from meshreel.config.options import DELIVERY, FILE_OPTIONS, FRAMES, LOOK, OUTPUT, SHOT, Settings, options_in
from meshreel.errors import MeshreelError
from meshreel.io.images import GENERATED, TRANSPARENT

# These say how a scene is read, and which model draws. Each is one of a list that the studio makes.
SOURCE = ("clip", "up")
LISTED = (*SOURCE, "model")
_UNITS = {"DEGREES": "\u00b0", "SECONDS": "s", "RATE": "fps", "WxH": "px", "FRAMES": "frames"}
# Where the command line's placeholder does not tell.
_OWN_UNITS = {"distance": "\u00d7", "light": "\u00b0", "focus": "m"}
_LABELS = {
    "fps": "Frame rate",
    "preset": "Quality",
    "part": "Objects",
    "up": "Up axis",
    "front": "Facing",
    "f_stop": "F-stop",
}
# They tune files that the page cannot name.
_FOR_FILES = ("reference_strength", "repaint")


@dataclass(frozen=True)
class Field:
    name: str
    kind: Kind
    help: str
    default: str = ""
    unit: str = ""

    @property
    def label(self) -> str:
        return label_of(self.name)

    def value(self, text: str) -> Any:
        """As a keyword of `render` takes it."""
        given = [line for line in text.splitlines() if line.strip()] if self.kind.repeats else text.strip()
        checked(self.label, self.kind, given)
        return given

    def describe(self) -> dict[str, object]:
        choices = ("false", "true") if self.kind is SWITCH else self.kind.choices
        return {"label": self.label, "help": self.help, "default": self.default, "unit": self.unit, "choices": choices}


def label_of(name: str) -> str:
    return _LABELS.get(name, name.replace("_", " ").capitalize())


def _plain_background(text: str) -> str:
    if text.lower() not in (GENERATED, TRANSPARENT):
        parse_colour(text)
    return text


def _offered() -> dict[str, Field]:
    backgrounds = f"{GENERATED}, {TRANSPARENT}, or a colour such as white or #00b140"
    narrowed = {"camera": Kind("a name", str), "background": Kind(backgrounds, _plain_background)}
    offered = {"up": Field("up", UP, "z stands up a scene that lies on its back")}
    for option in fields(Settings):
        name, about = option.name, option.metadata
        names_something = name in (*FILE_OPTIONS, *_FOR_FILES) or about["kind"].convert is os.fspath
        if name in narrowed or (about["group"] in (SHOT, OUTPUT, LOOK, FRAMES, DELIVERY) and not names_something):
            kind = narrowed.get(name, about["kind"])
            default = "" if option.default is None else kind.show(option.default)
            text = backgrounds if name == "background" else about["help"].replace("from --first-frame", "from 0")
            offered[name] = Field(name, kind, text, default, _OWN_UNITS.get(name) or _UNITS.get(about["metavar"], ""))
    return offered


_OFFERED = _offered()
# These bear only on the files of an export. A shot counts its frames from 0, and its takes are plain videos.
EXPORT_FIELDS = {name: _OFFERED[name] for name in ("passes", "first_frame", "bit_depth")}
FIELDS = {name: field for name, field in _OFFERED.items() if name not in EXPORT_FIELDS}
# All that clay depends on.
CLAY = (*SOURCE, *(name for name in options_in(SHOT, OUTPUT) if name in FIELDS and name != "frames"))


def known(options: Mapping[str, str]) -> dict[str, str]:
    return {name: text for name, text in options.items() if name in FIELDS or name in LISTED}


def keywords(options: Mapping[str, str]) -> dict[str, Any]:
    """For `render` and `Settings`."""
    return {name: FIELDS[name].value(text) for name, text in known(options).items() if name not in LISTED}


def export_keywords(options: Mapping[str, str]) -> dict[str, Any]:
    return {name: field.value(options[name]) for name, field in EXPORT_FIELDS.items() if options.get(name, "").strip()}


def mistakes(options: Mapping[str, str]) -> dict[str, str]:
    """Of each field by itself."""
    found = {}
    for name in options.keys() & FIELDS.keys():
        try:
            FIELDS[name].value(options[name])
        except MeshreelError as error:
            found[name] = str(error)
    return found
