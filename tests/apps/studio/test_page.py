"""The viewer, the timeline and the libraries, in a real browser."""

import logging
import shlex
import zipfile

import numpy as np
import OpenEXR
from PIL import Image
from playwright.sync_api import expect

from meshreel import load_look, load_scene
from meshreel.apps.cli.main import main
from tests.apps.studio.driver import QUICK, box, frames_of
from tests.gltf_builder import Gltf, slide
from tests.scenes import cube

PROMPT = "red <img src=x onerror=document.title='run'> $(touch run)"
DROP = """([name, bytes, share]) => {
    const track = document.querySelector(".track"), { left, width } = track.getBoundingClientRect();
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    track.dispatchEvent(new DragEvent("drop", { dataTransfer, clientX: left + share * width, bubbles: true }));
}"""


def drag(tab, selector, start, end):
    """Between shares of the element's width and height."""
    frame, mouse = tab(selector).bounding_box(), tab.page.mouse
    for (x, y), press in ((start, mouse.down), (end, mouse.up)):
        mouse.move(frame["x"] + x * frame["width"], frame["y"] + y * frame["height"], steps=2)
        press()


def two_boxes(path):
    gltf = Gltf()
    gltf.clip("Go", slide(gltf.node(mesh=gltf.mesh(*cube()), name="Left"), [0, 0.1, 0], 0.25))
    gltf.node(mesh=gltf.mesh(cube().vertices, cube().faces[:-1]), name="Right", translation=[3, 0, 0])
    return gltf.save(path)


def test_from_an_upload_to_downloads_and_a_command_that_runs_anywhere(server, tab, hold, tmp_path, monkeypatch, caplog):
    (tmp_path / "cut.glb").write_bytes(box(tmp_path / "my box.glb").read_bytes()[:-40])
    tab.drop(tmp_path / "cut.glb")
    expect(tab(".toast.is-error")).to_contain_text("cut.glb: It is cut short")
    tab.drop(tmp_path / "my box.glb")
    expect(tab(".toast")).to_have_count(0)
    server.set(**QUICK, clip="Rise")
    tab.field("Prompt").fill(PROMPT)
    go = hold("Frames", 4)
    tab.start()
    expect(tab(".job")).to_contain_text("Frames: 4 of 6")
    expect(tab("canvas.live")).to_have_attribute("data-frame", "2")
    tab.button("Stop").click()
    expect(tab(".job")).to_contain_text("Stopped")
    go.set()
    with caplog.at_level(logging.INFO, "meshreel"):
        tab.run()
    assert "Going on from an earlier run, which made 3 of 6 frames." in caplog.messages
    expect(tab(".track .mark.drawn").first).to_be_visible()

    tab(".take-name").click()
    expect(tab("dialog dd").nth(1)).to_have_text(PROMPT)
    command = tab.page.get_by_label("Command").input_value()
    downloads = tab.page.get_by_label("Downloads")
    video, look, glb = (
        tab.download(downloads.get_by_text(label, exact=True), tmp_path) for label in ("Video", "Look", "GLB")
    )
    assert (video.name, glb.name) == ("my-box-Take-1.mp4", "my-box-Take-1.glb")
    assert (load_look(look).prompt, load_scene(glb).duration) == (PROMPT, 0.25)
    assert tab.page.title() == "meshreel studio"
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    assert main(shlex.split(command)[1:]) == 0
    assert np.abs(frames_of(video.name) - frames_of(video)).mean() < 1

    tab.page.keyboard.press("Escape")
    tab.field("Prompt").fill("blue")
    tab.drop(look.rename(tmp_path / "mine.look"))
    expect(tab.field("Prompt")).to_have_value(PROMPT)
    expect(tab(".plan")).to_contain_text("the picked look")


def test_the_pointer_scrubs_places_the_camera_and_the_sun_and_gives_an_object_words(server, tab, tmp_path):
    tab.drop(two_boxes(tmp_path / "two.glb"))
    server.set(prompt="red", angle="0", height="0", **QUICK)
    expect(tab.field("Prompt")).to_have_value("red")
    drag(tab, ".track", (0.1, 0.5), (0.75, 0.5))
    expect(tab("canvas.clay")).to_have_attribute("data-frame", "4")
    for name, share in (("Left", 0.25), ("Right", 0.75)):
        with tab.clay_request(f"selected={name}"):
            drag(tab, ".picture", (share, 0.5), (share, 0.5))
    expect(tab.field("Its words")).to_be_focused()
    tab.page.keyboard.type("blue glass")
    drag(tab, ".picture", (0.5, 0.5), (0.4, 0.6))
    tab.button("Sun").click()
    drag(tab, ".picture", (0.5, 0.5), (0.7, 0.4))
    tab.run()
    options = server.records("takes")[0]["options"]
    assert options["part"] == "Right=blue glass"
    assert 10 < int(options["angle"]) == int(options["height"]) < 25
    assert int(options["light"].split(",")[1]) == 35 + int(options["height"])
    assert load_look(next(server.folder.glob("looks/*.look"))).full_prompt.regional_texts == ("blue glass",)


def test_a_painting_that_is_dropped_on_its_frame_updates_the_shot_and_stays_with_its_view(server, tab, tmp_path):
    server.with_box(prompt="", clip="Rise", size="48x32")
    expect(tab(".counter")).to_contain_text("0\u20135 ")
    tab(".track").press("End")
    tab.field("Kind of guide")
    guide = tab.download(tab.button("Download guide"), tmp_path)
    assert (guide.name, Image.open(guide).size) == ("box-clay-00005.png", (48, 32))
    Image.fromarray(np.asarray(Image.open(guide).convert("RGB")) * np.uint8([0, 1, 0])).save(guide)
    tab(".track").press("Home")
    tab.page.evaluate(DROP, ["painting.png", list(guide.read_bytes()), 0.99])
    expect(tab(".card")).to_have_count(1)
    expect(tab(".track .mark.painted")).to_have_attribute("title", "Painted key: frame 5")
    red, green, _ = frames_of(next(server.folder.glob("takes/*.mp4")))[0].mean((0, 1))
    assert green > 4 * red

    assert server.set(size="96x64")["keys"]["paintings"]
    tab.field("Angle").fill("90")
    expect(tab(".track .mark.painted")).to_have_count(0)
    tab.button("Go back to it").click()
    expect(tab.field("Angle")).to_have_value("")
    expect(tab(".track .mark.painted")).to_have_count(1)
    Image.new("RGB", (32, 32)).save(tmp_path / "square.png")
    assert "another aspect" in server.drop(tmp_path / "square.png")["error"]
    assert server.drop(guide, frame=1)["dropped"]["frames"] == [5]


def test_the_keyboard_alone_renders_wipes_renames_searches_and_opens(server, tab):
    server.with_box(prompt="", clip="Rise")
    expect(tab(".counter")).to_contain_text("0\u20135 ")
    keyboard = tab.page.keyboard

    def press(*keys):
        for key in keys:
            keyboard.press(key)

    def tab_to(selector, key="Tab"):
        for _ in range(60):
            if tab(selector).evaluate("element => element === document.activeElement"):
                return
            press(key)
        raise AssertionError(f"Tab never reaches {selector}")

    press("p")
    keyboard.type("red stripes")
    press("Control+Enter")
    expect(tab(".card")).to_have_count(1)
    tab_to(".stage", "Shift+Tab")
    press("ArrowLeft", "ArrowLeft", "-", "Control+Enter")
    expect(tab(".card")).to_have_count(2)
    expect(tab(".stage")).to_have_attribute("data-mode", "take")
    press("3")
    tab_to(".track")
    press("Home", "ArrowRight", "ArrowRight", ".")
    expect(tab("canvas.clay")).to_have_attribute("data-frame", "3")
    expect(tab("video.take")).to_have_js_property("seeking", False)
    assert int(24 * tab("video.take").evaluate("video => video.currentTime")) == 3

    press("/", "ArrowDown", "ArrowDown", "F2")
    keyboard.type("First try\n")
    expect(tab(".card").last).to_contain_text("First try")
    press("/")
    keyboard.type("try red")
    expect(tab(".card")).to_have_count(1)
    assert server.state["values"]["distance"] == "1.1"
    press("ArrowDown", "Enter")
    expect(tab(".take-name")).to_have_text("First try")
    expect(tab.field("Distance")).to_have_value("")
    press("Control+z")
    expect(tab.field("Distance")).to_have_value("1.1")
    expect(tab(".take-state")).to_contain_text("has changed")


def test_a_look_for_some_objects_gets_one_for_the_rest_which_then_stays(server, tmp_path):
    server.with_box()
    (first,) = server.run("looks")["looks"]
    assert server.drop(two_boxes(tmp_path / "two.glb"))["plan"] == {"needs_look": True, "bare": ["Right"]}
    looks = server.run()["looks"]
    assert (looks[0], len(looks)) == (first, 2)
    assert server.run()["looks"] == looks == server.records("takes")[1]["looks"]


def test_a_take_by_a_method_without_a_look_has_a_command_that_runs(server, tmp_path, monkeypatch):
    server.with_box(prompt="-red", method="per-frame")
    take = server.run()["take"]["id"]
    command = shlex.split(server.get(f"takes/{take}")["command"])
    monkeypatch.chdir(tmp_path)
    assert main(command[1:]) == 0
    np.testing.assert_array_equal(frames_of(command[-1]), frames_of(server.folder / f"takes/{take}.mp4"))


def test_a_take_from_keys_is_exported_as_exr_frames_in_other_numbers(server, tab, tmp_path):
    server.with_box(prompt="", size="32x32", frames="1-2")
    Image.new("RGB", (32, 32), "green").save(tmp_path / "green.png")
    server.drop(tmp_path / "green.png")
    server.run()
    tab(".take-name").click()
    tab.button("Export\u2026").click()
    tab("dialog [name=passes]").fill("dpeth")
    tab.page.keyboard.press("Enter")
    expect(tab("dialog .problem")).to_contain_text("Passes must be")
    tab("dialog [name=passes]").fill("depth")
    tab("dialog [name=first_frame]").fill("1001")
    tab.page.keyboard.press("Enter")
    archive = tab.download(tab.button("Download", "#toasts"), tmp_path)
    assert archive.name == "box-Take-1-EXR.zip"
    with zipfile.ZipFile(archive) as frames:
        assert frames.namelist() == ["box-Take-1.1002.exr", "box-Take-1.1003.exr"]
        assert "Z" in OpenEXR.File(frames.extract(frames.namelist()[0], tmp_path)).channels()


def test_new_words_for_one_object_keep_the_rest_of_the_look(server, tmp_path):
    server.drop(two_boxes(tmp_path / "two.glb"))
    server.set(prompt="red", **QUICK)
    (first,) = server.run("looks")["looks"]
    assert server.set(part="Right=blue")["plan"]["repainted"] == ["Right"]
    (second,) = server.run()["looks"]
    before, after = (load_look(server.folder / f"looks/{name}.look") for name in (first, second))
    width, height = before.atlas.size
    columns, rows = (before.atlas.uvs.mean(1) * (width, height)).astype(int).T
    is_same = (before.texture[rows, columns] == after.texture[rows, columns]).all(1)
    assert is_same[:12].all()
    assert not is_same[12:].all()
    assert "repainted" not in server.set(part="")["plan"]


def test_keys_stay_under_any_size_of_their_aspect(server, tmp_path):
    server.with_box(prompt="", angle="10")
    Image.new("RGB", (32, 32), "green").save(tmp_path / "green.png")
    server.drop(tmp_path / "green.png")
    assert server.set(size="64x64", angle="10.0")["keys"]["paintings"]
    assert server.set(size="720p")["other_keys"] == [[0, 1]]
