"""Which of a file's clips play. Blender exports one clip per object, so a shot is often several of them at once."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from scipy.cluster.hierarchy import DisjointSet

from meshreel.errors import MeshreelError
from meshreel.scene.actions import action_names, find_takes, own_takes
from meshreel.scene.names import find_name
from meshreel.scene.rig import TRANSFORM, Rig, Target
from meshreel.scene.scene import SceneObject
from meshreel.scene.tracks import Track

# What Blender calls an action that the artist keyed on the timeline and did not rename.
_TIMELINE_ACTION = re.compile(r"Action(\.\d+)?$")


@dataclass(frozen=True, eq=False)
class Clip:
    name: str
    tracks: Mapping[Target, Track]
    length: float | None = None  # without it, the clip ends at its last key
    # The tracks that only lights follow. They have no say in which clips play, nor in timing while anything moves.
    lighting: Mapping[Target, Track] = field(default_factory=dict)

    @property
    def duration(self) -> float:
        return self.end_of(self.tracks or self.lighting)

    def end_of(self, tracks: Mapping[Target, Track]) -> float:
        if self.length is not None:
            return self.length
        return max([0.0, *(float(track.times[-1]) for track in tracks.values())])

    @property
    def moves(self) -> bool:
        return any(track.moves for track in self.tracks.values())

    @property
    def changes_lights(self) -> bool:
        return any(track.moves for track in self.lighting.values())


def choose_clips(clips: Sequence[Clip], wanted: Sequence[str], rig: Rig, objects: Sequence[SceneObject]) -> list[Clip]:
    """The wanted clips, and the first clip of each actor or camera that they leave alone."""
    by_name = {clip.name: clip for clip in clips}
    takes = find_takes(clips, rig)
    names = [full for name in wanted for full in (name not in by_name and action_names(takes, name, rig)) or [name]]
    chosen = list(dict.fromkeys(by_name[find_name(name, list(by_name), "clip")] for name in names))
    for index, clip in enumerate(chosen):
        for other in chosen[:index]:
            if clip.tracks.keys() & other.tracks.keys():
                raise MeshreelError(f"Clips {other.name!r} and {clip.name!r} move the same parts. Name one of them.")
    actors = _actors(clips, rig)
    busy = {actor for clip in chosen for actor in actors[clip]}
    topologies = {mesh.node: o.topology for mesh, o in zip(rig.meshes, objects, strict=True)}
    named = {topologies[node] for clip in chosen for node, _ in clip.tracks if node in topologies}
    own = [take.clip for take in own_takes(takes, rig, chosen)]
    owned = {take.clip for take in takes}
    # A .blend lists its actions without their tracks until they are named.
    others = [clip for clip in clips if clip not in owned and (clip.tracks or len(clips) == 1)]
    for clip in own + sorted(others, key=lambda clip: not clip.moves):  # a rest pose often comes first in a file
        # A row of copies of one mesh, each with a named clip of its own, is a menu: naming one passes over the rest.
        on_menu = all(topologies.get(node) in named for node, _ in clip.tracks)
        if not actors[clip] & busy and not (on_menu and not _TIMELINE_ACTION.search(clip.name)):
            chosen.append(clip)
            busy |= actors[clip]
    return chosen


def with_light_clips(clips: Sequence[Clip], playing: Sequence[Clip]) -> list[Clip]:
    """Adds the clips of lights alone, where nothing that plays already has their properties."""
    chosen = list(playing)
    busy = {target for clip in playing for target in clip.lighting}
    for clip in clips:
        if not clip.tracks and clip.changes_lights and busy.isdisjoint(clip.lighting):
            chosen.append(clip)
            busy.update(clip.lighting)
    return chosen


def _actors(clips: Sequence[Clip], rig: Rig) -> dict[Clip, set[Hashable]]:
    """What each clip moves. A skeleton with its meshes is one actor, as are parts that any clip moves together."""
    groups = DisjointSet(range(len(rig.nodes)))
    carriers: set[int] = set()
    for mesh in rig.meshes:
        for node in [mesh.node, *(mesh.skin.joints.tolist() if mesh.skin else [])]:
            groups.merge(mesh.node, node)
            while node >= 0 and node not in carriers:
                carriers.add(node)
                node = rig.nodes[node].parent
    for clip in clips:
        moved = [node for node, _ in clip.tracks if node in carriers]
        for node in moved:
            groups.merge(moved[0], node)

    def actor(clip: Clip, node: int, name: str) -> Hashable:
        # Blender keeps shape keys and lenses in actions of their own, beside the action of their object.
        apart = name not in (*TRANSFORM, "matrix") and (node not in carriers or _TIMELINE_ACTION.search(clip.name))
        return (node, name) if apart else groups[node]

    return {clip: {actor(clip, *target) for target in clip.tracks} for clip in clips}
