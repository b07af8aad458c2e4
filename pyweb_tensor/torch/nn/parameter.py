"""The tensors that a module registers when they are assigned to it."""

# mypy: disable-error-code="override, misc"

from functools import partial
from typing import Any, NoReturn

from pyweb_tensor import torch
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor.torch._names import missing
from pyweb_tensor.torch._parameter import Parameter as Parameter
from pyweb_tensor.torch._tensors import Tensor


class _BufferKind(type(Tensor)):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, Tensor) and "_is_buffer" in vars(instance)


class Buffer(Tensor, metaclass=_BufferKind):
    """Gives a plain tensor that becomes a buffer of the module that it is assigned to."""

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Any:
        data = torch.empty(0) if data is None else data
        made = data.detach().requires_grad_(data.requires_grad)
        vars(made).update(_is_buffer=True, persistent=persistent)
        return made


def _unknown(*_: Any, **__: Any) -> NoReturn:
    """Raises, since the tensor has no shape yet."""
    raise ShapeError(
        "a lazy layer's tensors have no shape and no values yet; call the model on a batch first"
    )


class UninitializedTensorMixin(Tensor):
    """A tensor that has a dtype and a device, and gets its shape from `materialize`."""

    cls_to_become: type[Tensor]
    _pw_empty: Any  # It has the dtype and the device.
    _wrap = _wrap_on_cpu = _viewed = __setitem__ = numel = normal_ = uniform_ = _unknown

    def __new__(cls, requires_grad: bool, device: Any, dtype: Any) -> Any:
        empty = torch.empty(0, device=device, dtype=dtype)
        made = Tensor._make_subclass(cls.cls_to_become, empty.clone(), requires_grad)
        made._pw_empty, made.__class__ = empty, cls
        return made

    @property
    def shape(self) -> NoReturn:
        _unknown()

    @property
    def dtype(self) -> Any:
        return self._pw_empty.dtype

    @property
    def device(self) -> Any:
        return self._pw_empty.device

    @property
    def data(self) -> Any:
        return self._pw_empty

    @data.setter
    def data(self, value: Tensor) -> None:
        self._pw_empty = value._pw_empty if isinstance(value, UninitializedTensorMixin) else value

    def to(self, *args: Any, **options: Any) -> Any:
        """Another uninitialized tensor in that dtype or on that device. Itself, if it matches."""
        moved = self._pw_empty.to(*args, **options)
        if moved is self._pw_empty:
            return self
        return type(self)(self.requires_grad, moved.device, moved.dtype)

    def detach(self) -> Any:
        """The tensor itself, so that `state_dict` can list it."""
        return self

    def materialize(self, shape: Any, device: Any = None, dtype: Any = None) -> None:
        """Become a tensor of this shape, whose values have yet to be set."""
        values = torch.empty(shape, device=device or self.device, dtype=dtype or self.dtype)
        del self._pw_empty
        self.__class__ = self.cls_to_become
        self.data = values

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return type(self), (self.requires_grad, self.device, self.dtype)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return type(self)(self.requires_grad, self.device, self.dtype)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class UninitializedParameter(UninitializedTensorMixin, Parameter):
    """A parameter of a lazy layer before its first call."""

    cls_to_become = Parameter

    def __new__(cls, requires_grad: bool = True, device: Any = None, dtype: Any = None) -> Any:
        return super().__new__(cls, requires_grad, device, dtype)


class UninitializedBuffer(UninitializedTensorMixin):
    """A buffer of a lazy layer before its first call."""

    cls_to_become = Tensor

    def __new__(
        cls,
        requires_grad: bool = False,
        device: Any = None,
        dtype: Any = None,
        persistent: bool = True,
    ) -> Any:
        made = super().__new__(cls, requires_grad, device, dtype)
        made._is_buffer, made.persistent = True, persistent
        return made


def is_lazy(param: Any) -> bool:
    """Whether it is a tensor that has no shape yet."""
    return isinstance(param, UninitializedTensorMixin)


__getattr__ = partial(missing, "torch.nn.parameter")
