"""NumPy on the GPU, in the browser: lazy, fused tensors on WebGPU.

The public interface is `__all__`, and the subpackages in `_PACKAGES`. Each part is imported when
it is first used. A name that NumPy has and this package lacks gives NumPy's object.
"""

import importlib as _importlib
import typing as _typing

from pyweb_tensor import _archive
from pyweb_tensor.api import CHAPTERS as _CHAPTERS

if _typing.TYPE_CHECKING:
    from pyweb_tensor import blas as blas
    from pyweb_tensor import datasets as datasets
    from pyweb_tensor import fft as fft
    from pyweb_tensor import lib as lib
    from pyweb_tensor import linalg as linalg
    from pyweb_tensor import nn as nn
    from pyweb_tensor import onnx as onnx
    from pyweb_tensor import optim as optim
    from pyweb_tensor import pipelines as pipelines
    from pyweb_tensor import random as random
    from pyweb_tensor.api.aliases import *
    from pyweb_tensor.api.applying import *
    from pyweb_tensor.api.basics import *
    from pyweb_tensor.api.bits import *
    from pyweb_tensor.api.buffers import *
    from pyweb_tensor.api.calculus import *
    from pyweb_tensor.api.correlation import *
    from pyweb_tensor.api.creation import *
    from pyweb_tensor.api.cumulative import *
    from pyweb_tensor.api.datatypes import *
    from pyweb_tensor.api.devices import *
    from pyweb_tensor.api.editing import *
    from pyweb_tensor.api.einsum import *
    from pyweb_tensor.api.elementwise import *
    from pyweb_tensor.api.fitting import *
    from pyweb_tensor.api.gradients import *
    from pyweb_tensor.api.grids import *
    from pyweb_tensor.api.histograms import *
    from pyweb_tensor.api.images import *
    from pyweb_tensor.api.indexing import *
    from pyweb_tensor.api.inspection import *
    from pyweb_tensor.api.integers import *
    from pyweb_tensor.api.interpolation import *
    from pyweb_tensor.api.joining import *
    from pyweb_tensor.api.kernels import *
    from pyweb_tensor.api.logic import *
    from pyweb_tensor.api.manipulation import *
    from pyweb_tensor.api.matrices import *
    from pyweb_tensor.api.nan_reductions import *
    from pyweb_tensor.api.neural import *
    from pyweb_tensor.api.padding import *
    from pyweb_tensor.api.polynomials import *
    from pyweb_tensor.api.pretrained import *
    from pyweb_tensor.api.products import *
    from pyweb_tensor.api.quantiles import *
    from pyweb_tensor.api.ranges import *
    from pyweb_tensor.api.replaying import *
    from pyweb_tensor.api.rounding import *
    from pyweb_tensor.api.saving import *
    from pyweb_tensor.api.searching import *
    from pyweb_tensor.api.sets import *
    from pyweb_tensor.api.shaders import *
    from pyweb_tensor.api.sharing import *
    from pyweb_tensor.api.signals import *
    from pyweb_tensor.api.sorting import *
    from pyweb_tensor.api.standard import *
    from pyweb_tensor.api.statistical import *
    from pyweb_tensor.api.transcendental import *
    from pyweb_tensor.api.universal import *
    from pyweb_tensor.api.windows import *

__version__ = "0.1.0"
__array_api_version__ = "2025.12"

_PACKAGES = (
    "blas",
    "datasets",
    "fft",
    "lib",
    "linalg",
    "nn",
    "onnx",
    "optim",
    "pipelines",
    "random",
    "torch",
)
_CHAPTER_OF = {name: chapter for chapter, names in _CHAPTERS.items() for name in names.split()}

if not _typing.TYPE_CHECKING:  # Type checkers get the names from the imports above.
    __all__ = sorted(_CHAPTER_OF)


def __getattr__(name: str) -> _typing.Any:
    if name in _PACKAGES:
        return _importlib.import_module(f"pyweb_tensor.{name}")
    if name not in _CHAPTER_OF:
        from pyweb_tensor.handle.fallback import from_numpy

        return from_numpy("numpy", name)
    chapter = _importlib.import_module(f"pyweb_tensor.api.{_CHAPTER_OF[name]}")
    from pyweb_tensor.handle.dialects import published

    globals()[name] = found = published(getattr(chapter, name))
    return found


def __dir__() -> list[str]:
    return [*_CHAPTER_OF, *_PACKAGES, "__version__"]


_archive.attach(__path__)
_importlib.import_module("pyweb_tensor.engine.devices").devices.request_early()
