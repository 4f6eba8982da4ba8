"""A transformer on a card that is smaller than it, on the stand-in GPU."""

import pytest

from meshreel import load_model
from meshreel.memory import OutOfMemory
from tests.diffusion.closed.samples import a_request, assert_same
from tests.stand_in_gpu import stand_in_gpu

REQUEST = a_request(64, 64, steps=2, strength=0.5)


def test_blocks_leave_a_full_card_and_the_picture_stays_the_same(folders):
    folder = folders["z-image"]  # whose ControlNet shares blocks with its transformer
    expected = load_model(folder, device="cpu", quantise=8).generate(REQUEST)
    with stand_in_gpu("cuda") as gpu:
        model = load_model(folder, device="cuda", precision="float32", quantise=8)
        placement = model.drawing.placement
        assert not placement.visiting
        assert_same(model.generate(REQUEST), expected, tolerance=1)

        gpu.peak = 0  # without the prompt, which is now encoded
        model.generate(REQUEST)
        gpu.capacity = gpu.peak - 1
        assert_same(model.generate(REQUEST), expected, tolerance=1)
        assert placement.visiting
        assert not any(gpu.holds(weight) for block in placement.visiting for weight in block.parameters())
        assert not model.drawing.components["vae"].use_tiling

        gpu.capacity = 0
        with pytest.raises(OutOfMemory):
            model.generate(REQUEST)
