"""The Python half of the pages' worker: runs a page's code and calls its functions.

Every entry point answers with `{value}` or `{error, traceback}`, and none raises into JavaScript.
"""

import base64
import functools
import inspect
import linecache
import sys
import traceback
import warnings
from collections.abc import Awaitable, Callable
from typing import Any

from page_output import emit, report  # type: ignore[import-not-found]
from pyodide.code import eval_code_async
from pyodide.ffi import to_js

import pyweb_tensor as pw

FILENAME = "main.py"

namespace: dict[str, Any] = {}
device_kind = ""


def entry_point(function: Callable[..., Awaitable[object]]) -> Callable[..., Awaitable[object]]:
    """Turn a function's result or exception into an object that can be posted to the page."""

    @functools.wraps(function)
    async def answer(*args: object) -> object:
        try:
            outcome = {"value": await function(*args)}
        except BaseException as error:  # sys.exit() in a script must not end the interpreter
            outcome = {"error": f"{type(error).__name__}: {error}", "traceback": describe(error)}
        sys.stdout.flush()
        return to_js(outcome, create_pyproxies=False)

    return answer


def describe(error: BaseException) -> str:
    """Format a traceback that begins in the visitor's own code."""
    frames = error.__traceback__
    while frames is not None and frames.tb_frame.f_code.co_filename != FILENAME:
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))


def display(value: object) -> None:
    """Show a value in the page's output as a notebook would: a picture, or else its repr."""
    if hasattr(value, "_repr_png_"):
        sys.stdout.flush()
        emit("png", base64.b64encode(value._repr_png_()).decode())
    elif value is not None:
        print(repr(value))


def show_progress(file: str, done: int, total: int) -> None:
    """Move the page's progress bar, as the `progress` of a download."""
    size = f"{done / 1e6:.1f} of {total / 1e6:.1f} MB" if total else f"{done / 1e6:.1f} MB"
    report(done / total if total else 0, f"{file.rpartition('/')[2]}: {size}")


@entry_point
async def start(kind: str) -> dict[str, object]:
    """Open the device of this kind, or without one the best, and say which it is."""
    global device_kind
    with warnings.catch_warnings(record=True) as caught:
        device = await pw.init(kind or None)
    device_kind = device.kind
    return {
        "kind": device.kind,
        "name": device.name,
        "software": device.is_software,
        "reason": "".join(str(warning.message) for warning in caught),
    }


async def execute(source: str) -> None:
    """Run source as a fresh script, and display the value of its last line."""
    global namespace
    await pw.init(device_kind)  # The last script may have chosen another device, or lost this one.
    namespace = {"__name__": "__main__", "display": display}
    linecache.cache[FILENAME] = (len(source), None, source.splitlines(keepends=True), FILENAME)
    display(await eval_code_async(source, namespace, filename=FILENAME))


run = entry_point(execute)


@entry_point
async def trace(source: str) -> list[dict[str, object]]:
    """Run source, and list the distinct kernels that it dispatched."""
    await pw.init(device_kind)
    async with pw.profile() as profile:
        await execute(source)
    groups: dict[str, list[Any]] = {}
    for kernel in profile.kernels:
        groups.setdefault(kernel.source, []).append(kernel)
    return [
        {"name": group[0].name, "source": shader, "dispatches": len(group)}
        for shader, group in groups.items()
        if shader
    ]


@entry_point
async def call(name: str, args: Any) -> object:
    """Call a function that the last script defined."""
    result = namespace[name](*args.to_py())
    return await result if inspect.isawaitable(result) else result


@entry_point
async def call_with_progress(name: str, args: Any) -> object:
    """Await such a function, giving it `show_progress` as a last argument."""
    return await namespace[name](*args.to_py(), show_progress)
