"""The kinds of value that options take, as typed or as Python objects."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from meshreel.config import limits
from meshreel.errors import MeshreelError

PASSES = ("clay", "depth", "normal", "uv", "mask")
# What `--passes` may name, beside "all".
RENDER_PASSES = ("depth", "normal", "uv", "mask", "motion", "shadow", "cryptomatte")

NAMED_SIZES = {
    "480p": (854, 480),
    "720p": (1280, 720),
    "1080p": (1920, 1080),
    "1440p": (2560, 1440),
    "2160p": (3840, 2160),
    "4k": (3840, 2160),
}


@dataclass(frozen=True)
class Kind:
    """Takes a value as typed or as a Python object. `convert` raises ValueError or TypeError for any other."""

    expected: str
    convert: Callable[[Any], Any]
    show: Callable[[Any], str] = str
    repeats: bool = False
    choices: tuple[str, ...] = ()  # all that it takes, if they are few


def _within(value: Any, low: float, high: float) -> Any:
    if not low <= value <= high:
        raise ValueError
    return value


def number(low: float, high: float) -> Kind:
    return Kind(f"a number from {low:g} to {high:g}", lambda value: _within(float(value), low, high))


def whole(low: int, high: int) -> Kind:
    return Kind(f"a whole number from {low} to {high}", lambda value: _within(int(str(value)), low, high))


def choice(*names: str) -> Kind:
    return Kind(" or ".join(names), lambda value: names[names.index(str(value).strip().lower())], choices=names)


def or_word(kind: Kind, word: str) -> Kind:
    return Kind(f"{kind.expected}, or {word}", lambda v: word if str(v).strip().lower() == word else kind.convert(v))


def parse_passes(value: str | Iterable[str]) -> tuple[str, ...]:
    typed = value if isinstance(value, str) else " ".join(value)
    names = typed.replace(",", " ").lower().split()
    return tuple(dict.fromkeys(map(choice("all", "clay", *RENDER_PASSES).convert, names)))


def _prompt(value: str) -> str:
    _within(len(str.encode(value).decode()), 0, limits.PROMPT_CHARACTERS)
    return value


def _size(value: str | Iterable[int]) -> tuple[int, int]:
    if isinstance(value, str) and value.strip().lower() in NAMED_SIZES:
        return NAMED_SIZES[value.strip().lower()]
    sides = re.split(r"[xX\u00d7]", value) if isinstance(value, str) else value
    width, height = (_within(int(str(side)), 8, limits.SIDE) for side in sides)
    _within(width * height, 0, limits.PIXELS)
    return width, height


def parse_frames(value: str | int | range | tuple[int, int]) -> range:
    if not isinstance(value, range):
        ends = [
            int(str(end))
            for end in (value if isinstance(value, tuple) else re.split(r"[-\u2013]", str(value), maxsplit=1))
        ]
        value = range(ends[0], ends[-1] + 1)
    if not value or value.start < 0 or value.step < 0:
        raise ValueError
    return value


def parse_parts(value: str | Mapping[str, str] | Iterable[Any]) -> tuple[tuple[str, str], ...]:
    items = value.items() if isinstance(value, Mapping) else [value] if isinstance(value, str) else value
    pairs = [item.split("=", 1) if isinstance(item, str) else item for item in items]
    _within(len(pairs), 0, limits.PARTS)
    if not all(_prompt(words).strip() for _, words in pairs):
        raise ValueError
    return tuple((str.strip(name), words.strip()) for name, words in pairs)


def parse_loras(value: Any) -> tuple[tuple[str, float], ...]:
    items = value.items() if isinstance(value, Mapping) else [value] if isinstance(value, str | os.PathLike) else value
    pairs = []
    for item in items:
        if isinstance(item, str | os.PathLike):
            # Also as A1111 writes it in a prompt: <lora:name:0.8>.
            typed = re.fullmatch(r"(?:<lora:)?(.+?)(?::\s*(-?[\d.,]+))?>?", os.fspath(item).strip(), re.DOTALL)
            if typed is None:
                raise ValueError
            item = typed[1], (typed[2] or "1").replace(",", ".")
        name, weight = item
        pairs += [(os.fspath(name), _within(float(weight), -10, 10))] * (name != "none")
    return tuple(pairs)


@dataclass(frozen=True)
class Sun:
    """Where it stands, in degrees, measured as an automatic camera is."""

    angle: float
    height: float
    colour: tuple[int, ...] = (255, 255, 255)  # sRGB

    def __str__(self) -> str:
        return f"{self.angle:g},{self.height:g},#{bytes(self.colour).hex()}"


def parse_colour(text: str) -> tuple[int, ...]:  # RGB
    from PIL import ImageColor

    word = text.strip().lower()
    # A shell takes an unquoted # for a comment, so the digits alone will do.
    return ImageColor.getrgb(f"#{word}" if re.fullmatch(r"[0-9a-f]{6}", word) else word)[:3]


def parse_light(value: str | Sun | Iterable[Any]) -> str | Sun:
    if isinstance(value, Sun):
        return value
    if isinstance(value, str) and value.strip().lower() in ("auto", "none"):
        return value.strip().lower()
    parts: list[Any] = value.replace("\u2212", "-").split(",", 2) if isinstance(value, str) else list(value)
    angle, height, *rest = parts
    colour = [parse_colour(str(text)) for text in rest]
    return Sun(_within(float(angle), -360, 360), _within(float(height), -90, 90), *colour)


def _rate(value: str | float | Fraction) -> Fraction:
    rate = Fraction(value) if "/" in str(value) else Fraction(_within(float(value), 0, 1000)).limit_denominator(1001)
    # 23.976, 29.97 and 59.94 are how people write the broadcast rates.
    broadcast = [Fraction(1000 * nominal, 1001) for nominal in (24, 30, 48, 60, 120)]
    return Fraction(_within(next((b for b in broadcast if math.isclose(b, rate, rel_tol=2e-4)), rate), 0.01, 1000))


RATE = Kind("a rate from 0.01 to 1000, such as 25 or 24000/1001", _rate)
COUNT = whole(1, limits.KEYS)
CANDIDATES, PORT = whole(1, limits.CANDIDATES), whole(1, 65535)
UP, PASS = choice("y", "z"), choice(*PASSES)
SWITCH = Kind("true or false", lambda value: bool(("false", "true").index(str(value).lower())))
NAME = Kind("a name or a path", os.fspath)
PROMPT = Kind(f"text of at most {limits.PROMPT_CHARACTERS} characters", _prompt)
SIZE = Kind(
    f"WIDTHxHEIGHT, each from 8 to {limits.SIDE}, and {limits.PIXELS:,} pixels at most; or a name such as 1080p",
    _size,
    "{0[0]}x{0[1]}".format,
)


def checked(name: str, kind: Kind, value: object) -> Any:
    try:
        if isinstance(value, bool) and kind is not SWITCH:
            raise TypeError
        return kind.convert(value)
    except (ValueError, TypeError, ArithmeticError) as error:
        raise MeshreelError(f"{name} must be {kind.expected}, not {value!r:.80}.") from error
