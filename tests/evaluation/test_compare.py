import json
import re

import pytest

import meshreel
from meshreel.apps.cli.main import main
from meshreel.config.methods import METHODS
from meshreel.evaluation.page import METHOD_NOTES
from meshreel.runtime import looks

PROMPT = "red </script><script>document.title='run'</script> <b>DATA"


@pytest.fixture(scope="module")
def page(tiny, tmp_path_factory):
    return meshreel.compare("example:cloth", PROMPT, tmp_path_factory.mktemp("report"), model=tiny, steps=2, fps=3)


def test_the_report_holds_every_method_and_says_what_was_not_measured(page):
    takes = {take["label"]: take for take in json.loads(page.with_name("report.json").read_bytes())["takes"]}
    assert tuple(takes) == tuple(METHODS)
    assert takes["static-texture"]["static_distance"] == 0 < takes["feature-texture"]["static_distance"]
    assert takes["static-texture"]["look_seconds"] == takes["feature-texture"]["look_seconds"] > 0
    assert (takes["per-frame"]["look_seconds"], takes["per-frame"]["prompt_fidelity"]) == (None, None)


@pytest.mark.parametrize(("option", "values", "count"), [("consistency", "0.3, 0.7,1", 1), ("seed", "1,2,3", 3)])
def test_values_of_one_option_share_a_look_where_they_can(tiny_folder, tmp_path, monkeypatch, option, values, count):
    made, make = [], looks.paint_look
    monkeypatch.setattr(looks, "paint_look", lambda *arguments: made.append(1) or make(*arguments))
    line = ["compare", "example:cloth", "a", "--steps", "1", "--frames", "0-1", f"--{option}", values]
    assert main([*line, "--model", str(tiny_folder), "-o", str(tmp_path)]) == 0
    takes = json.loads((tmp_path / "report.json").read_bytes())["takes"]
    assert [float(take["settings"][option]) for take in takes] == [float(value) for value in values.split(",")]
    assert len({take["uv_mse"] for take in takes}) == 3
    assert len(made) == count
    assert f"The takes differ in --{option}: " in (tmp_path / "index.html").read_text()


def pictures(tab):
    tab.wait_for_timeout(300)
    return tab.locator("canvas").evaluate_all("all => all.map(canvas => canvas.toDataURL())")


def changed_by(tab, action):
    before = pictures(tab)
    action()
    return [old != new for old, new in zip(before, pictures(tab), strict=True)]


def paused(browser, page, **options):
    tab = browser.new_page(reduced_motion="reduce", **options)
    tab.goto(page.as_uri())
    tab.get_by_text("frame 0", exact=True).wait_for()
    return tab


def with_takes(page, path, change):
    """A copy of the page, with other figures."""
    before, data, after = re.split(r'(?<=id="data">)(.*?)(?=</script>)', page.read_text(), maxsplit=1)
    data = json.loads(data)
    change(data)
    path.write_text(before + json.dumps(data).replace("<", "\\u003c") + after)
    return path


def test_the_page_plays_scrubs_and_magnifies_offline(page, browser):
    tab, requests, errors = browser.new_page(), [], []
    tab.on("request", lambda request: requests.append(request.url))
    tab.on("pageerror", lambda error: errors.append(error))
    tab.goto(page.as_uri())
    tab.get_by_text("frame 2", exact=True).wait_for()

    tab.get_by_role("slider").fill("4")
    tab.get_by_text("frame 4", exact=True).wait_for()
    assert changed_by(tab, lambda: None) == [False] * 5
    assert changed_by(tab, lambda: tab.get_by_role("slider").fill("5")) == [True] * 5
    assert changed_by(tab, tab.get_by_label("Flicker heat map").check) == [False] + [True] * 4
    assert changed_by(tab, tab.locator("canvas").first.hover) == [True] * 5
    assert (tab.locator("h1").inner_text(), tab.title()) == (PROMPT, "meshreel compare")
    assert errors == []
    assert [url for url in requests if not url.startswith("data:")] == [page.as_uri()]


def test_each_picture_says_what_its_method_is(page, browser):
    captions = paused(browser, page).locator("figcaption").all_inner_texts()
    assert captions[1:] == [f"{method}\n{METHOD_NOTES[method]}" for method in METHODS]


def test_the_best_of_a_row_is_marked_and_an_unmeasured_row_is_left_out(page, browser, tmp_path):
    figures = {
        "uv_mse": [0.02, 0.001, 0.0010001, 0.3],
        "sharpness": [0.1, 0.2, 0.05, None],
        "background_flicker": [None, 0, 0.5, 0.4],
        "static_distance": [0.1, None, 0, None],
        "look_seconds": [2, None, 2, None],
        "frame_seconds": [10, 9, 11, 100],
        "drift": [None] * 4,
    }

    def change(data):
        for index, take in enumerate(data["report"]["takes"]):
            take.update({name: values[index] for name, values in figures.items()})

    tab = paused(browser, with_takes(page, tmp_path / "index.html", change))
    rows = tab.locator("tbody tr").all()
    assert {row.locator("th").inner_text().split("\n")[0]: row.locator(".best").all_inner_texts() for row in rows} == {
        "UV-MSE": ["0.00100", "0.00100"],
        "Background flicker": ["0"],
        "Sharpness": ["0.200"],
        "Distance from the static render": [],
        "Seconds for the look": [],
        "Seconds for the frames": ["9.0"],
    }
    assert "prompt fidelity and frame consistency" in tab.locator("#left-out").inner_text()


def test_on_a_phone_both_kinds_of_heading_stay_in_view(page, browser, tmp_path):
    def doubled(data):
        for takes in (data["report"]["takes"], data["films"], data["notes"]["takes"]):
            takes *= 2

    tab = paused(browser, with_takes(page, tmp_path / "index.html", doubled), viewport={"width": 390, "height": 300})
    assert tab.evaluate("document.documentElement.scrollWidth") == 390
    scrolled = tab.locator("#figures").evaluate(
        "box => { scrollTo(0, 1e6); box.scrollTo(1e6, 1e6); return [box.scrollLeft, box.scrollTop]; }"
    )
    assert min(scrolled) > 50
    for cell in ("thead th", "tbody th", "tbody td"):
        box = tab.locator(cell).last.bounding_box()
        assert 0 <= box["x"] < box["x"] + box["width"] <= 390
        assert 0 <= box["y"] < box["y"] + box["height"] <= 300


def test_a_tap_magnifies_until_the_same_spot_is_tapped(page, browser):
    tab = paused(browser, page, has_touch=True, is_mobile=True, viewport={"width": 390, "height": 700})
    plain, canvas = pictures(tab), tab.locator("canvas").nth(1)
    for x in (40, 120):
        assert changed_by(tab, lambda x=x: canvas.tap(position={"x": x, "y": 60})) == [True] * 5
        assert tab.get_by_label("Magnifier", exact=True).is_checked()
    canvas.tap(position={"x": 123, "y": 62})
    assert pictures(tab) == plain


def test_the_keyboard_reaches_every_control_and_moves_the_magnifier(page, browser):
    tab, stops = paused(browser, page), []
    plain = pictures(tab)
    for _ in range(5):
        tab.keyboard.press("Tab")
        stops.append(tab.evaluate("document.activeElement.id"))
    assert stops == ["play", "scrubber", "heat", "magnify", "panels"]
    for _ in range(2):
        assert changed_by(tab, lambda: tab.keyboard.press("ArrowLeft")) == [True] * 5
    tab.keyboard.press("Escape")
    assert pictures(tab) == plain
