"""Tensors as text, laid out as PyTorch does it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pyweb_tensor._src.backends.steps import run_blocking
from pyweb_tensor._src.graph.dtypes import Array, bool_, complex_dtype, defaults, int64
from pyweb_tensor._src.runtime.reading import read
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor._src.tensor.readback import corners

_PROFILES: dict[str, dict[str, Any]] = {
    "default": {"precision": 4, "threshold": 1000, "edgeitems": 3, "linewidth": 80},
    "short": {"precision": 2, "threshold": 1000, "edgeitems": 2, "linewidth": 80},
    "full": {"precision": 4, "threshold": math.inf, "edgeitems": 3, "linewidth": 80},
}
_options: dict[str, Any] = _PROFILES["default"] | {"sci_mode": None}


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Set how tensors print. The other arguments override those of a profile."""
    if profile is not None and profile not in _PROFILES:
        raise ValueError(f"set_printoptions: profile is {profile!r}; use one of {[*_PROFILES]}")
    given = zip(_PROFILES["default"], (precision, threshold, edgeitems, linewidth), strict=True)
    _options.update(_PROFILES.get(profile or "", {}), sci_mode=sci_mode)
    _options.update((name, value) for name, value in given if value is not None)


def _style(values: Array) -> tuple[Callable[[Any], str], int]:
    """One way to write all of these real numbers, and the width of their column."""
    if values.dtype.kind != "f":
        return str, max(len(str(x)) for x in values.reshape(-1).tolist())
    telling = values[np.isfinite(values) & (values != 0)].astype(np.float64)
    is_whole, sizes = bool((telling == np.ceil(telling)).all()), np.abs(telling)
    low, high = (float(sizes.min()), float(sizes.max())) if sizes.size else (1.0, 1.0)
    is_scientific = _options["sci_mode"]
    if is_scientific is None or not sizes.size:
        is_scientific = high / low > 1000 or high > 1e8 or low < 1e-4

    def write(x: float) -> str:
        if is_whole and not is_scientific:
            return f"{x:#.0f}"
        return f"{x:.{_options['precision']}{'e' if is_scientific else 'f'}}"

    return write, max(map(len, map(write, telling.tolist())), default=1)


def _cells(values: Array) -> tuple[Array, int]:
    """Each element's text, and the width that decides how many go on a line."""
    write, width = _style(values.real)
    cells = [write(x).rjust(width) for x in values.real.reshape(-1).tolist()]
    if values.dtype.kind == "c":
        write, extra = _style(values.imag)
        parts = map(write, values.imag.reshape(-1).tolist())
        cells = [f"{x}{'' if y[0] == '-' else '+'}{y}j" for x, y in zip(cells, parts, strict=True)]
        width += extra + 1
    return np.array(cells, object).reshape(values.shape), width


def _nested(cells: Array, shape: tuple[int, ...], width: int, indent: int) -> str:
    """`shape` is the tensor's, of which `cells` may have only the edges."""
    is_row = len(shape) == 1
    items = [x if is_row else _nested(x, shape[1:], width, indent + 1) for x in cells]
    if len(items) < shape[0]:
        items.insert(len(items) // 2, " ..." if is_row else "...")
    if is_row:
        count = max(1, (_options["linewidth"] - indent) // (width + 2))
        items = [", ".join(items[at : at + count]) for at in range(0, len(items), count)]
    return "[" + ("," + "\n" * max(len(shape) - 1, 1) + " " * (indent + 1)).join(items) + "]"


def text_of(x: Any) -> str:
    value, real, kind = node_of(x), defaults.of_torch.real, x._result_class or type(x)
    prefix = "tensor(" if kind is x._dialect else f"{kind.__name__}("
    notes = [] if x.is_cpu else [f"device='{x.device}'"]
    if x.is_meta or not value.size:
        text, implied = "..." if x.is_meta else "[]", [real]
        notes += [f"size={value.shape}"] if x.is_meta or x.ndim != 1 else []
    else:
        is_long = value.size > _options["threshold"] and x.ndim
        edge = max(_options["edgeitems"], 1)
        cells, width = _cells(corners(value, edge) if is_long else run_blocking(read(value)))
        text = _nested(cells, value.shape, width, len(prefix)) if x.ndim else cells.item()
        implied = [real, complex_dtype(real), int64, bool_]
    if value.dtype not in implied:
        notes.append(f"dtype={x.dtype}")
    if x.requires_grad:
        notes.append("requires_grad=True" if x.is_leaf else f"grad_fn=<{x.grad_fn.name()}>")
    text = prefix + text
    used = len(text) - text.rfind("\n") + 1
    for note in notes:
        fits = used + len(note) + 2 <= _options["linewidth"]
        text += f", {note}" if fits else f",\n{' ' * len(prefix)}{note}"
        used = used + len(note) + 2 if fits else len(prefix) + len(note)
    return text + ")"
