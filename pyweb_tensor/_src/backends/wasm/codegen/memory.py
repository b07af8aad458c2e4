"""Moving lanes to and from memory, where elements lie as NumPy has them."""

from collections.abc import Sequence
from contextlib import nullcontext

from pyweb_tensor._src.backends.wasm.codegen.assembler import (
    ARGUMENTS,
    V128,
    Function,
    Local,
    Word,
    place,
)
from pyweb_tensor._src.backends.wasm.codegen.expressions import HALF_FROM_BITS, HALF_TO_BITS
from pyweb_tensor._src.backends.wasm.codegen.lanes import (
    LANES,
    Lanes,
    joined,
    lane_numbers,
    splat,
    where,
)
from pyweb_tensor._src.graph.dtypes import HALVES, DType, float32, int32, real_dtype, uint32


def compute_dtype(dtype: DType) -> DType:
    """The dtype that is stored just as the compute type of `dtype` is held."""
    return {"b": uint32, "u": uint32, "i": int32, "f": float32}.get(dtype._compute_type, dtype)


def load_run(address: Word, dtype: DType, offset: int = 0) -> Lanes:
    """Four consecutive elements. It may read a little further, which the heap allows for."""
    if dtype.kind == "c":
        return load_each([address + lane * dtype.itemsize for lane in range(LANES)], dtype, offset)
    f, starts = address.f, range(offset, offset + LANES * dtype.itemsize, 16)
    parts = [f.value(V128, "v128.load", address.local, tail=place(start)) for start in starts]
    return unpacked(Lanes(f, dtype._compute_type, parts), dtype)


def load_one(address: Word, dtype: DType, offset: int = 0) -> Lanes:
    """One element, in every lane."""
    f, size = address.f, dtype.itemsize
    if dtype.kind == "c":
        return joined(*(load_one(address, real_dtype(dtype), offset + at) for at in (0, size // 2)))
    part = f.value(V128, f"v128.load{8 * size}_splat", address.local, tail=place(offset))
    return unpacked(Lanes(f, dtype._compute_type, [part] * (2 if size == 8 else 1)), dtype)


def load_argument(f: Function, number: int, dtype: DType) -> Lanes:
    """The run-time scalar that starts at this argument."""
    return load_one(f.word(ARGUMENTS), compute_dtype(dtype), 4 * number).to(dtype._compute_type)


def load_each(addresses: Sequence[Word], dtype: DType, offset: int = 0) -> Lanes:
    f, size = addresses[0].f, dtype.itemsize
    if dtype.kind == "c":
        parts = (load_each(addresses, real_dtype(dtype), offset + at) for at in (0, size // 2))
        return joined(*parts)
    vectors: list[Local] = []
    for lane, address in enumerate(addresses):
        name, tail = f"v128.load{8 * size}_", place(offset)
        if at := lane % (16 // size):
            tail += bytes([at])
            vectors[-1] = f.value(V128, name + "lane", address.local, vectors[-1], tail=tail)
        else:
            vectors.append(f.value(V128, name + "splat", address.local, tail=tail))
    return unpacked(Lanes(f, dtype._compute_type, vectors), dtype)


def store_run(address: Word, value: Lanes, dtype: DType, offset: int = 0) -> None:
    f, size = address.f, dtype.itemsize
    if dtype.kind == "c":
        store_each([address + lane * size for lane in range(LANES)], value, dtype, offset)
        return
    for at, part in enumerate(packed(value, dtype)):
        name, lane = ("v128.store", b"") if size >= 4 else (f"v128.store{32 * size}_lane", b"\x00")
        f.emit(name, address.local, part, tail=place(offset + 16 * at) + lane)


def store_each(
    addresses: Sequence[Word],
    value: Lanes,
    dtype: DType,
    offset: int = 0,
    mask: Lanes | None = None,
) -> None:
    """The first lanes, one for each address. Of those with the same address, the first wins."""
    size = dtype.itemsize
    if dtype.kind == "c":
        store_each(addresses, value.real, real_dtype(dtype), offset, mask)
        store_each(addresses, value.imag, real_dtype(dtype), offset + size // 2, mask)
        return
    vectors = packed(value, dtype)
    for lane in reversed(range(len(addresses))):
        part, at = divmod(lane, 16 // size)
        name, tail = f"v128.store{8 * size}_lane", place(offset) + bytes([at])
        with value.f.when(mask.word(lane)) if mask else nullcontext():
            value.f.emit(name, addresses[lane].local, vectors[part], tail=tail)


def addresses_of(base: Word, indices: Lanes, dtype: DType) -> list[Word]:
    offsets = indices << dtype.itemsize.bit_length() - 1
    return [base + offsets.word(lane) for lane in range(LANES)]


def load_likely_run(base: Word, indices: Lanes, dtype: DType, mask: Lanes | None = None) -> Lanes:
    """The elements at these indices, which are often consecutive; zero outside the mask."""
    first, result = indices.word(0), indices.view(dtype._compute_type).like(0).variable()
    with base.f.when(_is_run(first, indices)):
        # If one of a run is inside its buffer, then the others are near enough.
        start = first * mask.any() if mask else first
        result.set(load_run(base + start * dtype.itemsize, dtype))
        base.f.otherwise()
        result.set(load_each(addresses_of(base, indices & mask if mask else indices, dtype), dtype))
    return where(mask, result, 0) if mask else result


def store_likely_run(base: Word, indices: Lanes, value: Lanes, dtype: DType) -> None:
    first = indices.word(0)
    with base.f.when(_is_run(first, indices)):
        store_run(base + first * dtype.itemsize, value, dtype)
        base.f.otherwise()
        store_each(addresses_of(base, indices, dtype), value, dtype)


def store_masked(base: Word, indices: Lanes, value: Lanes, dtype: DType, mask: Lanes) -> None:
    with base.f.when(mask.all()):
        store_likely_run(base, indices, value, dtype)
        base.f.otherwise()
        store_each(addresses_of(base, indices, dtype), value, dtype, mask=mask)


def _is_run(first: Word, indices: Lanes) -> Word:
    return indices.equals(splat(first) + lane_numbers(first.f)).all()


def unpacked(stored: Lanes, dtype: DType) -> Lanes:
    """The lanes, from a vector that starts with four elements."""
    if dtype.itemsize >= 4:
        return stored
    sign = "_s" if dtype.kind == "i" else "_u"
    if dtype.itemsize == 1:
        stored = stored.apply("i16x8.extend_low_i8x16" + sign)
    words = stored.apply("i32x4.extend_low_i16x8" + sign).view("u")
    return HALF_FROM_BITS[dtype](words) if dtype in HALVES else words.to(dtype._compute_type)


def packed(value: Lanes, dtype: DType) -> list[Local]:
    if dtype.itemsize >= 4:
        return value.parts
    [words] = (HALF_TO_BITS[dtype](value) if dtype in HALVES else value.to("i")).parts
    picks = bytes(4 * lane + byte for lane in range(LANES) for byte in range(dtype.itemsize))
    return [value.f.value(V128, "v128.shuffle", words, words, tail=picks.ljust(16, b"\x00"))]
