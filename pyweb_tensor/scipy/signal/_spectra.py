"""The spectra of a signal's overlapping segments, and their average."""

import warnings
from typing import Any, NamedTuple

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph import dtypes
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions import fourier, views
from pyweb_tensor._src.graph.functions.creation import iota
from pyweb_tensor._src.graph.functions.grouping import composite
from pyweb_tensor._src.graph.functions.reductions import mean
from pyweb_tensor._src.graph.node import Node, cast, imag, real, where
from pyweb_tensor._src.graph.primitives.fourier import Direction
from pyweb_tensor._src.graph.shapes import as_axis
from pyweb_tensor._src.tensor.handle import node, node_of, to_node
from pyweb_tensor._src.tensor.tensor import Tensor, wrap
from pyweb_tensor._src.tensor.typing import ArrayLike
from pyweb_tensor.lib.stride_tricks import sliding_window_view
from pyweb_tensor.scipy._floats import at_least_single
from pyweb_tensor.scipy.signal._windows import named_window

_EXTENSIONS: dict[str | None, dict[str, Any]] = {
    "zeros": {"mode": "constant"},
    "constant": {"mode": "edge"},
    "even": {"mode": "reflect"},
    "odd": {"mode": "reflect", "reflect_type": "odd"},
    None: {},
}


class _Segments(NamedTuple):
    """How a signal is cut up and transformed."""

    window: Node  # With the scale of the result.
    hop: int
    nfft: int
    detrend: Any
    is_onesided: bool

    def frequencies(self, fs: float) -> Tensor:
        terms = (np.fft.rfftfreq if self.is_onesided else np.fft.fftfreq)(self.nfft, 1 / fs)
        return pw.asarray(terms, device=wrap(self.window).device)

    def spectra(self, x: Tensor) -> Node:
        """With a row for each segment."""
        frames = sliding_window_view(x, self.window.size, -1)[..., :: self.hop, :]
        trend = None if callable(self.detrend) else self.detrend or None
        found = node(self.detrend(frames) if callable(self.detrend) else frames)
        return _spectra(found, self.window, trend, self.nfft, self.is_onesided)


@composite(2)
def _spectra(frames: Node, window: Node, trend: str | None, nfft: int, is_onesided: bool) -> Node:
    size = window.size
    if trend:
        frames = frames - mean(frames, -1, True)
    if trend in ("linear", "l") and size > 1:
        ramp = cast(iota((size,)), dtypes.real_dtype(frames.dtype)) - (size - 1) / 2
        frames = frames - ramp * (mean(frames * ramp, -1, True) * (12 / (size * size - 1)))
    setting = fourier.Transform(len(frames.shape) - 1, nfft, Direction(False, 1.0), is_onesided)
    return fourier.transform(frames * window, setting)


@composite(1)
def _power(spectra: Node, nfft: int, is_onesided: bool) -> Node:
    power = real(spectra) * real(spectra) + imag(spectra) * imag(spectra)
    k = iota(power.shape[-1:])  # Most terms also stand for their mirror images.
    return where((k > 0) & (2 * k < nfft), power * 2, power) if is_onesided else power


def _signal(name: str, x: ArrayLike, axis: int) -> tuple[Tensor, int]:
    """In floats, with `axis` last; and that axis, counted from the front."""
    found = node(x)
    axis = as_axis(name, int(axis), found.shape)
    return pw.moveaxis(wrap(cast(found, at_least_single(found))), axis, -1), axis


def _window(name: str, window: Any, nperseg: int | None, length: int) -> Any:
    if nperseg is not None and int(nperseg) < 1:
        raise ValueError(f"{name}: nperseg must be a positive integer, got {nperseg}")
    if isinstance(window, (str, tuple, int, float)):
        size = 256 if nperseg is None else int(nperseg)
        if size > length:
            message = f"nperseg = {size} is greater than input length = {length}, using that"
            warnings.warn(f"{name}: {message}", stacklevel=3)
        return named_window(window, min(size, length))
    found = window if isinstance(window, Tensor) else np.asarray(window)
    if found.ndim != 1 or found.size > length or nperseg not in (None, found.size):
        raise ShapeError(
            f"{name}: a window of shape {found.shape} has to be 1-D, of length nperseg "
            f"({nperseg}), and no longer than the signal ({length})"
        )
    return found


def _segments(
    name: str,
    x: Tensor,
    fs: float,
    window: Any,
    overlap: int,
    nfft: int | None,
    detrend: Any,
    onesided: bool,
    scaling: str,
) -> _Segments:
    size, dtype = window.size, node_of(x).dtype
    nfft = size if nfft is None else int(nfft)
    if nfft < size or overlap >= size:
        raise ValueError(
            f"{name}: needs noverlap < nperseg <= nfft, got {overlap}, {size} and {nfft}"
        )
    if detrend and not callable(detrend) and detrend not in ("constant", "c", "linear", "l"):
        raise ValueError(f"{name}: detrend is {detrend!r}; use 'constant', 'linear' or a function")
    if scaling not in ("density", "spectrum"):
        raise ValueError(f"{name}: unknown scaling {scaling!r}; use 'density' or 'spectrum'")
    if onesided and dtype.kind == "c" and name != "welch":
        warnings.warn(f"{name}: the input is complex, so return_onesided=False", stacklevel=3)
    scale = abs(window.sum()) if scaling == "spectrum" else (fs * (abs(window) ** 2).sum()) ** 0.5
    is_complex = np.iscomplexobj(window)
    kind = dtypes.complex_dtype(dtype) if is_complex else dtypes.real_dtype(dtype)
    scaled = to_node(window / scale, kind, node_of(x).device)
    is_onesided = bool(onesided) and dtype.kind != "c" and not is_complex
    return _Segments(scaled, size - int(overlap), nfft, detrend, is_onesided)


def _by_time(
    found: Node, axis: int, segments: _Segments, fs: float, first: float
) -> tuple[Tensor, Tensor, Tensor]:
    """The frequencies, the times, and the result with an axis of each. Time is the last."""
    result = pw.moveaxis(wrap(found), -1, axis)
    times = (np.arange(found.shape[-2]) * segments.hop + first) / float(fs)
    return segments.frequencies(fs), pw.asarray(times, device=result.device), result


def _empty(x: ArrayLike, count: int) -> Any:
    return tuple(pw.zeros(pw.shape(x)) for _ in range(count))


def stft(
    x: ArrayLike,
    fs: float = 1.0,
    window: Any = "hann_periodic",
    nperseg: int | None = 256,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = False,
    return_onesided: bool = True,
    boundary: str | None = "zeros",
    padded: bool = True,
    axis: int = -1,
    scaling: str = "spectrum",
) -> Any:
    """The frequencies, the segments' times, and the short-time Fourier transform."""
    if scaling not in ("spectrum", "psd"):
        raise ValueError(f"stft: scaling is {scaling!r}; use 'spectrum' or 'psd'")
    if boundary not in _EXTENSIONS:
        raise ValueError(f"stft: unknown boundary {boundary!r}; use one of {[*_EXTENSIONS]}")
    signal, axis = _signal("stft", x, axis)
    if not signal.size:
        return _empty(x, 3)
    window = _window("stft", window, nperseg, signal.shape[-1])
    size, scaling = window.size, "density" if scaling == "psd" else scaling
    overlap = size // 2 if noverlap is None else noverlap
    cuts = _segments("stft", signal, fs, window, overlap, nfft, detrend, return_onesided, scaling)
    reach, others = size // 2 if boundary else 0, [(0, 0)] * (signal.ndim - 1)
    rest = -(signal.shape[-1] + 2 * reach - size) % cuts.hop % size if padded else 0
    if boundary not in ("zeros", None):
        signal, reach = pw.pad(signal, [*others, (reach, reach)], **_EXTENSIONS[boundary]), 0
    signal = wrap(views.pad_with_zeros(node_of(signal), (*others, (reach, reach + rest))))
    return _by_time(cuts.spectra(signal), axis, cuts, fs, 0 if boundary else size / 2)


def spectrogram(
    x: ArrayLike,
    fs: float = 1.0,
    window: Any = ("tukey_periodic", 0.25),
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
    mode: str = "psd",
) -> Any:
    """The frequencies, the segments' times, and each segment's power or what `mode` names."""
    name, modes = "spectrogram", ("psd", "complex", "magnitude", "angle", "phase")
    if mode not in modes:
        raise ValueError(f"{name}: unknown mode {mode!r}; use one of {modes}")
    signal, axis = _signal(name, x, axis)
    if not signal.size:
        return _empty(x, 3)
    window = _window(name, window, nperseg, signal.shape[-1])
    overlap = window.size // 8 if noverlap is None else noverlap
    cuts = _segments(name, signal, fs, window, overlap, nfft, detrend, return_onesided, scaling)
    found = cuts.spectra(signal)
    if mode == "psd":
        found = _power(found, cuts.nfft, cuts.is_onesided)
    elif mode == "magnitude":
        found = abs(found)
    elif mode != "complex":
        angles = pw.angle(wrap(found))
        found = node_of(pw.unwrap(angles) if mode == "phase" else angles)
    return _by_time(found, axis, cuts, fs, window.size / 2)


def welch(
    x: ArrayLike,
    fs: float = 1.0,
    window: Any = "hann_periodic",
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
    average: str = "mean",
) -> Any:
    """The frequencies, and the mean or the median of the segments' power at each."""
    if average not in ("mean", "median"):
        raise ValueError(f"welch: average is {average!r}; use 'mean' or 'median'")
    signal, axis = _signal("welch", x, axis)
    if not signal.size:
        return _empty(x, 2)
    window = _window("welch", window, nperseg, signal.shape[-1])
    overlap = window.size // 2 if noverlap is None else noverlap
    cuts = _segments("welch", signal, fs, window, overlap, nfft, detrend, return_onesided, scaling)
    power = wrap(_power(cuts.spectra(signal), cuts.nfft, cuts.is_onesided))
    if average == "mean":
        found = power.mean(-2)
    else:  # The median of so many exponential variables is this share of their mean.
        counts = np.arange(1, (power.shape[-2] - 1) // 2 * 2 + 2)
        found = pw.median(power, -2) / float(np.sum((-1.0) ** (counts + 1) / counts))
    return cuts.frequencies(fs), pw.moveaxis(found, -1, axis)
