"""What only the "wasm" device does. These run inside Pyodide: `make suite-wasm`."""

import sys

from support.fixtures import device

__all__ = ["device"]

collect_ignore_glob = [] if sys.platform == "emscripten" else ["*"]
