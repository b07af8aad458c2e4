"""The launch of a Python kernel, as a procedure."""

from collections.abc import Sequence
from importlib import import_module
from typing import NamedTuple

from pyweb_tensor.compiler.statements import Function
from pyweb_tensor.core.dtypes import Array
from pyweb_tensor.ops.routines import Procedure


class Threads(NamedTuple):
    """The function's parameters are the int32s in `fixed`, and then the procedure's scalars."""

    function: Function
    groups: int
    fixed: tuple[int, ...]


def _reference(arrays: Sequence[Array], scalars: Sequence[int], setting: Threads) -> None:
    import_module("pyweb_tensor.backends.threads").run_threads(arrays, scalars, setting)


THREADS = Procedure("kernel", "threads", _reference)
