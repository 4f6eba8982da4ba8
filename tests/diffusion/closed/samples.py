import numpy as np

from meshreel.diffusion.closed.request import ImageRequest


def noise(seed, *shape):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def a_request(width=48, height=32, **changes):
    """Its four pictures all differ, and the left third is unknown."""
    mask = np.zeros((height, width), np.uint8)
    mask[:, : width // 3] = 255
    pictures = {name: noise(seed, height, width, 3) for seed, name in enumerate(("image", "depth", "normal"))}
    return ImageRequest(**{"prompt": "a red fox", "seed": 7, "strength": 1.0, "mask": mask, **pictures, **changes})


def assert_same(picture, other, tolerance=0):
    assert picture.shape == other.shape
    assert np.abs(picture.astype(int) - other).max() <= tolerance
