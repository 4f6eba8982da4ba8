"""Works out whose action is whose, where Blender's FBX exporter has written every action for every object.

The takes are called `Object|Action`, and nothing marks the pairs that the artist made. The evidence is that the file
stores each object as it stood in one frame of its own action, and that Blender names an action after its object.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.optimize import linear_sum_assignment

from meshreel.errors import MeshreelError
from meshreel.scene.arrays import Floats
from meshreel.scene.names import listing
from meshreel.scene.rig import TRANSFORM, Rig

if TYPE_CHECKING:
    from meshreel.scene.clips import Clip

# The weights of the evidence. The stored pose outweighs any name.
STORED_POSE = 10.0
DEFAULT_NAME = 3.0
NLA_STRIP = 2.5
LIKE_NAME = 1.0
SHARING = -0.5  # two objects may play one action, but seldom do
EXCLUSIVE = 0.25  # divided among the objects that an action fits
REQUESTED = 0.01  # by the user, which settles a tie
TIE = 1e-3
# How far the exporter's simplification lets a curve stray, as a share of its values.
SIMPLIFIED = 4e-3


@dataclass(frozen=True, eq=False)
class Take:
    clip: Clip
    node: int  # the object
    action: str
    is_strip: bool = False


def find_takes(clips: Sequence[Clip], rig: Rig) -> list[Take]:
    """The clips that are named for the object that they move, and the NLA strips of those objects."""
    pairs = [take for clip in clips if (take := _as_pair(clip, rig))]
    paired = {take.clip for take in pairs}
    objects = {take.node for take in pairs}
    strips = []
    for clip in clips if pairs else ():
        above = (node for moved in _moved(clip) for node in rig.lineage(moved))
        if clip not in paired and (owner := next((node for node in above if node in objects), None)) is not None:
            strips.append(Take(clip, owner, clip.name, is_strip=True))
    return strips + pairs


def own_takes(takes: Sequence[Take], rig: Rig, requested: Sequence[Clip] = ()) -> list[Take]:
    """At most one for each object. Refuses if objects that no `requested` clip moves could as well swap theirs."""
    if not takes:
        return []
    rows = {node: row for row, node in enumerate(dict.fromkeys(take.node for take in takes))}
    columns = {action: column for column, action in enumerate(dict.fromkeys(take.action for take in takes))}
    # Where an action is also a strip, the strip stands for it.
    table = {(rows[take.node], columns[take.action]): take for take in reversed(takes)}
    fits = Counter(take.action for take in table.values())
    scores = np.full((len(rows), len(columns)), -np.inf)
    for (row, column), take in table.items():
        scores[row, column] = _evidence(take, rig) + EXCLUSIVE / fits[take.action] - TIE * column / scores.size / 2
        if take.clip in requested:
            scores[row, column] += REQUESTED
    best, total = _assign(scores)
    settled = {take.node for take in takes if take.clip in requested}
    for row, column in best.items():
        others = scores.copy()
        others[row, column] = -np.inf
        rival, rival_total = _assign(others)
        swapped = [(table[r, best[r]], table[r, rival[r]]) for r in best if r in rival and rival[r] != best[r]]
        for take, other in swapped if rival_total > total - TIE and len(swapped) > 1 else ():
            if take.node not in settled and not _alike(take, other):
                raise _ambiguous(take, repr(other.clip.name), rig)
    own = [table[cell] for cell in best.items()]
    for take in own:
        if take.node not in settled and _may_not_share(take, own, rig):
            raise _ambiguous(take, "nothing", rig)
    spare = [take for take in takes if columns[take.action] not in best.values()]
    return [_unless_a_pose(take, spare) for take in own]


def action_names(takes: Sequence[Take], name: str, rig: Rig) -> list[str]:
    """The full names of the takes that an action's own name stands for."""
    fitting = [take for take in takes if take.action.casefold() == name.strip().casefold()]
    if len(fitting) > 1:
        owned = [take for take in own_takes(takes, rig) if take in fitting]
        owned = owned or [take for take in fitting if _name_evidence(take, rig)]
        if not owned:
            choices = listing([take.clip.name for take in fitting])
            raise MeshreelError(f"The action {name!r} fits several objects. Choose from {choices}.")
        fitting = owned
    return [take.clip.name for take in fitting]


def _as_pair(clip: Clip, rig: Rig) -> Take | None:
    moved = _moved(clip) if "|" in clip.name else []
    for node in rig.lineage(moved[0]) if moved else ():
        prefix = f"{rig.nodes[node].name}|"
        if clip.name.startswith(prefix) and all(node in rig.lineage(other) for other in moved):
            return Take(clip, node, clip.name.removeprefix(prefix))
    return None


def _moved(clip: Clip) -> list[int]:
    return sorted({node for node, path in clip.tracks if path in TRANSFORM})


def _assign(scores: Floats) -> tuple[dict[int, int], float]:  # [objects, actions]
    """Each object's action, and the evidence for all. One that has none to itself may share one, or stand still."""
    could_share = (scores.max(1) >= STORED_POSE) & ~((scores > LIKE_NAME + 1) & (scores < STORED_POSE)).any(1)
    otherwise = np.full((len(scores), len(scores)), -np.inf)
    np.fill_diagonal(otherwise, np.where(could_share, scores.max(1) + SHARING, 0))
    choices = np.hstack([scores, otherwise])
    rows, columns = linear_sum_assignment(choices, maximize=True)
    chosen = {}
    for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
        if column < scores.shape[1]:
            chosen[row] = column
        elif could_share[row]:
            chosen[row] = int(scores[row].argmax())
    return chosen, float(choices[rows, columns].sum())


def _evidence(take: Take, rig: Rig) -> float:
    pose = STORED_POSE if len(_stored_times(take.clip, rig)) else 0.0
    return pose + (NLA_STRIP if take.is_strip else _name_evidence(take, rig))


def _name_evidence(take: Take, rig: Rig) -> float:
    """Keying `Cube` makes `CubeAction`, a copy `Cube.001` gets `CubeAction.001`, and an import `Cube|Take 001`."""
    name = rig.nodes[take.node].name
    stem = _stem(name)
    as_copy = f"{stem}Action{name.removeprefix(stem)}"
    if re.fullmatch(rf"{re.escape(name)}(Action(\.\d+)?|\|.*)", take.action) or take.action == as_copy:
        return DEFAULT_NAME
    as_word = rf"(?<![a-z])(?i:{re.escape(stem)})(?![a-z])"
    return LIKE_NAME if re.search(as_word, take.action) else 0.0


def _stored_times(clip: Clip, rig: Rig) -> Floats:
    """The times at which the clip has the pose that the file stores."""
    tracks = {target: track for target, track in clip.tracks.items() if target[1] in TRANSFORM}
    times = np.unique(np.concatenate([track.times for track in tracks.values()]))
    for (node, path), track in tracks.items():
        stored = np.asarray(getattr(rig.nodes[node], path))
        keys = track.keys * np.copysign(1, track.keys @ stored)[:, None] if track.is_rotation else track.keys
        values = np.stack([np.interp(times, track.times, component) for component in keys.T], axis=1)
        times = times[np.abs(values - stored).max(1) <= SIMPLIFIED * np.abs(stored).max() + 1e-4 * np.ptp(keys) + 1e-4]
        if not len(times):
            break
    return times


def _alike(first: Take, second: Take) -> bool:
    """Copying an object copies its action, and then it does not matter which is whose."""
    ours, theirs = first.clip.tracks, second.clip.tracks
    return ours.keys() == theirs.keys() and all(
        np.array_equal(track.times, theirs[target].times) and np.allclose(track.keys, theirs[target].keys)
        for target, track in ours.items()
    )


def _unless_a_pose(take: Take, spare: Sequence[Take]) -> Take:
    """A rig that was saved in a still pose plays its first action that moves its bones."""
    if take.clip.moves:
        return take
    for other in spare:
        moving = (target[0] for target, track in other.clip.tracks.items() if track.moves)
        if other.node == take.node and any(node != take.node for node in moving):
            return other
    return take


def _may_not_share(take: Take, own: Sequence[Take], rig: Rig) -> bool:
    """An object with no action also gets every take, and if it was never moved it fits the start of many."""
    stems = {_stem(rig.nodes[other.node].name) for other in own if other.action == take.action}
    if len(stems) == 1 or _name_evidence(take, rig) or len(_moved(take.clip)) > 1:
        return False
    return take.clip.moves and float(_stored_times(take.clip, rig).min(initial=np.inf)) <= 0


def _ambiguous(take: Take, other: str, rig: Rig) -> MeshreelError:
    return MeshreelError(
        f"Blender wrote every action for every object, and {rig.nodes[take.node].name!r} may play "
        f"{take.clip.name!r} or {other}.\n"
        "Name each object's with --clip, or export it again with NLA Strips and All Actions off."
    )


def _stem(name: str) -> str:
    return re.sub(r"\.\d+$", "", name)
