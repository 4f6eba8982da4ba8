import itertools
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import meshreel
from tests.scenes import camera_at
from training import __main__ as script
from training import dataset, loop
from training.backgrounds import BACKGROUNDS, STUDIO, backdrop
from training.layouts import Layout, Role
from training.materials import plain
from training.pictures import Prompt, paint, pictures, rasterised
from training.subjects import box

DESERT = [background.word for background in BACKGROUNDS].index("desert")


def test_pictures_repeat_with_their_seed():
    first, again, other = (list(itertools.islice(pictures(seed), 4))[-1] for seed in (5, 5, 6))
    assert torch.equal(first.colour, again.colour)
    assert not torch.equal(first.colour, other.colour)


def painted_post(*others):
    """A red post on the plane y = 0, in a desert."""
    post = (Role.ACTOR, box([0.15, 0.7, 0.15]).moved([0, 0.7, 0]))
    layout = Layout([*others, post], camera_at(70, 12, target=(0, 0.5, 0)), 1, faceted=True, has_horizon=bool(others))
    buffer = rasterised(layout, (64, 64))
    prompt = Prompt(-1, 0, DESERT, plain, (1, 0, 0))
    return buffer, paint(np.random.default_rng(0), buffer, [prompt], torch.zeros(len(layout.objects)).long())


def test_only_a_picture_with_ground_has_a_sky_and_a_shadow_which_falls_to_the_right():
    plain_backdrop = backdrop(BACKGROUNDS[DESERT], 64)
    buffer, alone = painted_post()
    assert ((alone - plain_backdrop) * (buffer.depth == 0)).abs().max() < 1e-6
    _, grounded = painted_post((Role.GROUND, box([400, 0.01, 400])))
    assert (grounded - plain_backdrop)[:, :8].abs().mean() > 0.05
    rows = grounded[0, 38:44]
    assert rows[:, 38:46].min() < 0.75 * rows[:, 18:26].min()


def test_a_label_holds_in_its_region_whatever_the_other_objects_are(monkeypatch):
    channels = itertools.cycle(range(3))

    def primary(rng, background):
        channel = next(channels)
        return Prompt(-1, channel, STUDIO, plain, tuple(np.eye(3)[channel].tolist()))

    monkeypatch.setattr("training.pictures.random_prompt", primary)
    monkeypatch.setattr("training.pictures.REGIONAL", 1)
    shares = []
    for picture in itertools.islice(pictures(0, (96, 64)), 18):
        covered = -F.max_pool2d(-picture.depth.float(), 4)[0] > 0.15
        matches = F.avg_pool2d(picture.colour.float(), 4).argmax(0) == picture.label[1]
        shares.append(
            [int((covered & (picture.region[0] == r) & m).sum()) for r in (0, 1) for m in (matches, ~matches)]
        )
    outside_own, outside_other, inside_own, inside_other = np.sum(shares, axis=0)
    assert inside_own > 50 * (inside_other + 1)
    assert outside_other > 50 * (outside_own + 1)


def test_a_stopped_run_goes_on_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SAVE_EVERY", 3)

    def train(name, stop_at=None):
        torch.manual_seed(0)
        network = nn.Sequential(nn.Linear(4, 6), nn.Linear(6, 4))

        def loss_at(step):
            if step == stop_at:
                raise KeyboardInterrupt
            return network(torch.randn(5, 4)).square().mean()

        assert loop.fit(network, loss_at, loop.Budget(8), tmp_path / name).steps == 8
        return network.state_dict()

    with pytest.raises(KeyboardInterrupt):
        train("stopped.pt", stop_at=5)
    torch.testing.assert_close(train("stopped.pt", stop_at=0), train("whole.pt"), atol=0, rtol=0)


def test_the_script_makes_a_model_and_trains_it_further(tmp_path, monkeypatch, request):
    monkeypatch.setattr(dataset, "SHARD", 2)
    monkeypatch.setattr(dataset, "ProcessPoolExecutor", lambda *_: ThreadPoolExecutor(1))
    request.addfinalizer(lambda: torch.set_flush_denormal(False))
    small = ["--pictures=6", "--text-steps=1", "--vae-steps=1", "--steps=2", "--batch=2", "--device=cpu"]
    for work, base in (("a", []), ("b", [f"--base={tmp_path}/a/model"])):
        script.main([f"--work={tmp_path / work}", *small, *base])
    first, further = (meshreel.load_model(tmp_path / work / "model", device="cpu") for work in "ab")
    assert "marble" in further.words["materials"]
    assert torch.equal(first.vae.decoder.conv_out.weight, further.vae.decoder.conv_out.weight)
    assert not torch.equal(first.unet.conv_out.weight, further.unet.conv_out.weight)


def test_against_the_clock_the_learning_rate_has_fallen_by_the_deadline(tmp_path, monkeypatch):
    network = nn.Linear(4, 4)
    weights = []
    monkeypatch.setattr(loop, "WARM_UP_STEPS", 1)
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: len(weights), process_time=lambda: 0))

    def loss_at(step):
        weights.append(network.bias.detach().clone())
        return network.bias.sum()

    effort = loop.fit(network, loss_at, loop.Budget(1000, deadline=40), tmp_path / "a.pt")
    moves = torch.stack(weights).diff(dim=0).abs().mean(1)
    assert (effort.steps, effort.seconds) == (40, 40)
    assert moves[-1] < 0.1 * moves[0]
