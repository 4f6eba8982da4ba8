"""glTF keeps no frame range, so a shot on frames 1001 to 1024 arrives with its first key at 41.7 s."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from meshreel.config.options import DEFAULT_FPS
from meshreel.scene.arrays import Floats
from meshreel.scene.assets import Asset
from meshreel.scene.clips import Clip, choose_clips, with_light_clips
from meshreel.scene.rig import Target
from meshreel.scene.tracks import Track

# In seconds. A first key this soon after 0 is on the frame or two with which timelines begin.
NEAR_ZERO = 0.2
# In seconds. A key this long before any motion is a stray one, not the start of a held pose.
LONGEST_HOLD = 10.0
# The same, for a key of something that never moves.
LONGEST_IDLE = 2.0
RATES = (24, 25, 30, 24000 / 1001, 30000 / 1001, 48, 50, 60, 60000 / 1001)


def without_lead_in(asset: Asset, wanted: Sequence[str]) -> Asset:
    """The clips that play start together at their first key, and each of the others at its own."""
    if any(clip.length is not None for clip in asset.clips):  # the file states its ranges
        return asset
    playing = set(with_light_clips(asset.clips, choose_clips(asset.clips, wanted, asset.rig, asset.objects)))
    tracks = _timing(playing)
    start = _start(tracks)
    rate = _rate(tracks) if start else None
    clips = [
        _shifted(clip, start, rate) if clip in playing else _shifted(clip, _start(_timing([clip])))
        for clip in asset.clips
    ]
    if not start:
        return replace(asset, clips=clips)
    # One cycle among others on a timeline is meant to loop, so its last frame would show twice.
    is_cycle = all(map(_closes, tracks)) and any(clip.moves for clip in asset.clips if clip not in playing)
    fps = asset.fps or rate or float(DEFAULT_FPS)
    first_frames = {clip.name: round(start * fps) for clip in playing}
    return replace(asset, clips=clips, fps=fps, ends_on_frame=not is_cycle, first_frames=first_frames)


def _timing(clips: Collection[Clip]) -> list[Track]:
    """The tracks that set the start. Those of lights count only if nothing else moves."""
    tracks = [track for clip in clips for track in clip.tracks.values()]
    if any(clip.moves for clip in clips):
        return tracks
    return tracks + [track for clip in clips if clip.changes_lights for track in clip.lighting.values()]


def _start(tracks: Sequence[Track]) -> float:
    if not tracks:
        return 0.0
    onsets = np.array([_onset(track) for track in tracks])
    firsts = np.array([track.times[0] for track in tracks])
    moving = np.isfinite(onsets)
    motion = onsets.min() if moving.any() else firsts.max()
    held = firsts >= motion - np.where(moving, LONGEST_HOLD, LONGEST_IDLE)
    start = float(firsts[held].min(initial=motion))
    return start if start > NEAR_ZERO else 0.0


def _onset(track: Track) -> float:
    """The time of the key from which it first moves, or infinity."""
    is_cubic = track.interpolation == "CUBICSPLINE"
    keys = track.values[:, 1] if is_cubic else track.values
    changes = np.abs(keys[1:] - keys[0])
    if is_cubic:
        changes = changes + np.abs(track.values[:-1, 2]) + np.abs(track.values[1:, 0])
    moved = changes.max(1, initial=0) > 1e-6 * max(1, np.abs(keys[0]).max())
    return float(track.times[moved.argmax()]) if moved.any() else np.inf


def _closes(track: Track) -> bool:
    return np.allclose(track(track.times[0]), track(track.times[-1]), atol=1e-4)


def _shifted(clip: Clip, start: float, rate: float | None = None) -> Clip:
    """Late times are coarse in float32. With a `rate`, they are put back on their frames."""

    def shift(times: Floats) -> Floats:
        return np.round((times - start) * rate) / rate if rate and _are_frames(times, rate) else times - start

    def shifted(tracks: Mapping[Target, Track]) -> dict[Target, Track]:
        return {target: replace(track, times=shift(track.times)) for target, track in tracks.items()}

    return replace(clip, tracks=shifted(clip.tracks), lighting=shifted(clip.lighting)) if start else clip


def _rate(tracks: Sequence[Track]) -> float | None:
    """The first usual frame rate at which every key is on a frame."""
    times = np.unique(np.concatenate([track.times for track in tracks]))
    return next((rate for rate in RATES if _are_frames(times, rate)), None)


def _are_frames(times: Floats, rate: float) -> bool:
    return np.allclose(times * rate, np.round(times * rate), 2e-7, 1e-3)
