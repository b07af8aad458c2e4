"""Writing TensorBoard's event files, with no need of TensorBoard itself."""

import os
import struct
import time
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.api.images import encode_png
from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.modes import refuse_in_jit
from pyweb_tensor.torch._conversions import as_tensor
from pyweb_tensor.torch._names import missing, submodule

__all__ = ["SummaryWriter"]

_STRING = 7  # Among TensorFlow's dtypes.


def _varint(number: int) -> bytes:
    rest, low = divmod(number % 2**64, 128)
    return bytes([low | 128]) + _varint(rest) if rest else bytes([low])


def _message(fields: Mapping[int, Any]) -> bytes:
    """A protocol buffer, from its fields by number. A `float32` is a float, and None is absent."""
    parts: list[bytes] = []
    for number, value in fields.items():
        if isinstance(value, int):
            parts += _varint(number << 3), _varint(value)
        elif isinstance(value, np.float32):
            parts += _varint(number << 3 | 5), struct.pack("<f", value)
        elif isinstance(value, float):
            parts += _varint(number << 3 | 1), struct.pack("<d", value)
        elif value is not None:
            data = _message(value) if isinstance(value, dict) else value
            data = data.encode() if isinstance(data, str) else data
            parts += _varint(number << 3 | 2), _varint(len(data)), data
    return b"".join(parts)


@cache
def _crc_table() -> list[int]:
    table = np.arange(256, dtype=np.uint32)
    for _ in range(8):
        table = table >> 1 ^ (table & 1) * np.uint32(0x82F63B78)
    return list(map(int, table))


def _checked(data: bytes) -> bytes:
    """The data and its CRC-32C, masked as in a TFRecord."""
    crc, table = 0xFFFFFFFF, _crc_table()
    for byte in data:
        crc = table[(crc ^ byte) & 255] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def _on_host(values: Any) -> Array:
    refuse_in_jit("SummaryWriter: a replay runs no Python; log outside the jitted function")
    return np.array(as_tensor(values).detach().cpu() if isinstance(values, pw.Tensor) else values)


class SummaryWriter:
    """Logs numbers, text, histograms and images to a folder. Each entry is written at once."""

    def __init__(
        self,
        log_dir: Any = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: int = 120,
        filename_suffix: str = "",
    ) -> None:
        self.log_dir = log_dir or f"runs/{time.strftime('%b%d_%H-%M-%S')}{comment}"
        self._name = f"events.out.tfevents.{int(time.time())}.{os.urandom(4).hex()}"
        self._name += filename_suffix
        self._folder, self._started = Path(self.log_dir).absolute(), set[Path]()
        self._start(self._folder)
        if purge_step is not None:  # A session's start, which hides earlier runs' later steps.
            self._write(self._folder, {2: purge_step, 7: {1: 1}})

    def _start(self, folder: Path) -> None:
        if folder not in self._started:
            folder.mkdir(parents=True, exist_ok=True)
            self._write(folder, {3: "brain.Event:2"})
            self._started.add(folder)

    def _write(self, folder: Path, fields: dict[int, Any], walltime: float | None = None) -> None:
        event = _message({1: float(time.time() if walltime is None else walltime), **fields})
        with (folder / self._name).open("ab") as file:
            file.write(_checked(struct.pack("<Q", len(event))) + _checked(event))

    def _add(self, value: dict[int, Any], step: Any, walltime: Any, run: str = "") -> None:
        self._start(self._folder / run)
        fields = {2: None if step is None else int(step), 5: {1: value}}
        self._write(self._folder / run, fields, walltime)

    def get_logdir(self) -> Any:
        """The folder."""
        return self.log_dir

    def add_scalar(
        self, tag: str, scalar_value: Any, global_step: Any = None, walltime: float | None = None
    ) -> None:
        """Log a number, or a tensor of one element."""
        self._add({1: tag, 2: np.float32(_on_host(scalar_value).item())}, global_step, walltime)

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, Any],
        global_step: Any = None,
        walltime: float | None = None,
    ) -> None:
        """Log several numbers for one chart, each in a folder of its own."""
        for name, number in tag_scalar_dict.items():
            value = {1: main_tag, 2: np.float32(_on_host(number).item())}
            self._add(value, global_step, walltime, f"{main_tag}_{name}".replace("/", "_"))

    def add_text(
        self, tag: str, text_string: str, global_step: Any = None, walltime: float | None = None
    ) -> None:
        """Log Markdown."""
        text, plugin = {1: _STRING, 2: {2: {1: 1}}, 8: text_string}, {1: {1: "text"}}
        self._add({1: f"{tag}/text_summary", 8: text, 9: plugin}, global_step, walltime)

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: Any = None,
        bins: Any = "tensorflow",
        walltime: float | None = None,
    ) -> None:
        """Log how values are spread. `bins` is NumPy's, or by default grows by a tenth from 0."""
        x = _on_host(values).astype(float).ravel()
        if not x.size:
            raise ValueError(f"add_histogram: {tag!r} has no values")
        if isinstance(bins, str) and bins == "tensorflow":
            edges = 1e-12 * 1.1 ** np.arange(774)
            bins = np.concatenate([-edges[::-1], [0], edges])
        counts, limits = np.histogram(x, bins)
        if not (used := np.flatnonzero(counts)).size:
            raise ValueError(f"add_histogram: no value of {tag!r} falls in a bin")
        # Only upper limits are stored, so an empty bin goes first.
        kept = slice(used[0], used[-1] + 2)
        limits, counts = limits[kept], np.insert(counts, 0, 0)[kept]
        moments = map(float, (x.min(), x.max(), x.size, x.sum(), x @ x))
        packed = (each.astype("<f8").tobytes() for each in (limits, counts))
        self._add({1: tag, 5: dict(enumerate([*moments, *packed], 1))}, global_step, walltime)

    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        dataformats: str = "CHW",
    ) -> None:
        """Log a picture of bytes, or of floats from 0 to 1. For a batch, use `make_grid`."""
        pixels, axes = _on_host(img_tensor), dataformats.upper()
        if sorted(axes) not in ([*"CHW"], [*"HW"]) or len(axes) != pixels.ndim:
            raise ValueError(
                f"add_image: dataformats {dataformats!r} has to order C, H and W, or H and W, as "
                f"shape {pixels.shape} does; join a batch with torchvision.utils.make_grid"
            )
        pixels = np.atleast_3d(pixels.transpose([axes.index(x) for x in "HWC" if x in axes]))
        if pixels.shape[2] not in (1, 3, 4):
            raise ValueError(f"add_image: expected 1, 3 or 4 channels, got {pixels.shape[2]}")
        if pixels.dtype != np.uint8:
            pixels = (pixels.astype(np.float32) * 255).clip(0, 255).astype(np.uint8)
        pixels = pixels.repeat(3, 2) if pixels.shape[2] == 1 else pixels
        image = dict(enumerate([*pixels.shape, encode_png(pixels)], 1))
        self._add({1: tag, 4: image}, global_step, walltime)

    def flush(self) -> None:
        """Nothing is ever waiting to be written, and no file stays open."""

    close = flush

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


writer = submodule(__name__, "writer", SummaryWriter=SummaryWriter)

__getattr__ = partial(missing, "torch.utils.tensorboard")
