"""`pw.nn.functional`, which keeps the class of its input."""

from functools import partial
from typing import Any

import pyweb_tensor as pw
from pyweb_tensor.nn.functional import *  # noqa: F403
from pyweb_tensor.nn.functional import __all__ as __all__  # type: ignore[attr-defined]
from pyweb_tensor.torch._names import missing


def one_hot(tensor: Any, num_classes: int = -1) -> Any:  # type: ignore[no-redef]
    """A new last dimension of int64, 1 at each index and 0 elsewhere."""
    return pw.nn.functional.one_hot(tensor, num_classes).astype(pw.int64)


__getattr__ = partial(missing, "torch.nn.functional")
