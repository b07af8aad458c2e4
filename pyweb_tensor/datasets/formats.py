"""MNIST's file formats: IDX and CSV, gzipped or not."""

import gzip
import json
import math
import re
import zlib

import numpy as np

from pyweb_tensor.core.dtypes import Array
from pyweb_tensor.core.errors import FormatError

PIXELS = 28 * 28
LABEL_NAMES = {"label", "labels", "class", "target", "digit", "y"}


class UnlabelledError(FormatError):
    """A table has pixels only."""


def unzipped(data: bytes, name: str) -> bytes:
    try:
        return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (OSError, EOFError, zlib.error) as error:
        raise FormatError(f"{name} is cut off or damaged ({error}); get it again") from None


def read_idx(data: bytes, name: str, item: tuple[int, ...]) -> Array:
    """An array of bytes, of any number of items of that shape."""
    start = 8 + 4 * len(item)
    if len(data) < start or data[:4] != bytes([0, 0, 8, 1 + len(item)]):
        raise FormatError(f"{name} is not an IDX file of {'images' if item else 'labels'}")
    shape = tuple(np.frombuffer(data[4:start], ">u4").tolist())
    if shape[1:] != item:
        raise FormatError(f"{name} has images of shape {shape[1:]}, not {item}")
    if len(data) != (size := start + math.prod(shape)):
        raise FormatError(f"{name} has {len(data)} bytes, but its header says {size}; get it again")
    return np.frombuffer(data, np.uint8, offset=start).reshape(shape)


def read_csv(data: bytes, name: str, label: str | None) -> tuple[Array, Array]:
    """Pixels from 0 to 1, and labels."""
    header, numbers, table = _table(data.decode(json.detect_encoding(data), "replace"), name)
    if table.shape[1] > PIXELS + 1 and (len(np.unique(table[:, 0])) == len(table)):
        table = table[:, 1:]  # An index, as pandas and R write.
        header = header[-table.shape[1] :]
    if table.shape[1] != PIXELS + 1:
        raise (UnlabelledError if table.shape[1] == PIXELS else FormatError)(
            f"{name} has {table.shape[1]} columns, not a label and {PIXELS} pixels"
        )
    first = (label or _label_side(header, table, name)) == "first"
    labels, pixels = (table[:, 0], table[:, 1:]) if first else (table[:, -1], table[:, :-1])
    places = [tuple(map(int, re.findall(r"\d+", cell))) for cell in header[first:][:PIXELS]]
    if len(set(places)) == PIXELS:  # Numbered names give the order, as after sorting by name.
        pixels = pixels[:, sorted(range(PIXELS), key=places.__getitem__)]
    for values, valid, wanted in (
        (labels[:, None], np.isin(labels, range(10))[:, None], "a label from 0 to 9"),
        (pixels, (pixels >= 0) & (pixels <= 255), "a pixel from 0 to 255"),
    ):
        if not valid.all():
            row, column = np.argwhere(~valid)[0]
            raise FormatError(
                f"{name}, line {numbers[row]}: {values[row, column]:g} is not {wanted}"
            )
    if pixels.max() > 1 and not (pixels == np.floor(pixels)).all() and pixels.max() < 16:
        raise FormatError(f"{name} has pixels up to {pixels.max():g}; scale them to 1 or 255")
    return (pixels / 255 if pixels.max() > 1 else pixels), labels


def _table(text: str, name: str) -> tuple[list[str], list[int], Array]:
    """The names of the columns if any, and the line number and values of each row."""
    lines = text.replace('"', "").replace("'", "").splitlines()
    sample = max(lines[:20], key=len, default="")
    delimiter = next((mark for mark in ";\t|, " if sample.count(mark) >= PIXELS - 1), None)
    if delimiter is None:
        raise FormatError(f"{name} is neither IDX images nor CSV with {PIXELS} pixels a line")
    separator = None if delimiter == " " else delimiter

    rows = {
        number: (line if delimiter == "," else line.replace(",", ".")).rstrip(delimiter + " ")
        for number, line in enumerate(lines, 1)
        if line.strip(delimiter + " \t")
    }
    header: list[str] = []
    for number, line in list(rows.items()):  # Titles and names come before the first digit.
        found = line.split(separator)
        if len(set(found)) > 700 and not re.search(r"\d\.\d", line):  # More than grey levels.
            header = [cell.strip("# ").lower() for cell in line.lstrip("# ").split(separator)]
        elif len(found) > 28 or not re.search("[A-Za-z]", line):
            break
        del rows[number]
    if not rows:
        raise FormatError(f"{name} has no digits in it")

    try:
        table = np.loadtxt(rows.values(), np.float32, comments=None, delimiter=separator, ndmin=2)
    except ValueError as error:
        width = len(next(iter(rows.values())).split(separator))
        for number, line in rows.items():
            if (count := len(line.split(separator))) != width:
                problem = f"{count} values, where the first row has {width}"
                raise FormatError(f"{name}, line {number}: {problem}") from None
            for cell in line.split(separator):
                try:
                    float(cell)
                except ValueError:
                    raise FormatError(f"{name}, line {number}: {cell!r} is not a number") from None
        raise FormatError(f"{name}: {error}") from None
    return header, list(rows), table


def _label_side(header: list[str], table: Array, name: str) -> str:
    """Without a name to go by, it is the end that varies: a digit's corners are blank."""
    ends = {"first": 0, "last": -1}
    if named := [side for side, end in ends.items() if header and header[end] in LABEL_NAMES]:
        return named[0]
    if LABEL_NAMES.intersection(header):
        raise FormatError(f"{name} has its label among the pixels; put it first or last")
    inked = [side for side, end in ends.items() if table[:, end].any()]
    if len(inked) == 2:
        inked = [side for side, end in ends.items() if np.isin(table[:, end], range(10)).all()]
    if len(inked) != 1:
        raise FormatError(
            f"{name}: cannot tell whether the label is the first column or the last; "
            'say which with label="first" or "last" (--label on the command line)'
        )
    return inked[0]
