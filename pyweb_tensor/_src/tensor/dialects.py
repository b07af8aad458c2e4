"""Serving dialects: subclasses of `Tensor` that follow another library, and whose results do too.

One whose methods have other meanings, such as PyTorch's, reaches the library's code as plain views.
A `Spelled` one differs only in its dtypes, so that code runs on it as it is, under its spelling.
"""

from collections.abc import Callable
from functools import wraps
from itertools import repeat
from typing import Any, ClassVar, TypeVar, cast
from weakref import ref

import numpy as np

from pyweb_tensor._src.graph.dtypes import NUMPY, DType, Spelling, defaults, scoped_spelling
from pyweb_tensor._src.graph.modes import modes, open_recordings
from pyweb_tensor._src.graph.node import next_serial
from pyweb_tensor._src.graph.pytree import leaves, map_leaves
from pyweb_tensor._src.tensor.handle import base_of, layout_of, node_of, root_of
from pyweb_tensor._src.tensor.tensor import Tensor, as_tensor
from pyweb_tensor._src.tensor.typing import ORDINARY

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

dialects: list[type[Tensor]] = []  # While there are none, no argument is looked at.

# Most arguments have these types, which hold no tensor and no code of the user's.
_INERT = {bool, int, float, complex, str, slice, type(None), type, DType, np.ndarray}
_PLAIN = frozenset((*_INERT, Tensor))  # These have no dialect.


class Spelled(Tensor):
    """A dialect with its own defaults and promotion. Beside other tensors, its rules hold."""

    __slots__ = ()

    _spelling: ClassVar[Spelling]
    _scalar: ClassVar[type["Spelled"]]  # The class of its results that stand for scalars.


def add_dialect(kind: type[Tensor]) -> None:
    kind._dialect = kind
    dialects.append(kind)
    if issubclass(kind, Spelled):
        _INERT.update((kind, kind._scalar))


def to_enter(*inputs: Any) -> Any:
    """The `Spelled` dialect among these inputs, unless the call is under its spelling already."""
    for x in inputs:
        if isinstance(x, Spelled):
            return None if scoped_spelling.get() is x._spelling else x._dialect
        if type(x) in (list, tuple) and _holds_tensors(x) and (kind := to_enter(*x)):
            return kind
    return None


def call_in(
    kind: type[Spelled], function: Callable[..., Any], /, *args: Any, **options: Any
) -> Any:
    """Call one of the library's functions under a dialect's spelling, for results in its class."""
    if scoped_spelling.get() is kind._spelling:
        return function(*args, **options)
    for given in args:
        if type(given) not in _INERT:
            args = tuple([_entering(kind, x) for x in args])
            break
    if options and not _INERT.issuperset(map(type, options.values())):
        options = {key: _entering(kind, x) for key, x in options.items()}
    token = scoped_spelling.set(kind._spelling)
    try:
        result = function(*args, **options)
    finally:
        scoped_spelling.reset(token)
    return adopted(kind, result)


def adopted(kind: type[Spelled], result: T) -> T:
    """Change the class of the tensors in a result, which are new or already in this dialect."""
    if isinstance(result, Tensor):
        is_owner = type(result) in ORDINARY and result._base is None  # A masked tensor is neither.
        is_scalar = is_owner and not result._node.shape and result._is_scalar
        result.__class__ = kind._scalar if is_scalar else kind
    elif isinstance(result, (list, tuple)) and not _INERT.issuperset(map(type, result)):
        for item in result:
            adopted(kind, item)
    return result


def _entering(kind: type[Spelled], x: Any) -> Any:
    """An argument that `adopted` cannot harm, and that runs no user's code under the spelling."""
    if isinstance(x, Tensor):
        return x if x._dialect is kind else _seen_as(kind, x)
    if type(x) in (list, tuple):
        if {*map(type, x)} - _INERT <= {list, tuple}:
            return x
        return type(x)([_entering(kind, item) for item in x])
    # Some data can be called, such as a `poly1d` or SciPy's `LinearOperator`.
    if not callable(x):
        return x
    is_data = isinstance(x, (type, DType)) or hasattr(x, "__array__") or hasattr(x, "matvec")
    return x if is_data else _callback(kind, x)


def _seen_as(kind: type[Spelled], x: Tensor) -> Tensor:
    if x._is_scalar:
        return kind._scalar._wrap(node_of(x))
    view = object.__new__(kind)
    view._base, view._view = base_of(x), layout_of(x)
    return view


def _callback(kind: type[Spelled], function: Callable[..., Any]) -> Callable[..., Any]:
    def seen(x: Any) -> Any:
        return _seen_as(kind, x) if type(x) is Tensor else x

    @wraps(function, updated=())
    def call(*args: Any, **options: Any) -> Any:
        token = scoped_spelling.set(None)
        try:
            result = function(*map(seen, args), **options)
        finally:
            scoped_spelling.reset(token)
        return _entering(kind, result) if isinstance(result, (Tensor, tuple)) else result

    return call


def recast(result: T, kind: Any) -> T:
    """A new result, with tensors of this class in place of its plain ones."""
    if isinstance(result, (list, tuple)):
        return cast("T", map_leaves(lambda item: recast(item, kind), result))
    if type(result) is not Tensor:
        return result
    if issubclass(kind, Spelled):
        result.__class__ = kind
        return result
    return cast("T", _remade(result, kind))


def _remade(plain: Any, kind: Any) -> Any:
    """A class whose instances take attributes has another layout, and so needs a new object."""
    tensor: Any = object.__new__(kind)
    tensor._base = plain._base
    if plain._base is not None:
        tensor._view, tensor._via = plain._view, [getattr(plain, "_via", None), next_serial()]
        return tensor
    tensor._node = value = plain._node
    if value.tape is not None and value.tape.owner and value.tape.owner() is plain:
        value.tape.owner = ref(tensor)
    if open_recordings and modes.recording:
        modes.recording.note_made(tensor)
    return tensor


def in_dialect_of(result: T, *inputs: Any) -> T:
    """A new result, in the dialect of the first input that has one."""
    for x in inputs:
        if isinstance(x, Tensor) and x._dialect:
            result = recast(result, x._dialect)
            return result if isinstance(x, Spelled) else placed_like(result, inputs)
    return result


def is_on_cuda(x: Tensor) -> bool:
    """Whether PyTorch's name for its device is "cuda"."""
    return getattr(x if x._base is None else root_of(x), "_on_cuda", False)


def placed_like(result: T, inputs: Any) -> T:
    """The result, whose new tensors are on "cuda" if an input is and they name no device."""
    owners = [root_of(x) for x in leaves(inputs) if isinstance(x, Tensor)]
    if any(map(getattr, owners, repeat("_on_cuda"), repeat(False))):
        for y in leaves(result):
            made: Any = root_of(y) if isinstance(y, Tensor) else None
            if isinstance(made, Tensor) and id(made) not in map(id, owners):
                made._on_cuda = getattr(made, "_on_cuda", True)
    return result


def keeps_dialect(function: F) -> F:
    """A function that is written for plain tensors, made to serve dialects too."""

    @wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        if not dialects or scoped_spelling.get() is NUMPY:
            return function(*args, **options)
        if _PLAIN.issuperset(map(type, (*args, *options.values()) if options else args)):
            return function(*args, **options)
        if kind := to_enter(*args, *options.values()):
            return call_in(kind, function, *args, **options)
        if not any(map(_has_other_meanings, (*args, *options.values()))):
            return function(*args, **options)
        given: dict[int, tuple[Tensor, Tensor]] = {}  # The plain view, and what it stands for.
        plain_options = {key: _plain(value, given) for key, value in options.items()}
        plain_args = [_plain(value, given) for value in args]
        result = defaults.of_torch.call(function, *plain_args, **plain_options)
        tensors = [x for _, x in given.values()]
        result = _restored(result, given, next(x._dialect for x in tensors if x._dialect))
        return placed_like(result, tensors) if any(map(is_on_cuda, tensors)) else result

    return cast("F", call)


def _holds_tensors(value: Any) -> bool:
    """Only the first item is looked at, since a list of numbers may be long."""
    return type(value) in (list, tuple) and bool(value) and isinstance(value[0], Tensor)


def _has_other_meanings(value: Any) -> bool:
    if isinstance(value, Tensor):
        return value._dialect is not None and not isinstance(value, Spelled)
    return _holds_tensors(value) and any(map(_has_other_meanings, value))


def _plain(value: Any, given: dict[int, tuple[Tensor, Tensor]]) -> Any:
    if isinstance(value, Tensor):
        plain = as_tensor(value)
        given[id(plain)] = plain, value
        return plain
    return map_leaves(lambda x: _plain(x, given), value) if _holds_tensors(value) else value


def _restored(result: Any, given: dict[int, tuple[Tensor, Tensor]], kind: type[Tensor]) -> Any:
    if _holds_tensors(result):
        return map_leaves(lambda item: _restored(item, given, kind), result)
    return given[id(result)][1] if id(result) in given else recast(result, kind)
