"""What the studio promises about files, hosts and other people's text."""

import json
import shlex
from contextlib import closing

import pytest
from playwright.sync_api import expect

from meshreel import MeshreelError, load_scene
from meshreel.apps.studio.fields import EXPORT_FIELDS, FIELDS
from meshreel.apps.studio.server import serving
from meshreel.config import limits
from meshreel.config.options import FARM, FILE_OPTIONS, MODEL, options_in
from tests.apps.studio.driver import Server
from tests.diffusion.closed.mock_comfy import MockComfy, a_graph
from tests.gltf_builder import Gltf


def test_an_upload_cannot_make_the_studio_read_other_files(server, tmp_path):
    gltf = Gltf()
    gltf.node(mesh=gltf.mesh())
    (tmp_path / "private.bin").write_bytes(gltf.data)
    (tmp_path / "private.usda").write_text('#usda 1.0\ndef Cube "A" {\n}\n')
    (tmp_path / "a.blend").write_text("BLENDER")
    layers = {"a.usda": tmp_path / "private.usda", "b.usda": "../../../private.usda", "c.usda": "./a.usda"}
    for name, target in layers.items():
        (tmp_path / name).write_text(f"#usda 1.0\n(\n subLayers = [@{target}@]\n)\n")
    assert len(load_scene(tmp_path / "c.usda").faces) == 12
    for files, cause in [
        ([gltf.save(tmp_path / "a.gltf", str(tmp_path / "private.bin"))], "missing"),
        ([gltf.save(tmp_path / "b.gltf", "../../../private.bin")], "missing"),
        (["b.usda"], "did not come with it"),
        (["c.usda", "a.usda"], "did not come with it"),
        (["a.blend"], "a.blend: It can name any file on this machine"),
    ]:
        error = server.drop(*(tmp_path / file for file in files))["error"]
        assert cause in error
        assert str(server.folder) not in error
    assert not list(server.folder.glob("scenes/*"))
    assert server.drop(tmp_path / "b.gltf", tmp_path / "private.bin")["values"]["scene"].endswith("/b.gltf")


def test_the_page_can_name_no_file_outside_the_project(server, tmp_path):
    scene = server.with_box()["values"]["scene"]
    outside = str(tmp_path / "box.glb")
    assert "no clip" in server.set(clip=outside)["problems"]["clip"]
    assert "colour" in server.set(clip="", background=outside)["problems"]["background"]
    assert server.http.post(f"shots/{server.state['shot']}/values", json={"scene": outside}).status_code == 422
    for view in ({"scene": outside}, {"scene": "../box.glb"}, {"scene": scene, "options": {"clip": outside}}):
        assert server.http.get("clay", params={"view": json.dumps(view), "frame": 0, "side": 16}).status_code == 422
    assert server.http.put("drops/0123abcd", params={"name": "../up.glb"}, content=b"x").status_code == 422
    assert not list(tmp_path.rglob("up.glb"))
    named = {*FILE_OPTIONS, *options_in(MODEL, FARM)}
    assert named & {*FIELDS, *EXPORT_FIELDS} == {"background"}
    assert server.set(**dict.fromkeys(named, outside))["values"].keys() & named == {"background", "model"}
    assert "not started with" in server.state["problems"]["model"]


def test_a_record_chooses_no_server_and_no_workflow(server):
    server.with_box()
    take = server.run()["take"]["id"]
    record = server.folder / f"takes/{take}.json"
    options = json.loads(record.read_bytes())["options"] | {"model": "flow.json", "comfy": server.address}
    record.write_text(json.dumps(json.loads(record.read_bytes()) | {"options": options}))
    assert not {"model", "comfy"} & server.post(f"takes/{take}/open")["values"].keys()
    assert not [
        word for word in shlex.split(server.get(f"takes/{take}")["command"]) if "flow" in word or "http" in word
    ]


def test_a_workflow_runs_only_in_the_studio_that_was_started_with_it(tmp_path, tiny_folder):
    (tmp_path / "flow.json").write_text(json.dumps(a_graph()))
    with closing(MockComfy()) as comfy:
        with Server(tmp_path / "project", tmp_path / "flow.json", comfy=comfy.url) as server:
            server.with_box()
            take = server.run()["take"]["id"]
            assert comfy.url not in server.get(f"takes/{take}")["command"]
        assert not [path for path in server.folder.rglob("*.json") if comfy.url in path.read_text()]
        asked = len(comfy.graphs)
        with Server(server.folder, tiny_folder, comfy=comfy.url) as server:
            assert server.post(f"takes/{take}/open")["looks_state"] == "used"
            server.run()
            assert server.set(model="none")["looks_state"] == "used"
            server.run()
            assert "flow.json" not in server.get(f"takes/{take}")["command"]
        assert len(comfy.graphs) == asked > 0


def test_a_file_over_the_limit_is_refused_and_leaves_nothing(server, monkeypatch):
    monkeypatch.setattr(limits, "UPLOAD_BYTES", 1_000_000)
    answer = server.http.put("drops/0123abcd", params={"name": "big.glb"}, content=bytes(1_000_001))
    assert answer.json()["error"] == "big.glb is over the limit of 1 MB."
    assert not list(server.folder.rglob("big.glb"))


def test_only_its_own_page_under_its_own_name_gets_in(server):
    assert server.http.get("state", headers={"host": "example.invalid"}).status_code == 400
    for headers in ({"origin": "http://example.invalid"}, {"sec-fetch-site": "same-site"}):
        assert server.http.post("bin/empty", headers=headers).status_code == 403
    assert server.http.post("bin/empty", headers={"origin": server.address}).status_code == 200
    assert server.http.post("login", json={"password": "x" * 300_000}).status_code == 413
    assert "default-src 'self';" in server.http.get(server.address).headers["content-security-policy"]


def test_a_folder_and_a_port_have_one_studio(server, tmp_path):
    with pytest.raises(MeshreelError, match="Another studio has"), serving(server.folder, "127.0.0.1", 0, {}):
        pass
    with pytest.raises(MeshreelError, match="Cannot listen"), serving(tmp_path / "b", "127.0.0.1", server.port, {}):
        pass


def test_a_password_keeps_the_project_from_those_without_it(open_tab, tmp_path, monkeypatch):
    monkeypatch.setenv("MESHREEL_PASSWORD", "s\u00e9same")
    with Server(tmp_path, "pocket") as server:
        for path in ("state", "form", "library", "clay", "takes/a/file", "looks/a/picture"):
            assert server.http.get(path).status_code == 401
        assert server.http.put("drops/0123abcd?name=a.glb", content=b"x").status_code == 401
        tab = open_tab(server.address)
        tab.page.get_by_label("Password").fill("sesame")
        tab.page.keyboard.press("Enter")
        expect(tab("dialog")).to_contain_text("That is not the password.")
        tab.page.keyboard.type("s\u00e9same\n")
        expect(tab("canvas.clay")).to_have_attribute("data-frame", "0")
        tab.page.get_by_text("The words that this model knows").click()
        tab.button("zebra").click()
        expect(tab.field("Prompt")).to_have_value("zebra")
