"""The functions of `pw.nn.functional`, whose results have the class of their input."""

from typing import TYPE_CHECKING, Any

from pyweb_tensor.nn import functional as _functional
from pyweb_tensor.torch._names import missing as _missing

if TYPE_CHECKING:
    from pyweb_tensor.nn.functional import *  # noqa: F403
else:
    __all__ = _functional.__all__

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            _missing("torch.nn.functional", name)
        globals()[name] = found = getattr(_functional, name)
        return found

    def __dir__() -> list[str]:
        return __all__
