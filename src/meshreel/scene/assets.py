"""What every reader returns: all that a file holds, before any clip is chosen."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress

import numpy as np

from meshreel.errors import MeshreelError
from meshreel.scene.arrays import Bools
from meshreel.scene.clips import Clip, choose_clips, with_light_clips
from meshreel.scene.lamps import Lamp, RiggedLights
from meshreel.scene.remeshing import Remeshing
from meshreel.scene.rig import Lens, Rig, RiggedMesh, Target
from meshreel.scene.scene import Scene, SceneObject
from meshreel.scene.tracks import Track

# Follows a mesh whose polygons change through all its frames, which is slow. Gives its reference, and its frames.
Remesher = Callable[[], tuple[SceneObject, Remeshing]]
# Each is followed and drawn by itself.
MOST_REMESHED = 256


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
    first_frames: Mapping[str, int] = field(default_factory=dict)  # the file's numbers for its clips' starts
    remeshers: Mapping[str, Remesher] = field(default_factory=dict)  # by the names of objects
    bake: Callable[[], Sequence[SceneObject]] | None = None  # see `Scene.bake`

    def play(self, name: str, wanted: Sequence[str] = (), kept: Bools | None = None) -> Scene:
        """Objects that are not `kept` still have their say in the timing, so that layers of one shot line up."""
        playing = choose_clips(self.clips, wanted, self.rig, self.objects)
        kept = np.ones(len(self.objects), bool) if kept is None else kept
        self._check(list(compress(self.objects, kept)))
        pairs = list(map(self._followed, compress(self.objects, kept), compress(self.rig.meshes, kept)))
        tracks = {target: track for clip in playing for target, track in clip.tracks.items()}
        rig = replace(self.rig, meshes=[mesh for _, mesh in pairs], tracks=tracks)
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
            objects=tuple(o for o, _ in pairs),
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
            first_frame=min((self.first_frames.get(clip.name, 0) for clip in playing or self.clips[:1]), default=0),
            bake=self.bake,
            remeshed=rig.remeshed if remeshings else None,
            reference_times=tuple(float(each.times[each.reference_index]) for each in remeshings),
        )

    def _check(self, objects: Sequence[SceneObject]) -> None:
        for o in objects:
            if o.name in self.refusals:
                raise MeshreelError(self.refusals[o.name])
        if (count := sum(o.name in self.remeshers for o in objects)) > MOST_REMESHED:
            raise MeshreelError(
                f"The polygons of {count:,} objects change, over the limit of {MOST_REMESHED}. Join or hide some."
            )

    def _followed(self, o: SceneObject, mesh: RiggedMesh) -> tuple[SceneObject, RiggedMesh]:
        if o.name not in self.remeshers:
            return o, mesh
        shape, remeshing = self.remeshers[o.name]()
        own = replace(
            shape, name=o.name, groups=o.groups, is_holdout=o.is_holdout, is_shadow_catcher=o.is_shadow_catcher
        )
        positions = remeshing.positions(remeshing.times[remeshing.reference_index])
        return own, RiggedMesh(mesh.node, positions, remeshing=remeshing)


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
