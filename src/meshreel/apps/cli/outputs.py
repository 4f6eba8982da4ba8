"""Where results go. Without -o, they take the first name under which nothing would be replaced."""

import itertools
import os
from argparse import Namespace
from collections.abc import Callable, Iterable
from pathlib import Path

from meshreel.io.journal import is_claimed
from meshreel.io.scenes.load import EXAMPLE
from meshreel.io.scenes.sequence import PLACEHOLDER

# From an output to the other files that a command writes with it.
Companions = Callable[[str], Iterable[str | Path]]


def output_name(arguments: Namespace, ending: str, companions: Companions = lambda _: ()) -> str:
    """`ending` follows the name of the project or the scene: fox.mp4, then fox-2.mp4."""
    if arguments.output:
        return str(arguments.output)
    label, dot, suffix = ending.partition(".")
    stem = scene_stem(arguments) + label
    names = (f"{stem}{'' if number == 1 else f'-{number}'}{dot}{suffix}" for number in itertools.count(1))
    return next(name for name in names if all(_is_free(Path(path)) for path in (name, *companions(name))))


def scene_stem(arguments: Namespace) -> str:
    if "scene" not in arguments:
        return "meshreel"
    source = Path(getattr(arguments, "project", arguments.scene).removeprefix(EXAMPLE)).absolute()
    return source.stem if source.exists() else PLACEHOLDER.sub("", source.stem).strip("_.- ") or "scene"


def _is_free(path: Path) -> bool:
    return not os.path.lexists(path) and not is_claimed(path)
