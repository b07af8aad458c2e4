"""Discrete Fourier transforms, as in `numpy.fft` and the Array API standard."""

import typing as _typing

from pyweb_tensor.fft._transforms import (
    fft as fft,
    fft2 as fft2,
    fftfreq as fftfreq,
    fftn as fftn,
    fftshift as fftshift,
    hfft as hfft,
    ifft as ifft,
    ifft2 as ifft2,
    ifftn as ifftn,
    ifftshift as ifftshift,
    ihfft as ihfft,
    irfft as irfft,
    irfft2 as irfft2,
    irfftn as irfftn,
    rfft as rfft,
    rfft2 as rfft2,
    rfftfreq as rfftfreq,
    rfftn as rfftn,
)

if not _typing.TYPE_CHECKING:  # Type checkers cannot follow it.
    __all__ = [name for name in dir() if name[0].isalpha()]
