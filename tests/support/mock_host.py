"""A loopback server with the habits of real hosts, and of the Hugging Face Hub.

A request for `/rules?JSON` sets these, and is told what was asked for under the rules before:

- `missing`: the answer for a file that is not there; `encoding`: how every body is compressed.
- `faults`: for a file's name, or "*" for all, the answers to give before the true one.

An answer is a status, `[status, headers]`, "page", "no CORS", "hang up", "cut" or None (the truth).
"""

import contextlib
import gzip
import json
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch
from urllib.parse import unquote, urlsplit

PAGE = b"<!doctype html><title>An app</title>"
ENCODINGS = {"gzip": gzip.compress, "deflate": zlib.compress, "br": bytes}
CORS = {"Access-Control-Allow-Origin": "*", "Access-Control-Expose-Headers": "*"}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, parts = self.server, urlsplit(self.path)
        if parts.path == "/rules":
            told = {"names": server.names[:30], "referers": server.referers}
            server.rules, server.names, server.referers = json.loads(unquote(parts.query)), [], 0
            return self.answer(200, CORS, json.dumps(told).encode())
        name = parts.path.rpartition("/")[2]
        server.names.append(name)
        server.referers += "Referer" in self.headers
        faults = server.rules.get("faults", {})
        queue = faults.get(name) or faults.get("*")
        answer = queue.pop(0) if queue else None
        if answer is None and name not in server.files:
            answer = server.rules.get("missing", 404)
        return self.obey(answer, server.files.get(name, b""))

    do_HEAD = do_GET

    def obey(self, answer, body):
        headers = CORS | {"X-Repo-Commit": "a" * 40}
        if answer in (None, "cut"):
            self.answer(200, headers | {"ETag": f'"{zlib.crc32(body)}"'}, body, answer == "cut")
        elif answer == "page":
            self.answer(200, headers | {"Content-Type": "text/html"}, PAGE)
        elif answer == "no CORS":
            self.answer(404, {}, PAGE)
        elif answer != "hang up":
            status, more = answer if isinstance(answer, list) else (answer, {})
            self.answer(status, headers | more, PAGE)

    def answer(self, status, headers, body, is_cut=False):
        encoding = self.server.rules.get("encoding")
        if encoding and not self.path.startswith("/rules"):
            body, headers = ENCODINGS[encoding](body), headers | {"Content-Encoding": encoding}
        self.send_response(status)
        for header in (headers if is_cut else headers | {"Content-Length": len(body)}).items():
            self.send_header(*header)
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            if self.command == "GET":
                self.wfile.write(body[: len(body) // 2] if is_cut else body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def mock_host(files):
    """Serves `files`, by name, in every folder of the server that it gives."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.rules, server.names, server.referers = files, {}, [], 0
        server.origin = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextlib.contextmanager
def mock_hub(files, cache):
    """A host that `huggingface_hub` takes for the Hub, with its cache in the folder `cache`."""
    with (
        mock_host(files) as server,
        patch.multiple(
            "huggingface_hub.constants",
            ENDPOINT=server.origin,
            HUGGINGFACE_CO_URL_TEMPLATE=server.origin + "/{repo_id}/resolve/{revision}/{filename}",
            HF_HUB_CACHE=str(cache),
            HF_HUB_OFFLINE=False,
            HF_HUB_DISABLE_TELEMETRY=True,
            HF_HUB_DISABLE_IMPLICIT_TOKEN=True,
        ),
    ):
        server.rules = {"missing": [404, {"X-Error-Code": "EntryNotFound"}]}
        yield server
