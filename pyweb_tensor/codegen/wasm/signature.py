"""All that a fused kernel's module depends on, and where it finds the rest among its arguments."""

from typing import NamedTuple

from pyweb_tensor.compiler.ir import Instr, Store

# The classes of a stride.
ZERO, UNIT, OTHER = "0", "1", "n"
SCALAR_WORDS = 4


class Signature(NamedTuple):
    """The arguments are each access's buffer; then each dimension's size and its part in a task;
    then each access's offset, extent and strides; and then the scalars."""

    roles: str
    vector: int  # The dimension that the lanes run along,
    panel_rows: int  # or for a blocked matrix product, the rows that it does at once.
    code: tuple[Instr, ...]
    stores: tuple[Store, ...]
    strides: tuple[str, ...]  # The classes of each access.

    def dims(self, roles: str) -> list[int]:
        return [dim for dim, role in enumerate(self.roles) if role in roles]

    def size_at(self, dim: int) -> int:
        return len(self.strides) + 2 * dim

    def offset_at(self, access: int) -> int:
        return self.size_at(len(self.roles)) + access * (2 + len(self.roles))

    def scalar_at(self, scalar: int) -> int:
        return self.offset_at(len(self.strides)) + scalar * SCALAR_WORDS
