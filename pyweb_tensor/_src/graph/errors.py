"""The exceptions and warnings that the library raises."""

import sys
import warnings
from types import FrameType, FunctionType
from typing import Any

from numpy.exceptions import AxisError as NumPyAxisError


class ShapeError(ValueError, RuntimeError):
    """The shapes or axes given to an op do not fit it. It has NumPy's class and PyTorch's."""


class DTypeError(TypeError, RuntimeError):
    """A dtype is unknown, or an op is not defined for it. It has NumPy's class and PyTorch's."""


class NotForDevice(DTypeError):
    """Data that only NumPy can hold, such as strings. A public function then calls NumPy's."""


class FormatError(ValueError):
    """A file is damaged, or is not what it was taken for."""


class DeviceError(RuntimeError):
    """A device is unavailable, or failed to do its work."""


class DeviceLostError(DeviceError):
    """The GPU went away. `await pw.init()` opens a new device."""


class OutOfMemoryError(MemoryError):
    """The device cannot hold a tensor."""


class CannotBlockError(DeviceError):
    """Python would have to wait here, and this host cannot."""


class GradientError(RuntimeError):
    """A gradient cannot be had."""


class JitError(RuntimeError):
    """A jitted function does something that cannot be replayed."""


class KernelError(Exception):
    """A kernel does not compile. `line` and `column` count from 1, and are None if unknown."""

    def __init__(
        self,
        message: str,
        line: int | None = None,
        column: int | None = None,
        source_line: str | None = None,
    ) -> None:
        if source_line is not None:
            message += f"\n    {source_line}"
            if column is not None:
                indent = "".join(c if c == "\t" else " " for c in source_line[: column - 1])
                message += f"\n    {indent}^"
        super().__init__(message)
        self.line, self.column, self.source_line = line, column, source_line


class AxisError(ShapeError, NumPyAxisError):
    """An axis is out of range. Like NumPy's, it is both a `ValueError` and an `IndexError`."""


for _public in (
    DTypeError,
    DeviceError,
    DeviceLostError,
    FormatError,
    GradientError,
    JitError,
    KernelError,
    OutOfMemoryError,
    ShapeError,
):
    _public.__module__ = "pyweb_tensor"  # So that a traceback shows the name to catch.


def warn(message: str) -> None:
    """Issue a `RuntimeWarning` that points at the first caller outside this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and is_our_module(frame.f_globals):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RuntimeWarning, stacklevel=level)


def outside_frame() -> FrameType:
    """That of the first caller outside this package."""
    frame = sys._getframe()
    while frame.f_back and is_our_module(frame.f_globals):
        frame = frame.f_back
    return frame


_warned: set[str] = set()


def warn_once(topic: str, message: str) -> None:
    if topic not in _warned:
        _warned.add(topic)
        warn(message)


def is_our_function(x: Any) -> bool:
    """Whether its code is this package's. `functools.wraps` changes a function's `__module__`."""
    return type(x) is FunctionType and is_our_module(x.__globals__)


def is_our_module(namespace: dict[str, Any]) -> bool:
    name: str = namespace.get("__name__", "")
    return name.startswith("pyweb_tensor.")
