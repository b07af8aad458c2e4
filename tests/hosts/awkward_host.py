"""A static host with the habits of real ones that a page has to live with."""

import gzip
from functools import partial
from pathlib import Path

from pyweb_tensor.cli._server import StaticHandler, serve

KNOWN_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
FRONT_PAGE = b"<!doctype html><title>Home</title>"


class AwkwardHandler(StaticHandler):
    """Knows few MIME types, always compresses, and answers a missing file with a web page."""

    def __init__(self, *args, status_if_missing, **options):
        self.status_if_missing = status_if_missing
        super().__init__(*args, **options)

    def do_GET(self):
        path = Path(self.translate_path(self.path))
        if path.is_dir():
            path /= "index.html"
        found = path.is_file()
        body = gzip.compress(path.read_bytes() if found else FRONT_PAGE, compresslevel=0)
        self.send_response(200 if found else self.status_if_missing)
        kind = KNOWN_TYPES.get(path.suffix, "application/octet-stream")
        self.send_header("Content-Type", kind if found else "text/html")
        self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def serve_awkwardly(mounts, status_if_missing=200):
    return serve(mounts, handler=partial(AwkwardHandler, status_if_missing=status_if_missing))
