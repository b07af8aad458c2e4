"""The short-time Fourier transform and its inverse."""

# mypy: disable-error-code="override, assignment"

from __future__ import annotations

import pyweb_tensor as pw
from pyweb_tensor._src.graph.errors import DTypeError, ShapeError
from pyweb_tensor.torch._base import TensorBase
from pyweb_tensor.torch._ops.shapes import view_as_real
from pyweb_tensor.torch._ops.table import Tensor, floats, op, ranked

__all__ = [
    "istft", "stft",
]  # fmt: skip


def _framing(
    name: str, input: Tensor, n_fft: int, hop: int | None, size: int | None, window: Tensor | None
) -> tuple[int, Tensor]:
    """The step between frames, and the window in the middle of one."""
    hop, size = n_fft // 4 if hop is None else hop, n_fft if size is None else size
    window = input.real.new_ones(size) if window is None else window
    if hop < 1 or not 0 < size <= n_fft or window.shape != (size,):
        raise ShapeError(
            f"{name}: hop_length {hop}, win_length {size} and a window of {window.shape} "
            f"do not fit n_fft {n_fft}"
        )
    before = (n_fft - size) // 2
    return hop, pw.pad(window, (before, n_fft - size - before))


@op
def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
) -> Tensor:
    """The spectra of a signal's overlapping frames, with a column for each frame."""
    ranked("stft", floats("stft", input), 1, 2)
    hop, window = _framing("stft", input, n_fft, hop_length, win_length, window)
    is_complex = input.is_complex() or window.is_complex()
    if return_complex is None and not is_complex:
        raise DTypeError("stft: a real signal needs return_complex; pass return_complex=True")
    if center:
        input = pw.nn.functional.pad(input[None], (n_fft // 2, n_fft // 2), pad_mode)[0]
    transform = pw.fft.rfft if (not is_complex if onesided is None else onesided) else pw.fft.fft
    frames = input.unfold(-1, n_fft, hop) * window
    found = transform(frames, norm="ortho" if normalized else None).mT
    return view_as_real(found) if return_complex is False else found


@op
def istft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    """The signal whose `stft` is nearest to the given spectra."""
    ranked("istft", floats("istft", input, kinds="c"), 2, 3)
    hop, window = _framing("istft", input, n_fft, hop_length, win_length, window)
    onesided = input.size(-2) != n_fft if onesided is None else onesided
    if input.size(-2) != (n_fft // 2 + 1 if onesided else n_fft) or (onesided and return_complex):
        raise ShapeError(f"istft: shape {input.shape} does not fit n_fft {n_fft} and {onesided=}")
    inverse = pw.fft.ifft if return_complex else pw.fft.irfft
    frames = inverse(input.mT, n_fft, norm="ortho" if normalized else None) * window
    size = n_fft + hop * (input.size(-1) - 1)
    places = (input.new_ones(size, dtype=pw.bool).cumsum(0) - 1).unfold(0, n_fft, hop)

    def overlapped(x: Tensor) -> Tensor:
        total = x.new_zeros(*x.shape[:-2], size).index_add(-1, places.flatten(), x.flatten(-2))
        start = n_fft // 2 if center else 0
        return total[..., start : size - start if length is None else start + length]

    envelope = overlapped(window.square().expand(places.shape))
    if envelope.abs().min() < 1e-11:
        raise ShapeError("istft: the windows do not cover every sample; use a shorter hop_length")
    signal = overlapped(frames) / envelope
    return pw.nn.functional.pad(signal, (0, (length or signal.size(-1)) - signal.size(-1)))


class SpectralMethods(TensorBase):
    __slots__ = ()

    istft = istft
    stft = stft
