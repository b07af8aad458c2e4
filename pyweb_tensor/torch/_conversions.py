"""Making tensors from Python's and NumPy's data."""

from typing import Any

import numpy as np

from pyweb_tensor._src.graph.dtypes import as_dtype, defaults, optional_dtype
from pyweb_tensor._src.graph.functions.creation import stored
from pyweb_tensor._src.tensor.exporting import borrow
from pyweb_tensor._src.tensor.handle import base_of, layout_of, node_of, to_node
from pyweb_tensor._src.tensor.tensor import Tensor as PlainTensor
from pyweb_tensor._src.transforms.results import view_on
from pyweb_tensor._src.transforms.stand_ins import StandIn
from pyweb_tensor.torch._base import created, wrap
from pyweb_tensor.torch._devices import CPU, resolved
from pyweb_tensor.torch._dtypes import get_default_dtype
from pyweb_tensor.torch._interop import as_numbers
from pyweb_tensor.torch._storages import FileBytes, UntypedStorage
from pyweb_tensor.torch._tensors import Tensor


def tensor(
    data: Any,
    *,
    dtype: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A copy of `data`. Arrays keep their dtype, Python's ints are int64 and floats float32."""
    if isinstance(data, Tensor) and device is None:
        device = data.device
    data, found = as_numbers(np.asarray(data) if isinstance(data, np.generic) else data)
    value = defaults.of_torch.call(to_node, data, optional_dtype(dtype) or found)
    made: Tensor = created(value, device, requires_grad)
    return made


def as_tensor(data: Any, dtype: Any = None, device: Any = None) -> Tensor:
    """A tensor that shares the elements of `data` if it can. Gradients flow through it."""
    is_here = isinstance(data, (np.ndarray, StandIn)) and resolved(device) is CPU
    if is_here and (dtype is None or as_dtype(dtype) is as_dtype(data.dtype)):
        return from_numpy(data)
    if not isinstance(data, PlainTensor):
        return tensor(data, dtype=dtype, device=device)
    found: Tensor = (data if isinstance(data, Tensor) else wrap(node_of(data))).to(device, dtype)
    return found


def asarray(
    obj: Any,
    *,
    dtype: Any = None,
    device: Any = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """`as_tensor`, which `copy` can make always copy, or never."""
    if isinstance(obj, (FileBytes, bytes, bytearray, memoryview)):  # As bytes, not as numbers.
        plain = as_dtype(dtype or defaults.of_torch.real)
        if isinstance(obj, FileBytes):
            obj = created(stored(np.asarray(obj).view(plain._stored), None, plain), CPU)
        else:
            obj = frombuffer(obj, dtype=plain)
    made = as_tensor(obj, dtype, device)
    is_shared = made is obj or (
        isinstance(obj, (np.ndarray, StandIn)) and made.is_cpu and made.dtype == obj.dtype
    )
    if copy is False and not is_shared:
        raise ValueError(f"asarray: cannot make a {made.dtype} tensor of this without a copy")
    made = made.clone() if copy and is_shared else made
    return made if requires_grad is None else made.requires_grad_(requires_grad)


def from_numpy(ndarray: Any) -> Tensor:
    """A tensor that shares an array's memory, for as long as anything else can reach that."""
    if isinstance(ndarray, StandIn):
        return _sharing(ndarray)
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"from_numpy: expected an array, got a {type(ndarray).__name__}")
    made: Tensor = Tensor._wrap_on_cpu(to_node(np.asarray(ndarray)))._placed(CPU)
    if ndarray.dtype.isnative:
        borrow(made, ndarray)
    return made


def _sharing(array: StandIn) -> Tensor:
    """`from_numpy` of what a jitted function has for an array."""
    made: Tensor
    if (value := node_of(array)).is_weak:
        made = created(value, CPU)
    else:
        made = view_on(base_of(array), Tensor, layout_of(array))  # type: ignore[assignment]
    return made


def frombuffer(
    buffer: Any, *, dtype: Any, count: int = -1, offset: int = 0, requires_grad: bool = False
) -> Tensor:
    """A vector of the bytes of a buffer, which it shares."""
    plain = as_dtype(dtype)
    array = np.frombuffer(buffer, plain._stored, count, offset)
    is_own = array.dtype == plain.dtype  # NumPy has no bfloat16.
    made = from_numpy(array) if is_own else created(stored(array.copy(), None, plain), CPU)
    return made.requires_grad_(requires_grad)


def from_file(
    filename: Any, shared: bool | None = None, size: int | None = 0, *, dtype: Any = None
) -> Tensor:
    """A vector of the first `size` elements in a file of raw values."""
    dtype = dtype or get_default_dtype()
    span = UntypedStorage.from_file(filename, bool(shared), (size or 0) * dtype.itemsize)
    return frombuffer(np.asarray(span), dtype=dtype)


def typename(obj: Any, /) -> str:
    """The `type()` of a tensor, or else the full name of a function, a class or an object's."""
    if isinstance(obj, Tensor):
        return str(obj.type())
    module = getattr(obj, "__module__", None) or "builtins"
    name = str(getattr(obj, "__qualname__", getattr(obj, "__name__", type(obj).__qualname__)))
    return name if module == "builtins" else f"{module}.{name}"


def from_dlpack(ext_tensor: Any) -> Tensor:
    """A tensor that shares the memory of another library's array on the host."""
    return ext_tensor if isinstance(ext_tensor, Tensor) else from_numpy(np.from_dlpack(ext_tensor))


def is_tensor(obj: Any) -> bool:
    """Whether it is a `Tensor`."""
    return isinstance(obj, Tensor)


def is_storage(obj: Any) -> bool:
    """Whether it is what `Tensor.untyped_storage` or `Tensor.storage` gives."""
    return isinstance(obj, UntypedStorage)
