"""What each preset trades between time and picture."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Preset:
    steps: int  # in a whole schedule
    published: bool = False  # the thesis's own method, to which none of the rest applies
    # Guidance shapes a picture while it is noisy. Below this share of the timesteps it only doubles the work.
    guided_above: float = 0.0
    ring_views: int = 8
    close_views: bool = False  # whether or not the shot comes close
    # Changes of view are measured in steps of about 25 degrees of turn: see methods/keyframes.py.
    key_spacing: float = 1.0  # a frame this far from every keyframe becomes one
    key_reach: float = 1.35  # a keyframe counts for frames up to this far from it
    most_blended: int = 6  # keyframes in one frame
    fewest_keys: int = 4  # in a shot that moves at all


PRESETS = {
    "draft": Preset(4, guided_above=0.5, ring_views=4, key_spacing=1.8, key_reach=2.4, fewest_keys=2),
    "standard": Preset(7, guided_above=0.12),
    "high": Preset(12, close_views=True, key_spacing=0.02, key_reach=0.9, most_blended=10),
    "thesis": Preset(15, published=True),
}
