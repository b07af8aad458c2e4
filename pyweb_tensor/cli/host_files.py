"""A server that also takes uploads."""

from http import HTTPStatus
from pathlib import Path

from pyweb_tensor.cli.server import StaticHandler


class HostFilesHandler(StaticHandler):
    """Adds `PUT` for the mount at /folders/."""

    def do_PUT(self) -> None:
        if self.find_prefix(self.path) != "/folders/":
            self.send_error(HTTPStatus.METHOD_NOT_ALLOWED)
            return
        path = Path(self.translate_path(self.path))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(HTTPStatus.OK)
        self.end_headers()
