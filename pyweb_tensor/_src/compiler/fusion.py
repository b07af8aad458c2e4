"""Deciding which nodes share a kernel.

Nodes are visited from the results back to the inputs. A node joins the first kernel that uses it,
if that is at one index pattern and the kernel has room, and is stored there for any later ones.
Any other node starts a kernel of its own. So nothing is computed in two kernels.
"""

from copy import copy
from functools import cached_property, lru_cache
from math import prod
from typing import NamedTuple

from pyweb_tensor._src.compiler.ir import (
    BATCH,
    COLUMN,
    NO_SHIFT,
    REDUCED,
    ROW,
    Instr,
    Record,
    Target,
)
from pyweb_tensor._src.graph.dtypes import HALVES, float32
from pyweb_tensor._src.graph.primitives.casts import CAST
from pyweb_tensor._src.graph.primitives.elementwise import KEPT, Elementwise
from pyweb_tensor._src.graph.primitives.movement import (
    BUFFER,
    CONST,
    EMPTY,
    GATHER,
    IOTA,
    PAD,
    UPDATE,
    VIEW,
)
from pyweb_tensor._src.graph.primitives.reductions import ATTEND, DOT, Reduction, ReductionSpace
from pyweb_tensor._src.graph.primitives.routines import (
    RESULT,
    SCAN,
    CustomCall,
    Routine,
    in_place_writes,
)
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.view import View, compose as compose_views, dense

MAX_COST = 256  # Bounds a shader's length, and so its compile time.
EMULATION_COST = {"d": 4, "z": 8}
MAX_LOADS = 48
MAX_REDUCTIONS = 6  # Each takes up to 2 KiB of workgroup memory, and two at most 4 KiB.
MAX_REPEATED_COST = 32  # Work that a broadcast makes a large kernel do again for every copy.
LARGE_SPACE = 2**16
# One workgroup walks a fused row alone, which pays while rows are short or there are many.
MAX_ROW = 2**16
MANY_ROWS = 512
SPLIT_BINDINGS = 2  # Kept free in a reduction for the partial results of a split.
SPARE_BINDINGS = 12  # That a kernel may have too many while it takes in more nodes.
SMALL_ARRAY = 2**12  # Up to this size, a copy of it costs about as much as any other kernel.

PRODUCTS = (DOT, ATTEND)
GENERATED = (CONST, IOTA)
FREE = (VIEW, PAD, *GENERATED)

# Following views: which element of which node a kernel wants at each point of its space.

# A model repeats a few shapes many times. A plan's offsets are plain ints, so they can be keys.
compose = lru_cache(maxsize=1024)(compose_views)


class Ref(NamedTuple):
    """An element of `node`, affine in a kernel's coordinates.

    Trailing zero strides are left out, so a ref stays valid when the space gains dimensions.
    """

    node: int
    strides: tuple[int, ...]
    offset: int
    shift: int = NO_SHIFT
    stored: bool = False  # The node has to come from memory.
    bounds: tuple[tuple[View, int], ...] = ()  # Zero unless each coordinate is in range(limit).
    extent: int = 1

    def view(self, shape: Shape) -> View:
        return View(shape, self.strides + (0,) * (len(shape) - len(self.strides)), self.offset)


def refer(node: int, view: View, shift: int = NO_SHIFT) -> Ref:
    strides = view.strides
    while strides and not strides[-1]:
        strides = strides[:-1]
    return Ref(node, strides, view.offset, shift)


def resolve(records: list[Record], node: int, view: View) -> Ref:
    """The ref to `view` of `node`, through as many views and paddings as strides can express."""
    shift = NO_SHIFT
    record = records[node]
    while record.op is VIEW:
        inner = compose(view, record.arg)
        if inner is None:
            return refer(node, view)._replace(stored=True)
        node, view, shift = record.srcs[0], inner, record.shift
        record = records[node]
    if record.op is PAD:
        return _through_padding(records, record, view) or refer(node, view)._replace(stored=True)
    return refer(node, view, shift)


def _through_padding(records: list[Record], record: Record, view: View) -> Ref | None:
    (source, widths), node, shift = record.arg, record.srcs[0], NO_SHIFT
    if records[node].op is VIEW and (inner := compose(source, records[node].arg)):
        source, node, shift = inner, records[node].srcs[0], records[node].shift
    before = sum(width * stride for width, stride in zip(widths, source.strides, strict=True))
    data = compose(view, View(record.shape, source.strides, source.offset - before))
    if data is None:
        return None
    bounds = []
    for axis, width in enumerate(widths):
        if width:
            unit = tuple(int(other == axis) for other in range(len(widths)))
            coordinate = compose(view, View(record.shape, unit, -width))
            if coordinate is None:
                return None
            bounds.append((coordinate, source.shape[axis]))
    return refer(node, data, shift)._replace(stored=True, bounds=tuple(bounds))


def broadcast_operand(records: list[Record], node: int, shape: Shape, view: View) -> Ref | None:
    """The ref to `view` of `node` broadcast to `shape`."""
    if records[node].shape == shape:
        return resolve(records, node, view)
    inner = _broadcast(view, records[node].shape, shape)
    return inner and resolve(records, node, inner)


@lru_cache(maxsize=1024)
def _broadcast(view: View, own: Shape, shape: Shape) -> View | None:
    return compose(view, dense(own).broadcast(shape))


# Grouping the nodes.


class Group:
    """The nodes of one kernel."""

    def __init__(self, root: int, shape: Shape) -> None:
        self.root = root
        self.shape = shape
        self.roles = BATCH * len(shape)
        self.stored_rank = len(shape)  # The dimensions that the root's elements span.
        self.members: dict[int, tuple[Ref, ...]] = {}  # Each with its operands, results first.
        self.stores: list[tuple[Ref, Ref]] = []  # (destination, value)
        self.used: set[Ref] = set()
        self.loads: set[Ref] = set()  # Those of them that take a load, so far.
        self.reductions: list[Reduction] = []
        self.cost = 0
        self.repeated_cost = 0
        self.loops = False


class Fusion:
    """`groups` are the kernels in running order; `held[node]` says that it must outlive them."""

    def __init__(self, records: list[Record], target: Target) -> None:
        self.records = records
        self.target = target
        self.held = [record.held or record.wanted for record in records]
        self.groups: list[Group] = []
        self._uses: list[set[tuple[Group, Ref]]] = [set() for _ in records]
        # Whether nothing has to be cut into chunks, which a fused row cannot be.
        self.binds_whole = not any(target.needs_chunks(record.nbytes) for record in records)
        # For each node that others change in place, the last of those.
        self.writers: dict[int, int] = {base: at for at, base in in_place_writes(records)}
        self._deadlines = _deadlines(records, self.writers)
        self._joined_early: set[int] = set()
        for node in range(len(records) - 1, -1, -1):
            self._place(node)
        self.groups.reverse()

    def _place(self, node: int) -> None:
        record, uses = self.records[node], self._uses[node]
        if record.op is BUFFER or record.op is EMPTY or node in self._joined_early:
            return
        if record.op in FREE:
            if record.wanted or any(ref.stored for _, ref in uses):
                self._start(node)
            elif self.held[node] and record.srcs:
                self.held[record.srcs[0]] = True
            return
        if record.op is RESULT:
            return
        if isinstance(record.op, CustomCall):
            self._place_custom_call(node)
            return
        if isinstance(record.op, Routine):
            if uses or self.held[node]:
                self._place_routine(node)
            return
        if uses and not record.wanted and record.op not in (UPDATE, KEPT):
            first = min((group for group, _ in uses), key=lambda group: group.root)
            ref, *others = (ref for group, ref in uses if group is first)
            can_join = not (others or ref.stored) and first.root <= self._deadlines[node]
            if can_join and self._join_within_bindings(first, ref, is_shared=len(uses) > 1):
                return
        if uses or self.held[node]:
            self._start(node)

    def _place_routine(self, node: int) -> None:
        record, group = self.records[node], Group(node, ())
        self.groups.append(group)
        srcs = record.srcs
        if record.op is SCAN and self.target.scan_widens and self._widens_integers(srcs[0]):
            srcs = (self._unreshaped(self.records[srcs[0]].srcs[0]),)
        group.members[node] = tuple(Ref(src, (), 0, stored=True) for src in srcs)
        for src in srcs:
            self._needs_stored(src, group)

    def _unreshaped(self, node: int) -> int:
        """The node that has the same elements in the same order, if this is a view of one."""
        record = self.records[node]
        if record.op is VIEW and record.arg.is_dense:
            return record.srcs[0] if self.records[record.srcs[0]].size == record.size else node
        return node

    def _widens_integers(self, node: int) -> bool:
        """Whether it is such a cast, and need not be stored."""
        op, _, dtype, _, srcs, *_ = self.records[node]
        if dtype.kind not in "iu" or op is not CAST[dtype] or self.held[node]:
            return False
        source = self.records[srcs[0]].dtype
        return source.kind in "biu" and source.itemsize < dtype.itemsize

    def _place_custom_call(self, node: int) -> None:
        record = self.records[node]
        self.groups.append(Group(node, ()))
        for src in record.srcs[: record.arg.arrays]:
            self._needs_stored(src, self.groups[-1])
            self.held[src] |= record.held  # For a result outside this graph, it will run again.

    def _needs_stored(self, node: int, user: Group) -> None:
        ref = Ref(node, (), 0, stored=True)
        self._uses[node].add((user, ref))
        user.used.add(ref)

    def _start(self, node: int) -> None:
        record = self.records[node]
        if record.op is UPDATE:
            shape = record.arg.shape
        else:
            shape = record.arg.outer if isinstance(record.op, Reduction) else record.shape
        group = Group(node, tuple(size for size in shape if size > 1))
        self.groups.append(group)
        space = dense(group.shape)
        whole = refer(node, space)
        if record.op is UPDATE:
            base, values = record.srcs
            self._needs_stored(base, group)
            region = compose(space, record.arg)
            value = broadcast_operand(self.records, values, shape, space)
            assert region and value  # The dense view of a shape composes with any view of it.
            group.stores.append((refer(node, region, record.shift), value))
            self._add_operands(group, (value,))
        elif record.op in FREE:
            value = resolve(self.records, node, space)
            group.stores.append((whole, value))
            self._add_operands(group, (value,))
        else:
            group.stores.append((whole, whole))
            joined = self._join(group, whole)
            assert joined  # An empty kernel has room for any one node.

    def _join_within_bindings(self, group: Group, ref: Ref, is_shared: bool) -> bool:
        """`_join`, along with as many operands as it takes for the rest to fit the bindings.

        In the middle of a formula, many more values are at hand than its inputs and results.
        """
        record, most = self.records[ref.node], self.target.max_bindings
        if self._join(group, ref, is_shared):
            return True
        if len(group.loads) + len(group.stores) + len(record.srcs) + SPLIT_BINDINGS <= most:
            return False  # For another reason.
        before = {name: copy(value) for name, value in vars(group).items()}
        joined, fits = [ref], self._join(group, ref, is_shared, SPARE_BINDINGS)
        while fits and self._bindings(group.loads, len(group.stores), group.roles) > most:
            operand = self._own_operand(group, ref.node)
            fits = operand is not None and self._join(group, operand, False, SPARE_BINDINGS)
            joined += [operand] if operand else []
        if fits:
            self._joined_early.update(x.node for x in joined)
            return True
        for operand in group.used - before["used"]:
            self._uses[operand.node].remove((group, operand))
        vars(group).update(before)
        return False

    def _own_operand(self, group: Group, placed: int) -> Ref | None:
        """The last of the elementwise nodes before `placed` that only this kernel can use."""
        for ref in sorted(group.loads, key=lambda ref: -ref.node):
            node, op = ref.node, self.records[ref.node].op
            if (
                node < placed
                and (op is GATHER or (isinstance(op, Elementwise) and op is not KEPT))
                and not (ref.stored or self.held[node] or group.root > self._deadlines[node])
                and all(user in group.members for user in self._users[node])
                and len(self._uses[node]) == 1
            ):
                return ref
        return None

    @cached_property
    def _users(self) -> list[list[int]]:
        users: list[list[int]] = [[] for _ in self.records]
        for node, record in enumerate(self.records):
            for src in record.srcs:
                users[src].append(node)
        return users

    def _join(self, group: Group, ref: Ref, is_shared: bool = False, spare: int = 0) -> bool:
        """Compute `ref.node` inside `group`, if that is possible and worthwhile."""
        record = self.records[ref.node]
        rank = len(ref.strides)
        once_each = ref.view(group.shape[:rank]).covers(record.size)
        also_stored = is_shared or (self.held[ref.node] and ref.node != group.root)
        if is_shared and group.reductions and rank == len(group.shape):
            return False  # On its own it can be the epilogue of a product, which a row cannot.
        loops = group.loops or (isinstance(record.op, Elementwise) and record.op.loops)
        if loops and (group.reductions or isinstance(record.op, Reduction)):
            return False

        shape, roles = group.shape, group.roles
        if isinstance(record.op, Reduction):
            joined = self._with_reduction(group, ref, record) if once_each else None
            if joined is None:
                return False
            shape, roles, operands = joined
        else:
            operands = self._operands(group, ref, record)
        stored_ranks = group.stored_rank, len(roles.rstrip(REDUCED))
        if also_stored and not (once_each and rank in stored_ranks):
            return False

        cost = cost_of(record)
        repeats = prod(shape) >= max(2 * record.size, LARGE_SPACE) and REDUCED not in roles[rank:]
        loads = group.loads - {ref} | set(filter(self._takes_a_load, operands))
        bindings = self._bindings(loads, len(group.stores) + also_stored, roles)
        if (
            not operands
            or group.cost + cost > MAX_COST
            or (repeats and group.repeated_cost + cost > MAX_REPEATED_COST)
            or len(loads) > MAX_LOADS
            or bindings > self.target.max_bindings + spare
        ):
            return False

        group.shape, group.roles, group.loops = shape, roles, loops
        group.cost += cost
        group.repeated_cost += cost * repeats
        group.members[ref.node] = operands
        group.loads.discard(ref)
        self._add_operands(group, operands)
        if isinstance(record.op, Reduction):
            group.reductions.append(record.op)
        if also_stored:
            group.stores.append((ref, ref))
        return True

    def _operands(self, group: Group, ref: Ref, record: Record) -> tuple[Ref, ...]:
        """The operands of an elementwise op or a gather; none if strides cannot reach one."""
        view = ref.view(group.shape)
        if record.op is GATHER:
            start, count = record.arg
            table = Ref(record.srcs[0], (), start, stored=True, extent=count)
            return table, resolve(self.records, record.srcs[1], view)
        assert isinstance(record.op, Elementwise)
        operands = []
        for src in record.srcs[: record.op.arity]:
            operand = broadcast_operand(self.records, src, record.shape, view)
            if operand is None:
                return ()
            operands.append(operand)
        return tuple(operands)

    def _with_reduction(
        self, group: Group, ref: Ref, record: Record
    ) -> tuple[Shape, str, tuple[Ref, ...]] | None:
        """The kernel's shape and roles once it holds this reduction, and the operands."""
        space: ReductionSpace = record.arg
        rank = len(ref.strides)
        outer = group.shape[:rank]
        is_epilogue = rank == len(group.shape) and not group.reductions
        if not is_epilogue and (
            record.op in PRODUCTS or not self._is_row(group, rank, space.inner)
        ):
            return None
        views = []
        for view in space.views:
            split = len(space.outer)
            head = compose(ref.view(outer), View(space.outer, view.strides[:split], view.offset))
            if head is None:
                return None
            views.append(
                View(outer + space.inner, head.strides + view.strides[split:], head.offset)
            )
        operands = [
            resolve(self.records, src, view) for src, view in zip(record.srcs, views, strict=True)
        ]
        roles = BATCH * rank
        if record.op in PRODUCTS:
            # Every element of an operand is used many times, so it is computed beforehand.
            operands = [self._unwidened(o, outer + space.inner) for o in operands]
            operands = [o._replace(stored=self._takes_a_load(o)) for o in operands]
            role, factors = (_dot_role, 2) if record.op is DOT else (_attention_role, 3)
            roles = "".join(map(role, *(view.strides[:rank] for view in views[:factors])))
        return outer + space.inner, roles + REDUCED * len(space.inner), tuple(operands)

    def _unwidened(self, ref: Ref, shape: Shape) -> Ref:
        """A half type is computed as float32, so a product can load it as it is."""
        record = self.records[ref.node]
        if record.op is not CAST[float32] or ref.bounds or ref.stored:
            return ref
        [source] = record.srcs
        is_half = self.records[source].dtype in HALVES
        return resolve(self.records, source, ref.view(shape)) if is_half else ref

    def _is_row(self, group: Group, rank: int, inner: Shape) -> bool:
        """Whether the kernel can reduce its own last dimensions and then use the result."""
        return (
            self.binds_whole
            and group.shape[rank:] == inner
            and (not group.reductions or group.roles == BATCH * rank + REDUCED * len(inner))
            and not any(op in PRODUCTS for op in group.reductions)
            and len(group.reductions) < MAX_REDUCTIONS
            and prod(inner) <= MAX_ROW * (MANY_ROWS if prod(group.shape[:rank]) >= MANY_ROWS else 1)
        )

    def _add_operands(self, group: Group, operands: tuple[Ref, ...]) -> None:
        for operand in operands:
            self._uses[operand.node].add((group, operand))
            group.used.add(operand)
            if self._takes_a_load(operand):
                group.loads.add(operand)

    def _takes_a_load(self, ref: Ref) -> bool:
        return ref.stored or self.records[ref.node].op not in GENERATED

    def _bindings(self, loads: set[Ref], stores: int, roles: str) -> int:
        """Loads of one buffer share a binding, unless each needs its own chunk."""
        others = stores + SPLIT_BINDINGS * (REDUCED in roles)
        if self.binds_whole:
            return others + len({ref.node for ref in loads})
        is_chunked = self.target.needs_chunks
        return others + len(
            {ref if is_chunked(self.records[ref.node].nbytes) else ref.node for ref in loads}
        )


def _deadlines(records: list[Record], writers: dict[int, int]) -> list[int]:
    """The last kernel that each node may join, by its root.

    A reduction or a gather that ran after a write to a large array that it reads, directly or
    through elementwise ops, would make that write copy the array.
    """
    deadlines = [len(records)] * len(records)
    written = {base: at for base, at in writers.items() if records[base].size > SMALL_ARRAY}
    for node, record in enumerate(records if written else ()):
        for src in record.srcs:
            if src in written and written[src] > node:
                if record.op is GATHER or isinstance(record.op, Reduction):
                    deadlines[node] = min(deadlines[node], written[src])
                elif node not in writers and (
                    record.op in FREE or isinstance(record.op, Elementwise)
                ):
                    written[node] = min(written.get(node, written[src]), written[src])
    return deadlines


def cost_of(record: Record | Instr) -> int:
    if not isinstance(record.op, Elementwise):
        return 1
    return record.op.cost * EMULATION_COST.get(record.dtype._compute_type, 1)


def _attention_role(query_stride: int, key_stride: int, value_stride: int) -> str:
    return BATCH if key_stride else _dot_role(query_stride, value_stride)


def _dot_role(first_stride: int, second_stride: int) -> str:
    if bool(first_stride) == bool(second_stride):
        return BATCH
    return ROW if first_stride else COLUMN
