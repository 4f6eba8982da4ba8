"""--compile, with a backend that traces the graphs and builds nothing."""

from dataclasses import replace
from functools import partial

import pytest
import torch

from benchmarks.random_models import save_random_model
from meshreel import MeshreelError, load_model
from meshreel.diffusion import compiling
from tests.conftest import TINY

# The levels of SD 1.5, and the ratios of their widths.
NARROW_SD15 = replace(TINY, channels=(8, 16, 32, 32), layers=2, depths=(1, 1, 1, 0))


@pytest.fixture
def use_backend(monkeypatch):
    monkeypatch.setattr(compiling.shutil, "which", lambda name: name)
    yield lambda backend: monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    torch.compiler.reset()


def predict(model, pictures=2, width=24, height=24):
    torch.manual_seed(0)
    conditioning = model.condition(
        model.embed(["a"] * pictures)[None], torch.rand(pictures, 1, 2 * height, 2 * width), 1, 1
    )
    return model.predict(torch.randn(pictures, 3, height, width), model.schedule(4)[2], conditioning).clean


def test_every_block_of_sd15_is_compiled_once_for_any_size_and_gives_the_same(tmp_path, use_backend):
    graphs, runs = [], []

    def backend(graph, inputs):
        graphs.append(graph)
        return lambda *inputs: runs.append(graph) or graph(*inputs)

    use_backend(backend)
    model = load_model(save_random_model(tmp_path, NARROW_SD15), device="cpu")
    expected = predict(model)
    model.compile()
    torch.testing.assert_close(predict(model), expected)
    assert len(runs) == (22 + 16) + (10 + 7)  # the residual and feed-forward blocks of the U-Net and the ControlNet
    count = len(graphs)
    assert count > 12
    predict(model, 3, 40, 32)
    assert len(graphs) == count


def test_a_compiler_that_fails_gives_two_lines(tiny_folder, use_backend):
    def backend(graph, inputs):
        raise RuntimeError("fatal error: Python.h: No such file or directory\n    5 | #include <Python.h>")

    use_backend(backend)
    model = load_model(tiny_folder, device="cpu")
    model.compile()
    with pytest.raises(MeshreelError, match=r"^torch cannot compile the model: fatal error: Python.h.*\n.*out.$"):
        predict(model)


@pytest.mark.parametrize(
    ("device", "has_triton", "words"),
    [
        ("cuda", False, "Triton"),
        ("cuda", True, "a C compiler"),
        ("cpu", True, r"a C\+\+ compiler"),
        ("mps", True, "MPS"),
    ],
)
def test_what_compiling_lacks_is_named_at_once(tiny, monkeypatch, tmp_path, device, has_triton, words):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setattr(compiling, "find_spec", lambda name: has_triton or None)
    monkeypatch.setattr(tiny, "device", torch.device(device))
    with pytest.raises(MeshreelError, match=words):
        tiny.compile()
