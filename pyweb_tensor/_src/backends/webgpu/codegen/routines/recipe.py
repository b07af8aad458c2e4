"""Turning a call of a routine into dispatches of hand-written shaders."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from pyweb_tensor._src.backends.shader_lib.text import wgsl_type
from pyweb_tensor._src.backends.webgpu.codegen.emitter import GRID_PARAMS, declare
from pyweb_tensor._src.backends.webgpu.codegen.launch import (
    Chunk,
    Launch,
    assemble,
    grid_for,
    grid_params,
)
from pyweb_tensor._src.compiler.ir import Call, Whole
from pyweb_tensor._src.compiler.work import Work
from pyweb_tensor._src.graph.dtypes import DType
from pyweb_tensor._src.graph.primitives.routines import Routine
from pyweb_tensor._src.graph.sizes import VECTOR_BYTES, round_up


class Typed(NamedTuple):
    """An array that a shader sees as other elements, such as `vec4f` or `atomic<u32>`."""

    array: Whole
    element: str


class Recipe:
    """What a routine's function is given, to ask for working arrays and for dispatches.

    The function is run once to learn what memory it needs, and again for the dispatches. A new
    array holds old data, and may be read or written up to the next multiple of 16 bytes.
    """

    def __init__(self, call: Call, values: Mapping[int, int]) -> None:
        self.arg = call.arg
        self.result = call.result
        self.sources = call.sources  # The first is the result, if the routine works in place.
        self.writes = call.writes
        self.scalars = call.scalars
        self.values = values  # Of those records, as far as they are known yet.
        self.requests: list[tuple[DType, int]] = []
        self.launches: list[Launch] = []
        self._scratch = call.scratch

    def scratch(self, dtype: DType, size: int) -> Whole:
        """A working array, which lasts for this call."""
        self.requests.append((dtype, size))
        if self._scratch:
            return self._scratch[len(self.requests) - 1]
        return Whole(-len(self.requests), (size,), dtype)

    def dispatch(
        self,
        name: str,
        main: str,
        groups: int,
        *,
        work: float,
        writes: Mapping[str, Whole | Typed],
        reads: Mapping[str, Whole | Typed] | None = None,
        **params: int,
    ) -> None:
        """Run `groups` workgroups of the shader `main`, after all earlier dispatches.

        `work` is that of one workgroup, in the unit of `compiler/work.py`.
        The shader gets each array under its key, and each parameter as the `u32` `p.<name>`. The
        grid has two dimensions and may be a little too large, so a workgroup's number is
        `group_number(id)`, and it returns unless that is below `p.groups`.
        An array that is written cannot also be in `reads`.
        """
        if not groups:
            return
        arrays = {
            key: bound if isinstance(bound, Typed) else Typed(bound, wgsl_type(bound.dtype))
            for key, bound in {**writes, **(reads or {})}.items()
        }
        grid = grid_for(groups)
        params = dict(zip(GRID_PARAMS, grid_params(groups), strict=True)) | params
        elements = tuple((key, bound.element) for key, bound in arrays.items())
        source = _source(main, elements, len(writes), tuple(params))
        chunks = tuple(chunk_of(array) for array, _ in arrays.values())
        words = [param & 0xFFFFFFFF for param in params.values()]
        total = Work(groups * work)
        self.launches.append(Launch(name, source, chunks, len(writes), grid, words, [], total))


Recipes: TypeAlias = Mapping[Routine, Callable[[Recipe], None]]  # A family's.


def chunk_of(array: Whole, unit: int = VECTOR_BYTES) -> Chunk:
    """All of an array, up to a multiple of `unit` bytes."""
    return Chunk(array.buffer, 0, round_up(array.size * array.dtype.itemsize, unit))


@lru_cache(maxsize=256)
def _source(
    main: str,
    elements: tuple[tuple[str, str], ...],
    writable: int,
    params: tuple[str, ...],
) -> str:
    bindings = [declare(at, *array, at < writable) for at, array in enumerate(elements)]
    return assemble([], params, "\n".join(bindings), main)
