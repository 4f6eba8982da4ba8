"""The MTL files of an OBJ: colours, emission, opacity and their pictures."""

import re
from contextlib import suppress
from pathlib import Path

from meshreel.errors import MeshreelError
from meshreel.io.scenes.files import TEXT_PADDING, note_beside, read_beside
from meshreel.io.scenes.recorders.recording import Json

_STATEMENT = re.compile(r"^[ \t]*(\w+)[ \t]+(.*\S)", re.MULTILINE)
_MAP = re.compile(r"map_\w+|bump|disp|decal|refl|norm")
_OPTION = re.compile(r"-(imfchan|type)\s+(\w+)\s+|-(\w+)((?:\s+(?:on|off|[-+]?[\d.]+(?:e[-+]?\d+)?))+)\s+")
_CHANNELS = {"r": "red", "g": "green", "b": "blue", "m": "alpha", "l": "grey"}


def read_materials(path: Path, libraries: list[str]) -> dict[str, Json]:
    """As a `Surface` holds them. A missing library costs only colours, so it is no error."""
    materials: dict[str, Json] = {}
    # A line holds either one name with spaces in it, or several names.
    several = [name for line in libraries for name in line.split() if name.lower().endswith(".mtl")]
    for library in dict.fromkeys([*several, *libraries]):
        with suppress(MeshreelError, OSError):
            data = read_beside(path, library, "material library").rstrip(TEXT_PADDING)
            for name, statements in _blocks(path, data.decode("utf-8-sig", "replace")).items():
                with suppress(ValueError):
                    materials[name] = _material(statements)
    return materials


def _blocks(path: Path, text: str) -> dict[str, dict[str, str]]:
    """Each material's statements, by their keywords in lower case."""
    blocks: dict[str, dict[str, str]] = {}
    statements: dict[str, str] = {}
    for keyword, rest in _STATEMENT.findall("\n".join(text.splitlines())):
        if keyword.lower() == "newmtl":
            statements = blocks.setdefault(rest, {})
        elif _MAP.fullmatch(keyword.lower()):
            note_beside(path, _options(rest)[1])
        statements[keyword.lower()] = rest
    return blocks


def _material(statements: dict[str, str]) -> Json:
    material: Json = {}
    if "map_kd" in statements:
        material["texture"] = _texture(statements["map_kd"])
    elif "kd" in statements:
        material["colour"] = [*_colour(statements["kd"]), 1]
    if "map_ke" in statements:
        material |= {"emission": [1, 1, 1], "emission_texture": _texture(statements["map_ke"])}
    elif "ke" in statements:
        material["emission"] = _colour(statements["ke"])
    if mask := statements.get("map_d") or statements.get("map_opacity"):
        options, file = _options(mask)
        is_colour = file == material.get("texture", {}).get("file")
        channel = _CHANNELS.get(options.get("imfchan", ""), "alpha" if is_colour else "alpha or grey")
        material["opacity"] = {"texture": _texture(mask), "channel": channel}
    return material


def _colour(text: str) -> list[float]:
    """One number stands for a grey."""
    return ([float(word) for word in text.partition("#")[0].split()[:3]] * 3)[:3] or [0.0] * 3


def _texture(text: str) -> Json:
    options, file = _options(text)
    scale = [*map(float, options.get("s", "").split()), 1, 1]
    offset = [*map(float, options.get("o", "").split()), 0, 0]
    wrap = "clamp" if options.get("clamp") == "on" else "repeat"
    return {"file": file, "transform": [[scale[0], 0, offset[0]], [0, scale[1], offset[1]]], "wrap": [wrap, wrap]}


def _options(text: str) -> tuple[dict[str, str], str]:
    """Those before a picture's name, and the name."""
    options = {}
    while option := _OPTION.match(text):
        options[option[1] or option[3]] = (option[2] or option[4]).strip()
        text = text[option.end() :]
    return options, text
