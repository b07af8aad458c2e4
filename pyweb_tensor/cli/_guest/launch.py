"""Runs a script inside Pyodide the way `python script.py` would, with top-level await."""

import ast
import asyncio
import atexit
import contextlib
import gc
import inspect
import io
import os
import signal
import sys
import traceback
import types
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

_is_cancelled = False


async def run_script(script: str, args: Iterable[str], folder: str) -> int:
    """Runs `script` as `__main__` in the working folder `folder`, and returns its exit code."""
    os.chdir(folder)
    sys.argv = [script, *args]
    sys.path[:] = [str(Path(script).parent), *filter(None, sys.path)]
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    module.__file__ = script
    try:
        source = Path(script).read_bytes()
        code = compile(source, script, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if inspect.iscoroutine(result := eval(code, vars(module))):
            await result
    except SystemExit as request:
        if request.code is None or isinstance(request.code, int):
            return int(request.code or 0)
        print(request.code, file=sys.stderr)
        return 1
    except BaseException as error:
        if _is_cancelled or isinstance(error, KeyboardInterrupt):
            return 128 + signal.SIGINT
        assert error.__traceback__ is not None
        traceback.print_exception(error.with_traceback(error.__traceback__.tb_next))
        return 1
    finally:
        _shut_down(module)
    return 0


def handle_interrupts(postpone: Callable[[int], None]) -> None:
    """Makes Ctrl+C raise in the user's code. In the event loop's own work, it would be lost."""

    def interrupt(number: int, frame: types.FrameType | None) -> None:
        files = (caller.f_code.co_filename for caller, _ in traceback.walk_stack(frame))
        if not all(file.startswith(("/lib/", "<")) for file in files):
            raise KeyboardInterrupt
        postpone(number)

    signal.signal(signal.SIGINT, interrupt)


def cancel_tasks() -> None:
    """Ends each wait, as `asyncio.run` does on Ctrl+C."""
    global _is_cancelled
    _is_cancelled = True
    for task in asyncio.all_tasks():
        # One that is in a blocking call learns of it from the task that it waits for.
        if not getattr(task.get_coro(), "cr_running", False):
            task.cancel()


def _shut_down(module: types.ModuleType) -> None:
    """The interpreter never exits, so this does what an exit would: no output stays buffered."""
    atexit._run_exitfuncs()
    _flush_files()  # The collector may close a file before the buffer that wraps it.
    vars(module).clear()
    gc.collect()
    _flush_files()


def _flush_files() -> None:
    """Flushes the standard streams, and every file that any module has left open."""
    kinds = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
    files = [each for each in gc.get_objects() if issubclass(type(each), kinds)]
    for file in [sys.stdout, sys.stderr, *files]:
        with contextlib.suppress(ValueError):  # It is closed.
            file.flush()


async def prepare_page(show_png: Callable[[Any], None], show_note: Callable[[str], None]) -> str:
    """Sends each `pw.imshow` to the page, and starts a device, whose description it returns.

    Why that is not WebGPU goes to `show_note`, since it is no part of the program's output.
    """
    import pyweb_tensor as pw

    make_picture = pw.imshow

    def imshow(*args: Any, **kwargs: Any) -> Any:
        picture = make_picture(*args, **kwargs)
        sys.stdout.flush()
        show_png(picture.png)
        return picture

    pw.imshow = imshow
    # Once the device is up, blocking reads work even in a browser without JSPI.
    with warnings.catch_warnings(record=True) as caught:
        device = await pw.init()
    for warning in caught:
        show_note(str(warning.message))
    return f"{device.name} ({device.kind})"
