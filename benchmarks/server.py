"""The loopback server of one worker: its page, its files and its commands."""

import json
import queue
import threading
from collections.abc import Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from benchmarks.protocol import Job

PAGE = b"""<!doctype html><script>
new Worker("/workers/main.mjs", { type: "module" }).onerror = ({ message }) =>
  fetch("/next", { method: "POST", body: JSON.stringify({ died: message ?? "no script" }) });
</script>"""
KINDS = {".js": "text/javascript", ".mjs": "text/javascript", ".wasm": "application/wasm"}


class Server(ThreadingHTTPServer):
    """`mounts` gives the file or folder for the first part of each path."""

    request_queue_size = 64  # A connection that finds the queue full is tried again after a second.

    def __init__(self, job: Job, mounts: Mapping[str, Path]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.job, self.mounts = job, mounts
        self.commands: queue.SimpleQueue[dict[str, str] | None] = queue.SimpleQueue()
        self.answers: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self.url = f"http://127.0.0.1:{self.server_port}/"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self) -> None:
        self.commands.put(None)
        self.shutdown()
        self.server_close()

    def find(self, path: str) -> Path | None:
        mount, *parts = path.strip("/").split("/")
        if mount not in self.mounts or ".." in parts:
            return None
        file = self.mounts[mount].joinpath(*parts)
        return file if file.is_file() else None


class _Handler(BaseHTTPRequestHandler):
    server: Server
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        if url.path == "/":
            self._send(PAGE, "text/html")
        elif url.path == "/job.json":
            self._send(json.dumps(self.server.job).encode())
        elif file := self.server.find(url.path):
            (size,) = parse_qs(url.query).get("bytes", [file.stat().st_size])
            self._send_headers(int(size), KINDS.get(file.suffix, "application/octet-stream"))
            with file.open("rb") as contents:
                self.connection.sendfile(contents, count=int(size) or None)
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def do_POST(self) -> None:
        self.server.answers.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        if command := self.server.commands.get():
            self._send(json.dumps(command).encode())

    def _send(self, body: bytes, kind: str = "application/json") -> None:
        self._send_headers(len(body), kind)
        self.wfile.write(body)

    def _send_headers(self, size: int, kind: str) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(size))
        self.send_header("Cache-Control", "no-store")
        # An isolated page has a finer clock, and threads.
        self.send_header("Cross-Origin-Opener-Policy", "same-origin")
        self.send_header("Cross-Origin-Embedder-Policy", "require-corp")
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        """The runner's output is for results."""
