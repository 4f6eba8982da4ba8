"""What every reader returns: all that a file holds, before any clip is chosen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress

import numpy as np

from meshreel.errors import MeshreelError
from meshreel.scene.arrays import Bools
from meshreel.scene.clips import Clip, choose_clips
from meshreel.scene.rig import Lens, Rig
from meshreel.scene.scene import Scene, SceneObject


@dataclass(frozen=True, eq=False)
class Asset:
    objects: Sequence[SceneObject]
    rig: Rig  # at rest, with one mesh for each object
    lenses: Mapping[str, Lens] = field(default_factory=dict)
    clips: Sequence[Clip] = ()
    fps: float | None = None
    timeline: bool = False  # its one clip always plays, and ends on a frame that counts
    # Why an object cannot be drawn, by its name. The file is refused unless that object is left out.
    refusals: Mapping[str, str] = field(default_factory=dict)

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
        listed = [clip for clip in self.clips if clip.duration or not self.timeline]
        return Scene(
            name=name,
            objects=objects,
            motion=rig.pose,
            duration=max((clip.duration for clip in playing), default=0.0),
            cameras={label: partial(rig.camera, lens) for label, lens in self.lenses.items()},
            clips={clip.name: clip.duration for clip in listed},
            playing=tuple(clip.name for clip in playing if clip in listed),
            fps=self.fps,
            ends_on_frame=self.timeline,
            rig=rig,
        )
