"""NumPy's .npy and .npz files. Arrays of objects, which are pickles, are refused."""

import tempfile
import zipfile
import zlib
from collections.abc import Mapping
from io import BytesIO
from math import prod
from tokenize import TokenError
from typing import IO, Any, Self

import numpy as np
from numpy.lib import format as npy

from pyweb_tensor.backends.steps import Steps
from pyweb_tensor.core.dtypes import as_dtype
from pyweb_tensor.core.errors import DTypeError
from pyweb_tensor.core.node import Node
from pyweb_tensor.engine.reading import read
from pyweb_tensor.io.contents import Contents, FileContents, Progress
from pyweb_tensor.io.entries import Entry, Take
from pyweb_tensor.io.files import name_of, replacing

MAX_HEADER_BYTES = 10_000  # As in NumPy.


class Archive(dict[str, Any]):
    """The arrays of a .npz file. It is closed already, but may be used as NumPy's is."""

    @property
    def files(self) -> list[str]:
        return list(self)

    def close(self) -> None:
        """Nothing is open."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def parse_npy(contents: Contents, take: Take, name: str) -> Steps[Any]:
    """What `take` makes of the array; but strings, dates and records stay NumPy's."""
    head = BytesIO((yield from contents.head(12 + MAX_HEADER_BYTES)))
    try:
        is_first = npy.read_magic(head) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
        shape, is_column_major, dtype = read_header(head)
    except (ValueError, TypeError, SyntaxError, TokenError) as error:
        raise contents.damaged(f"its header is cut off or damaged ({error!s:.200})") from None
    if dtype.hasobject:
        raise contents.damaged("it holds objects as a pickle, which can run code and is not opened")
    if any(n < 0 for n in shape):
        raise contents.damaged(f"its header is damaged: it gives the shape {shape}")
    start = head.tell()
    end = start + prod(shape) * dtype.itemsize
    if contents.size < end:
        raise contents.damaged(
            f"it is cut off: it has {contents.size} bytes, and its header says {end}"
        )
    try:
        ours = as_dtype(dtype)
    except DTypeError:
        return npy.read_array(BytesIO((yield from contents.head(end))), allow_pickle=False)
    entry = Entry(start, end, name, ours, shape, dtype.byteorder == ">", is_column_major)
    found = yield from take(contents, entry)
    yield from contents.read(end, 0)  # An open file may have another array after this one.
    return found


def parse_npz(contents: Contents, take: Take) -> Steps[Archive]:
    if isinstance(contents, FileContents):
        return (yield from _members(contents, contents.file, take))
    with tempfile.TemporaryFile() as file:  # Pyodide keeps files outside the wasm heap.
        yield from contents.copy_to(file)
        return (yield from _members(contents, file, take))


def _members(contents: Contents, file: IO[bytes], take: Take) -> Steps[Archive]:
    found = Archive()
    try:
        with zipfile.ZipFile(file) as archive:
            for member in archive.infolist():
                name = member.filename.removesuffix(".npy")
                with archive.open(member) as opened:
                    if name == member.filename:
                        found[name] = opened.read()
                        continue
                    part = FileContents(f"{name!r} in {contents.name}", opened, member.file_size)
                    found[name] = yield from parse_npy(part, take, name)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise contents.damaged(f"it is cut off or damaged ({error})") from None
    return found


def write_npy(value: Any, destination: Any) -> Steps[None]:
    """`value` is a node, or anything that NumPy makes an array of."""
    array = (yield from read(value)) if isinstance(value, Node) else value
    with replacing(destination) as file:
        npy.write_array(file, np.asanyarray(array), allow_pickle=False)


def write_npz(nodes: Mapping[str, Node], path: Any, progress: Progress | None) -> Steps[None]:
    done, total = 0, sum(node.nbytes for node in nodes.values())
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, node in nodes.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                yield from write_npy(node, member)
            done += node.nbytes
            if progress:
                progress(name_of(path), done, total)
