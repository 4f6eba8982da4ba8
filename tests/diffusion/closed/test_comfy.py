"""Workflows, against a mock of ComfyUI's protocol."""

import _thread
import json
import pickle
import socket
import threading

import numpy as np
import pytest

from meshreel import MeshreelError
from meshreel.config.options import Settings
from meshreel.diffusion.closed.comfy.server import Patience
from meshreel.diffusion.closed.comfy.workflow import read_workflow
from meshreel.diffusion.closed.load import is_closed, open_closed
from tests.diffusion.closed.mock_comfy import a_graph, node
from tests.diffusion.closed.samples import a_request, noise

REQUEST = a_request()


@pytest.fixture
def opened(comfy, tmp_path):
    def open_graph(graph=None, url=None, encoding="utf-8", **patience):
        path = tmp_path / "My Flow.JSON"
        path.write_text(json.dumps(a_graph() if graph is None else graph), encoding)
        model = open_closed(Settings(model=path, comfy=url or comfy.url))
        model.server.patience = Patience(**{"outage": 5, "pause": 0.002} | patience)
        return model

    return open_graph


def hang_up():
    return True


def carry_on():
    return False


def assert_drawn(model):
    assert np.array_equal(model.generate(REQUEST), 255 - REQUEST.image)


def test_titled_nodes_are_filled_and_no_others(comfy, opened):
    references = noise(5, 9, 7, 3), noise(6, 8, 8, 3)
    request = a_request(prompt='a "red" fox {x} 狐', negative="blur", strength=0.4, references=references)
    model = opened()
    assert np.array_equal(model.generate(request), 255 - request.image)
    (graph,) = comfy.graphs
    assert [graph[key]["inputs"]["text"] for key in "236"] == [request.prompt, "blur", "untouched"]
    assert graph["4"]["inputs"] == {"seed": 7, "denoise": 0.4, "steps": 20, "model": ["1", 0]}
    assert graph["5"]["inputs"] == {"width": 48, "height": 32}
    image, depth, normal, mask, second, first = (np.array(comfy.picture(graph, f"10:{n}")) for n in range(6))
    sent = image, depth, normal, mask[..., 0], 255 - mask[..., 3], first, second
    given = request.image, request.depth, request.normal, request.mask, request.mask, *references
    assert all(map(np.array_equal, sent, given))
    assert (model.size, model.name, model.takes_references) == (64, "My Flow.JSON", True)


def test_what_a_request_leaves_out_is_filled_harmlessly(comfy, opened):
    opened().generate(a_request(mask=np.zeros((32, 48), np.uint8), strength=0.3, seed=2**64 - 1))
    (graph,) = comfy.graphs
    assert graph["3"]["inputs"]["text"] == "their negative"
    assert graph["4"]["inputs"]["seed"] < 2**31
    assert np.array(comfy.picture(graph, "10:3"))[..., 0].min() == 255
    assert graph["10:5"]["inputs"] == graph["10:0"]["inputs"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_identity_follows_the_graph_and_not_its_file_or_server(opened, encoding):
    identity = opened().identity
    assert opened({"prompt": a_graph()}, "localhost:1/#tab", encoding).identity == identity
    changed = a_graph()
    changed["4"]["inputs"]["steps"] = 21
    assert opened(changed).identity != identity


def test_a_copy_in_another_process_draws_too(opened):
    assert_drawn(pickle.loads(pickle.dumps(opened())))


@pytest.mark.parametrize(
    ("graph", "words"),
    [
        ({"last_node_id": 3, "nodes": [], "links": []}, r"editor's format.*\n.*Export \(API\)"),
        ([1, 2], "not a ComfyUI workflow"),
        ({"_class_name": "ZImagePipeline"}, "not a ComfyUI workflow"),
        (a_graph() | {"9": {"inputs": {}}}, "Node 9 has no type"),
        (a_graph() | {"9": node("SaveImage", "output")}, 'exactly one node "output"'),
        (a_graph() | {"9": node("Midas", "Depth", image=["10:0", 0])}, r"node 9 \('Depth', Midas\) has no unlinked"),
        ({"1": node("SaveImage", "Save Image")}, "would never see the scene"),
    ],
)
def test_a_file_that_cannot_run_is_refused_before_the_server_is_asked(comfy, opened, graph, words):
    with pytest.raises(MeshreelError, match=rf"My Flow\.JSON: .*{words}"):
        opened(graph)
    assert not comfy.asked


def test_other_mistakes_are_named(tmp_path):
    (tmp_path / "cut.json").write_text(json.dumps(a_graph())[:99])
    for options, words in [
        ({"model": tmp_path / "cut.json"}, "not valid JSON"),
        ({"model": tmp_path / "absent.json"}, "no such file"),
        ({"model": "comfy:sdxl"}, "Give comfy:flux2-klein, comfy:z-image or"),
        ({"model": "comfy:z-image", "lora": "ink"}, "--lora does not reach a workflow"),
        ({"model": "comfy:z-image", "comfy": "ftp://host"}, "--comfy must be a web address"),
        ({"model": "comfy:z-image", "comfy": "localhost:port"}, "--comfy must be a web address"),
    ]:
        with pytest.raises(MeshreelError, match=words):
            open_closed(Settings(**options))


@pytest.mark.parametrize("name", ["comfy:z-image", "comfy:flux2-klein"])
def test_the_shipped_workflows_are_whole_and_default_to_this_machine(name):
    workflow = read_workflow(name)
    assert all(workflow.nodes[role] for role in ("prompt", "seed", "strength", "image", "depth", "output"))
    links = {value[0] for item in workflow.graph.values() for value in item["inputs"].values() if type(value) is list}
    assert links == workflow.graph.keys() - {workflow.output}
    assert is_closed(Settings(model=name))
    assert open_closed(Settings(model=name)).server.address == "http://127.0.0.1:8188"  # opening asks no server


def test_a_missing_node_or_model_is_named(opened):
    with pytest.raises(MeshreelError, match=r"lacks the node 9 \('Sharpen', FancyFilter\).*\nInstall"):
        opened(a_graph() | {"9": node("FancyFilter", "Sharpen")}).generate(REQUEST)
    graph = a_graph()
    graph["1"]["inputs"]["ckpt_name"] = "dream_v7.safetensors"
    with pytest.raises(MeshreelError, match=r"no ckpt_name 'dream_v7\.safetensors'\. The nearest .* 'dream_v8"):
        opened(graph).generate(REQUEST)


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        (["execution_error", {"node_id": "4", "exception_message": "Too \x1bbig.\nMore"}], r"KSampler\): Too big\.\n"),
        (["execution_interrupted", {}], "cancelled in ComfyUI"),
    ],
)
def test_a_failed_job_is_named_and_not_sent_again(comfy, opened, ending, words):
    comfy.ending = ending
    with pytest.raises(MeshreelError, match=words):
        opened().generate(REQUEST)
    assert len(comfy.graphs) == 1


def test_a_server_that_is_down_is_named_without_its_password(opened):
    with socket.socket() as silent:  # bound, so that no other program has the port, but not listening
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(MeshreelError, match=rf"^No ComfyUI answers at http://{address}: .*\nStart it"):
            opened(url=f"me:secret@{address}/?token=secret").generate(REQUEST)


def test_another_kind_of_server_gets_no_picture(comfy, opened):
    with pytest.raises(MeshreelError, match="does not answer /blog/queue as ComfyUI does: 404"):
        opened(url=f"{comfy.url}/blog").generate(REQUEST)
    assert len(comfy.asked) == 1


def test_a_slow_server_is_waited_for_and_asked_once(comfy, opened, caplog):
    comfy.polls, comfy.running = 10, ["theirs"]
    comfy.before["history"] = [lambda: not threading.Event().wait(0.6)]
    assert_drawn(opened(answer=0.5, notice=0))
    assert len(comfy.graphs) == 1
    assert caplog.text.count("Still waiting for ComfyUI, which has 1 other") == 1


@pytest.mark.parametrize("path", ["upload", "prompt", "queue", "history", "view"])
def test_a_restart_at_any_moment_loses_nothing(comfy, opened, path):
    comfy.polls = 1
    comfy.before[path] = [carry_on] * (path in ("upload", "queue")) + [lambda: comfy.restart() or True, hang_up]
    assert_drawn(opened())
    assert not comfy.before[path]


def test_a_job_whose_answer_is_lost_is_not_queued_twice(comfy, opened):
    comfy.before["answer to prompt"] = [hang_up]
    assert_drawn(opened())
    assert len(comfy.graphs) == 1


def test_a_server_that_stays_away_or_keeps_crashing_ends_the_run(comfy, opened):
    comfy.polls = 1
    comfy.before["answer to prompt"] = [comfy.restart] * 3
    with pytest.raises(MeshreelError, match="lost the same job 3 times"):
        opened().generate(REQUEST)
    comfy.before["history"] = [hang_up] * 1000
    with pytest.raises(MeshreelError, match=r"has stopped answering.*\n.*pictures so far are kept"):
        opened(outage=0.02).generate(REQUEST)


@pytest.mark.parametrize("others", [[], ["theirs"]])
def test_ctrl_c_cancels_our_job_and_no_other(comfy, opened, others):
    comfy.polls, comfy.running = 10**6, others
    comfy.before["history"] = [_thread.interrupt_main]
    with pytest.raises(KeyboardInterrupt):
        opened().generate(REQUEST)
    (job,) = comfy.jobs
    posted = {path: body for method, path, body in comfy.asked if method == "POST"}
    assert posted["queue"] == {"delete": [job]}
    assert posted.get("interrupt") == (None if others else {"prompt_id": job})
