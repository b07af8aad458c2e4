"""Byte counts: the limits that hold on every device, and the classes that buffers come in."""

from pyweb_tensor._src.graph.errors import OutOfMemoryError

KIB = 2**10
MIB = 2**20

# Kernels index with 32 bits, so no device is asked for more.
MAX_TENSOR_BYTES = 2**31
# Every WebGPU device can bind this much of a buffer at once.
PORTABLE_CHUNK_BYTES = 128 * MIB
# A chunk, the part of a buffer that one binding reaches, starts at a multiple of this.
CHUNK_ALIGNMENT = 256
# A buffer or a chunk ends at a multiple of this, so that its last vec4 is whole.
VECTOR_BYTES = 16


def round_up(value: int, step: int) -> int:
    return -(-value // step) * step


def ceil_div(value: int, step: int) -> int:
    return -(-value // step)


def size_class(nbytes: int, limit: int) -> int:
    """The capacity of a buffer for `nbytes`: eight classes a doubling, so under 12.5% is waste."""
    check_fits(nbytes, limit)
    step = max(1 << max(nbytes.bit_length() - 4, 0), CHUNK_ALIGNMENT)
    return min(round_up(nbytes, step), limit)


def check_fits(nbytes: int, limit: int) -> None:
    if nbytes > limit:
        raise OutOfMemoryError(
            f"a tensor of {nbytes} bytes is larger than the device's maxBufferSize of "
            f"{limit} bytes; split it into smaller tensors"
        )
