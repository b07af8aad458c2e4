"""Comparing tensors in tests."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from pyweb_tensor.torch._conversions import tensor
from pyweb_tensor.torch._names import missing
from pyweb_tensor.torch._tensors import Tensor

__all__ = ["assert_close"]

# PyTorch's documented (rtol, atol). Other dtypes have to be equal.
_TOLERANCES = {
    "float16": (1e-3, 1e-5), "bfloat16": (1.6e-2, 1e-5), "float32": (1.3e-6, 1e-5),
    "float64": (1e-7, 1e-7), "complex64": (1.3e-6, 1e-5), "complex128": (1e-7, 1e-7),
}  # fmt: skip


def _pairs(actual: Any, expected: Any, path: str) -> list[tuple[Any, Any, str]]:
    """The leaves of both, side by side, with where each is."""
    keys: Any
    if isinstance(actual, Mapping) and isinstance(expected, Mapping):
        keys, others = actual.keys(), expected.keys()
    elif all(isinstance(x, Sequence) and not isinstance(x, str) for x in (actual, expected)):
        keys, others = range(len(actual)), range(len(expected))  # type: ignore[assignment]
    else:
        return [(actual, expected, path)]
    if keys != others:
        raise AssertionError(f"The items{path and ' of '}{path} differ: {keys} != {others}.")
    return [pair for key in keys for pair in _pairs(actual[key], expected[key], f"{path}[{key!r}]")]


def _difference(
    actual: Any, expected: Any, tolerances: Any, equal_nan: bool, checks: list[str]
) -> str | None:
    if actual is None or expected is None:
        return None if actual is expected else f"Only one is None: {actual} and {expected}."
    if isinstance(actual, Tensor) != isinstance(expected, Tensor):
        raise TypeError(f"assert_close: cannot compare {type(actual)} with {type(expected)}")
    if isinstance(actual, (int, float, complex)):
        checks = []
    a, b = (x if isinstance(x, Tensor) else tensor(np.asarray(x)) for x in (actual, expected))
    for name in ("shape", *checks):
        first, second = (x.stride() if name == "stride" else getattr(x, name) for x in (a, b))
        if first != second:
            return f"The values for attribute {name!r} do not match: {first} != {second}."
    rtol, atol = tolerances or map(max, *(_TOLERANCES.get(x.dtype.name, (0, 0)) for x in (a, b)))
    found, wanted = np.array(a.tolist()), np.array(b.tolist())
    is_off = (
        ~np.isclose(found, wanted, rtol, atol, equal_nan)
        if rtol or atol or equal_nan
        else found != wanted
    )
    if not is_off.any():
        return None
    gaps = np.where(is_off, np.abs(found * 1.0 - wanted), 0)
    worst = tuple(map(int, np.unravel_index(gaps.argmax(), gaps.shape)))
    return (
        f"Tensor-likes are not close!\n\nMismatched elements: {is_off.sum()} / {is_off.size}\n"
        f"Greatest absolute difference: {gaps[worst]} at index {worst} ({rtol=}, {atol=})"
    )


def assert_close(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raise unless tensors, arrays or numbers, or dicts and lists of them, are nearly equal.

    `"cpu"` and `"cuda"` are one device, so `check_device` has nothing to check.
    """
    if (rtol is None) != (atol is None):
        raise ValueError("assert_close: give both rtol and atol, or neither")
    checks = ["dtype"] * check_dtype + ["stride"] * check_stride
    for a, b, path in _pairs(actual, expected, ""):
        if text := _difference(a, b, None if rtol is None else (rtol, atol), equal_nan, checks):
            text += f"\n\nThe failure occurred for item {path}" if path else ""
            raise AssertionError(msg(text) if callable(msg) else msg or text)


__getattr__ = partial(missing, "torch.testing")
