"""What each preset trades between time and picture."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Preset:
    """Steps depend on the model too: see diffusion/families.py."""

    published: bool = False  # the thesis's own method, to which none of the rest applies
    ring_views: int = 8
    close_views: bool = False  # whether or not the shot comes close
    # Changes of view are measured in steps of about 25 degrees of turn: see methods/keyframes.py.
    key_spacing: float = 1.0  # a frame this far from every keyframe becomes one
    key_reach: float = 1.35  # a keyframe counts for frames up to this far from it
    most_blended: int = 6  # keyframes in one frame
    fewest_keys: int = 4  # in a shot that moves at all


PRESETS = {
    "draft": Preset(ring_views=4, key_spacing=1.8, key_reach=2.4, fewest_keys=2),
    "standard": Preset(),
    "high": Preset(close_views=True, key_spacing=0.02, key_reach=0.9, most_blended=10),
    "thesis": Preset(published=True),
}
