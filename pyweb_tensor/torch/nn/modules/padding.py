"""Padding of the last one, two or three axes. Sizes start with those of the last axis."""

from typing import Any, ClassVar

from pyweb_tensor._src.tensor.typing import ShapeLike
from pyweb_tensor.torch._tensors import Tensor
from pyweb_tensor.torch.nn import functional as F
from pyweb_tensor.torch.nn.modules.module import Layer
from pyweb_tensor.torch.nn.modules.utils import _ntuple


class _Pad(Layer):
    _pw_shown = "{padding}"
    _pw_mode: ClassVar[str]
    _pw_rank: ClassVar[int]

    def __init__(self, padding: ShapeLike) -> None:
        super().__init__()
        self.padding = _ntuple(2 * self._pw_rank)(padding)

    def forward(self, input: Tensor) -> Any:
        return F.pad(input, self.padding, self._pw_mode)


class _ConstantPadNd(_Pad):
    _pw_shown = "padding={padding}, value={value}"

    def __init__(self, padding: ShapeLike, value: float) -> None:
        super().__init__(padding)
        self.value = value

    def forward(self, input: Tensor) -> Any:
        return F.pad(input, self.padding, "constant", self.value)


class _Zeros(_ConstantPadNd):
    _pw_shown = "{padding}"

    def __init__(self, padding: ShapeLike) -> None:
        super().__init__(padding, 0.0)


class ConstantPad1d(_ConstantPadNd):
    _pw_rank = 1


class ConstantPad2d(_ConstantPadNd):
    _pw_rank = 2


class ConstantPad3d(_ConstantPadNd):
    _pw_rank = 3


class ZeroPad1d(_Zeros, ConstantPad1d): ...


class ZeroPad2d(_Zeros, ConstantPad2d): ...


class ZeroPad3d(_Zeros, ConstantPad3d): ...


class CircularPad1d(_Pad):
    _pw_mode, _pw_rank = "circular", 1


class CircularPad2d(_Pad):
    _pw_mode, _pw_rank = "circular", 2


class CircularPad3d(_Pad):
    _pw_mode, _pw_rank = "circular", 3


class ReflectionPad1d(_Pad):
    _pw_mode, _pw_rank = "reflect", 1


class ReflectionPad2d(_Pad):
    _pw_mode, _pw_rank = "reflect", 2


class ReflectionPad3d(_Pad):
    _pw_mode, _pw_rank = "reflect", 3


class ReplicationPad1d(_Pad):
    _pw_mode, _pw_rank = "replicate", 1


class ReplicationPad2d(_Pad):
    _pw_mode, _pw_rank = "replicate", 2


class ReplicationPad3d(_Pad):
    _pw_mode, _pw_rank = "replicate", 3
