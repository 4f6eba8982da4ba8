"""Requests to a ComfyUI server, which may be down, slow or starting again."""

import logging
import time
from dataclasses import dataclass
from typing import Any

import httpx2 as httpx

from meshreel.errors import MeshreelError

log = logging.getLogger(__name__)

_THIS_MACHINE = ("127.0.0.1", "localhost", "::1", "0.0.0.0")
# What a proxy answers while the server behind it is away.
_AWAY = (502, 503, 504)


@dataclass(frozen=True)
class Patience:
    """In seconds."""

    answer: float = 60  # for one answer: a server that is loading a model is slow to give it
    outage: float = 180  # for a server that has answered before, and may be starting again
    pause: float = 0.5  # the longest between two questions
    notice: float = 60  # before saying what is being waited for


class Unanswered(MeshreelError):
    """The server may or may not have received the request."""


class Server:
    def __init__(self, url: str, patience: Patience) -> None:
        self.patience = patience
        self._url = _parse(url)
        self._has_answered = False
        self.address = str(self._url.copy_with(userinfo=b"", query=None)).rstrip("/")  # with no password or token

    def connect(self) -> httpx.Client:
        """Pictures for this machine never go through a proxy."""
        return httpx.Client(
            base_url=self._url.copy_with(query=None),
            params=self._url.params,
            timeout=self.patience.answer,
            trust_env=self._url.host not in _THIS_MACHINE,
        )

    def ask(self, client: httpx.Client, method: str, path: str, **options: Any) -> httpx.Response:
        """For a request that is safe to repeat: this goes on asking through an outage."""
        deadline = None
        while True:
            try:
                return self.ask_once(client, method, path, **options)
            except Unanswered as error:
                if not self._has_answered:
                    raise MeshreelError(
                        f"No ComfyUI answers at {self.address}: {error}.\n"
                        "Start it, or give its address to --comfy. ComfyUI Desktop is usually on port 8000."
                    ) from error
                if deadline is None:
                    deadline = time.monotonic() + self.patience.outage
                    log.warning("ComfyUI has stopped answering. Waiting up to %g s for it.", self.patience.outage)
                if time.monotonic() > deadline:
                    raise MeshreelError(
                        f"ComfyUI at {self.address} has stopped answering: {error}.\n"
                        "Start it, and run the same command to go on: the pictures so far are kept."
                    ) from error
            time.sleep(self.patience.pause)

    def ask_once(self, client: httpx.Client, method: str, path: str, **options: Any) -> httpx.Response:
        try:
            response = client.request(method, path, **options)
        except httpx.RequestError as error:
            raise Unanswered(str(error).rstrip(".") or type(error).__name__) from error
        if response.status_code in _AWAY:
            raise Unanswered(_status(response))
        self._has_answered = True
        return response

    def read(self, response: httpx.Response, *keys: str, status: int = 200) -> dict[str, Any]:
        """The answer's JSON object, which must have these keys."""
        try:
            answer = response.json()
        except ValueError:
            answer = None
        if response.status_code == status and isinstance(answer, dict) and set(keys) <= answer.keys():
            return answer
        remedy = {
            401: "Give --comfy its user and password, as in http://user:password@host:8188.",
            413: "Raise its --max-upload-size, or that of its proxy.",
        }.get(response.status_code, "Check the address in --comfy, and the server's log.")
        path = response.request.url.path
        raise MeshreelError(f"{self.address} does not answer {path} as ComfyUI does: {_status(response)}.\n{remedy}")


def _parse(url: str) -> httpx.URL:
    """Also as a browser shows it: with no scheme, or with the open workflow after a #."""
    refusal = MeshreelError("--comfy must be a web address, such as http://192.168.1.20:8188.")
    try:
        parsed = httpx.URL(url.strip() if "://" in url else f"http://{url.strip()}")
    except httpx.InvalidURL:
        raise refusal from None
    if parsed.scheme not in ("http", "https") or not parsed.host or not 0 < (parsed.port or 80) < 2**16:
        raise refusal
    return parsed.copy_with(fragment=None)


def _status(response: httpx.Response) -> str:
    return f"{response.status_code} {response.reason_phrase}".strip()
