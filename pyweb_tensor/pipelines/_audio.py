"""Sound as one channel of float32 samples at a model's rate, from an array or a file."""

import math
import os
import struct
from collections.abc import Mapping
from functools import lru_cache
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.backends import browser
from pyweb_tensor._src.backends.browser import Promised
from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.errors import DTypeError, FormatError, ShapeError
from pyweb_tensor._src.io.files import Threaded, whole, with_contents
from pyweb_tensor._src.runtime.reading import read
from pyweb_tensor._src.tensor.handle import node_of
from pyweb_tensor._src.tensor.tensor import Tensor

MAX_CHANNELS = 8
RATES = range(1000, 768_001)


def samples(audio: Any, rate: int) -> Steps[Array]:
    """An array with no `sampling_rate` beside it is taken to be at `rate`."""
    name, own_rate = "the data", rate
    if isinstance(audio, Mapping):
        audio, own_rate = audio.get("raw", audio.get("array")), audio.get("sampling_rate", 0)
        if audio is None or not isinstance(own_rate, Real) or own_rate not in RATES:
            raise ValueError(
                'transcribe: a dict needs "raw" or "array", and a "sampling_rate" that is a whole '
                f"number from {RATES[0]} to {RATES[-1]}, got the rate {own_rate or None!r}"
            )
        audio = np.asarray(audio) if isinstance(audio, list) else audio
    if isinstance(audio, (str, os.PathLike)):
        name = os.fspath(audio)
        audio = yield from with_contents(name, whole, None)
    if browser.is_js(audio):
        audio = yield from _from_js(audio)
    if isinstance(audio, (bytes, bytearray, memoryview)):
        audio, own_rate = yield from _decoded(bytes(audio), name, rate)
    elif isinstance(audio, Tensor):
        audio = yield from read(node_of(audio))
    elif not hasattr(audio, "__array__"):
        raise TypeError(
            "transcribe: expected an array, a dict with one and its sampling_rate, a path, a URL, "
            f"a file's bytes or a Blob, got a {type(audio).__name__}"
        )
    return (yield from resampled(_mono(np.asarray(audio)), int(own_rate), rate))


def _from_js(source: Any) -> Steps[Any]:
    import js

    if hasattr(source, "arrayBuffer"):
        source = yield Promised(source.arrayBuffer)
    if hasattr(source, "byteLength") and not hasattr(source, "buffer"):
        source = js.Uint8Array.new(source)
    found = browser.from_js(source)
    return found.tobytes() if getattr(found, "dtype", None) == np.uint8 else found


def _mono(sound: Array) -> Array:
    if sound.dtype.kind != "f":
        raise DTypeError(
            f"transcribe: samples have to be floats from -1 to 1, got {sound.dtype}; divide int16 "
            "by 32768"
        )
    if sound.ndim == 2 and 0 < min(sound.shape) <= MAX_CHANNELS:
        sound = sound.mean(int(np.argmin(sound.shape)))
    if sound.ndim != 1 or not sound.size:
        raise ShapeError(
            f"transcribe: expected some samples, in up to {MAX_CHANNELS} channels, got the shape "
            f"{sound.shape}; pass several sounds as a list"
        )
    if not np.isfinite(sound).all():
        raise ValueError("transcribe: the samples have a NaN or an infinity")
    return sound.astype(np.float32, copy=False)


# Files: WAV here, and the compressed kinds by the browser's decoders or by ffmpeg.

PCM, FLOAT, EXTENSIBLE = 1, 3, 0xFFFE
WAV_SAMPLES = {(PCM, 1), (PCM, 2), (PCM, 3), (PCM, 4), (FLOAT, 4), (FLOAT, 8)}  # With their bytes.
UNKNOWN_SIZES = (0, 0x7FFFFFFF, 0x7FFFF000, 0xFFFFFFFF)  # What writers to a pipe put for one.
# ffmpeg finds faults in whole files of these kinds: tags in an MP3, and a WAV of unknown size.
LENIENT_STARTS = (b"ID3", b"\xff", b"RIFF")


def _decoded(data: bytes, name: str, rate: int) -> Steps[tuple[Array, int]]:
    try:
        if data[:4] == b"RIFF" and data[8:12] == b"WAVE" and (found := _wav(data)):
            return found
        if browser.IN_PYODIDE:
            from pyweb_tensor.pipelines._codecs import decode

            return (yield from decode(data))
        return (yield Threaded(lambda: _by_ffmpeg(data, rate))), rate
    except (ValueError, LookupError, struct.error) as error:
        reason = error if isinstance(error, ValueError) else "it is cut off or damaged"
        raise FormatError(f"transcribe: cannot read {name} as sound: {reason}") from None


def _wav(data: bytes) -> tuple[Array, int] | None:
    """None for a compressed one."""
    at, header = 12, b""
    while (chunk := struct.unpack_from("<4sI", data, at))[0] != b"data":
        if chunk[0] == b"fmt ":
            header = data[at + 8 : at + 8 + chunk[1]]
        at += 8 + chunk[1] + chunk[1] % 2
    kind, channels, rate, _, block = struct.unpack_from("<HHIIH", header)
    if kind == EXTENSIBLE:
        [kind] = struct.unpack_from("<H", header, 24)
    if not channels or rate not in RATES:
        raise ValueError(f"it has {channels} channels at {rate} Hz")
    left, size = len(data) - at - 8, chunk[1]
    if size in UNKNOWN_SIZES:
        size = left
    elif size > left:
        raise ValueError(f"it is cut off, with {left} of its {size} bytes of samples")
    if (kind, width := block // channels) not in WAV_SAMPLES:
        return None
    raw = np.frombuffer(data, np.uint8, size // block * block, at + 8)
    if width == 3:  # The lowest byte is below the noise of any recording.
        raw, width = raw.reshape(-1, 3)[:, 1:].ravel(), 2
    values = raw.view("u1" if width == 1 else f"<{'f' if kind == FLOAT else 'i'}{width}")
    sound = values.reshape(-1, channels).mean(1, dtype=np.float32)
    if kind == PCM:
        sound /= 2.0 ** (8 * width - 1)
        sound -= width == 1
    return sound, rate


def _by_ffmpeg(data: bytes, rate: int) -> Array:
    """Through a file, since an MP4 may have its index at the end."""
    import subprocess
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "sound")
        file.write_bytes(data)
        # Only formats that hold their own sound: a playlist could name any file or URL.
        formats = "wav,w64,aiff,au,caf,flac,mp3,aac,ogg,matroska,mov,asf,amr,avi"
        command = ["ffmpeg", "-nostdin", "-v", "error", "-format_whitelist", formats]
        command += [] if data.startswith(LENIENT_STARTS) else ["-xerror"]  # Or it skips damage.
        command += ["-i", str(file), "-ac", "1", "-ar", str(rate), "-f", "f32le", "-"]
        try:
            result = subprocess.run(command, capture_output=True, check=False)
        except FileNotFoundError:
            raise ValueError("it is no plain WAV file, and other kinds need ffmpeg") from None
    errors = result.stderr.decode(errors="replace").replace(f"{file}: ", "").strip()
    if result.returncode or "ended prematurely" in errors:  # Matroska's reader goes on.
        raise ValueError(f"ffmpeg says {errors[-200:]!r}")
    return np.frombuffer(result.stdout, "<f4")


# Resampling on the device, with a sinc in a Hann window, as torchaudio's default has it.

ZERO_CROSSINGS, ROLLOFF = 6, 0.99
BLOCK = 1 << 17  # About this many samples are made at once.


@lru_cache(2)
def _filters(old: int, new: int) -> tuple[Array, Array]:
    """For each of `new` samples that are made of `old`, the samples it takes and their weights."""
    cutoff = ROLLOFF * min(old, new) / old
    radius, centres = math.ceil(ZERO_CROSSINGS / cutoff), np.arange(new)[:, None] * (old / new)
    taps = np.floor(centres) + np.arange(-radius, radius + 1)
    phases = ((taps - centres) * cutoff).clip(-ZERO_CROSSINGS, ZERO_CROSSINGS)
    weights = cutoff * np.sinc(phases) * np.cos(phases * np.pi / (2 * ZERO_CROSSINGS)) ** 2
    return (taps + radius).astype(np.int32), weights.astype(np.float32)


@pw.jit
def _filtered(block: Array, starts: Tensor, taps: Tensor, weights: Tensor) -> Tensor:
    return (pw.take(block, starts[:, None, None] + taps, mode="clip") * weights).sum(2)


def resampled(sound: Array, old_rate: int, new_rate: int) -> Steps[Array]:
    if old_rate == new_rate:
        return sound
    old, new = (rate // math.gcd(old_rate, new_rate) for rate in (old_rate, new_rate))
    taps, weights = map(pw.asarray, _filters(old, new))
    periods, radius = max(BLOCK // max(old, new), 1), taps.shape[1] // 2
    starts, step = pw.arange(periods) * old, periods * old
    blocks = [
        _filtered(excerpt(sound, at - radius, step + 2 * radius), starts, taps, weights)
        for at in range(0, len(sound), step)
    ]
    parts = []
    for block in blocks:
        parts.append((yield from read(node_of(block))))
    return np.concatenate(parts, axis=None)[: -(-len(sound) * new // old)]


def excerpt(sound: Array, start: int, length: int) -> Array:
    """With silence where it reaches beyond the sound."""
    result, part = np.zeros(length, np.float32), sound[max(start, 0) : start + length]
    result[max(-start, 0) :][: len(part)] = part
    return result
