"""What every reader returns: all that a file holds, before any clip is chosen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress

import numpy as np

from meshreel.errors import MeshreelError
from meshreel.scene.arrays import Bools
from meshreel.scene.clips import Clip, choose_clips, with_light_clips
from meshreel.scene.lamps import Lamp, RiggedLights
from meshreel.scene.rig import Lens, Rig, Target
from meshreel.scene.scene import Scene, SceneObject
from meshreel.scene.tracks import Track


@dataclass(frozen=True, eq=False)
class Asset:
    objects: Sequence[SceneObject]
    rig: Rig  # at rest, with one mesh for each object
    lenses: Mapping[str, Lens] = field(default_factory=dict)
    clips: Sequence[Clip] = ()
    fps: float | None = None
    timeline: bool = False  # its one clip always plays, and ends on a frame that counts
    ends_on_frame: bool = False  # so do its clips, though it is no timeline
    active_camera_first: bool = False  # most formats do not say which camera is the shot's
    # Why an object cannot be drawn, by its name. The file is refused unless that object is left out.
    refusals: Mapping[str, str] = field(default_factory=dict)
    lamps: Mapping[str, Lamp] = field(default_factory=dict)
    first_frame: int = 0

    def play(self, name: str, wanted: Sequence[str] = (), kept: Bools | None = None) -> Scene:
        """Objects that are not `kept` still have their say in the timing, so that layers of one shot line up."""
        playing = choose_clips(self.clips, wanted, self.rig, self.objects)
        kept = np.ones(len(self.objects), bool) if kept is None else kept
        objects = tuple(compress(self.objects, kept))
        for o in objects:
            if o.name in self.refusals:
                raise MeshreelError(self.refusals[o.name])
        tracks = {target: track for clip in playing for target, track in clip.tracks.items()}
        rig = replace(self.rig, meshes=list(compress(self.rig.meshes, kept)), tracks=tracks)
        ends = [clip.duration for clip in playing]
        playing = with_light_clips(self.clips, playing)
        if not any(clip.moves for clip in playing):
            ends += [clip.end_of(clip.lighting) for clip in playing if clip.changes_lights]
        lighting = {target: track for clip in reversed(playing) for target, track in clip.lighting.items()}
        lamps = list(self.lamps.values())
        listed = {clip.name: clip.duration for clip in self.clips if clip.duration or not self.timeline}
        remeshings = [mesh.remeshing for mesh in rig.meshes if mesh.remeshing]
        return Scene(
            name=name,
            objects=objects,
            motion=rig.pose,
            duration=max(ends, default=0.0),
            cameras={label: partial(rig.camera, lens) for label, lens in self.lenses.items()},
            default_camera=None if self.active_camera_first else _moving_camera(rig, self.lenses),
            clips=listed,
            playing=tuple(clip.name for clip in playing if clip.name in listed),
            fps=self.fps,
            ends_on_frame=self.timeline or self.ends_on_frame,
            rig=rig,
            lights=RiggedLights(replace(self.rig, tracks=tracks | lighting), lamps) if lamps else None,
            light_kinds={name: lamp.label for name, lamp in self.lamps.items()},
            first_frame=self.first_frame,
            remeshed=rig.remeshed if remeshings else None,
            reference_times=tuple(float(each.times[each.reference_index]) for each in remeshings),
        )


def _moving_camera(rig: Rig, lenses: Mapping[str, Lens]) -> str | None:
    """Among several, the first that someone animated, itself or by what carries it."""
    if len(lenses) < 2:
        return None
    tracks: dict[int, dict[Target, Track]] = {}
    for target, track in rig.tracks.items():
        tracks.setdefault(target[0], {})[target] = track
    for label, lens in lenses.items():
        node = lens.node
        while node >= 0:
            if Clip(label, tracks.pop(node, {})).moves:
                return label
            node = rig.nodes[node].parent
    return None
