"""Global settings, and checks. A setting that has no meaning here is only remembered."""

import os
from collections.abc import Callable
from contextlib import ContextDecorator
from functools import partial
from typing import Any, Self

from pyweb_tensor._src.runtime.devices import devices
from pyweb_tensor.torch._dtypes import set_default_dtype
from pyweb_tensor.torch._names import answering


def _remembered(value: Any) -> tuple[Callable[[], Any], Callable[[Any], None]]:
    def get() -> Any:
        """The setting, which changes nothing here."""
        return value

    def set(new: Any, /) -> None:
        """Remember the setting, which changes nothing here."""
        nonlocal value
        value = new

    return get, set


get_num_threads, set_num_threads = _remembered(os.cpu_count() or 1)
get_num_interop_threads, set_num_interop_threads = _remembered(os.cpu_count() or 1)
get_float32_matmul_precision, set_float32_matmul_precision = _remembered("highest")
is_warn_always_enabled, set_warn_always = _remembered(False)
set_flush_denormal = answering(False)

_determinism = {"mode": False, "warn_only": False}
_anomaly = {"mode": False, "check_nan": True}


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Stop or start the tuning of products, which may change their rounding between runs."""
    if bool(mode) != _determinism["mode"]:
        devices.switch_tuning(not mode)
    _determinism.update(mode=bool(mode), warn_only=warn_only)


def are_deterministic_algorithms_enabled() -> bool:
    """What `use_deterministic_algorithms` was last given."""
    return _determinism["mode"]


def is_deterministic_algorithms_warn_only_enabled() -> bool:
    """The same for `warn_only`."""
    return _determinism["warn_only"]


def set_deterministic_debug_mode(debug_mode: int | str) -> None:
    """`use_deterministic_algorithms`, by a name or its number."""
    names = ("default", "warn", "error")
    level = names.index(debug_mode) if debug_mode in names else debug_mode
    if level not in (0, 1, 2):
        raise RuntimeError(f"set_deterministic_debug_mode: got {level!r}; use 0 to 2, or {names}")
    use_deterministic_algorithms(level != 0, warn_only=level == 1)


def get_deterministic_debug_mode() -> int:
    """0 if determinism is off, 1 with `warn_only`, or else 2."""
    return (1 if _determinism["warn_only"] else 2) if _determinism["mode"] else 0


def set_default_tensor_type(t: Any, /) -> None:
    """The old way to set the default dtype and device, by a type such as `FloatTensor`."""
    from pyweb_tensor.torch._devices import set_default_device
    from pyweb_tensor.torch._tensors import TYPES

    kind = TYPES[t] if isinstance(t, str) else t
    set_default_device("cuda" if kind.is_cuda else "cpu")
    set_default_dtype(kind.dtype)


class set_detect_anomaly(ContextDecorator):
    """Have a backward pass raise at its first NaN, from now on or in a `with` block. It is slow."""

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._before, self._mode = (
            dict(_anomaly),
            {"mode": bool(mode), "check_nan": bool(check_nan)},
        )
        self.__enter__()

    def __enter__(self) -> Self:
        _watch_for_nan(self._mode)
        return self

    def __exit__(self, *error: object) -> None:
        _watch_for_nan(self._before)


class detect_anomaly(set_detect_anomaly):
    """The same, only in a `with` block."""

    def __init__(self, check_nan: bool = True) -> None:
        self._before, self._mode = dict(_anomaly), {"mode": True, "check_nan": bool(check_nan)}


def is_anomaly_enabled() -> bool:
    """Whether anomaly detection is on."""
    return _anomaly["mode"]


def is_anomaly_check_nan_enabled() -> bool:
    """Whether it looks for NaN when it is on."""
    return _anomaly["check_nan"]


def set_anomaly_enabled(enabled: bool, check_nan: bool = True) -> None:
    """`autograd.set_detect_anomaly`, from now on."""
    set_detect_anomaly(enabled, check_nan)


def _watch_for_nan(settings: dict[str, bool]) -> None:
    from pyweb_tensor._src.autograd.backward import Pass

    _anomaly.update(settings)
    Pass.checks_for_nan = all(settings.values())


def _check_with(error_type: type[Exception], cond: Any, message: Any = None) -> None:
    """Raise unless a bool, or every element of a tensor, is true."""
    if not (cond if isinstance(cond, bool) else cond.all()):
        raise error_type(message() if callable(message) else message or "a check has failed")


_check_tensor_all_with = _check_with
_check = _check_tensor_all = partial(_check_with, RuntimeError)
_assert = partial(_check_with, AssertionError)
