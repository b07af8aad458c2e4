"""Asking for a WebGL2 context. The back end itself is loaded only once that is good enough."""

import json
import re
from typing import Any, NamedTuple

from pyweb_tensor._src.backends import browser
from pyweb_tensor._src.graph.errors import DeviceError

_SOFTWARE = re.compile("swiftshader|llvmpipe|softpipe|software|basic render", re.IGNORECASE)


class Context(NamedTuple):
    player: Any
    description: dict[str, Any]
    is_software: bool


def open_context() -> Context:
    player = browser.bridge_extra("webgl", "openWebGl")(browser.heap())
    if isinstance(player, str):
        raise DeviceError(player)
    if not (description := player.describe()):
        raise DeviceError("the browser took the WebGL2 context away as soon as it was made")
    found = json.loads(description)
    return Context(player, found, bool(_SOFTWARE.search(found["name"])))
