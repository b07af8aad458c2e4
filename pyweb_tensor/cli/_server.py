"""A static file server on loopback, which browsers treat as a secure context."""

import contextlib
import html
import io
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote, urlsplit

from pyweb_tensor.cli._errors import ToolError

LOOPBACK = "127.0.0.1"
ISOLATION = {
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Embedder-Policy": "require-corp",
}


def is_hidden(relative: Path) -> bool:
    """Whether a path has a part that starts with a dot. Such files often hold secrets."""
    return any(part.startswith(".") for part in relative.parts)


def leads_into(path: Path, folder: Path) -> bool:
    """Whether `path`, with every link followed, is `folder` or lies in it and is not hidden."""
    target, root = Path(os.path.realpath(path)), Path(os.path.realpath(folder))
    return target.is_relative_to(root) and not is_hidden(target.relative_to(root))


class StaticHandler(SimpleHTTPRequestHandler):
    """Serves each mounted folder under its URL prefix, less hidden files and links out of it."""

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
        if self.find_prefix(self.path) is None or "%00" in self.path or not self.is_public_page():
            self.send_error(HTTPStatus.NOT_FOUND)
            return None
        return super().send_head()

    def is_public_page(self) -> bool:
        """Whether the requested path, and the index page that would stand for it, may be sent."""
        path = Path(self.translate_path(self.path))
        pages = list(filter(os.path.isfile, [path / "index.html", path / "index.htm"]))
        return all(map(self.is_public, [path, *pages[:1]]))

    def is_public(self, path: Path) -> bool:
        folder = Path(self.directory)
        return leads_into(path, folder) and not is_hidden(path.relative_to(folder))

    def list_directory(self, path: str | os.PathLike[str]) -> io.BytesIO | None:
        try:
            entries = sorted(Path(path).iterdir())
        except OSError:
            self.send_error(HTTPStatus.NOT_FOUND)
            return None
        lines = ['<!doctype html><meta charset="utf-8"><title>Files</title><ul>']
        for entry in entries:
            if self.is_public(entry) and entry.exists():
                name = entry.name + ("/" if entry.is_dir() else "")
                lines.append(f'<li><a href="{quote(os.fsencode(name))}">{html.escape(name)}</a>')
        page = "\n".join([*lines, "</ul>"]).encode(errors="replace")
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(page)))
        self.end_headers()
        return io.BytesIO(page)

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
    handler: Callable[..., StaticHandler] = StaticHandler,
) -> Iterator[str]:
    """Serves folders in the background, and gives the origin, such as `http://127.0.0.1:8000`.

    `mounts` maps URL prefixes, with a slash at both ends, to folders or single files. The longest
    match wins. Port 0 picks a free one. `headers` go out with every response.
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
