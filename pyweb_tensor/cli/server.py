"""A static file server on loopback, which browsers treat as a secure context."""

import contextlib
import threading
from collections.abc import Iterator, Mapping
from functools import partial
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import urlsplit

from pyweb_tensor.cli.errors import ToolError

LOOPBACK = "127.0.0.1"
ISOLATION = {
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Embedder-Policy": "require-corp",
}


class StaticHandler(SimpleHTTPRequestHandler):
    """Serves each mounted folder under its URL prefix."""

    # Browsers refuse modules and streamed Wasm of another type, and system tables are unreliable.
    extensions_map = {  # noqa: RUF012
        ".js": "text/javascript",
        ".mjs": "text/javascript",
        ".wasm": "application/wasm",
    }

    def __init__(self, *args: Any, mounts: Mapping[str, Path], headers: Mapping[str, str]) -> None:
        self.mounts = mounts
        self.extra_headers = headers
        super().__init__(*args)

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # A page was closed in mid-download.
            super().handle()

    def parse_request(self) -> bool:
        if not super().parse_request():
            return False
        # Another site can point its own name at this address, and would then read the files.
        name = self.headers.get("Host", "").partition(":")[0]
        if name not in (LOOPBACK, "localhost"):
            self.send_error(HTTPStatus.FORBIDDEN, f"Use {LOOPBACK} or localhost")
            return False
        return True

    def send_head(self) -> BinaryIO | None:
        if self.find_prefix(self.path) is None or "%00" in self.path:
            self.send_error(HTTPStatus.NOT_FOUND)
            return None
        return super().send_head()

    def find_prefix(self, url: str) -> str | None:
        path = urlsplit(url).path + "/"
        return max(filter(path.startswith, self.mounts), key=len, default=None)

    def translate_path(self, path: str) -> str:
        prefix = self.find_prefix(path)
        assert prefix is not None
        self.directory = str(self.mounts[prefix])
        return super().translate_path(path[len(prefix) - 1 :])

    def end_headers(self) -> None:
        for name, value in {"Cache-Control": "no-cache", **self.extra_headers}.items():
            self.send_header(name, value)
        super().end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged: the terminal belongs to the user's program."""


@contextlib.contextmanager
def serve(
    mounts: Mapping[str, Path],
    *,
    port: int = 0,
    headers: Mapping[str, str] | None = None,
    handler: type[StaticHandler] = StaticHandler,
) -> Iterator[str]:
    """Serves folders in the background, and gives the origin, such as `http://127.0.0.1:8000`.

    `mounts` maps URL prefixes, with a slash at both ends, to folders; the longest match wins.
    Port 0 picks a free one. `headers` go out with every response.
    """
    try:
        server = ThreadingHTTPServer(
            (LOOPBACK, port), partial(handler, mounts=mounts, headers=headers or {})
        )
    except OSError as error:
        raise ToolError(
            f"cannot listen on port {port}: {error.strerror}. Choose another with --port."
        ) from error
    with server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://{LOOPBACK}:{server.server_port}"
        finally:
            server.shutdown()
