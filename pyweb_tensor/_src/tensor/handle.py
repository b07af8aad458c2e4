"""Handles, and the node that a handle or any other operand stands for."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

import numpy as np

from pyweb_tensor._src.backends import browser
from pyweb_tensor._src.backends.base import Backend
from pyweb_tensor._src.graph.dtypes import (
    MAX_EXACT_INTEGER,
    WIDE,
    Array,
    DType,
    Scalar,
    as_dtype,
    complex128,
    default_dtype,
    defaults,
    encode,
    float64,
    floating,
    has_python_dtype,
    is_in_optimizer,
    is_weak_scalar,
    promote,
    real_dtype,
)
from pyweb_tensor._src.graph.errors import DTypeError, GradientError, NotForDevice, ShapeError
from pyweb_tensor._src.graph.functions.creation import stored
from pyweb_tensor._src.graph.functions.elementwise import as_node
from pyweb_tensor._src.graph.functions.views import (
    assignable,
    copy,
    routed,
    untracked,
    update,
    view_of,
)
from pyweb_tensor._src.graph.modes import modes, open_recordings, tracking
from pyweb_tensor._src.graph.node import (
    Node,
    Operand,
    binary,
    cast,
    constant,
    imag,
    nominal_dtype,
    promoted,
    real,
    strong,
)
from pyweb_tensor._src.graph.notes import notes
from pyweb_tensor._src.graph.primitives.elementwise import COMPLEX
from pyweb_tensor._src.graph.pytree import leaves
from pyweb_tensor._src.graph.symbolic import SymbolicScalar, derive, is_symbolic, plain
from pyweb_tensor._src.graph.view import Detached, View, dense
from pyweb_tensor._src.runtime.backlog import backlog

_READ_ONLY = "assignment destination is read-only; write to a .copy()"

# By an owner's id, the NumPy arrays that share its elements: see `exporting.py`.
exports: dict[int, Any] = {}
# The ids of the owners whose `flags.writeable` is off.
locked: set[int] = set()
# By an owner's id, its ties to other owners that share its elements: see `tying.py`.
ties: dict[int, list[Any]] = {}


def snapshot(data: Any, dtype: DType | None, device: Backend | None) -> Node:
    """Arrays keep their dtype, and Python numbers take the defaults."""
    if browser.is_js(data):
        data = browser.from_js(data)
    try:
        array = np.asarray(data)
    except ValueError as error:
        if hasattr(data, "__array__") and isinstance(held := data.__array__(), Handle):
            return to_node(held, dtype, device)  # NumPy takes only its own arrays from that method.
        raise ShapeError(f"tensor: the rows of the data differ in length ({error})") from None
    is_python = isinstance(_first_item(data), (list, tuple, range, int, float, complex, np.generic))
    is_python &= not isinstance(data, np.generic)
    if is_python and dtype and array.dtype.kind in "fO" and array.size:
        array = _exactly(data, array, dtype)
    if array.dtype.kind not in "biufc" or _is_masked(data):
        raise NotForDevice(
            f"tensor: cannot take a {type(data).__name__} of dtype {array.dtype}; "
            "pass numbers of up to 64 bits, in nested lists or a plain array"
        )
    is_weak = is_python or (isinstance(data, np.generic) and is_weak_scalar(data))
    if dtype is None:
        is_default = is_weak and (has_python_dtype(array) or array.dtype == np.int_)
        dtype = _default_for_list(data, array) if is_default else as_dtype(array.dtype)
    if array.dtype.kind == "c" and dtype.kind not in "bc":
        raise DTypeError(f"tensor: cannot store complex data in {dtype}; take its .real first")
    if is_weak and dtype.kind in "iu" and array.size:
        for extreme in (array.min(), array.max()):
            constant(extreme.item(), dtype)  # Raises if it does not fit, as NumPy does.
    return stored(encode(array, dtype), device, dtype)


def _is_masked(data: Any) -> bool:
    """Importing `np.ma` takes a while, and a masked array can only exist after that."""
    return "numpy.ma" in sys.modules and isinstance(data, np.ma.MaskedArray)


def _first_item(data: Any) -> Any:
    while isinstance(data, (list, tuple)) and data:
        data = data[0]
    return data


def _default_for_list(data: Any, array: Array) -> DType:
    """`default_for`, unless it has 64-bit numbers that float32 must not round, now or later."""
    if not (array.ndim and array.size and defaults.spelling.weak_nodes):
        return default_for(array)
    largest = np.maximum.reduce(abs(array), None).item()
    if array.dtype.kind == "i":
        is_wide = isinstance(_first_item(data), np.int64) and largest > MAX_EXACT_INTEGER
    elif is_in_optimizer() and any(isinstance(x, np.inexact) for x in leaves(data)):
        is_wide = True
    elif largest < 2**31 and array.dtype.kind == "f":  # The usual case, with no second pass.
        return default_dtype(largest)
    else:
        is_wide = largest >= 2**31 and any(
            isinstance(x, (int, np.int64)) and abs(int(x)) >= 2**31 for x in leaves(data)
        )
    return as_dtype(array.dtype) if is_wide else default_for(array)


def default_for(array: Array) -> DType:
    if not array.ndim:
        return default_dtype(array.item())
    if array.dtype.kind == "f" and array.size:
        return default_dtype(float(np.abs(array).max(initial=0, where=np.isfinite(array))))
    if array.dtype.kind != "i" or not array.size:
        return default_dtype(array.dtype.type(0).item())
    return promote(default_dtype(int(array.min())), default_dtype(int(array.max())))


def _exactly(data: Any, guess: Array, dtype: DType) -> Array:
    """Python numbers again, where NumPy's own choice of dtype may not have held large ints."""
    if dtype.kind in "iu" and dtype.itemsize == 8:
        return np.array(data, dtype.dtype)
    if guess.dtype.kind == "O" and all(isinstance(x, (int, float)) for x in guess.flat):
        return guess.astype(np.float64)
    return guess


class Handle:
    """Either the owner of a node, or a view of an owner, which sees every later write to it."""

    __slots__ = ("_base", "_node", "_on_cuda", "_via", "_view")

    _base: "Handle | None"
    _node: Node  # Only in an owner.
    _on_cuda: bool  # In an owner, whether PyTorch's name for its device is "cuda". Unset is false.
    _view: View  # Only in a view.
    _via: Any  # Only in a view that has a route: see `autograd/routes.py`.

    # As for any object, until `passing_as_array.py` gives it another getter.
    __class__ = property(type, vars(object)["__class__"].__set__)


class VirtualOwner(Handle):
    """The base of views that see another owner's elements in a way that strides cannot express."""

    __slots__ = ("owner",)

    takes_writes = True

    def __init__(self, owner: Handle) -> None:
        self._base = None
        self.owner = owner

    def parts(self) -> dict[str, Any]:
        """What it is made of, by the names of its slots."""
        kinds: Any = type(self).__mro__[:-2]  # All but `Handle` and `object`.
        return {name: getattr(self, name) for kind in kinds for name in kind.__slots__}

    def written(self, view: View, values: Node) -> Node:
        """The owner's value after a write through one of the views."""
        raise NotImplementedError


def root_of(handle: Handle) -> Handle:
    """The handle's owner, behind any virtual ones."""
    owner = handle if handle._base is None else handle._base
    return root_of(owner.owner) if isinstance(owner, VirtualOwner) else owner


def is_writable(handle: Handle) -> bool:
    base = base_of(handle)
    if isinstance(base, VirtualOwner):
        return base.takes_writes and is_writable(base.owner)
    return id(base) not in locked


def node_of(handle: Handle) -> Node:
    """The handle's value as it is now."""
    if handle._base is not None:
        return seen_through(handle, handle._view)
    if open_recordings or (exports and id(handle) in exports):
        return owner_of(handle)._node
    return handle._node


def tape_of(handle: Handle) -> Any:
    """The tape node of the handle's owner, behind any virtual ones."""
    owner = handle if handle._base is None else root_of(handle)
    return (owner_of(owner) if open_recordings else owner)._node.tape


def is_detached(handle: Handle) -> bool:
    return handle._base is not None and type(handle._view) is Detached


def whole_of(handle: Handle) -> Node:
    """The value of the handle's owner, tracked only if the handle is."""
    whole = owner_of(handle)._node
    if whole.tape is None:
        return whole
    if is_detached(handle):
        return untracked(whole)
    return routed(whole, handle._via) if getattr(handle, "_via", None) else whole


def seen_through(handle: Handle, view: View) -> Node:
    """A view of the handle's owner."""
    owner = handle._base
    if owner is None or open_recordings or exports:
        owner = owner_of(handle, view)
    whole = owner._node
    if whole.tape is None:
        return view_of(whole, view)
    if handle._base is None or type(handle._view) is not Detached:
        return view_of(whole, view, getattr(handle, "_via", None))
    with tracking(False):
        return untracked(view_of(whole, view))


def base_of(handle: Handle) -> Handle:
    """The handle's owner, for a view or a tape node to refer to. `owner_of` has its node."""
    return handle if handle._base is None else handle._base


def owner_of(handle: Handle, used: View | None = None) -> Handle:
    """The handle whose node to read and write, or to read only the `used` part of.

    A recording keeps a private one for each older tensor, so that no other thread sees its work.
    """
    owner = handle if handle._base is None else handle._base
    if exports and id(owner) in exports:
        exports[id(owner)].reconcile(used=used)
    if open_recordings and (recording := modes.recording):
        owner = recording.capture(owner)
    return owner


def take_host_writes(owners: Iterable[Handle]) -> None:
    """For code that reads the nodes of owners directly, to call first if there are `exports`."""
    for owner in owners:
        if id(owner) in exports:
            exports[id(owner)].reconcile()


def layout_of(handle: Handle) -> View:
    """Where the handle's elements are in its owner."""
    return dense(handle._node.shape) if handle._base is None else handle._view


def owned(value: Node) -> Node:
    """The node for an owner to hold."""
    if value.tape is None:
        return value
    return value.tape.claim(value) if modes.tracks_gradients else untracked(value)


def write(handle: Handle, view: View, values: Node, settle: bool = True) -> None:
    """Write through `view` of the handle's owner. Without `settle`, that never starts a flush."""
    if locked and id(base_of(handle)) in locked:
        raise ValueError(_READ_ONLY)
    owner: Any = owner_of(handle)
    if issubclass(type(owner), VirtualOwner):  # `isinstance` may call `passing_as_array.py`.
        whole = Handle()
        whole._base = owner.owner
        whole._view = (Detached if is_detached(handle) else View)(*layout_of(owner.owner))
        return write(whole, whole._view, owner.written(view, values), settle)
    if owner._node.tape is None and (values.tape is None or not is_detached(handle)):
        while True:  # Again if another thread has written meanwhile, so that its write is kept.
            serial = owner._node.serial
            node = update(owner._node, view, values)
            node = node if node.tape is None else owned(node)
            if owner._node.serial == serial:
                owner._node = node
                break
    else:
        owner._node = node = _tracked_update(handle, view, values)
    if settle and ties and id(base := base_of(handle)) in ties:
        for tie in [*ties[id(base)]]:
            tie.pass_on(base)
    if settle and exports and id(owner) in exports:
        exports[id(owner)].reconcile(view)
    if settle and backlog.pinned and id(owner) in backlog.pinned:
        del values, node
        backlog.publish()
    elif settle and node.depth > backlog.max_depth:
        del values  # It would count as held, and be stored.
        backlog.settle(node)
    elif settle and notes.has_news:
        backlog.review(node)


def _tracked_update(handle: Handle, view: View, values: Node) -> Node:
    from pyweb_tensor._src.autograd.tape import in_place_of

    owner, old = base_of(handle), owner_of(handle)._node
    if modes.tracks_gradients and not is_detached(handle):
        if old.tape.is_leaf and old.tape.owner() is owner:
            raise GradientError(
                "cannot write to a leaf that requires a gradient; write inside `with pw.no_grad():`"
            )
        return _succeeding(old, update(old, view, values), owner)
    if modes.tracks_gradients and values.tape is not None and old.tape is None:
        raise GradientError(
            "cannot write tracked values to a detached tensor; .copy() it, or .detach() the values"
        )
    with tracking(False):
        new = update(old, view, values)
    return _succeeding(old, in_place_of(old, new), owner) if old.tape else untracked(new)


def _succeeding(old: Node, new: Node, owner: Handle) -> Node:
    """The owner's next value. After `retain_grad`, its `grad` is that of the latest one."""
    if new.tape is None or new.tape is old.tape:
        return new
    with tracking(True):
        new = owned(new)
    if old.tape.owner and old.tape.owner() is owner:
        new.tape.owner, old.tape.owner = old.tape.owner, None
    return new


def operand(x: Any, partner: Any = None) -> Operand:
    """A node, or a weak scalar. In `pw`, NumPy's 64-bit floats are weak too.

    A list of floats keeps all its digits if the `partner` that it will meet has 64 bits.
    """
    if isinstance(x, Handle):
        if x._base is not None:
            return seen_through(x, x._view)
        return node_of(x) if open_recordings or (exports and id(x) in exports) else x._node
    if type(x) in (float, int, bool, complex):
        weak: Operand = x
        return weak
    if type(x) is SymbolicScalar:
        return _symbolic_operand(x, partner)
    if isinstance(x, (np.generic, np.ndarray)) and x.ndim == 0 and x.dtype.kind in "biufc":
        return _numpy_scalar(x, x.item(), partner)
    found = to_node(x)
    is_list = isinstance(x, (list, tuple)) and found.dtype.kind in "fc"
    return to_node(x, promote(found.dtype, float64)) if is_list and _is_wide(partner) else found


def _is_wide(partner: Any) -> bool:
    """Whether Python's floats become float64 beside a tensor, an array or a dtype."""
    if isinstance(partner, Handle):
        partner = nominal_dtype(owner_of(partner)._node)
    dtype = getattr(partner, "dtype", None)
    if (
        not isinstance(dtype, np.dtype)
        or dtype.kind not in "iufc"
        or isinstance(partner, np.generic)
    ):
        return False
    return real_dtype(floating(as_dtype(dtype))) is float64


def _symbolic_operand(x: Any, partner: Any = None) -> Operand:
    value = plain(x)
    if not isinstance(value, np.generic):
        number: Operand = x
        return number
    return _numpy_scalar(value, derive(np.generic.item, x), partner)


def _numpy_scalar(x: np.generic | Array, number: Scalar, partner: Any) -> Operand:
    """`number` is its value. In `pw`, a small 64-bit integer widens integers but not floats."""
    if is_weak_scalar(x):
        return number
    dtype = as_dtype(x.dtype)
    if dtype.kind in "iu" and dtype in WIDE and not defaults.spelling.strong_scalars:
        if isinstance(partner, Handle) and owner_of(partner)._node.dtype.kind in "fc":
            return number
        if abs(number) <= MAX_EXACT_INTEGER:
            return promoted(number, dtype)
    return constant(number, dtype)


def node(x: Any, partner: Any = None) -> Node:
    found = node_of(x) if isinstance(x, Handle) else operand(x, partner)
    if isinstance(found, Node):
        return found
    if isinstance(found, (float, complex)) and _is_wide(partner):
        return constant(found, promote(default_dtype(found), float64))
    return as_node(found)


def to_node(data: Any, dtype: DType | None = None, device: Backend | None = None) -> Node:
    """The value that a tensor, an array, a list or a number has now."""
    if isinstance(data, Handle):
        found = copy(node_of(data))
        return strong(cast(found, dtype)) if dtype else found
    if type(data) is np.ndarray and data.dtype.kind in "biuf":
        dtype = dtype or as_dtype(data.dtype)
        return stored(encode(data, dtype), device, dtype)
    if is_symbolic(data):
        value = _symbolic_operand(data)
        if isinstance(value, Node):
            return constant(derive(np.generic.item, data), dtype or value.dtype, (), device)
        return constant(value, dtype or default_dtype(value), (), device)
    if isinstance(data, (list, tuple)) and holds_tensors(data):
        return _stacked(data, dtype, device)
    return snapshot(data, dtype, device)


def _stacked(items: Sequence[Any], dtype: DType | None, device: Backend | None) -> Node:
    from pyweb_tensor._src.runtime.eager import stack  # Late, to keep the first import quick.

    joined = stack([to_node(item, dtype, device) for item in items], 0)
    is_wide = joined.dtype is float64 or joined.dtype is complex128
    if dtype is None and is_wide and not all(isinstance(item, Handle) for item in items):
        return _stacked(items, joined.dtype, device)  # So that Python floats keep every digit.
    return joined


def holds_tensors(items: list[Any] | tuple[Any, ...]) -> bool:
    kinds = set(map(type, items))
    if any(issubclass(kind, (Handle, SymbolicScalar)) for kind in kinds):
        return True
    if list not in kinds and tuple not in kinds:
        return False
    return holds_tensors([x for row in items if isinstance(row, (list, tuple)) for x in row])


class ReadOnly(VirtualOwner):
    """A base that refuses writes, so that views of a read-only view are read-only as well."""

    __slots__ = ()

    takes_writes = False

    @property
    def _node(self) -> Node:  # type: ignore[override]
        return node_of(self.owner)

    def written(self, view: View, values: Node) -> NoReturn:
        raise ValueError(_READ_ONLY)


class Part(VirtualOwner):
    """The base of views of the real or the imaginary parts of a complex owner."""

    __slots__ = ("is_real",)

    def __init__(self, owner: Handle, is_real: bool) -> None:
        super().__init__(owner)
        self.is_real = is_real

    @property
    def _node(self) -> Node:  # type: ignore[override]
        return (real if self.is_real else imag)(node_of(self.owner))

    def written(self, view: View, values: Node) -> Node:
        whole = node_of(self.owner)
        old = view_of(whole, view)
        new = cast(assignable(values, view.shape), real_dtype(whole.dtype))
        parts = (new, imag(old)) if self.is_real else (real(old), new)
        return update(whole, view, binary(COMPLEX, *parts))
