"""What every reader returns: all that a file holds, before any clip is chosen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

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

    def play(self, name: str, wanted: Sequence[str] = ()) -> Scene:
        playing = choose_clips(self.clips, wanted, self.rig, self.objects)
        rig = replace(self.rig, tracks={target: track for clip in playing for target, track in clip.tracks.items()})
        listed = [clip for clip in self.clips if clip.duration or not self.timeline]
        return Scene(
            name=name,
            objects=tuple(self.objects),
            motion=rig.pose,
            duration=max((clip.duration for clip in playing), default=0.0),
            cameras={label: partial(rig.camera, lens) for label, lens in self.lenses.items()},
            clips={clip.name: clip.duration for clip in listed},
            playing=tuple(clip.name for clip in playing if clip in listed),
            fps=self.fps,
            ends_on_frame=self.timeline,
            rig=rig,
        )
