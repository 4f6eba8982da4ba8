"""Downloads."""

from types import SimpleNamespace

import pytest
from huggingface_hub import constants

from meshreel import MeshreelError, load_model
from meshreel.diffusion.loading.hub import list_files
from tests.mock_hub import NAME, SERVER


@pytest.fixture
def served(tiny_folder, tmp_path, monkeypatch, caplog):
    files = {file: (tiny_folder / file).read_bytes() for file in list_files(tiny_folder) if "/" in file}
    unwanted = ["whole.safetensors", "unet/diffusion_pytorch_model.bin", "safety_checker/model.safetensors", "a.py"]
    SERVER.state = SimpleNamespace(
        files=files | dict.fromkeys(unwanted, bytes(9)), wanted=files, fetched=[], refused=[], log=caplog
    )
    assert f"http://127.0.0.1:{SERVER.server_port}" == constants.ENDPOINT
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    return SERVER.state


def test_only_the_needed_files_are_fetched_after_saying_their_size_and_only_once(served, monkeypatch):
    assert load_model(NAME, device="cpu").name == NAME
    assert {name for name, _ in served.fetched} == set(served.wanted)
    size = sum(len(data) for name, data in served.wanted.items() if name.endswith(".safetensors"))
    assert all(
        f"Downloading {size / 1e6:.1f} MB" in said for name, said in served.fetched if name.endswith(".safetensors")
    )
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert load_model(NAME, device="cpu").native_size == 24


def test_a_broken_download_is_explained_and_then_finished(served):
    served.refused.append("controlnet/diffusion_pytorch_model.safetensors")
    with pytest.raises(MeshreelError, match=r"Cannot fetch studio/tiny: .*403.*\n`--model pocket` works offline\.$"):
        load_model(NAME, device="cpu")
    served.refused.clear()
    assert load_model(NAME, device="cpu").native_size == 24


def test_an_unknown_name_gets_two_lines(served):
    with pytest.raises(MeshreelError, match=r"no public model of that name\.\n`--model pocket` works offline\.$"):
        load_model("studio/absent")


def test_offline_the_default_model_gets_two_lines(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(
        MeshreelError, match=r"stable-diffusion-v1-5: .*HF_HUB_OFFLINE.*\n`--model pocket` works offline\.$"
    ):
        load_model()
