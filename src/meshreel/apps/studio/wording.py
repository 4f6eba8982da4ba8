"""Puts the library's messages, which speak of the command line, into the page's words."""

import os
import re
from pathlib import Path

from meshreel.apps.studio.fields import EXPORT_FIELDS, FIELDS, LISTED, label_of
from meshreel.io.scenes.load import EXAMPLE

_FLAG = re.compile(r"(?<![\w-])--([a-z][a-z-]*)")
_COMMAND = re.compile(r"(?:(?<=[.\n])|^)\s*[^.`\n]*`meshreel [^`]*`[^.\n]*\.")
_LOOK_FILE = re.compile(r"^[0-9a-f]{12}\.look")
_EXTEND = re.compile(r"`meshreel look --extend`( with this --size)?")
_PLACES = {*FIELDS, *EXPORT_FIELDS, *LISTED, "look", "keys"}


def in_page_words(message: object, folder: Path) -> str:
    """Files go by their own names, options by their labels, and advice to run a command is left out."""
    inside = re.escape(f"{folder}{os.sep}") + r"(?:(?:scenes|keys|cache[/\\]drops)[/\\]\w+[/\\]|looks[/\\])?"
    text = re.sub(inside, "", str(message))
    text = _EXTEND.sub("Extend, beside the look,", _LOOK_FILE.sub("The look", text))
    text = _COMMAND.sub("", text).strip() or text
    return _FLAG.sub(_labelled, text).replace(EXAMPLE, "")


def _labelled(flag: re.Match[str]) -> str:
    name = flag[1].replace("-", "_")
    return label_of(name) if name in _PLACES else flag[0]


def cause_of(message: object, otherwise: str) -> str:
    """The first field that it names."""
    names = (flag.replace("-", "_") for flag in _FLAG.findall(str(message)))
    return next((name for name in names if name in _PLACES), otherwise)


def scene_label(scene: str) -> str:
    return scene.removeprefix(EXAMPLE).rpartition("/")[2]


def scene_stem(scene: str) -> str:
    return Path(scene_label(scene)).stem.replace("#", "").strip("_-. ") or "scene"


def file_stem(*texts: str) -> str:
    """For a download, on any system."""
    return "-".join(re.findall(r"[^\W_]+", " ".join(texts)))[:80].strip("-") or "meshreel"
