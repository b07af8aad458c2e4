"""What stands for the memory of tensors: storages, and their addresses."""

import operator
from typing import Any, NoReturn
from weakref import ref

import numpy as np

from pyweb_tensor._src.backends.steps import run_blocking
from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.functions.views import (
    flattened,
)
from pyweb_tensor._src.runtime.reading import read_stored
from pyweb_tensor._src.tensor.handle import (
    node_of,
)
from pyweb_tensor._src.tensor.tying import storage_of
from pyweb_tensor.torch._base import TensorBase, wrap
from pyweb_tensor.torch._ops.table import seen

# By an owner's id, host memory that stands for its own, and the node whose values that has.
_memories: dict[int, list[Any]] = {}


def _memory_of(owner: Any) -> list[Any]:
    key, size = id(owner), owner._node.nbytes
    if key not in _memories or _memories[key][0].size != size:
        _memories[key] = [np.empty(size, np.uint8), None, ref(owner, lambda _: _memories.pop(key))]
    return _memories[key]


class FileBytes:
    """A range of a file, which is read only when it becomes an array."""

    def __init__(self, path: Any, span: range) -> None:
        self._path, self._span = path, span

    def __getitem__(self, part: slice) -> "FileBytes":
        return FileBytes(self._path, self._span[part])

    def untyped(self) -> "FileBytes":
        """Itself."""
        return self

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        start, count = self._span.start, max(self._span.stop - self._span.start, 0)
        data = np.fromfile(self._path, np.uint8, count, offset=start)
        if data.size != count:
            raise OSError(f"{self._path} ends before byte {self._span.stop}")
        return data[:: self._span.step]


class UntypedStorage:
    """The bytes that some tensors share. It tells them apart from others, and gives no access."""

    def __init__(self, x: TensorBase) -> None:
        self._owner, self.device = storage_of(x)[0], x.device

    @staticmethod
    def from_file(filename: Any, shared: bool = False, nbytes: int = 0) -> FileBytes:
        """The first bytes of a file, for `torch.asarray` to read parts of."""
        if shared:
            raise NotImplementedError("from_file: shared=True; write the file with torch.save")
        return FileBytes(filename, range(nbytes))

    def data_ptr(self) -> int:
        """An address that no other storage has, or 0 if it has no data."""
        if self.device.type == "meta" or not self.nbytes():
            return 0
        return int(_memory_of(self._owner)[0].ctypes.data)

    def nbytes(self) -> int:
        """Its size."""
        return self._owner._node.nbytes

    size = __len__ = nbytes

    def __eq__(self, other: object) -> bool:
        return isinstance(other, UntypedStorage) and other._owner is self._owner

    def __hash__(self) -> int:
        return id(self._owner)


class TypedStorage(UntypedStorage):
    """The same, as elements that can be read and written."""

    def _elements(self) -> Any:
        whole = seen(self._owner)
        return whole.as_strided((len(self),), (1,), 0)

    @property
    def dtype(self) -> Any:
        """The dtype of its elements."""
        return self._elements().dtype

    def __getitem__(self, index: int) -> Any:
        return self._elements()[operator.index(index)].item()

    def __setitem__(self, index: int | slice, value: Any) -> None:
        self._elements().detach()[index] = value

    def __iter__(self) -> Any:
        return iter(self.tolist())

    def fill_(self, value: Any) -> "TypedStorage":
        """Set every element."""
        self[:] = value
        return self

    def element_size(self) -> int:
        """The bytes of one element."""
        return self._owner._node.dtype.itemsize

    @staticmethod
    def from_file(*args: Any, **options: Any) -> NoReturn:
        """Raises, since this class does not know the size of an element."""
        raise NotImplementedError("TypedStorage.from_file: use UntypedStorage.from_file")

    def size(self) -> int:
        """The number of elements."""
        return self._owner._node.size

    __len__ = size

    def tolist(self) -> Any:
        """The elements, in their order."""
        return wrap(flattened(node_of(self._owner))).tolist()


def address_of(x: TensorBase) -> int:
    """That of the first element, in a host copy that this call brings up to date."""
    owner, offset = storage_of(x)
    if not (start := UntypedStorage(x).data_ptr()):
        return 0
    value, memory = node_of(owner), _memory_of(owner)
    if memory[1] != value.serial:  # Code such as safetensors' reads from the address.
        memory[0][:] = run_blocking(read_stored(value)).reshape(-1).view(np.uint8)
        memory[1] = value.serial
    return start + offset * x.element_size()
