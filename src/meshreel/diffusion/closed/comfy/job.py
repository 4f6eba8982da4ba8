"""One run of a workflow: upload its pictures, queue it, wait, and fetch the result."""

import hashlib
import logging
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import httpx2 as httpx

from meshreel.diffusion.closed.comfy.failures import failure, is_about_uploads, refusal
from meshreel.diffusion.closed.comfy.server import Server, Unanswered
from meshreel.diffusion.closed.comfy.workflow import Graph, Workflow, describe_node
from meshreel.errors import MeshreelError

log = logging.getLogger(__name__)

ATTEMPTS = 3
CANCEL_SECONDS = 2


class Lost(Exception):
    """The server has forgotten the job or its files, as it does when it starts again."""


def run_workflow(server: Server, workflow: Workflow, values: Mapping[tuple[str, str], Any]) -> bytes:
    """The file of the output's first picture. Those of `values` that are bytes are PNG files, and are uploaded."""
    with server.connect() as client:
        for attempt in range(ATTEMPTS):
            if attempt:
                log.warning("ComfyUI has lost a job, as it does when it starts again. Sending it again.")
            with suppress(Lost):
                return Job(server, client, workflow).run(values)
    raise MeshreelError(
        f"ComfyUI at {server.address} has lost the same job {ATTEMPTS} times.\n"
        "It may be crashing for lack of memory: see its log. The pictures so far are kept."
    )


class Job:
    def __init__(self, server: Server, client: httpx.Client, workflow: Workflow) -> None:
        self._server = server
        self._client = client
        self._workflow = workflow
        self._id = str(uuid.uuid4())  # our own, so that the job can be found even if the answer to it is lost

    def run(self, values: Mapping[tuple[str, str], Any]) -> bytes:
        self._queue()  # whatever listens there gets no picture unless it answers as ComfyUI does
        files = {value for value in values.values() if isinstance(value, bytes)}
        names = {file: self._upload(file) for file in files}
        graph = self._workflow.filled({place: names.get(value, value) for place, value in values.items()})
        try:
            self._submit(graph, list(names.values()))
            record = self._wait()
        except KeyboardInterrupt:
            self._cancel()
            raise
        if message := failure(self._workflow, record):
            raise MeshreelError(message)
        return self._download(record)

    def _upload(self, file: bytes) -> str:
        """To the folder that ComfyUI empties when it starts. Equal pictures have equal names, for its cache."""
        name = f"meshreel-{hashlib.sha256(file).hexdigest()[:24]}.png"
        options = {"files": {"image": (name, file, "image/png")}, "data": {"type": "temp"}}
        stored = self._server.read(self._server.ask(self._client, "POST", "/upload/image", **options), "name")
        path = "/".join(filter(None, [stored.get("subfolder"), stored["name"]]))
        folder = stored.get("type") or "input"
        return path if folder == "input" else f"{path} [{folder}]"

    def _submit(self, graph: Graph, uploads: list[str]) -> None:
        body = {"prompt": graph, "prompt_id": self._id, "client_id": "meshreel"}
        try:
            response = self._server.ask_once(self._client, "POST", "/prompt", json=body)
        except Unanswered:
            return  # the queue will tell whether it arrived
        if response.status_code == 400:
            answer = self._server.read(response, "error", status=400)
        else:
            answer = self._server.read(response, "prompt_id")
            self._id = answer["prompt_id"]  # older servers make their own
        if is_about_uploads(answer, uploads):
            self._cancel()
            raise Lost
        if message := refusal(self._workflow, answer):
            self._cancel()  # a server runs the outputs that are sound, even if ours is not among them
            raise MeshreelError(message)

    def _wait(self) -> dict[str, Any]:
        """For as long as the server holds the job, however slow it is."""
        patience = self._server.patience
        started = time.monotonic()
        has_told = False
        while True:
            # In this order, since a job leaves the queue and enters the history at once.
            queue = self._queue()
            if record := self._get(f"/history/{self._id}").get(self._id):
                return record
            if self._id not in queue:
                raise Lost
            waited = time.monotonic() - started
            if waited > patience.notice and not has_told:
                has_told = True
                log.warning("Still waiting for ComfyUI, which has %d other jobs. Ctrl-C stops.", len(queue) - 1)
            time.sleep(min(patience.pause, 0.01 + waited / 20))

    def _download(self, record: dict[str, Any]) -> bytes:
        pictures = record.get("outputs", {}).get(self._workflow.output, {}).get("images")
        if not pictures:
            raise MeshreelError(
                f"{self._workflow.name}: Its {describe_node(self._workflow.graph, self._workflow.output)} gave no "
                'picture.\nGive the title "output" to a Save Image or Preview Image node.'
            )
        place = {key: pictures[0][key] for key in ("filename", "subfolder", "type") if key in pictures[0]}
        response = self._server.ask(self._client, "GET", "/view", params=place)
        if response.status_code == 404:
            raise Lost
        return response.content

    def _cancel(self) -> None:
        """Ours alone: older servers interrupt whichever job is running, so that is checked first."""

        def ask(method: str, path: str, body: object = None) -> httpx.Response:
            return self._server.ask_once(self._client, method, path, json=body, timeout=CANCEL_SECONDS)

        with suppress(MeshreelError):
            ask("POST", "/queue", {"delete": [self._id]})
            running = self._server.read(ask("GET", "/queue"), "queue_running")["queue_running"]
            if any(job[1] == self._id for job in running):
                ask("POST", "/interrupt", {"prompt_id": self._id})

    def _queue(self) -> list[str]:
        queue = self._get("/queue", "queue_running", "queue_pending")
        return [job[1] for job in (*queue["queue_running"], *queue["queue_pending"])]

    def _get(self, path: str, *keys: str) -> dict[str, Any]:
        return self._server.read(self._server.ask(self._client, "GET", path), *keys)
