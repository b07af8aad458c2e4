"""Batch normalization."""

from typing import Any

from pyweb_tensor import nn
from pyweb_tensor.nn import (
    _normalization,
)
from pyweb_tensor.torch._tensors import Tensor
from pyweb_tensor.torch.nn.modules.lazy import LazyModuleMixin, forget_shapes
from pyweb_tensor.torch.nn.modules.module import Module
from pyweb_tensor.torch.nn.parameter import is_lazy


class _NormBase(_normalization.RunningNorm, Module): ...


class _BatchNorm(_normalization.BatchNorm, _NormBase): ...


class BatchNorm1d(nn.BatchNorm1d, _BatchNorm): ...


class BatchNorm2d(nn.BatchNorm2d, _BatchNorm): ...


class BatchNorm3d(_BatchNorm):
    """Standardizes each channel of `(batch, channels, depth, height, width)`."""

    _pw_ranks = (5,)


class SyncBatchNorm(_BatchNorm):
    """A batch norm of any number of axes. There is one process, so there is nothing to share."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: Any = None,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        settings = eps, momentum, affine, track_running_stats, device, dtype
        super().__init__(num_features, *settings, bias=bias)
        self.process_group = process_group

    @classmethod
    def convert_sync_batchnorm(cls, module: Any, process_group: Any = None) -> Any:
        """The module, with one of these for each batch norm in it. They keep their tensors."""
        result = module
        if isinstance(module, _BatchNorm):
            settings = module.eps, module.momentum, module.affine, module.track_running_stats
            result = cls(module.num_features, *settings, process_group).train(module.training)
            result._parameters.update(module._parameters)
            result._buffers.update(module._buffers)
        for name, child in list(module.named_children()):
            result.add_module(name, cls.convert_sync_batchnorm(child, process_group))
        return result


class _LazyNormBase(LazyModuleMixin, _NormBase):
    """Takes `num_features` from the first input."""

    def __init__(
        self,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        bias: bool = True,
    ) -> None:
        settings = eps, momentum, affine, track_running_stats, device, dtype
        super().__init__(0, *settings, bias=bias)
        forget_shapes(self)

    def initialize_parameters(self, input: Tensor) -> None:
        """Give the tensors their shapes and starting values, unless they have been loaded."""
        self.num_features = input.shape[1]
        if self.has_uninitialized_params():
            for tensor in filter(is_lazy, (*self.parameters(), *self.buffers())):
                tensor.materialize((self.num_features,))  # type: ignore[attr-defined]
            self.reset_parameters()


class LazyBatchNorm1d(_LazyNormBase, _BatchNorm):
    cls_to_become = BatchNorm1d


class LazyBatchNorm2d(_LazyNormBase, _BatchNorm):
    cls_to_become = BatchNorm2d


class LazyBatchNorm3d(_LazyNormBase, _BatchNorm):
    cls_to_become = BatchNorm3d
