"""The image filters, against torch and SciPy."""

import numpy as np
import torch
import torch.nn.functional as F
import warp as wp
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from meshreel.geometry import filters
from meshreel.geometry.kernels import upload
from meshreel.geometry.tensors import as_array, as_image, image_tensor

SEEDS = st.integers(0, 10**6)
SIZES = st.tuples(st.integers(2, 40), st.integers(2, 40))


def noise(seed, channels, size):
    return torch.rand(channels, size[1], size[0], generator=torch.manual_seed(seed))


def tent(image, shape):
    """In float64, by a matrix for each axis."""
    for axis, count in zip((1, 2), shape, strict=True):
        scale = image.shape[axis] / count
        distances = (torch.arange(count).double()[:, None] + 0.5) * scale - (torch.arange(image.shape[axis]) + 0.5)
        weights = F.normalize((1 - distances.abs() / max(scale, 1)).clamp(min=0), p=1)
        image = (image.double().movedim(axis, -1) @ weights.T).movedim(-1, axis)
    return image


@given(SEEDS, SIZES, SIZES, st.booleans())
def test_resizing_is_torchs(seed, before, after, is_cubic):
    picture = noise(seed, 3, before)
    expected = F.interpolate(
        picture[None], after[::-1], mode="bicubic" if is_cubic else "bilinear", antialias=not is_cubic
    )
    resized = filters.resize(as_image(picture), after, is_cubic=is_cubic)
    torch.testing.assert_close(image_tensor(resized, "cpu"), expected[0], atol=1e-4, rtol=0)


@given(SEEDS, SIZES, st.integers(1, 50))
def test_the_local_mean_is_a_normalised_box_filter(seed, size, radius):
    picture = noise(seed, 3, size)
    weights = (noise(seed + 1, 1, size) - 0.4).clamp(min=0)
    stack = torch.cat([picture * weights, weights]).double()
    boxes = ndimage.uniform_filter(stack, 2 * radius + 1, mode="constant", axes=(1, 2))
    means = filters.local_mean(as_image(picture), as_array(weights[0], wp.float32), radius)
    np.testing.assert_allclose(image_tensor(means, "cpu"), boxes[:3] / boxes[3].clip(1e-3), atol=1e-3)


@given(SEEDS, SIZES, st.sampled_from([0.01, 0.5, 0.99]), st.sampled_from([3, filters.FAR]), st.booleans())
def test_nearest_offsets_are_scipys_distance_transform(seed, size, share, reach, inside):
    targets = np.random.default_rng(seed).random(size[::-1]) < share
    targets.flat[seed % targets.size] = True
    mask = upload((targets == inside).astype(np.float32), wp.float32, "cpu")
    offsets = filters.nearest_offsets(mask, reach, inside=inside).numpy()
    lengths = np.linalg.norm(offsets, axis=2)
    expected = ndimage.distance_transform_edt(~targets)
    y, x = np.nonzero(expected <= reach)
    np.testing.assert_allclose(lengths[y, x], expected[y, x])
    assert targets[y + offsets[y, x, 1], x + offsets[y, x, 0]].all()
    assert (lengths[expected > reach] > reach).all()


def test_an_empty_mask_is_far_from_everywhere():
    offsets = filters.nearest_offsets(wp.zeros((5, 7), wp.float32, device="cpu")).numpy()
    assert np.linalg.norm(offsets, axis=2).min() >= filters.FAR


def push_pull(image, known):
    if known.numel() == 1:
        return image
    half = [(side + 1) // 2 for side in image.shape[1:]]
    share = tent(known + 1e-6, half)
    coarse = push_pull(tent(image * (known + 1e-6), half) / share, (2 * share).clamp(max=1))
    return known * image + (1 - known) * tent(coarse, image.shape[1:])


@given(SEEDS, SIZES, st.sampled_from([0.5, 0.95]))
def test_holes_are_filled_by_push_and_pull(seed, size, missing):
    picture = noise(seed, 3, size)
    known = (30 * (noise(seed + 1, 1, size) - missing)).clamp(0, 1)
    filled = filters.fill_holes(as_image(picture), as_array(known[0], wp.float32))
    np.testing.assert_allclose(image_tensor(filled, "cpu"), push_pull(picture, known), atol=1e-4)
