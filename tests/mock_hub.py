"""A stand-in for the model hub, on loopback."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT, NAME = "c" * 40, "studio/tiny"


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        state, path = self.server.state, self.path.partition("?")[0]
        name = path.partition("/resolve/")[2].partition("/")[2]
        digests = {file: hashlib.sha1(data).hexdigest() for file, data in state.files.items()}
        if NAME not in path:
            return self.answer(404, b"{}", {"X-Error-Code": "RepoNotFound"})
        if "/tree/" in path:
            tree = [
                {"type": "file", "path": f, "size": len(data), "oid": digests[f]} for f, data in state.files.items()
            ]
            return self.answer(200, json.dumps(tree).encode())
        if path.startswith("/api/"):
            siblings = [{"rfilename": file, "size": len(data)} for file, data in state.files.items()]
            return self.answer(200, json.dumps({"id": NAME, "sha": COMMIT, "siblings": siblings}).encode())
        if name not in state.files:
            return self.answer(404, b"{}", {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT})
        if name in state.refused:
            return self.answer(403, b"{}")
        state.fetched.append((name, state.log.text))
        return self.answer(200, state.files[name], {"ETag": f'"{digests[name]}"', "X-Repo-Commit": COMMIT})

    do_HEAD = do_GET

    def answer(self, status, body, headers=None):
        self.send_response(status)
        for header in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    def log_message(self, *arguments):
        """Keeps the test's output clean."""


SERVER = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
threading.Thread(target=SERVER.serve_forever, daemon=True).start()
