"""All that a shader's text depends on. Sizes, strides, offsets and scalars are not part of it."""

from typing import NamedTuple

from pyweb_tensor._src.backends.shader_lib.storage import Storage
from pyweb_tensor._src.backends.webgpu.codegen.schedule import Schedule
from pyweb_tensor._src.compiler.ir import Instr, Store
from pyweb_tensor._src.graph.dtypes import DType, words

# The classes of a stride.
ZERO, UNIT, QUAD, OTHER = "0", "1", "4", "n"


class Pattern(NamedTuple):
    """The class of an access."""

    binding: int  # Negative for an index that touches no buffer.
    strides: str
    aligned: bool  # The offset is a multiple of 4.
    dense: bool  # It runs through the kernel's whole space in order.


class Signature(NamedTuple):
    schedule: Schedule
    roles: str
    quads: tuple[bool, ...]  # Whether each dimension is a multiple of 4.
    exact: tuple[int, ...]  # The size of each dimension that is compiled in, otherwise 0.
    code: tuple[Instr, ...]
    stores: tuple[Store, ...]
    patterns: tuple[Pattern, ...]
    bindings: tuple[Storage, ...]
    writable: int  # The first so many bindings are written.
    scalars: tuple[DType, ...]

    def dims(self, roles: str) -> list[int]:
        return [dim for dim, role in enumerate(self.roles) if role in roles]


# The first parameters of every generated shader.
GRID_PARAMS = ("zero", "grid_x", "first_group", "groups")
# The parameters that every kernel has. The others follow in the order that `param_names` gives.
COMMON_PARAMS = (
    *GRID_PARAMS,
    "parts",
    "run",
    "results",
    "size_m",
    "size_n",
    "size_k",
)


def param_names(signature: Signature) -> list[str]:
    names = [*COMMON_PARAMS, *(f"n{dim}" for dim in range(len(signature.roles)))]
    for access, pattern in enumerate(signature.patterns):
        names.append(f"a{access}")
        names += [f"a{access}_{dim}" for dim, kind in enumerate(pattern.strides) if kind != ZERO]
    for scalar, dtype in enumerate(signature.scalars):
        names += scalar_names(scalar, dtype)
    return names


def scalar_names(scalar: int, dtype: DType) -> list[str]:
    """The parameters that hold a run-time scalar, low word first."""
    return [f"c{scalar}", *(f"c{scalar}_{word}" for word in range(1, words(dtype)))]


# Declaring the buffers of a compute shader.


def declare(binding: int, name: str, element: str, writable: bool) -> str:
    """A storage array. They come after the parameters, which are binding 0."""
    access = "read_write" if writable else "read"
    return f"@group(0) @binding({binding + 1}) var<storage, {access}> {name}: array<{element}>;"
