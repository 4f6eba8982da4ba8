"""What a closed model did to a picture is undone, and the sheet holds its views."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from meshreel.geometry.tensors import from_bytes
from meshreel.texturing.alignment import colour_matched, detail_matched, registered
from meshreel.texturing.turnaround import SheetLayout

SHAPE = 96, 128
FLAT = torch.zeros(1, *SHAPE)


def blots(seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(*SHAPE, 3)), (4, 4, 0))
    return (60 + 130 * ndimage.gaussian_filter(1.0 * (noise > 0), (1, 1, 0))).astype(np.uint8)


START = from_bytes(blots(0), "cpu")


@pytest.mark.parametrize("matrix", [(1, 0, 1.5, 0, 1, 0), (1, 0, -9, 0, 1, 6), (1.08, 0, -3, 0, 1.05, -5)])
def test_a_shift_or_a_scale_is_undone_even_in_a_negative(matrix):
    moved = Image.fromarray(255 - blots(0)).transform(SHAPE[::-1], Image.Transform.AFFINE, matrix, Image.BICUBIC)
    picture = registered(from_bytes(np.asarray(moved), "cpu"), START, FLAT)
    assert (1 - picture - START)[:, 12:-12, 12:-12].abs().mean() < 0.01


def test_a_picture_in_its_place_or_of_something_else_is_not_resampled():
    for picture in (0.8 * START, from_bytes(blots(1), "cpu")):
        assert registered(picture, START, FLAT) is picture


def test_a_tint_is_undone_also_where_nothing_was_known():
    known = (torch.arange(SHAPE[1]) < 64).float().expand(1, *SHAPE)
    tinted = START * torch.tensor([0.8, 1, 1.15])[:, None, None] + 0.05
    assert (colour_matched(tinted, START * known, known) - START).abs().max() < 0.02
    assert colour_matched(tinted, START, FLAT) is tinted


def test_faded_detail_is_restored_and_added_detail_is_kept():
    everywhere = 1 + FLAT
    faded = 0.5 + 0.8 * (START - 0.5)
    restored = detail_matched(faded, START, everywhere, everywhere)
    assert restored.diff().std() / START.diff().std() == pytest.approx(1, abs=0.1)
    assert torch.equal(detail_matched(START, faded, everywhere, everywhere), START)


@given(st.lists(st.tuples(*[st.integers(0, 31)] * 4), min_size=1, max_size=4))
def test_each_view_comes_back_from_the_sheet_whole(margins):
    def alpha(side, left, top, right, bottom):
        places = (torch.arange(side) + 0.5) * 64 / side
        return (((places > top) & (places < 64 - bottom))[:, None] & (places > left) & (places < 64 - right))[None]

    layout = SheetLayout.of([alpha(64, *own) for own in margins], 8)
    assert layout.size[0] % 8 == layout.size[1] % 8 == 0
    assert 0.8 < layout.size[0] * layout.size[1] / 64**2 < 1.7
    assert layout.view_side >= 28
    pictures = torch.rand(len(margins), 3, layout.view_side, layout.view_side, generator=torch.manual_seed(0))
    for own, before, after in zip(margins, pictures, layout.split(layout.joined(pictures)), strict=True):
        # A view that fills its cell may lose a pixel of its rim to rounding.
        inner = alpha(layout.view_side, *(margin + 2 for margin in own))
        assert torch.equal(before * inner, after * inner)
