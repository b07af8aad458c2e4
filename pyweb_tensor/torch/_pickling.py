"""Tensors and the rest of this package in a pickle, under the names that PyTorch gives them."""

import pickle
from collections import OrderedDict
from collections.abc import Callable
from io import BytesIO
from typing import Any, NamedTuple

import pyweb_tensor.torch as torch
from pyweb_tensor._src.backends.steps import run_blocking
from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.node import Node, constant
from pyweb_tensor._src.graph.view import Detached, dense
from pyweb_tensor._src.io.entries import Loader
from pyweb_tensor._src.io.torch_files import STORAGES, Archive, Saved
from pyweb_tensor._src.tensor.handle import ReadOnly, VirtualOwner, base_of, layout_of, node_of
from pyweb_tensor._src.tensor.tensor import Tensor as PlainTensor
from pyweb_tensor._src.transforms.effects import Table
from pyweb_tensor.torch import _dtypes
from pyweb_tensor.torch._base import Size, created
from pyweb_tensor.torch._devices import ON_META, device
from pyweb_tensor.torch._parameter import Parameter
from pyweb_tensor.torch._tensors import Tensor

_CLASSES = {
    Tensor: "torch.Tensor",
    Parameter: "torch.nn.parameter.Parameter",
    Size: "torch.Size",
    device: "torch.device",
}


class _Global(NamedTuple):
    """A name to write, which need not exist here."""

    path: str

    def __call__(self) -> None:
        """Pickle insists that what it names can be called."""


class _Stored(NamedTuple):
    persistent_id: tuple[Any, ...]


class Pickler(pickle._Pickler):
    """It leaves tensors' elements out, and collects them in `storages`."""

    write: Callable[[bytes], Any]
    save_reduce: Callable[..., None]
    memoize: Callable[[Any], None]
    memo: dict[int, Any]

    def __init__(self, file: BytesIO, protocol: int, is_zip: bool) -> None:
        super().__init__(file, protocol)
        self.storages: dict[str, Node] = {}
        self._is_zip = is_zip
        self._owners: dict[int, tuple[Any, _Stored]] = {}  # Held, so that no id is used again.
        self._globals: dict[str, _Global] = {}

    def persistent_id(self, obj: Any) -> Any:
        return obj.persistent_id if type(obj) is _Stored else None

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        if isinstance(obj, (type, _dtypes.dtype)) and (path := _public_path(obj)):
            obj = _Global(path)
        if (
            type(obj) is _Global
            and id(obj := self._globals.setdefault(obj.path, obj)) not in self.memo
        ):
            module, _, name = obj.path.rpartition(".")
            self.write(pickle.GLOBAL + f"{module}\n{name}\n".encode())
            self.memoize(obj)
        else:
            super().save(obj, save_persistent_id)  # type: ignore[misc]

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, PlainTensor):
            return self._reduced(obj)
        if type(obj) is Size:
            return Size, (tuple(obj),)
        if type(obj) is device:
            return device, (obj.type,) if obj.index is None else (obj.type, obj.index)
        if type(obj) is _dtypes.layout:
            return _Global("torch.serialization._get_layout"), (str(obj),)
        if type(obj) is Table:
            return OrderedDict, (), None, None, iter(obj.items())
        return NotImplemented

    def _reduced(self, x: Any) -> Any:
        if not isinstance(x, Tensor):
            return self._values(Tensor(x), x.requires_grad)
        state = x.__getstate__() if "__getstate__" in vars(type(x)) else vars(x)
        if type(x) is Parameter:
            name = "torch._utils._rebuild_parameter" + "_with_state" * bool(state)
            return _Global(name), (
                x.detach(),
                x.requires_grad,
                OrderedDict(),
                *filter(None, [state]),
            )
        if type(x).__reduce__ is not Tensor.__reduce__ or "__reduce_ex__" in vars(type(x)):
            return NotImplemented
        rebuild, args = self._values(x, x.requires_grad)
        if type(x) is Tensor and not state:
            return rebuild, args
        return _Global("torch._tensor._rebuild_from_type_v2"), (
            rebuild,
            type(x),
            args,
            state or None,
        )

    def _values(self, x: Tensor, is_tracked: bool) -> tuple[_Global, tuple[Any, ...]]:
        owner, view = base_of(x), layout_of(x)
        if x.is_meta:
            rebuild = _Global("torch._utils._rebuild_meta_tensor_no_storage")
            return rebuild, (x.dtype, view.shape, view.strides, is_tracked)
        if isinstance(owner, ReadOnly):
            owner = owner.owner
        if isinstance(owner, VirtualOwner) or min(view.strides, default=0) < 0:
            owner, view = x, dense(view.shape)
        if id(owner) not in self._owners:
            key = str(len(self.storages))
            self.storages[key] = value = node_of(owner)
            kind, count = "storage.UntypedStorage", value.nbytes
            if value.dtype in STORAGES:
                kind, count = f"{STORAGES[value.dtype]}Storage", value.size
            pid = "storage", _Global(f"torch.{kind}"), key, str(x.device), count
            self._owners[id(owner)] = owner, _Stored(pid if self._is_zip else (*pid, None))
        stored = self._owners[id(owner)][1]
        args: Any = stored, view.offset, view.shape, view.strides, is_tracked, OrderedDict()
        if x.dtype._plain in STORAGES:
            return _Global("torch._utils._rebuild_tensor_v2"), args
        return _Global("torch._utils._rebuild_tensor_v3"), (*args, x.dtype)


def _public_path(obj: Any) -> str | None:
    """PyTorch's name for a dtype or a class of ours."""
    if isinstance(obj, _dtypes.dtype):
        return str(obj)
    if obj in _CLASSES:
        return _CLASSES[obj]
    name = obj.__name__
    is_ours = obj.__module__.startswith("pyweb_tensor.torch.nn")
    if is_ours and getattr(torch.nn, name, None) is obj:
        return f"torch.nn.{name}"
    return None


def _with_state(x: Any, state: Any) -> Any:
    if "__setstate__" in vars(type(x)):
        x.__setstate__(state)
    elif state:
        for part in state if isinstance(state, tuple) else [state]:
            vars(x).update(part or {})
    return x


def _as_type(rebuild: Any, kind: Any, args: Any, state: Any) -> Any:
    if not issubclass(kind, Tensor) or not isinstance(x := rebuild(*args), Tensor):
        raise TypeError("a tensor's class is not a tensor's")
    return _with_state(x if kind is Tensor else x._make_subclass(kind, x, x.requires_grad), state)


def _on_meta(dtype: Any, shape: Any, strides: Any, is_tracked: bool) -> Any:
    return created(constant(0, dtypes.as_dtype(dtype), tuple(shape)), ON_META, is_tracked)


NAMES: dict[str, Any] = (
    {str(dtype): dtype for dtype in _dtypes.NAMED.values()}
    | {path: kind for kind, path in _CLASSES.items()}
    | {
        "torch.serialization._get_layout": {str(_dtypes.strided): _dtypes.strided}.__getitem__,
        "torch._tensor._rebuild_from_type_v2": _as_type,
        "torch._utils._rebuild_meta_tensor_no_storage": _on_meta,
        "torch._utils._rebuild_parameter": lambda x, is_tracked, _: Parameter(x, is_tracked),
        "torch._utils._rebuild_parameter_with_state": lambda x, is_tracked, _, state: _with_state(
            Parameter(x, is_tracked), state
        ),
    }
)


class TensorMaker:
    """Reads each storage once, straight to its device, and makes the tensors that share it."""

    def __init__(self, archive: Archive, place_of: Callable[[str], device]) -> None:
        self._archive, self._place_of = archive, place_of
        self._loader = Loader()
        self._owners: dict[tuple[Any, ...], Any] = {}

    def __call__(self, saved: Saved, is_tracked: bool) -> Any:
        view, key = saved.view, (saved.storage.key, saved.entry.dtype)
        is_first = key not in self._owners
        is_whole = (
            view.is_dense and not view.offset and (Size(view.shape).numel(),) == saved.entry.shape
        )
        if is_first:
            self._owners[key] = self._read(saved, view.shape if is_whole else saved.entry.shape)
        x = self._owners[key]
        if not (is_first and is_whole):
            x = x._viewed(Detached(*(dense(view.shape) if 0 in view.shape else view)))
        x = x.conj().clone() if saved.is_conjugated else x
        x = -x if saved.is_negated else x
        return Tensor._make_subclass(Tensor, x, True) if is_tracked else x

    def _read(self, saved: Saved, shape: tuple[int, ...]) -> Any:
        place, entry = self._place_of(saved.storage.location), saved.entry._replace(shape=shape)
        if place is ON_META:
            dtype = dtypes.float32 if isinstance(entry.dtype, str) else entry.dtype
            return _on_meta(dtype, shape, (), False)
        contents = self._archive.members[saved.storage.key].contents
        return created(node_of(run_blocking(self._loader(contents, entry))), place)
