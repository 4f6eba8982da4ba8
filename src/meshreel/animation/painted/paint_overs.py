"""What an artist changed in a frame that they painted over."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

# A picture was compressed or resized if more than this share of its pixels are off by at most this many levels.
LOSSY_SHARE, ROUNDING = 0.03, 3
# A pixel of such a picture was painted if it is this many levels outside the range of the frame's around it,
# and more beside an edge, where JPEG rings.
LOSSY_CHANGE = 10


def painted_mask(key: NDArray[np.uint8], frame: NDArray[np.uint8]) -> NDArray[np.bool_]:  # [H, W, 4], [H, W, 3 or 4]
    painted, colours = key[..., :3].astype(np.int16), frame[..., :3].astype(np.int16)
    is_there = key[..., 3] > 0
    changes = np.abs(painted - colours).max(2)
    is_new = is_there & (frame[..., 3] == 0) if frame.shape[2] == 4 else False
    if not (is_there.mean() > 0.5 and ((changes > 0) & (changes <= ROUNDING)).mean() > LOSSY_SHARE):
        return is_there & (changes > 0) | is_new
    low, high = (extreme(colours, (3, 3, 1)) for extreme in (ndimage.minimum_filter, ndimage.maximum_filter))
    ringing = ndimage.maximum_filter((high - low).max(2), 5) // 4
    is_clear = ndimage.binary_opening(
        np.maximum(low - painted, painted - high).max(2) > LOSSY_CHANGE + ringing, np.ones((2, 2))
    )
    around = ndimage.maximum_filter(is_clear, 5) & (changes > LOSSY_CHANGE)
    return is_there & ndimage.binary_closing(np.pad(around, 2, "edge"), np.ones((3, 3)))[2:-2, 2:-2] | is_new
