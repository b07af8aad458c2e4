"""What layers share that take their sizes from their first input."""

from typing import Any

from pyweb_tensor._src.transforms.effects import just_once
from pyweb_tensor.torch.nn.modules.module import Module
from pyweb_tensor.torch.nn.parameter import UninitializedBuffer, UninitializedParameter, is_lazy


class LazyModuleMixin:
    """Calls `initialize_parameters` with the first input, and then becomes `cls_to_become`.

    Programs rely on that change of class, as in `type(layer) == nn.Linear` after a first call.
    """

    cls_to_become: type | None = None

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        self._pw_is_starting = True
        super().__init__(*args, **kwargs)
        del self._pw_is_starting
        self._load_hook = self._register_load_state_dict_pre_hook(self._lazy_load_hook)
        self._initialize_hook = self.register_forward_pre_hook(_first_call, with_kwargs=True)

    def reset_parameters(self: Any) -> None:
        """Draw new starting values, once the shapes are known."""
        if "_pw_is_starting" not in vars(self) and not self.has_uninitialized_params():
            super().reset_parameters()  # type: ignore[misc]

    def initialize_parameters(self, *args: Any, **kwargs: Any) -> None:
        """Give every uninitialized tensor its shape, from the arguments of the first call."""
        raise NotImplementedError(f"{type(self).__name__} has no initialize_parameters method")

    def has_uninitialized_params(self: Any) -> bool:
        """Whether a parameter or a buffer has no shape yet."""
        return any(map(is_lazy, (*self._parameters.values(), *self._buffers.values())))

    def _lazy_load_hook(self: Any, state_dict: Any, prefix: str, *_: Any) -> None:
        for name, tensor in (*self._parameters.items(), *self._buffers.items()):
            given = state_dict.get(prefix + name)
            if is_lazy(tensor) and given is not None and not is_lazy(given):
                tensor.materialize(given.shape)


def _first_call(layer: Any, args: Any, kwargs: Any) -> None:
    def initialize() -> None:
        layer.initialize_parameters(*args, **kwargs)
        if layer.has_uninitialized_params():
            raise RuntimeError(f"{type(layer).__name__} has tensors that are still uninitialized")
        layer._initialize_hook.remove()
        layer._load_hook.remove()
        del layer._initialize_hook, layer._load_hook
        if layer.cls_to_become is not None:
            layer.__class__ = layer.cls_to_become

    just_once(initialize)


def forget_shapes(layer: Module) -> None:
    """Put an uninitialized tensor in the place of each of the layer's that has any axes."""
    for table, kind in (
        (layer._parameters, UninitializedParameter),
        (layer._buffers, UninitializedBuffer),
    ):
        for name, tensor in list(table.items()):
            if tensor is not None and tensor.ndim:
                table[name] = kind(device=tensor.device, dtype=tensor.dtype)
