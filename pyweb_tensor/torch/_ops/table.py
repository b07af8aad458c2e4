"""How the one definition of an op becomes its function, method, in-place form and `out=`.

A definition has PyTorch's signature, less `out`. It runs under PyTorch's spelling, and returns
tensors or, to spare Python's time, nodes.
"""

from collections.abc import Callable, Sequence
from functools import wraps
from operator import index
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import KIND_RANK, defaults, optional_dtype, scoped_spelling
from pyweb_tensor._src.graph.errors import AxisError, DTypeError, ShapeError
from pyweb_tensor._src.graph.functions.views import copy, reshape
from pyweb_tensor._src.graph.modes import modes, open_recordings
from pyweb_tensor._src.graph.node import Node, cast as cast_node
from pyweb_tensor._src.graph.pytree import leaves
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.tensor.dialects import is_on_cuda, placed_like
from pyweb_tensor._src.tensor.handle import (
    Handle,
    base_of,
    is_writable,
    layout_of,
    node_of,
    write,
)
from pyweb_tensor.torch import _dtypes
from pyweb_tensor.torch._base import TensorBase, wrap as wrap
from pyweb_tensor.torch._devices import device

# `torch.Tensor` is built on these modules, so they cannot name it.
Tensor: TypeAlias = Any
Number: TypeAlias = Any  # A Python number, or a tensor with one element.
DTypeArg: TypeAlias = _dtypes.dtype | None
Dims: TypeAlias = int | Sequence[int] | None

F = TypeVar("F", bound=Callable[..., Any])

# NumPy's names for arguments, which PyTorch takes too.
_ALIASES = {"axis": "dim", "keepdims": "keepdim", "x1": "input", "x2": "other", "a": "input"}
_HANDLED = frozenset(("out", *_ALIASES))


class LinAlgError(np.linalg.LinAlgError, RuntimeError):
    """A matrix cannot be factored. Like PyTorch's error, it is a `RuntimeError`."""


def op(define: F, *, of_tensor: bool = True) -> F:
    """The function of an op whose first argument is a tensor. It serves as the method too."""
    name = define.__name__

    @wraps(define)
    def call(*args: Any, **options: Any) -> Any:
        if open_recordings and (result := _of_masked(call, args, options)) is not None:
            return result
        out = None
        if options and not _HANDLED.isdisjoint(options):
            out = options.pop("out", None)
            options = _renamed(define, options)
        if args and isinstance(args[0], TensorBase):
            first = args[0]
        elif taker := overrider(args, options):
            return _handed_to(taker, call, args, options, out)
        else:
            args, first = _entered(name, args, options, of_tensor)
        token = scoped_spelling.set(defaults.of_torch)
        try:
            result = define(*args, **options)
        except Exception as error:
            # The later arguments are looked at only now, so that ordinary calls pay nothing.
            if taker := overrider(args, options):
                return _handed_to(taker, call, args, options, out)
            if isinstance(error, np.linalg.LinAlgError):
                raise LinAlgError(*error.args).with_traceback(error.__traceback__) from None
            raise
        finally:
            scoped_spelling.reset(token)
        make = first._wrap_on_cpu
        if (
            device._is_cuda_used
            and (type(result) is Node or not _is_view_of(result, first))
            and _any_on_cuda(args)
        ):
            make = first._wrap_on_cuda
            if type(result) is not Node:
                placed_like(result, args)
        del args, options  # What they hold would count as held if the result starts a flush.
        if type(result) is Node:
            result = make(copy(result))
        elif isinstance(result, tuple) and Node in map(type, result):
            parts = [make(copy(x)) if type(x) is Node else x for x in result]
            result = tuple(parts) if type(result) is tuple else type(result)(*parts)
        return result if out is None else deliver(name, result, out)

    return cast("F", call)


def function(define: F) -> F:
    """`op`, for one whose first argument need not be a tensor."""
    return op(define, of_tensor=False)


def overrider(args: Sequence[Any], options: dict[str, Any]) -> Any:
    """The class of the first argument that stands in for a tensor through `__torch_function__`."""
    for arg in (*args, *options.values()):
        for kind in map(type, arg if type(arg) in (list, tuple) else (arg,)):
            if hasattr(kind, "__torch_function__"):
                return kind
    return None


def _handed_to(taker: Any, func: Any, args: Any, options: dict[str, Any], out: Any) -> Any:
    options = options if out is None else options | {"out": out}
    result = taker.__torch_function__(func, (taker,), args, options)
    if result is NotImplemented:
        raise TypeError(f"{func.__name__}: a {taker.__name__} does not support it")
    return result


def _is_view_of(result: Any, first: Any) -> bool:
    """Whether the result is a view of the first argument, or several, and so is where that is."""
    owner = first if isinstance(first, type) or first._base is None else first._base
    for x in result if type(result) is tuple else (result,):
        if not isinstance(x, TensorBase) or x._base is not owner:
            return False
    return True


def _any_on_cuda(args: Sequence[Any]) -> bool:
    for x in args:
        if isinstance(x, TensorBase):
            if getattr(x, "_on_cuda", False) if x._base is None else is_on_cuda(x):
                return True
        elif type(x) in (list, tuple) and x and isinstance(x[0], TensorBase) and _any_on_cuda(x):
            return True
    return False


def _of_masked(call: Any, args: Any, options: dict[str, Any]) -> Any:
    """The result if it is of `x[mask]` under `jit`, and needs no read of the mask, or else None."""
    from pyweb_tensor._src.tensor import masked

    name = call.__name__
    if name in masked.ELEMENTWISE and any(map(masked.is_masked, args)):
        return masked.elementwise(call, *args, **options)
    if name in ("sum", "mean") and args and masked.is_masked(args[0]):
        return getattr(args[0], name)(*args[1:], **options)
    return None


def _renamed(define: Callable[..., Any], options: dict[str, Any]) -> dict[str, Any]:
    code = define.__code__
    own = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    renamed = {key if key in own else _ALIASES.get(key, key): x for key, x in options.items()}
    if len(renamed) < len(options):
        raise TypeError(f"{define.__name__}: got one argument under two names, in {[*options]}")
    return renamed


def _entered(name: str, args: Any, options: dict[str, Any], of_tensor: bool) -> tuple[Any, Any]:
    """The arguments with PyTorch's meanings, and what makes results of the right class."""
    if not args:
        given = [x for x in leaves(options) if isinstance(x, TensorBase)]
        return args, given[0] if given else TensorBase._dialect
    first = args[0]
    if isinstance(first, Handle):
        return (seen(first), *args[1:]), TensorBase._dialect
    if of_tensor:
        raise TypeError(
            f"{name}: expected a tensor, got a {type(first).__name__}; use torch.tensor() on it"
        )
    if isinstance(first, (list, tuple)) and first and isinstance(first[0], TensorBase):
        return args, first[0]
    return args, TensorBase._dialect


def seen(x: Any) -> Tensor:
    """Any tensor of this library, with PyTorch's meanings."""
    if isinstance(x, TensorBase):
        return x
    if not isinstance(x, Handle):
        raise TypeError(f"expected a tensor, got a {type(x).__name__}; use torch.tensor() on it")
    view = object.__new__(TensorBase._dialect)
    view._base, view._view = base_of(x), layout_of(x)
    return view


def _store(name: str, target: Tensor, value: Node) -> None:
    dtype = target.dtype._plain
    if value.dtype is not dtype and KIND_RANK[value.dtype.kind] > KIND_RANK[dtype.kind]:
        raise DTypeError(
            f"{name}: a result of {value.dtype} can't be cast to the target's {dtype}; "
            "make a new tensor, or convert the target first"
        )
    if target._base is not None and not is_writable(target):
        raise ShapeError(f"{name}: the target's elements repeat; write to a .clone() of it")
    if value.tape is not None and target._base is not None:
        target._track_if_detached()
    write(target, layout_of(target), value)


def deliver(name: str, result: Any, out: Any) -> Any:
    """Store a result, or each of several, in `out`, which is resized if need be."""
    if isinstance(result, (tuple, list)):
        if not isinstance(out, (tuple, list)) or len(out) != len(result):
            raise TypeError(f"{name}: out has to be a tuple of {len(result)} tensors")
        parts = [deliver(name, part, target) for part, target in zip(result, out, strict=True)]
        return type(result)(*parts) if hasattr(result, "_fields") else tuple(parts)
    if not isinstance(out, Handle) or not isinstance(result, Handle):
        raise TypeError(f"{name}: cannot store this result in a {type(out).__name__}")
    value, target = node_of(result), seen(out)
    if modes.tracks_gradients and (value.tape is not None or target.requires_grad):
        raise RuntimeError(f"{name}: out= has no gradient; drop it, or use torch.no_grad()")
    if value.shape != target.shape:
        target.resize_(value.shape)
    _store(name, target, value)
    return out


def in_place(method: F) -> F:
    """The form of an op that stores its result in its first argument."""
    define = method.__wrapped__  # type: ignore[attr-defined]
    name = f"{define.__name__}_"

    @wraps(define)
    def call(input: Tensor, *args: Any, **options: Any) -> Tensor:
        if options and not _HANDLED.isdisjoint(options):
            options = _renamed(define, options)
        token = scoped_spelling.set(defaults.of_torch)
        try:
            value = define(input, *args, **options)
        finally:
            scoped_spelling.reset(token)
        if type(value) is not Node:
            value = node_of(value)
        if value.shape != (shape := layout_of(input).shape):
            raise ShapeError(f"{name}: the result has shape {value.shape}, its target {shape}")
        _store(name, input, value)
        return input

    call.__name__ = call.__qualname__ = name
    call.__doc__ = f"`{define.__name__}`, in place."
    return cast("F", call)


def named(define: F, name: str, doc: str) -> F:
    """A definition that a factory made, under its own name."""
    define.__name__ = define.__qualname__ = name
    define.__doc__ = doc
    return define


# Arguments that many ops have.


def as_dim(name: str, dim: Any, rank: int) -> int:
    """A dimension counted from the front. A 0-d tensor is taken to have one."""
    rank = rank or 1
    if not -rank <= index(dim) < rank:
        raise AxisError(f"{name}: dimension {dim} is not in [{-rank}, {rank - 1}]")
    return index(dim) % rank


def as_dims(name: str, dim: Any, rank: int) -> Shape:
    """The dimensions of a reduction. None, or an empty list, stands for all."""
    if dim is None or (isinstance(dim, (tuple, list)) and not dim):
        return tuple(range(rank))
    if not isinstance(dim, (tuple, list)):
        at = as_dim(name, dim, rank)
        return (at,) if rank else ()
    found = tuple([as_dim(name, at, rank) for at in dim])
    if len(set(found)) < len(found):
        raise ShapeError(f"{name}: a dimension appears twice in {dim}")
    return found if rank else ()


def along(name: str, input: Tensor, dim: Any) -> tuple[Node, int]:
    """A tensor's value with at least one dimension, and `dim` counted from the front."""
    x = node_of(input)
    return (x if x.shape else reshape(x, (1,))), as_dim(name, dim, len(x.shape))


def number(x: Number) -> Any:
    """An argument that has to be known on the host."""
    return x.item() if isinstance(x, pw.Tensor) else x


def floats(name: str, input: Tensor, dtype: Any = None, kinds: str = "fc") -> Node:
    """The value, in `dtype` if one is given, for an op that refuses integers."""
    x, dtype = node_of(input), dtype and optional_dtype(dtype)
    if (dtype or x.dtype).kind not in kinds:
        raise DTypeError(f"{name} is not defined for {dtype or x.dtype}; convert with .float()")
    return x if dtype is None else cast_node(x, dtype)


def ranked(name: str, x: Tensor, *ranks: int) -> None:
    """Check the number of dimensions."""
    if len(x.shape) not in ranks:
        wanted = " or ".join(map(str, ranks))
        raise ShapeError(f"{name}: expected {wanted} dimensions, got shape {tuple(x.shape)}")


def same_dtype(name: str, first: Any, *others: Any) -> None:
    """Check the operands of an op that does not promote."""
    for other in others:
        if other.dtype is not first.dtype and other.dtype != first.dtype:
            raise DTypeError(
                f"{name}: expected operands with the same dtype, got {first.dtype} and "
                f"{other.dtype}; convert one with .to()"
            )
