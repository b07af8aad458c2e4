"""Tensors among Python's and NumPy's data."""

# mypy: disable-error-code="override, assignment"

from collections.abc import Callable, Coroutine, Sequence
from itertools import chain
from typing import Any

import numpy as np

from pyweb_tensor._src.graph.dtypes import Array, DType, as_dtype, defaults, promote_all
from pyweb_tensor._src.graph.modes import is_recording
from pyweb_tensor._src.graph.pytree import map_leaves
from pyweb_tensor._src.tensor.handle import base_of, node_of, to_node
from pyweb_tensor._src.tensor.tensor import Tensor as PlainTensor
from pyweb_tensor.torch._base import TensorBase, wrap

_OF_PYTHON = {bool, int, float, complex}
# NumPy gives these the class of their argument, so PyTorch's users get tensors from them.
_KEEP_CLASS = {
    np.argmax, np.argmin, np.argpartition, np.argsort, np.around, np.clip, np.cumprod, np.cumsum,
    np.delete, np.insert, np.real, np.repeat, np.reshape, np.round, np.squeeze, np.swapaxes,
    np.take, np.transpose,
}  # fmt: skip
_OF_SHAPE = {np.shape, np.ndim, np.size}
_SMALL_BYTES = 2**14  # To read so many takes no longer than to read a part of them.

_swapped: list[tuple[int, Any]] = []  # The write that NumPy's `shuffle` is about to make in vain.


def as_numbers(data: Any) -> tuple[Any, DType | None]:
    """Nested sequences as lists, and their dtype unless they hold only Python's numbers.

    As in PyTorch, a tensor of one element counts as a number.
    """
    if not isinstance(data, Sequence) or isinstance(data, (str, range, bytes, memoryview)):
        return data, None
    level, kinds = data, {type(data)}
    while not kinds - {list, tuple} and level:
        if (kinds := set(map(type, level))) <= _OF_PYTHON:
            return data, None
        level = [*chain.from_iterable(level)] if kinds <= {list, tuple} else ()
    found: set[DType] = set()
    numbers: dict[type, Any] = {}

    def converted(x: Any) -> Any:
        if isinstance(x, Sequence) and not isinstance(x, (str, bytes)):
            return [*map(converted, x)]
        if isinstance(x, (PlainTensor, np.ndarray, np.generic)):
            found.add(as_dtype(x.dtype))
        elif type(x) in _OF_PYTHON:
            numbers[type(x)] = type(x)()
        is_number = isinstance(x, PlainTensor) and x.shape and node_of(x).size == 1
        return PlainTensor.reshape(x, ()) if is_number else x

    items = converted(data)
    if not found:
        return items, None
    found.update(defaults.of_torch.call(to_node, x).dtype for x in numbers.values())
    return items, defaults.of_torch.call(promote_all, *found)


class Interop(TensorBase):
    __slots__ = ()

    def numpy(self, *, force: bool = False) -> Array:
        """An array that shares its elements. While that lives, each write here is read back."""
        if not self.numel() or is_recording() or self.is_meta:
            return super().numpy()
        is_small = isinstance(self._base, TensorBase) and self._base.nbytes <= _SMALL_BYTES
        whole = self._base._shared() if is_small and self.is_contiguous() else None  # type: ignore[union-attr]
        array = self._shared()  # A part of `whole`, so that arrays of overlapping views agree.
        del whole
        return array

    def numpy_async(self) -> Coroutine[Any, Any, Array]:
        """Await a copy of the values, as a NumPy array. This works on every host."""
        return PlainTensor.data(self)

    def __array_function__(
        self, function: Callable[..., Any], types: Any, args: Any, options: dict[str, Any]
    ) -> Any:
        def as_array(x: Any) -> Any:
            if not isinstance(x, PlainTensor):
                return x
            return np.broadcast_to(0, x.shape) if function in _OF_SHAPE else np.asarray(x)

        args, options = map_leaves(as_array, (args, options))
        result = function(*args, **options)
        keeps_class = function in _KEEP_CLASS and isinstance(result, (np.ndarray, np.generic))
        return wrap(to_node(np.asarray(result))) if keeps_class else result

    def __setitem__(self, key: Any, value: Any) -> None:
        if type(key) is int and isinstance(value, TensorBase) and value._base is base_of(self):
            from pyweb_tensor._src.tensor.layout import is_foreign_shuffle

            if is_foreign_shuffle():
                return self._swap(key, value)
        return super().__setitem__(key, value)

    def _swap(self, key: int, row: TensorBase) -> None:
        """`x[i], x[j] = x[j], x[i]` on views: do both at the first write, and skip the second."""
        target = self[key]
        if _swapped and _swapped.pop() == (id(row._base), target._view):
            return
        before = target.clone()
        target.copy_(row)
        row.copy_(before)
        _swapped.append((id(row._base), row._view))
