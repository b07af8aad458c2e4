"""Matrix products and convolutions, blocked for the cache and for the registers.

A task computes one block of the result. For each slab of the reduced range, it copies both
operands into panels, in the order that the innermost loop reads them. Any strides, padding and
conversion are dealt with there, once for each element.
"""

from pyweb_tensor._src.backends.wasm.codegen import memory
from pyweb_tensor._src.backends.wasm.codegen.assembler import Word
from pyweb_tensor._src.backends.wasm.codegen.emitter import UNIT, ZERO, Emitter, Point
from pyweb_tensor._src.backends.wasm.codegen.expressions import narrowed
from pyweb_tensor._src.backends.wasm.codegen.lanes import LANES, Lanes, constant, splat
from pyweb_tensor._src.compiler.ir import BATCH, COLUMN, REDUCED, ROW, reductions
from pyweb_tensor._src.graph.dtypes import DType, int32

# The innermost loop keeps 6 rows of 32 bytes in 12 of the 16 vector registers that x86 has.
PANEL_ROWS, PANEL_BYTES = 6, 32
UNROLLED = 4
BLOCK = {ROW: 264, COLUMN: 512, REDUCED: 256}  # At most.
SLAB_BYTES = 1024  # Of one row, so that a panel of each operand fits the first-level cache.
PITCH = 8 * BLOCK[COLUMN] + 64  # Of the sums. A power of two would crowd one set of the cache.
MAX_ACCESSES = 64

# Where things are in a thread's scratch memory.
PANELS = {ROW: 0, COLUMN: BLOCK[ROW] * SLAB_BYTES}
SUMS = PANELS[COLUMN] + BLOCK[COLUMN] * SLAB_BYTES
TABLES = SUMS + BLOCK[ROW] * PITCH
TABLE_BYTES = 4 * BLOCK[COLUMN]
SCRATCH_BYTES = TABLES + MAX_ACCESSES * len(BLOCK) * TABLE_BYTES


class Cell(Point):
    """Four places in a block along one role. `at` fixes their position in a second one."""

    fixed: str
    entry: Word

    def __init__(self, product: "Product", along: str, first: Word) -> None:
        self.product = product
        self.along = along
        entry = product.f.scratch + first * 4
        self.vectors = [splat(origin) for origin in product.origins]
        for access in product.accesses:
            if product.moves(access, along):
                steps = memory.load_run(entry, int32, product.table(access, along))
                self.vectors[access] += steps
        self.lanes = [[vector.word(lane) for lane in range(LANES)] for vector in self.vectors]

    def at(self, fixed: str, position: Word) -> "Cell":
        self.fixed, self.entry = fixed, self.product.f.scratch + position * 4
        return self

    def indices(self, access: int) -> Lanes:
        if not self.product.moves(access, self.fixed):
            return self.vectors[access]
        table = self.product.table(access, self.fixed)
        return self.vectors[access] + memory.load_one(self.entry, int32, table)

    def load(self, access: int, dtype: DType) -> Lanes:
        product, start = self.product, self.product.buffer(access)
        if product.signature.strides[access][product.signature.dims(self.along)[-1]] == UNIT:
            return memory.load_likely_run(start, self.indices(access), dtype)
        if product.moves(access, self.fixed):
            start += self.entry.load(product.table(access, self.fixed)) * dtype.itemsize
        addresses = [start + index * dtype.itemsize for index in self.lanes[access]]
        if product.moves(access, self.along):
            return memory.load_each(addresses, dtype)
        return memory.load_one(addresses[0], dtype)

    def store(self, access: int, value: Lanes, dtype: DType) -> None:
        memory.store_likely_run(self.product.buffer(access), self.indices(access), value, dtype)

    def active(self) -> Lanes:
        return constant(self.product.f, "b", 1)


class Product(Emitter):
    """The dimensions of each role count as one. Tables give what they add to each index."""

    def write(self) -> None:
        f, signature = self.f, self.signature
        [dot] = reductions(signature.code)
        instr = signature.code[dot]
        self.dtype = memory.compute_dtype(instr.dtype)
        size = self.dtype.itemsize
        self.widths = {ROW: signature.panel_rows, COLUMN: PANEL_BYTES // size}

        task, counts = f.task, {}
        for role in (ROW, COLUMN):
            whole, block = self._whole(role), self.tile(signature.dims(role)[0])
            task, number = divmod(task, (whole + block - 1) // block)
            counts[role] = (whole - number * block).at_most(block)
            self._fill_tables(role, number * block, counts[role])
        self.origins = [self.offset(access) for access in self.accesses]
        for dim in reversed(signature.dims(BATCH)):
            task, at = divmod(task, self.size(dim))
            self.origins = [self.advanced(x, a, dim, at) for a, x in enumerate(self.origins)]

        length, slab = self._whole(REDUCED), SLAB_BYTES // size
        with f.counting(0, length, slab) as start:
            depth = (length - start).at_most(slab)
            self._fill_tables(REDUCED, start, depth)
            for role, operand in zip((ROW, COLUMN), instr.args, strict=True):
                self._pack(role, operand, counts[role], depth)
            with (
                f.counting(0, counts[COLUMN], self.widths[COLUMN]) as column,
                f.counting(0, counts[ROW], self.widths[ROW]) as row,
            ):
                self._multiply(row, column, depth, start)

        with f.counting(0, counts[ROW]) as row, f.counting(0, counts[COLUMN], LANES) as column:
            sums = memory.load_run(f.scratch + row * PITCH + column * size, self.dtype, SUMS)
            known = {dot: narrowed(sums, instr.dtype)}
            self.store(Cell(self, COLUMN, column).at(ROW, row), list(signature.stores), known)

    def moves(self, access: int, role: str) -> bool:
        return any(self.signature.strides[access][dim] != ZERO for dim in self.signature.dims(role))

    def table(self, access: int, role: str) -> int:
        return TABLES + (access * len(BLOCK) + list(BLOCK).index(role)) * TABLE_BYTES

    def _whole(self, role: str) -> Word:
        total = self.f.word(1)
        for dim in self.signature.dims(role):
            total = total * self.size(dim)
        return total

    def _fill_tables(self, role: str, start: Word, count: Word) -> None:
        """Up to a whole panel, with the last entry repeated, so that edges need no other care."""
        f, (outermost, *inner) = self.f, self.signature.dims(role)
        width = self.widths.get(role, 1)
        with f.counting(0, (count + (width - 1)) // width * width) as entry:
            position, coordinates = start + entry.at_most(count - 1), {}
            for dim in reversed(inner):
                position, coordinates[dim] = divmod(position, self.size(dim))
            coordinates[outermost] = position
            for access in self.accesses:
                if self.moves(access, role):
                    index = f.word(0)
                    for dim, coordinate in coordinates.items():
                        index = self.advanced(index, access, dim, coordinate)
                    (f.scratch + entry * 4).store(index, self.table(access, role))

    def _panel(self, first: Word, depth: Word) -> Word:
        return self.f.scratch + first * depth * self.dtype.itemsize

    def _pack(self, role: str, operand: int, count: Word, depth: Word) -> None:
        f, width, size = self.f, self.widths[role], self.dtype.itemsize
        with f.counting(0, count, width) as first:
            panel = self._panel(first, depth)
            lanes = {0, width - LANES}  # The two may overlap.
            cells = {lane: Cell(self, role, first + lane) for lane in lanes}
            with f.counting(0, depth) as step:
                for lane, cell in cells.items():
                    value = self.evaluate(cell.at(REDUCED, step), [operand], {})[operand]
                    place = PANELS[role] + lane * size
                    memory.store_run(panel + step * (width * size), value, self.dtype, place)

    def _multiply(self, row: Word, column: Word, depth: Word, start: Word) -> None:
        """Add the product of two panels to the sums; or in the first slab, store it."""
        f, dtype, size = self.f, self.dtype, self.dtype.itemsize
        offsets = range(0, PANEL_BYTES, LANES * size)
        zero = constant(f, dtype._compute_type, 0)
        height = self.widths[ROW]
        sums = {(at, offset): zero.variable() for at in range(height) for offset in offsets}
        rows, columns = (self._panel(first, depth).variable() for first in (row, column))
        end = columns + depth * PANEL_BYTES
        for steps in (UNROLLED, 1):
            last = end - steps * PANEL_BYTES
            with f.when(columns.apply("le_u", last)), f.nested("loop") as again:
                for step in range(steps):
                    place = PANELS[COLUMN] + step * PANEL_BYTES
                    across = [memory.load_run(columns, dtype, place + at) for at in offsets]
                    for at in range(height):
                        factor = memory.load_one(rows, dtype, PANELS[ROW] + at * size)
                        for offset, other in zip(offsets, across, strict=True):
                            sums[at, offset].set(factor.times_plus(other, sums[at, offset]))
                    rows.set(rows + height * size)
                columns.set(columns + steps * PANEL_BYTES)
                f.jump(again, columns.apply("le_u", last))
        corner = f.scratch + row * PITCH + column * size
        with f.when(start):
            for (at, offset), total in sums.items():
                total.set(total + memory.load_run(corner, dtype, SUMS + at * PITCH + offset))
        for (at, offset), total in sums.items():
            memory.store_run(corner, total, dtype, SUMS + at * PITCH + offset)
