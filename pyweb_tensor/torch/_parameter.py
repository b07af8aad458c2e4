"""`Parameter`."""

from pyweb_tensor.nn._module import Parameter as PlainParameter
from pyweb_tensor.torch._tensors import Tensor


class Parameter(PlainParameter, Tensor):
    """A tensor that a module learns."""

    _plain = Tensor
