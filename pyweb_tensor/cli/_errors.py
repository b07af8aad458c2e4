"""Problems that the command line reports as a plain message."""

import importlib.util
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from pyweb_tensor._src.graph.errors import DeviceError

EXPECTED = (
    OSError,
    ValueError,
    TypeError,
    ImportError,
    MemoryError,
    FloatingPointError,
    DeviceError,
    NotImplementedError,
)


class ToolError(Exception):
    """A problem that the user can fix. The message says what is wrong and what to do."""


def require_cli_extra() -> None:
    """Raises unless the packages of the `cli` extra are installed."""
    needed = ("click", "pip", "platformdirs", "playwright", "pooch", "rich")
    if missing := [name for name in needed if importlib.util.find_spec(name) is None]:
        raise ToolError(
            f"this needs the `cli` extra (missing: {', '.join(missing)}). Install pyweb-tensor "
            'again with [cli] after its path, as in: pip install ".[cli]"'
        )


@contextmanager
def in_one_line() -> Iterator[None]:
    """Reports warnings, and the errors that a bad file, name or option causes, as one line each."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda text, *_, **__: print(f"Warning: {text}", file=sys.stderr)
        try:
            yield
        except BrokenPipeError:
            raise  # Click ends quietly when the reader of its output has gone.
        except EXPECTED as error:
            raise ToolError(one_line(error)) from error


def one_line(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return " ".join(str(error).split())
