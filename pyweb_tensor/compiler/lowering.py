"""Writing a group of fused nodes as kernel IR."""

from pyweb_tensor.compiler.fusion import Group
from pyweb_tensor.compiler.ir import INDEX, LOAD, NO_BUFFER, Access, Builder, Call, Kernel, Whole
from pyweb_tensor.compiler.program import Record
from pyweb_tensor.compiler.refs import Ref
from pyweb_tensor.core.dtypes import bool_, uint32
from pyweb_tensor.ops.elementwise import BITWISE_AND, LESS
from pyweb_tensor.ops.movement import CONST, GATHER, IOTA
from pyweb_tensor.ops.routines import Procedure, Routine


def lower(records: list[Record], group: Group) -> Kernel | Call:
    """The group's kernel. Its buffers are numbered as the records whose values they hold."""
    root = records[group.root]
    if isinstance(root.op, Procedure):
        return _lower_procedure(records, group.root, root.op)
    if isinstance(root.op, Routine):
        result, *sources = (
            Whole(node, records[node].shape, records[node].dtype)
            for node in (group.root, *root.srcs)
        )
        return Call(root.op, root.arg, result, tuple(sources))
    builder = Builder(group.shape, group.roles)
    computed: dict[int, int] = {}

    def value(ref: Ref) -> int:
        record = records[ref.node]
        if ref.node in computed:
            return computed[ref.node]
        if record.op is CONST and not ref.stored:
            return builder.param(record.dtype, ref.node)
        if record.op is IOTA and not ref.stored:
            return builder.fetch(INDEX, record.dtype, Access(NO_BUFFER, ref.strides, ref.offset))
        return builder.fetch(LOAD, record.dtype, _access(ref), _mask(builder, ref))

    for node, operands in reversed(group.members.items()):
        record = records[node]
        if record.op is GATHER:
            table, position = operands
            computed[node] = builder.fetch(GATHER, record.dtype, _access(table), (value(position),))
        else:
            computed[node] = builder.emit(record.op, record.dtype, tuple(map(value, operands)))
    for destination, source in group.stores:
        builder.store(_access(destination), value(source))
    return builder.finish()


def _lower_procedure(records: list[Record], root: int, op: Procedure) -> Call:
    """The records of its results follow its own, and stand in for the arrays that it writes."""
    writes, count, setting = records[root].arg
    srcs = records[root].srcs
    nodes = (*range(root + 1, root + 1 + writes), *srcs[writes:count])
    arrays = tuple(Whole(node, records[node].shape, records[node].dtype) for node in nodes)
    return Call(op, setting, arrays[0], arrays, writes=writes, scalars=srcs[count:])


def _access(ref: Ref) -> Access:
    return Access(ref.node, ref.strides, ref.offset, ref.shift, ref.extent)


def _mask(builder: Builder, ref: Ref) -> tuple[int, ...]:
    """The condition of a padded load, if it has one. Negative coordinates wrap to large ones."""
    mask: tuple[int, ...] = ()
    for coordinate, limit in ref.bounds:
        at = builder.fetch(INDEX, uint32, Access(NO_BUFFER, coordinate.strides, coordinate.offset))
        end = builder.fetch(INDEX, uint32, Access(NO_BUFFER, (), limit))
        inside = builder.emit(LESS, bool_, (at, end))
        mask = (builder.emit(BITWISE_AND, bool_, (*mask, inside)) if mask else inside,)
    return mask
