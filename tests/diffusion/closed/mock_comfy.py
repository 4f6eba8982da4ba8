"""A stand-in for ComfyUI 0.50 on loopback. Whatever the workflow, it inverts the picture titled "image"."""

import io
import json
import threading
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from PIL import Image, ImageOps

NODES = {"LoadImage", "CLIPTextEncode", "KSampler", "CheckpointLoaderSimple", "PreviewImage", "EmptyLatentImage"}
CHECKPOINTS = ["dream_v8.safetensors"]


class MockComfy(ThreadingHTTPServer):
    """`before[path]` is a list of functions, one for each coming request. One that returns True hangs up instead."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.before = {}
        self.asked = []
        self.graphs = []
        self.polls = 0  # for how many a job stays in the queue
        self.ending = None  # an event that ends each job, in place of its picture
        self.running = []  # other people's jobs
        self.restart()
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def restart(self):
        self.files, self.jobs, self.history = {}, {}, {}

    def close(self):
        self.shutdown()
        self.server_close()

    def picture(self, graph, key):
        return Image.open(io.BytesIO(self.files[graph[key]["inputs"]["image"]]))

    def submit(self, body):
        graph, errors = body["prompt"], {}
        for key, node in graph.items():
            inputs = node["inputs"]
            if node["class_type"] not in NODES:
                error = {"type": "missing_node_type", "message": "Node not found.", "details": f"Node ID '#{key}'"}
                return 400, {"error": error, "node_errors": {}}
            if node["class_type"] == "LoadImage" and inputs["image"] not in self.files:
                errors[key] = {"type": "custom", "details": f"image - Invalid image file: {inputs['image']}"}
            if (name := inputs.get("ckpt_name", CHECKPOINTS[0])) not in CHECKPOINTS:
                extra = {"input_name": "ckpt_name", "input_config": [CHECKPOINTS, {}], "received_value": name}
                errors[key] = {"type": "value_not_in_list", "extra_info": extra}
        if errors:
            by_node = {key: {"errors": [error]} for key, error in errors.items()}
            return 400, {"error": {"type": "prompt_outputs_failed_validation"}, "node_errors": by_node}
        self.graphs.append(graph)
        self.jobs[body["prompt_id"]] = [graph, self.polls]
        return 200, {"prompt_id": body["prompt_id"], "node_errors": {}}

    def advance(self):
        for name, job in list(self.jobs.items()):
            job[1] -= 1
            if job[1] < 0:
                self.history[name] = self.run(self.jobs.pop(name)[0])
        jobs = [[0, name] for name in (*self.running, *self.jobs)]
        return 200, {"queue_running": jobs[:1], "queue_pending": jobs[1:]}

    def run(self, graph):
        if self.ending:
            return {"outputs": {}, "status": {"status_str": "error", "messages": [self.ending]}}
        titled = {node["_meta"]["title"].lower(): key for key, node in graph.items()}
        file = io.BytesIO()
        ImageOps.invert(self.picture(graph, titled["image"])).save(file, "PNG")
        self.files["result.png [temp]"] = file.getvalue()
        images = [{"filename": "result.png", "subfolder": "", "type": "temp"}]
        return {"outputs": {titled["output"]: {"images": images}}, "status": {"status_str": "success", "messages": []}}

    def upload(self, kind, body):
        parts = message_from_bytes(f"Content-Type: {kind}\r\n\r\n".encode() + body).get_payload()
        form = {part.get_param("name", header="Content-Disposition"): part for part in parts}
        name, folder = f"renamed {form['image'].get_filename()}", form["type"].get_payload()
        self.files[f"{name} [{folder}]"] = form["image"].get_payload(decode=True)
        return 200, {"name": name, "subfolder": "", "type": folder}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        _, path, *rest = url.path.split("/")
        sent = json.loads(body) if body.startswith(b"{") else None
        server.asked.append((self.command, path, sent))
        if (waiting := server.before.get(path)) and waiting.pop(0)():
            return
        match self.command, path:
            case "POST", "upload":
                status, answer = server.upload(self.headers["Content-Type"], body)
            case "POST", "prompt":
                status, answer = server.submit(sent)
            case "GET", "queue":
                status, answer = server.advance()
            case "GET", "history":
                status, answer = 200, {name: record for name, record in server.history.items() if name in rest}
            case "GET", "view":
                name = "{filename} [{type}]".format(**dict(parse_qsl(url.query)))
                status, answer = (200, server.files[name]) if name in server.files else (404, b"")
            case "POST", "queue" | "interrupt":
                status, answer = 200, b""
            case _:
                status, answer = 404, b"Not found"
        if (waiting := server.before.get(f"answer to {path}")) and waiting.pop(0)():
            return
        self.send_response(status)
        self.end_headers()
        self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

    do_POST = do_GET

    def log_message(self, *arguments):
        """Keeps the test's output clean."""


def node(kind, title, **inputs):
    return {"class_type": kind, "_meta": {"title": title}, "inputs": inputs}


def a_graph():
    """With every title, in the spellings that people use."""
    loaders = ["Image", "depth", " Normal ", "MASK", "reference 2", "reference 1"]
    return {
        "1": node("CheckpointLoaderSimple", "Load Checkpoint", ckpt_name=CHECKPOINTS[0]),
        "2": node("CLIPTextEncode", "Positive Prompt", text="theirs", clip=["1", 1]),
        "3": node("CLIPTextEncode", "negative", text="their negative", clip=["1", 1]),
        "4": node("KSampler", "seed + strength", seed=1, denoise=1.0, steps=20, model=["1", 0]),
        "5": node("EmptyLatentImage", "size", width=64, height=64),
        "6": node("CLIPTextEncode", "CLIP Text Encode (Prompt)", text="untouched"),
        "7": node("PreviewImage", "output", images=["4", 0]),
        **{f"10:{index}": node("LoadImage", title, image="theirs.png") for index, title in enumerate(loaders)},
    }
