"""The bytes of a file, wherever they are, to be read a piece at a time."""

import mmap
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import IO, Any, NamedTuple

import numpy as np

from pyweb_tensor.backends import browser
from pyweb_tensor.backends.steps import Steps
from pyweb_tensor.core.dtypes import Array
from pyweb_tensor.core.errors import CannotBlockError, FormatError
from pyweb_tensor.core.sizes import MIB
from pyweb_tensor.engine.storage import Storage

CHUNK_BYTES = 4 * MIB

# Is told a file's name, the bytes done, and the bytes in all, or 0 while that is unknown.
Progress = Callable[[str, int, int], object]


class Contents(ABC):
    name: str
    size: int

    @abstractmethod
    def read(self, start: int, count: int) -> Steps[Array]:
        """A new array of these bytes, which lie within the size."""

    def head(self, count: int) -> Steps[bytes]:
        return (yield from self.read(0, min(count, self.size))).tobytes()

    def copy_to(self, file: IO[bytes]) -> Steps[None]:
        for start in range(0, self.size, CHUNK_BYTES):
            file.write((yield from self.read(start, min(CHUNK_BYTES, self.size - start))).data)

    def damaged(self, problem: object) -> FormatError:
        return FormatError(f"cannot load {self.name}: {problem}")


class FileContents(Contents):
    """What is left of an open binary file."""

    def __init__(self, name: str, file: IO[bytes], size: int | None = None) -> None:
        self.name = name
        self.file = file
        self.origin = file.tell()
        self.size = file.seek(0, os.SEEK_END) - self.origin if size is None else size

    def read(self, start: int, count: int) -> Steps[Array]:
        yield from ()
        self.file.seek(self.origin + start)
        data = np.frombuffer(self.file.read(count), np.uint8)
        if data.size < count:
            raise self.damaged(f"it is cut off after {start + data.size} bytes")
        return data


class MappedContents(FileContents):
    """A whole file on disk. Its map lasts as long as any array on it."""

    def __init__(self, name: str, file: IO[bytes], path: str | None = None) -> None:
        super().__init__(name, file)
        self.bytes = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
        self._path = path and os.path.realpath(path)
        self._status = os.fstat(file.fileno())

    def is_overwritten(self) -> bool:
        """A file that has been deleted, or replaced by another, stays mapped as it was."""
        try:
            now, then = os.stat(self._path or ""), self._status  # noqa: PTH116
        except OSError:
            return False
        changed = (now.st_size, now.st_mtime_ns) != (then.st_size, then.st_mtime_ns)
        return changed and os.path.samestat(now, then)


class MappedStorage(Storage):
    """A tensor whose host copy is a part of a mapped file, and so could change under it."""

    __slots__ = ("_array", "_file")

    def __init__(self, array: Array, file: MappedContents) -> None:
        super().__init__(None, None)
        self._array: Array | None = array
        self._file: MappedContents | None = file

    @property
    def host(self) -> Array | None:
        if self._file and self._file.is_overwritten():
            if self.buffer is None:
                raise self._file.damaged("it was overwritten while it was mapped; load it again")
            self.host = None
        return self._array

    @host.setter
    def host(self, array: Array | None) -> None:
        self._array, self._file = array, None


class BlobContents(Contents):
    """A JS Blob. The browser keeps it outside the wasm heap, and on disk if it is large."""

    def __init__(self, name: str, blob: Any) -> None:
        self.name = name
        self.size = blob.size
        self.blob = blob

    def read(self, start: int, count: int) -> Steps[Array]:
        import js

        piece = self.blob.slice(start, start + count)
        try:
            buffer = yield Promised(piece.arrayBuffer)
        except CannotBlockError:
            if not hasattr(js, "FileReaderSync"):
                raise
            buffer = js.FileReaderSync.new().readAsArrayBuffer(piece)
        data: Array = browser.from_js(js.Uint8Array.new(buffer))
        return data


class Promised(NamedTuple):
    """A request for the value of the promise that `start` returns."""

    start: Callable[[], Any]

    def block(self) -> Any:
        if not browser.can_suspend():
            raise CannotBlockError("Python cannot wait for a file here; await the _async form")
        return browser.suspend(self.start())

    async def wait(self) -> Any:
        return await self.start()
