"""Window functions, which taper a signal."""

import math

import numpy as np

from pyweb_tensor.api.creation import tensor
from pyweb_tensor.core.dtypes import defaults
from pyweb_tensor.core.node import refuse_tracked
from pyweb_tensor.graph.creation import iota
from pyweb_tensor.handle.base import node
from pyweb_tensor.handle.device import backend_for
from pyweb_tensor.handle.tensor import Tensor, wrap

__all__ = ["bartlett", "blackman", "hamming", "hanning", "kaiser"]


def bartlett(M: int) -> Tensor:
    """The triangular window of `M` points."""
    last = float(M) - 1  # As in NumPy, it need not be whole.
    at = wrap(iota((math.ceil(last + 0.5) if last >= 0 else 0,), backend_for(None)))
    return 2.0 * at.minimum(last - at) / last if last else at + 1.0


def hanning(M: int) -> Tensor:
    """The Hann window of `M` points."""
    sine = (bartlett(M) * (math.pi / 2)).sin()
    return sine * sine


def hamming(M: int) -> Tensor:
    """The Hamming window of `M` points."""
    return 0.08 + 0.92 * hanning(M)


def blackman(M: int) -> Tensor:
    """The Blackman window of `M` points."""
    hann = hanning(M)
    return hann * (0.36 + 0.64 * hann)


def kaiser(M: int, beta: float) -> Tensor:
    """The Kaiser window of `M` points. The host computes it, in float64."""
    refuse_tracked("kaiser, which reads beta,", node(beta))
    return tensor(np.kaiser(M, float(beta)), defaults.real)
