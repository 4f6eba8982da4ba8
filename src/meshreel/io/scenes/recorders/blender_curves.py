"""A Blender data-block's F-curves. From 4.4, an action has a slot of curves for each of its users."""

from collections.abc import Iterator
from typing import Any


def action_curves(action: Any, slot: Any) -> list[Any]:
    if not hasattr(action, "slots"):
        return list(action.fcurves)
    strips = (strip for layer in action.layers for strip in layer.strips)
    return [curve for strip in strips for bag in strip.channelbags if bag.slot == slot for curve in bag.fcurves]


def held_actions(block: Any) -> Iterator[tuple[Any, Any]]:
    """Its active action and those in its NLA tracks, muted or not, each with its slot."""
    if animation := getattr(block, "animation_data", None):
        for user in (animation, *(strip for track in animation.nla_tracks for strip in track.strips)):
            if user.action:
                yield user.action, getattr(user, "action_slot", None)


def drivers(block: Any) -> list[Any]:
    return list(getattr(getattr(block, "animation_data", None), "drivers", ()))


def driver_targets(block: Any) -> list[Any]:
    return [target for curve in drivers(block) for variable in curve.driver.variables for target in variable.targets]


def all_curves(block: Any) -> list[Any]:
    return drivers(block) + [curve for held in held_actions(block) for curve in action_curves(*held)]


def resolves(block: Any, path: str) -> bool:
    try:
        block.path_resolve(path)
    except ValueError:
        return False
    return True
