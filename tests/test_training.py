import itertools
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch
from torch import nn

import meshreel
from training import __main__ as script
from training import dataset, loop
from training.pictures import pictures


def test_pictures_repeat_with_their_seed():
    first, again, other = (list(itertools.islice(pictures(seed), 4))[-1] for seed in (5, 5, 6))
    assert torch.equal(first.colour, again.colour)
    assert not torch.equal(first.colour, other.colour)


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
