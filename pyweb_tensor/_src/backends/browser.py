"""Reaching the JS bridge from Pyodide. Its modules are imported late, since a desktop has none."""

import json
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pyweb_tensor._src.backends.locking import waiting
from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.errors import CannotBlockError, DeviceError

IN_PYODIDE = sys.platform == "emscripten"
_SCRIPTS = ("heap", "canvas", "readback", "player", "adapter")


@cache
def bridge() -> Any:
    """The bridge's namespace: the one that the page registered, or else the wheel's own."""
    if not IN_PYODIDE:
        raise DeviceError("canvases exist only in a browser; here, use pw.imshow(t).save(path)")
    import js

    if not hasattr(js, "pywebTensorBridge"):
        _run_scripts(*_SCRIPTS)
    return js.pywebTensorBridge


def bridge_extra(script: str, name: str) -> Any:
    """A member of the bridge whose script is loaded only when it is needed."""
    if not hasattr(bridge(), name):
        _run_scripts(script)
    return getattr(bridge(), name)


def _run_scripts(*names: str) -> None:
    import js
    from pyodide.ffi import JsException

    folder = Path(__file__).parents[2] / "js_bridge"
    scripts = [(folder / f"{name}.js").read_text("utf-8") for name in names]
    try:
        call(js, "eval", ";\n".join(scripts))
    except JsException as error:
        raise DeviceError(
            f"the page did not let the JS bridge load ({error.name}); under a content security "
            "policy, serve the wheel's js_bridge folder and import its index.js before Pyodide"
        ) from None


@cache
def heap() -> Any:
    """The bridge's view of Python's memory.

    Arrays cross by address, because Pyodide's buffer helpers corrupt those that lie above 2 GiB.
    """
    namespace = bridge()
    import pyodide_js

    return namespace.Heap.new(pyodide_js._module)


def address(array: Array) -> int:
    pointer: int = array.__array_interface__["data"][0]
    return pointer


def js_array(*values: Any) -> Any:
    """A JS array of these values, which JSON has to be able to hold.

    Pyodide garbles a long string above 2 GiB if it is all ASCII, so this one is made not to be.
    """
    import js

    return js.JSON.parse(json.dumps([values, "\N{MIDDLE DOT}"], ensure_ascii=False))[0]


def call(owner: Any, method: str, *arguments: Any) -> Any:
    """Call a JS method that takes long text."""
    import js

    return js.Reflect.apply(getattr(owner, method), owner, js_array(*arguments))


def can_suspend() -> bool:
    """Whether JSPI can pause the current Python stack."""
    from pyodide.ffi import can_run_sync

    return bool(can_run_sync())


def suspend(promise: Any) -> Any:
    from pyodide.ffi import run_sync

    with waiting:
        return run_sync(promise)


def call_later(seconds: float, function: Callable[[], None]) -> None:
    """From the browser's event loop, or else from a thread. It does not keep the process alive."""
    if IN_PYODIDE:
        import js
        from pyodide.ffi import create_once_callable

        timeout = js.setTimeout(create_once_callable(function), 1000 * seconds)
        if hasattr(timeout, "unref"):  # In Node.
            timeout.unref()
        return
    if sys.is_finalizing():  # Python 3.11 would wait for ever for the thread to start.
        return
    timer = threading.Timer(seconds, function)
    timer.daemon = True
    with suppress(RuntimeError):  # No thread can start while Python is exiting.
        timer.start()


class Promised(NamedTuple):
    """A request for the value of the promise that `start` returns."""

    start: Callable[[], Any]

    def block(self) -> Any:
        if not can_suspend():
            raise CannotBlockError("Python cannot wait for the browser here; await the _async form")
        return suspend(self.start())

    async def wait(self) -> Any:
        return await self.start()


def is_js(value: object) -> bool:
    ffi = sys.modules.get("pyodide.ffi")
    return ffi is not None and isinstance(value, ffi.JsProxy)


def element_type(typed_array: Any) -> str:
    """NumPy's name for it."""
    name = str(typed_array.constructor.name)
    return name.removeprefix("Big").removesuffix("Array").removesuffix("Clamped").lower()


def from_js(source: Any) -> Any:
    """A typed array as a NumPy copy, and anything else as the nearest Python object."""
    if not hasattr(source, "BYTES_PER_ELEMENT"):
        return source.to_py()
    array = np.empty(source.length, element_type(source))
    heap().write(address(array), source)
    return array


def js_bytes(data: bytes) -> Any:
    """A copy, as a `Uint8Array`."""
    import js

    copy = js.Uint8Array.new(len(data))
    heap().read(address(np.frombuffer(data, np.uint8)), copy)
    return copy


def image_pixels(source: Any) -> Array:
    """The RGBA bytes of anything that a canvas can draw."""
    image = bridge().imageData(source)
    if isinstance(image, str):
        raise TypeError(f"from_image: {image}")
    pixels: Array = from_js(image.data)
    return pixels.reshape(image.height, image.width, 4)


def check_canvas(problem: str) -> None:
    if problem:
        raise TypeError(f"draw: {problem}")


def put_pixels(pixels: Array, width: int, height: int, pitch: int, canvas: Any) -> None:
    check_canvas(bridge().putPixels(heap(), address(pixels), width, height, pitch, canvas))
