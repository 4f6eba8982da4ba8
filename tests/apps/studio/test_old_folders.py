"""The archives are folders as the studios of 0.3.0 and 0.4.0 wrote them, with the tiny model: two candidates and two
takes of one of them, and a take that made its own look."""

import json
import shlex
import zipfile
from pathlib import Path

import pytest

from meshreel.apps.cli.main import main
from tests.apps.studio.driver import Server, frames_of


@pytest.mark.parametrize("version", ["0.3.0", "0.4.0"])
def test_an_old_folder_opens_with_all_its_takes_and_looks(version, tiny_folder, tmp_path, monkeypatch):
    folder = tmp_path / "project"
    zipfile.ZipFile(Path(__file__).parents[2] / f"data/studio-{version}.zip").extractall(folder)
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    old = {path.stem: json.loads(path.read_bytes()) for path in folder.glob("takes/*.json")}
    with Server(folder, tiny_folder) as server:
        library = server.get("library")
        assert {take["id"] for take in library["takes"]} == old.keys()
        looks = sorted((look["prompt"], look["seed"]) for look in library["looks"])
        assert looks == [("blue marble", "0"), ("red stripes", "0"), ("red stripes", "1")]
        for entry in library["takes"] + library["looks"]:
            assert not entry["is_damaged"]
            assert server.http.get(f"{entry['kind']}/{entry['id']}/picture").content.startswith(b"\xff\xd8")
        for name, take in old.items():
            state = server.post(f"takes/{name}/open")
            assert state["values"] == {"scene": take["scene"], "prompt": take["prompt"], **take["options"]}
            assert (state["looks"], state["looks_state"]) == ([Path(take["look"]).stem], "used")
            assert (state["problems"], state["take"]["is_current"]) == ({}, True)
            assert state["take"]["count"] == state["clay"]["count"]
            assert server.http.get(f"takes/{name}/glb").content == before[folder / f"takes/{name}.glb"]
        assert server.run()["take"]["name"] == "Take 4"
        command = shlex.split(server.get(f"takes/{name}")["command"])
    monkeypatch.chdir(tmp_path)
    assert main([*command[1:], f"--model={tiny_folder}"]) == 0
    assert frames_of(command[-1]).shape == frames_of(folder / take["video"]).shape
    assert {path: path.read_bytes() for path in before} == before
