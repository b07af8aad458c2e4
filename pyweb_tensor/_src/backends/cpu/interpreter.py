"""Running kernel IR with NumPy: each value is an array over the kernel's whole space."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from pyweb_tensor._src.compiler.ir import (
    BATCH,
    COLUMN,
    INDEX,
    LOAD,
    NO_SHIFT,
    PARAM,
    REDUCED,
    ROW,
    Access,
    Call,
    Instr,
    Kernel,
)
from pyweb_tensor._src.graph.dtypes import (
    Array,
    DType,
    bfloat16,
    decode,
    encode,
    from_bits,
    rounded,
)
from pyweb_tensor._src.graph.primitives.elementwise import Elementwise
from pyweb_tensor._src.graph.primitives.movement import GATHER
from pyweb_tensor._src.graph.primitives.reductions import DOT, Reduction
from pyweb_tensor._src.graph.primitives.routines import CustomCall


def interpret(kernel: Kernel | Call, memory: Sequence[Array], values: Mapping[int, int]) -> None:
    if isinstance(kernel, Call):
        run_routine(kernel, memory, values)
    else:
        Interpreter(kernel, memory, values).run()


def run_routine(call: Call, memory: Sequence[Array], values: Mapping[int, int]) -> None:
    result, *sources = (
        np.ndarray(shape, dtype._stored, memory[buffer])
        for buffer, shape, dtype in (call.result, *call.sources)
    )
    with np.errstate(all="ignore"):
        if isinstance(call.op, CustomCall):
            call.op.reference(sources, [values[record] for record in call.scalars], call.arg)
        else:
            result[...] = call.op.reference(*sources, call.arg)


class Interpreter:
    """Runs one kernel on byte arrays. A value has size 1 on the dimensions it is constant along."""

    def __init__(self, kernel: Kernel, memory: Sequence[Array], values: Mapping[int, int]) -> None:
        self._kernel = kernel
        self._memory = memory
        self._values = values

    def run(self) -> None:
        code, stores = self._kernel.code, self._kernel.stores
        last_use = {arg: at for at, instr in enumerate(code) for arg in instr.args}
        last_use |= {store.value: len(code) for store in stores}
        results: dict[int, Array] = {}
        with np.errstate(all="ignore"):
            for at, instr in enumerate(code):
                result = self._compute(instr, [results[arg] for arg in instr.args])
                results[at] = rounded(np.asarray(result), instr.dtype)
                for arg in set(instr.args):
                    if last_use[arg] == at:
                        del results[arg]
        for access, value in stores:
            dtype, result = code[value].dtype, results[value]
            stored = encode(result, dtype) if dtype is bfloat16 else result
            self._strided(self._kernel.accesses[access], dtype)[...] = stored

    def _compute(self, instr: Instr, args: list[Array]) -> Any:
        kernel = self._kernel
        op, dtype, _, ref = instr
        if isinstance(op, Elementwise):
            if op.function:
                return import_module("pyweb_tensor._src.backends.cpu.threads").run_vectorized(
                    op, args
                )
            return op.reference(*args)
        if op is PARAM:
            scalar = from_bits(self._values[kernel.scalars[ref]], dtype)
            return scalar.reshape([1] * len(kernel.shape))
        if op is DOT:
            return self._dot(*(arg.astype(dtype.dtype, copy=False) for arg in args))
        if isinstance(op, Reduction):
            axes = tuple(dim for dim, role in enumerate(kernel.roles) if role == REDUCED)
            return op.reference(*np.broadcast_arrays(*self._expand(args, REDUCED)), axes)
        access = kernel.accesses[ref]
        if op is INDEX:
            return self._indices(access)
        return decode(np.asarray(self._load(instr, access, args)), dtype)

    def _load(self, instr: Instr, access: Access, args: list[Array]) -> Any:
        elements = self._memory[access.buffer].view(instr.dtype._stored)
        if instr.op is GATHER:
            return elements[access.offset :][args[0]]
        assert instr.op is LOAD
        if args:
            return np.where(args[0], elements.take(self._indices(access), mode="clip"), False)
        return self._strided(access, instr.dtype)

    def _offset(self, access: Access) -> int:
        shift = 0 if access.shift == NO_SHIFT else self._values[access.shift]
        return access.offset + shift

    def _shape(self, access: Access) -> list[int]:
        return [n if s else 1 for n, s in zip(self._kernel.shape, access.strides, strict=True)]

    def _strided(self, access: Access, dtype: DType) -> Array:
        return np.ndarray(
            self._shape(access),
            dtype._stored,
            self._memory[access.buffer],
            self._offset(access) * dtype.itemsize,
            [stride * dtype.itemsize for stride in access.strides],
        )

    def _indices(self, access: Access) -> Any:
        grids = np.indices(self._shape(access), sparse=True)
        terms = (grid * stride for grid, stride in zip(grids, access.strides, strict=True))
        return sum(terms, self._offset(access))

    def _expand(self, arrays: list[Array], roles: str) -> list[Array]:
        """The arrays at full size along the dimensions with these roles."""
        kernel = self._kernel
        full = [
            n if role in roles else 1 for n, role in zip(kernel.shape, kernel.roles, strict=True)
        ]
        return [np.broadcast_to(x, np.broadcast_shapes(x.shape, full)) for x in arrays]

    def _dot(self, a: Array, b: Array) -> Array:
        kernel = self._kernel
        batch, rows, columns, length = map(kernel.size, (BATCH, ROW, COLUMN, REDUCED))
        [a] = self._expand([a], BATCH + ROW + REDUCED)
        [b] = self._expand([b], BATCH + COLUMN + REDUCED)
        product: Array = a.reshape(batch, rows, length) @ b.reshape(batch, columns, length).mT
        rank = len(kernel.roles.rstrip(REDUCED))
        return product.reshape(*kernel.shape[:rank], *[1] * (len(kernel.shape) - rank))
