from typing import Any

from pyweb_tensor.scipy.signal._convolution import (
    convolve as convolve,
    convolve2d as convolve2d,
    correlate as correlate,
    correlate2d as correlate2d,
    fftconvolve as fftconvolve,
)
from pyweb_tensor.scipy.signal._recursion import lfilter as lfilter
from pyweb_tensor.scipy.signal._spectra import (
    spectrogram as spectrogram,
    stft as stft,
    welch as welch,
)

def __getattr__(name: str) -> Any: ...
