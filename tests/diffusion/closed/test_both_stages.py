"""From a scene and a prompt to frames, with each kind of closed model that `--model` names."""

import json

import numpy as np
import pytest

import meshreel
from meshreel import MeshreelError
from meshreel.diffusion.closed.comfy.model import WorkflowModel
from meshreel.diffusion.closed.pipelines.model import PipelineModel
from tests.diffusion.closed.mock_comfy import a_graph

SCENE = "example:cloth"
QUICK = {"size": "64x64", "duration": 0.1, "preset": "draft", "background": "white", "steps": 1}


@pytest.mark.parametrize("family", ["z-image", "flux2-klein"])
def test_a_transformer_paints_a_look_that_remembers_it_and_draws_its_keyframes(folders, family, monkeypatch):
    strengths = []
    generate = PipelineModel.generate
    monkeypatch.setattr(PipelineModel, "generate", lambda m, r: strengths.append(r.strength) or generate(m, r))
    look = meshreel.make_look(SCENE, "red stripes", model=folders[family], device="cpu", preset="draft", steps=1)
    assert strengths[0] == 1
    strengths.clear()
    frames = np.array(list(meshreel.render(SCENE, look=look, device="cpu", **QUICK)))
    assert strengths
    assert max(strengths) < 1
    assert frames.shape[1:] == (64, 64, 3)
    assert frames[(frames != 255).any(-1)].std() > 5


def test_a_stopped_workflow_loses_no_picture_and_its_look_never_runs_it(comfy, tmp_path, monkeypatch):
    monkeypatch.setenv("MESHREEL_KEYFRAME_CACHE", "1")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "flow.json").write_text(json.dumps(a_graph()))
    options = {"model": "flow.json", "comfy": comfy.url, **QUICK}

    def cancel():
        comfy.ending = ["execution_interrupted", {}]

    comfy.before["view"] = [cancel]
    with pytest.raises(MeshreelError, match="cancelled in ComfyUI"):
        list(meshreel.render(SCENE, "red stripes", **options))
    first, _ = comfy.graphs
    comfy.ending = None
    comfy.graphs.clear()
    frames = list(meshreel.render(SCENE, "red stripes", **options))
    assert comfy.graphs
    assert first not in comfy.graphs

    meshreel.make_look(SCENE, "red stripes", model="flow.json", comfy=comfy.url, preset="draft").save("flow.look")
    monkeypatch.setattr(WorkflowModel, "__init__", lambda *_: pytest.fail("the look had its workflow opened"))
    assert len(list(meshreel.render(SCENE, look="flow.look", comfy=comfy.url, **QUICK))) == len(frames)
