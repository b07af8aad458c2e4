"""Sets up one call for one side to time, and compares the results of two sides."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks.calls.inputs import INPUTS, make_input
from benchmarks.calls.scientific import Rows
from benchmarks.calls.table import Call

SAMPLES = 24


@dataclass(frozen=True)
class Library:
    """A module, and how to move its arrays, start their work and wait for it."""

    module: Any
    upload: Callable[[Any], Any]
    download: Callable[[Any], Any]
    wait: Callable[[], object]
    start: Callable[..., object] = lambda *arrays: None
    has_sparse_arrays: bool = True  # CuPy has only the older sparse matrices.


def ours(name: str) -> Library:
    import pyweb_tensor as pw

    def start(*results: Any) -> None:
        pw.eval(*[x for x in results if isinstance(x, pw.Tensor)])

    def download(x: Any) -> Any:
        return pw.Tensor.numpy(x) if isinstance(x, pw.Tensor) else x

    if name == "torch":
        from pyweb_tensor import torch

        upload = functools.partial(torch.tensor, device="cuda")
        return Library(torch, upload, download, pw.synchronize, start)
    module: Any = pw if name == "pw" else import_module("pyweb_tensor.numpy")
    if name == "scipy":
        scipy = import_module("pyweb_tensor.scipy")
        return Library(scipy, module.array, download, pw.synchronize, start)
    return Library(module, module.array, download, pw.synchronize, start)


def cuda(name: str) -> Library:
    if name == "torch":
        import torch

        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
        upload = functools.partial(torch.tensor, device="cuda")
        return Library(torch, upload, torch.Tensor.cpu, torch.cuda.synchronize)
    cupy = __import__("cupy")
    module = import_module("cupyx.scipy") if name == "scipy" else cupy
    return Library(
        module, cupy.array, cupy.asnumpy, cupy.cuda.Device().synchronize, has_sparse_arrays=False
    )


cached_input = functools.cache(make_input)


def prepare(call: Call, size: str, library: Library) -> Callable[[], tuple[Any, ...]]:
    """Upload the inputs, and return a function that makes the call and starts its work."""
    scope = {call.library: library.module}
    if "F" in call.names:
        scope["F"] = library.module.nn.functional
    # CuPy's modules are not imported when they are first used.
    for path in re.findall(r"scipy\.([\w.]+)\.\w+\(", call.code):
        import_module(f"{library.module.__name__}.{path}")
    for name in INPUTS.keys() & call.names:
        value = cached_input(name, size)
        if isinstance(value, Rows):
            sparse = import_module(f"{library.module.__name__}.sparse")
            make = sparse.csr_array if library.has_sparse_arrays else sparse.csr_matrix
            scope[name] = make(tuple(map(library.upload, value)))
        else:
            scope[name] = value if isinstance(value, int) else library.upload(value)
        library.start(scope[name])
    code = compile(call.code, call.code, "eval")

    def launch() -> tuple[Any, ...]:
        result = eval(code, scope)
        if call.changes:
            result = scope[call.changes]
        results = tuple(result) if isinstance(result, tuple) else (result,)
        library.start(*results)
        return results

    return launch


def sample_of(call: Call, results: list[Any]) -> list[list[float]]:
    """For each result that is checked: its size, then a few values from all over it."""
    samples = []
    for result in results[:1] if call.check == "first" else results:
        flat = np.asarray(result).reshape(-1)
        if call.check == "spread":
            values = np.quantile(flat[:: flat.size // 4096 + 1], [0.1, 0.5, 0.9])
        else:
            values = flat[np.random.default_rng(0).integers(0, flat.size, SAMPLES)]
        values = abs(values) if call.check == "magnitudes" else values.real + values.imag
        samples.append([flat.size, *values.astype(float).tolist()])
    return samples


def agree(call: Call, got: list[list[float]], expected: list[list[float]]) -> bool:
    tolerance = 0.3 if call.check == "spread" else 1e-3
    return len(got) == len(expected) and all(
        a[0] == b[0] and np.abs(np.subtract(a, b)).max() <= tolerance * np.abs(b[1:]).max()
        for a, b in zip(got, expected, strict=True)
    )
