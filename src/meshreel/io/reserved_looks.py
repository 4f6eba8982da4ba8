"""`--look NAME=FILE`: a look for one object or group, whatever else it holds."""

import os
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path

from meshreel.errors import errors_of
from meshreel.scene.matching import Reserved
from meshreel.scene.names import find_name
from meshreel.scene.scene import Scene, SceneObject
from meshreel.texturing.look import Look

_Given = Look | str | os.PathLike[str]


def split_name(typed: _Given) -> tuple[str | None, _Given]:
    """The name, if there is one, and the look. A file with = in its path is that file."""
    if not isinstance(typed, str) or Path(typed).is_absolute() or Path(typed).exists():
        return None, typed
    name, sign, path = typed.partition("=")
    return (name, path) if name and sign and not name.startswith("~/") else (None, typed)


def reserve(looks: Sequence[Look], names: Sequence[str | None], scene: Scene) -> tuple[Look, ...]:
    """A look with a name serves only what that names, and the others only the rest. A later name overrides."""
    if not any(names):
        return tuple(looks)
    owners: dict[str, int] = {}
    for number, name in enumerate(names):
        if name:
            with errors_of(scene.name):
                owners |= dict.fromkeys(_named(scene.objects, name), number)
    reserved = []
    for number, (look, name) in enumerate(zip(looks, names, strict=True)):
        takers = frozenset(o.name for o in scene.objects if owners.get(o.name) == (number if name else None))
        reserved.append(_only_for(look, takers))
    return tuple(reserved)


def takers_of(look: Look) -> list[str] | None:
    """The objects that it is reserved for, which its file does not say."""
    first = look.objects[0]
    return sorted(first.takers) if isinstance(first, Reserved) else None


def _named(objects: Sequence[SceneObject], typed: str) -> list[str]:
    names = dict.fromkeys(name for o in objects for name in (o.name, *o.groups))
    name = find_name(typed, list(names), "object or group")
    return [o.name for o in objects if name in (o.name, *o.groups)]


def _only_for(look: Look, takers: frozenset[str]) -> Look:
    names = [field.name for field in fields(SceneObject)]
    objects = tuple(Reserved(**{name: getattr(o, name) for name in names}, takers=takers) for o in look.objects)
    sources = tuple(replace(source, pose=replace(source.pose, objects=objects)) for source in look.sources)
    return replace(look, sources=sources)
