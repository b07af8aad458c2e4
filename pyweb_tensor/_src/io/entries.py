"""A tensor's place in a file, and the way from there to a device."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from math import prod
from typing import Any, NamedTuple

import numpy as np

from pyweb_tensor._src.backends import browser
from pyweb_tensor._src.backends.base import Backend
from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.dtypes import Array, DType, decode, encode
from pyweb_tensor._src.graph.errors import CannotBlockError, DTypeError, warn
from pyweb_tensor._src.graph.functions.creation import check_size, stored
from pyweb_tensor._src.graph.modes import is_recording
from pyweb_tensor._src.graph.node import Node, constant
from pyweb_tensor._src.graph.primitives.movement import BUFFER
from pyweb_tensor._src.graph.sizes import ceil_div
from pyweb_tensor._src.graph.storage import Storage
from pyweb_tensor._src.io.contents import CHUNK_BYTES, Contents
from pyweb_tensor._src.runtime.devices import devices
from pyweb_tensor._src.runtime.flush import SMALL_BYTES, flush, forget_confirmed_uploads
from pyweb_tensor._src.runtime.reading import TINY_BYTES
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor._src.tensor.tensor import Tensor, new_array

# Floats of 8 and 4 bits. No tensor has such a dtype, and float32 holds every value of each.

# The bits in all and in the fraction, the exponent's bias, and the codes that are NaN.
MINIFLOATS = {
    "F4": (4, 1, 1, ()),
    "F8_E4M3": (8, 3, 7, (127, 255)),
    "F8_E4M3FNUZ": (8, 3, 8, (128,)),
    "F8_E5M2": (8, 2, 15, (125, 126, 127, 253, 254, 255)),
    "F8_E5M2FNUZ": (8, 2, 16, (128,)),
    "F8_E8M0": (8, 0, 127, (255,)),
}


def widened(data: Array, name: str) -> Array:
    """The values in these bytes. Of two in one byte, the low half comes first."""
    bits, fraction_bits, bias, nans = MINIFLOATS[name]
    if name == "F8_E8M0":  # Only an exponent.
        table = 2.0 ** (np.arange(256) - bias)
    else:
        exponent, fraction = np.divmod(np.arange(2 ** (bits - 1)), 2**fraction_bits)
        size = (fraction / 2**fraction_bits + (exponent > 0)) * 2.0 ** (exponent.clip(1) - bias)
        if name == "F8_E5M2":
            size[124] = np.inf
        table = np.concatenate([size, -size])
    table[list(nans)] = np.nan
    codes = data if bits == 8 else np.stack([data & 15, data >> 4], -1)
    values: Array = table.astype(np.float32)[codes]
    return values


class Entry(NamedTuple):
    start: int
    end: int
    name: str
    dtype: DType | str  # A string names one of `MINIFLOATS`.
    shape: tuple[int, ...]
    is_big_endian: bool = False
    is_column_major: bool = False


# What a file's reader does with each entry. They come in the order of their bytes.
Take = Callable[[Contents, Entry], Steps[Any]]


def bits_of(dtype: DType | str) -> int:
    return MINIFLOATS[dtype][0] if isinstance(dtype, str) else 8 * dtype.itemsize


def is_possible(shape: Sequence[int]) -> bool:
    """Whether it is within NumPy's own limits."""
    are_sizes = all(type(n) is int and n >= 0 for n in shape)
    return are_sizes and len(shape) <= 64 and prod(filter(None, shape)) < 2**59


def listed(contents: Contents, entry: Entry) -> Steps[Entry]:
    """A `Take` that reads nothing."""
    yield from ()
    return entry


class Loader:
    """A `Take` that makes tensors, with floats cast to `dtype`.

    Those of a mapped file stay in it until they are used. Others go to the GPU as they are read,
    and each chunk is waited for, so that neither the heap nor the browser's staging memory fills.
    A tensor of up to two chunks goes whole, which takes no kernel.
    """

    def __init__(self, dtype: Any = None) -> None:
        self.dtype = dtypes.optional_dtype(dtype)
        if self.dtype and self.dtype.kind != "f":
            raise DTypeError(f"load: dtype is for the floats, so it cannot be {self.dtype}")
        self._waiting: list[Node] = []
        self._waiting_bytes = 0

    def __call__(self, contents: Contents, entry: Entry) -> Steps[Tensor]:
        dtype = dtypes.float32 if isinstance(entry.dtype, str) else entry.dtype
        if self.dtype and dtype.kind == "f":
            dtype = self.dtype
        shape = entry.shape[::-1] if entry.is_column_major else entry.shape
        nbytes = prod(shape) * dtype.itemsize
        is_as_stored = dtype is entry.dtype and dtype.kind != "b" and not entry.is_big_endian
        if is_as_stored and nbytes > SMALL_BYTES and (mapped := contents.mapped) is not None:
            array = mapped[entry.start : entry.end].view(dtype._stored).reshape(shape)
            node = Node(BUFFER, (), shape, dtype, devices.default, 0, None, Storage(array, None))
        elif nbytes > 4 * CHUNK_BYTES and (gpu := (yield from _gpu())):
            check_size(shape, dtype.itemsize, gpu)
            words = yield from _streamed(contents, entry, dtype, gpu)
            node = Node(BUFFER, (), shape, dtype, gpu, 0, None, words.value)
        else:
            if is_as_stored:
                array = yield from _elements(contents, entry, slice(0, prod(shape)), dtype)
            else:
                array = np.empty(prod(shape), dtype._stored)
                for part in _parts(entry, dtype):
                    array[part] = yield from _elements(contents, entry, part, dtype)
            node = stored(array.reshape(shape), devices.default, dtype)
            yield from self._send_in_turn(node)
        return new_array(node).T if entry.is_column_major else new_array(node)

    def _send_in_turn(self, node: Node) -> Steps[None]:
        if node.nbytes > TINY_BYTES:
            self._waiting.append(node)
            self._waiting_bytes += node.nbytes
        if self._waiting_bytes >= 2 * CHUNK_BYTES:
            nodes, self._waiting, self._waiting_bytes = self._waiting, [], 0
            if gpu := (yield from _gpu()):
                yield from flush(nodes)
                yield from _wait_for(gpu)
                for sent in nodes:  # Even small ones, since there can be any number of them.
                    buffer = sent.value.buffer
                    if buffer.written <= gpu.confirmed and not gpu.failure_of(buffer):
                        sent.value.host = None


def _gpu() -> Steps[Backend | None]:
    """The default device, if its memory is not Python's. Only a browser opens it for this."""
    if is_recording():
        return None
    if browser.IN_PYODIDE:
        with suppress(CannotBlockError):
            yield from devices.open_default()
    device = devices.default
    return device if device and device.kind in ("webgpu", "webgl") else None


def _wait_for(gpu: Backend) -> Steps[None]:
    with suppress(CannotBlockError):
        yield from gpu.confirm()
    forget_confirmed_uploads()


def _streamed(contents: Contents, entry: Entry, dtype: DType, gpu: Backend) -> Steps[Node]:
    """A stored node of 32-bit words, so that one shader serves every dtype and keeps every bit."""
    count = ceil_div(prod(entry.shape) * dtype.itemsize, 4)
    words = new_array(constant(0, dtypes.uint32, (count,), gpu))
    for part in _parts(entry, dtype):
        data = (yield from _elements(contents, entry, part, dtype)).view(np.uint8)
        if data.size % 4:
            data = np.pad(data, (0, -data.size % 4))
        first = part.start * dtype.itemsize // 4
        words[first : first + data.size // 4] = new_array(stored(data.view(np.uint32), gpu))
        yield from flush([node_of(words)])
        yield from _wait_for(gpu)
    return node_of(words)


def _parts(entry: Entry, dtype: DType) -> list[slice]:
    """Runs of elements that are at most a chunk, both in the file and as `dtype`."""
    step, size = 8 * CHUNK_BYTES // max(bits_of(entry.dtype), bits_of(dtype)), prod(entry.shape)
    return [slice(first, min(first + step, size)) for first in range(0, size, step)]


def _elements(contents: Contents, entry: Entry, part: slice, dtype: DType) -> Steps[Array]:
    source, bits = entry.dtype, bits_of(entry.dtype)
    start, count = part.start * bits // 8, (part.stop - part.start) * bits // 8
    data = yield from contents.read(entry.start + start, count)
    if isinstance(source, str):
        data, source = widened(data, source).reshape(-1), dtypes.float32
    array = data != 0 if source is dtypes.bool_ else data.view(source._stored)
    if entry.is_big_endian:
        array = array.byteswap()
    return array if source is dtype else converted(entry.name, decode(array, source), dtype)


def converted(name: str, values: Array, dtype: DType) -> Array:
    """Floats as `dtype` stores them."""
    with np.errstate(invalid="ignore"):
        result = encode(values, dtype)
    is_infinite = np.isinf(decode(result, dtype))
    if is_infinite.any() and np.isfinite(values[is_infinite]).any():
        warn(f"{name!r} has values too large for {dtype}, which become infinite")
    return result
