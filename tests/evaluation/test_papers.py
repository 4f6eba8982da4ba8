"""The papers' experiments run from end to end, here on a tiny model at two steps."""

import json
from functools import partial

import numpy as np
import pytest
from PIL import Image

from benchmarks import ablations, cases, insides, suite
from meshreel.evaluation.likeness import Judge


@pytest.fixture
def judge(monkeypatch):
    for module in (suite, ablations, insides):
        monkeypatch.setattr(module, "start_trial", partial(module.start_trial, steps=2))
    return Judge("studio/absent", "cpu")


def test_there_are_ten_different_scenes_in_each_group():
    assert len({case.name for case in cases.CASES}) == 30
    assert [sum(case.group == group for case in cases.CASES) for group in cases.GROUPS] == [10] * 3
    assert {case.group for case in cases.CASES[: cases.QUICK]} == set(cases.GROUPS)


def test_the_suite_resumes_and_reports(tiny, judge, tmp_path, capsys, monkeypatch):
    suite.run(tiny, judge, cases.CASES[:1], 1, tmp_path)
    rows = json.loads((tmp_path / "teapot-orbit-giraffe-0.json").read_bytes())
    assert rows["static-texture"]["uv_mse"] < rows["feature-texture"]["uv_mse"]
    first = capsys.readouterr().out
    monkeypatch.setattr(tiny, "predict", None)
    suite.run(tiny, judge, cases.CASES[:1], 1, tmp_path)
    assert "| per-frame | not measured | not measured | 0." in first
    assert first == "teapot-orbit-giraffe-0\n" + capsys.readouterr().out


def test_ablations_and_insides_give_their_tables_and_sheets(tiny, judge, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(ablations, "NAMES", ablations.NAMES[1:2])
    monkeypatch.setattr(ablations, "FRAMES", range(2))
    ablations.run(tiny, judge, tmp_path)
    insides.run(tiny, judge, tmp_path)
    assert "| and cross-image attention | 0." in capsys.readouterr().out
    strips = np.split(np.asarray(Image.open(tmp_path / "components.png")), 4)
    assert len({strip[-16:].tobytes() for strip in strips}) == 4
    assert len(list(tmp_path.glob("*.png"))) == 8
