"""NumPy's .npy and .npz files. Arrays of objects, which are pickles, are refused."""

import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from io import BytesIO
from math import inf, prod
from typing import IO, Any, Self

import numpy as np
from numpy.lib import format as npy

from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.graph.dtypes import Array, as_dtype
from pyweb_tensor._src.graph.errors import DTypeError, OutOfMemoryError
from pyweb_tensor._src.graph.node import Node
from pyweb_tensor._src.io.contents import CHUNK_BYTES, Contents, FileContents, Progress, replacing
from pyweb_tensor._src.io.entries import Entry, Take, is_possible
from pyweb_tensor._src.io.files import name_of
from pyweb_tensor._src.runtime.reading import read

MAX_HEADER_BYTES = 10_000  # As in NumPy.
HEAD_BYTES = 12 + MAX_HEADER_BYTES
END_BYTES = 22 + 0xFFFF  # A zip archive's last record, with the longest comment.
MAX_EXPANSION = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: 1032}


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
    head = yield from contents.head(HEAD_BYTES)
    file = BytesIO(head)
    with _decoding(contents, "its header is"):
        version = npy.read_magic(file)
        if version not in ((1, 0), (2, 0), (3, 0)):
            raise ValueError(f"there is no version {version}")
        read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
        shape, is_column_major, dtype = read_header(file)
    start = file.tell()
    if dtype.hasobject:
        raise contents.damaged("it holds objects as a pickle, which can run code and is not opened")
    if not is_possible(shape):
        raise contents.damaged(f"its header is damaged: it gives the shape {shape}")
    end = start + prod(shape) * dtype.itemsize
    if contents.size < end:
        raise contents.damaged(
            f"it is cut off: it has {contents.size} bytes, and its header says {end}"
        )
    try:
        entry = Entry(start, end, name, as_dtype(dtype), shape, dtype.byteorder == ">")
    except DTypeError:
        data = yield from contents.head(end)
        with _decoding(contents, "it is"):
            found = npy.read_array(BytesIO(data), allow_pickle=False)
    else:
        found = yield from take(contents, entry._replace(is_column_major=is_column_major))
    # A file may have another array after this one. An open one is left where that would start.
    count = 0 if contents.is_stream else min(len(npy.MAGIC_PREFIX), contents.size - end)
    if (yield from contents.read(end, count)).tobytes() not in (b"", npy.MAGIC_PREFIX):
        raise contents.damaged(
            f"it is too long: it has {contents.size} bytes, and its header says {end}"
        )
    return found


@contextmanager
def _decoding(contents: Contents, subject: str) -> Iterator[None]:
    """Around calls of NumPy's parser and of `zipfile`, which raise many kinds for bad bytes."""
    try:
        yield
    except MemoryError:
        raise contents.damaged(f"{subject} too large for memory, unpacked") from None
    except Exception as error:
        raise contents.damaged(f"{subject} cut off or damaged ({error!s:.200})") from None


def parse_npz(contents: Contents, take: Take) -> Steps[Archive]:
    if isinstance(contents, FileContents):
        return (yield from _members(contents, contents.file, take))
    with tempfile.TemporaryFile() as file:  # Pyodide keeps files outside the wasm heap.
        yield from contents.copy_to(file)
        return (yield from _members(contents, file, take))


def _members(contents: Contents, file: IO[bytes], take: Take) -> Steps[Archive]:
    with _decoding(contents, "it is"):
        archive = zipfile.ZipFile(file)
    found = Archive()
    with archive:
        yield from _check_directory(contents, archive)
        for info in archive.infolist():
            name = info.filename.removesuffix(".npy")
            with _decoding(contents, "it is"):
                opened = archive.open(info)
            with opened:
                member = _Member(f"{name!r} in {contents.name}", opened, info.file_size)
                found[name] = yield from _parse_member(member, take, name, name != info.filename)
    return found


def _check_directory(contents: Contents, archive: zipfile.ZipFile) -> Steps[None]:
    """`zipfile` trusts the sizes, and does not notice when damage hides some of the members."""
    members = archive.infolist()
    for info in members:
        most = info.compress_size * MAX_EXPANSION.get(info.compress_type, inf)
        if info.compress_size > contents.size or info.file_size > most:
            raise contents.damaged(
                f"it is damaged: it has {contents.size:,} bytes, and claims {info.file_size:,} "
                f"packed into {info.compress_size:,} for {info.filename!r}"
            )
    count = min(contents.size, END_BYTES)
    tail = (yield from contents.read(contents.size - count, count)).tobytes()
    listed = int.from_bytes(tail.rpartition(b"PK\5\6")[2][6:8], "little")
    if listed != min(len(members), 0xFFFF):
        raise contents.damaged(f"it is damaged: it claims {listed} members, and has {len(members)}")


class _Member(Contents):
    """A file in an archive. `zipfile` checks its CRC only if it is read to its end with no seek."""

    def __init__(self, name: str, file: IO[bytes], size: int) -> None:
        self.name, self.size = name, size
        self._file = file
        self._position = 0
        self._head = self._next(min(HEAD_BYTES, size))

    def read(self, start: int, count: int) -> Steps[Array]:
        """Past the head, each read has to start at or after the end of the last."""
        yield from ()
        data = self._head[start : start + count]
        if len(data) < count:
            self.skip_to(start)
            assert self._position == start + len(data)
            data += self._next(count - len(data))
        return np.frombuffer(data, np.uint8)

    def skip_to(self, position: int) -> None:
        while self._position < position:
            self._next(min(CHUNK_BYTES, position - self._position))

    def _next(self, count: int) -> bytes:
        with _decoding(self, "it is"):
            data = self._file.read(count)
        self._position += len(data)
        if len(data) < count:
            raise self.damaged(f"it is cut off after {self._position} bytes")
        return data


def _parse_member(member: _Member, take: Take, name: str, is_array: bool) -> Steps[Any]:
    try:
        found = yield from parse_npy(member, take, name) if is_array else member.head(member.size)
    except OutOfMemoryError:
        raise
    except MemoryError:
        raise member.damaged(f"it unpacks to {member.size:,} bytes, more than fit memory") from None
    member.skip_to(member.size)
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
