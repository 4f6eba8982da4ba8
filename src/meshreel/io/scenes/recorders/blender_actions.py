"""A .blend's actions as clips. One that is named takes the place of its actor's animation on the timeline."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import bpy

from .blender_curves import action_curves, held_actions, resolves
from .blender_simulations import go_to_start
from .recording import RefusalError

TIMELINE = "Timeline"
# The values at rest of what actions key on bones and shape keys.
_REST = {
    "location": (0, 0, 0),
    "rotation_quaternion": (1, 0, 0, 0),
    "rotation_euler": (0, 0, 0),
    "rotation_axis_angle": (0, 0, 1, 0),
    "scale": (1, 1, 1),
    "value": 0,
}


class _Role(NamedTuple):
    """A data-block, and the slot of an action that animates it."""

    block: Any
    slot: Any
    paths: frozenset[str]


class Actions:
    """Those that can animate the scene's objects, their shape keys or their cameras."""

    def __init__(self, scene: Any) -> None:
        self._scene = scene
        graph = bpy.context.evaluated_depsgraph_get()
        items = [block.original for block in graph.ids if isinstance(block, bpy.types.Object)]
        items.sort(key=lambda item: item.name)
        shapes = [getattr(item.data, "shape_keys", None) for item in items]
        lenses = [item.data for item in items if item.type == "CAMERA"]
        self._blocks = list(dict.fromkeys(filter(None, [*items, *shapes, *lenses])))
        self._holders: dict[tuple[Any, Any], list[Any]] = defaultdict(list)
        for block in self._blocks:
            for held in dict.fromkeys(held_actions(block)):
                self._holders[held].append(block)
        self._roles = {action: roles for action in bpy.data.actions if (roles := self._cast(action))}
        self._by_name: dict[str, Any] = {}
        for action in self._roles:
            self._by_name[action.name_full if action.name in self._by_name else action.name] = action
        self._by_name.pop(TIMELINE, None)

    def lengths(self) -> dict[str, float]:
        """Of every clip that can be named, in frames."""
        spans = {name: action.frame_range[1] - action.frame_range[0] for name, action in self._by_name.items()}
        return {TIMELINE: self._scene.frame_end - self._scene.frame_start} | spans

    def offers_a_choice(self) -> bool:
        """Whether an actor has an action besides the one that it plays. One stashed on another object is not its."""
        held = {action for action, _ in self._holders}
        for action, roles in self._roles.items():
            for block, slot, _ in roles:
                is_its_own = action not in held or block in self._holders.get((action, slot), ())
                if is_its_own and getattr(block.animation_data, "action", None) != action:
                    return True
        return False

    def play(self, names: Sequence[str]) -> set[Any]:
        """All start on the scene's first frame, and the scene ends with the longest. Returns what they animate."""
        scene, lengths = self._scene, self.lengths()
        chosen = {name: self._by_name[name] for name in names if name != TIMELINE}
        moved: dict[tuple[Any, str], str] = {}
        for name, action in chosen.items():
            for target in ((role.block, path) for role in self._roles[action] for path in role.paths):
                if (other := moved.setdefault(target, name)) != name:
                    raise RefusalError(f"Clips {other!r} and {name!r} move the same parts. Name one of them.")
        blocks = {block for block, _ in moved}
        if blocks:
            go_to_start()  # where an object stays, if the action does not place it
        for block in blocks:
            self._rest(block)
        for name, action in chosen.items():
            for role in self._roles[action]:
                strip = role.block.animation_data.nla_tracks.new().strips.new(name, scene.frame_start, action)
                if role.slot:
                    strip.action_slot = role.slot
        scene.frame_end = scene.frame_start + math.ceil(max(lengths[name] for name in names) - 1e-3)
        return blocks

    def _cast(self, action: Any) -> list[_Role]:
        roles = []
        for slot in getattr(action, "slots", [None]):
            if not (paths := frozenset(curve.data_path for curve in action_curves(action, slot))):
                continue
            holders = [block for block in self._holders.get((action, slot), ()) if _share(block, paths)]
            roles += [_Role(block, slot, paths) for block in holders or self._likeliest(action, slot, paths)]
        return roles

    def _likeliest(self, action: Any, slot: Any, paths: frozenset[str]) -> list[Any]:
        """For an action that nothing holds. Blender names a slot, and a new action, after what was keyed."""

        def is_named(block: Any) -> bool:
            return block.name == getattr(slot, "name_display", None) or action.name.startswith(f"{block.name}Action")

        fitting = [block for block in self._blocks if _share(block, paths) > 0.5]
        if any('["' in path for path in paths):  # it names bones or shape keys
            return sorted(fitting, key=lambda block: (not is_named(block), -_share(block, paths)))[:1]
        actors = [block for block in fitting if block.animation_data and getattr(block, "type", "") != "CAMERA"]
        return list(filter(is_named, fitting))[:1] or (actors if len(actors) == 1 else [])

    def _rest(self, block: Any) -> None:
        """Stops its animation. Bones and shape keys would otherwise keep what another action last gave them."""
        animation = block.animation_data or block.animation_data_create()
        animation.use_tweak_mode = False
        animation.action = None
        animation.use_nla = True
        for track in animation.nla_tracks:
            track.is_solo = False
            track.mute = True
        roles = (role for roles in self._roles.values() for role in roles if role.block == block)
        for path in {path for role in roles for path in role.paths if path.startswith(("pose.bones", "key_blocks"))}:
            owner, _, name = path.rpartition(".")
            if name in _REST and resolves(block, path):
                setattr(block.path_resolve(owner), name, _REST[name])


def _share(block: Any, paths: frozenset[str]) -> float:
    """Of the paths that lead somewhere in the block."""
    if any(path.startswith("pose.") for path in paths) and not getattr(block, "pose", None):
        return 0
    return sum(resolves(block, path) for path in paths) / len(paths)
