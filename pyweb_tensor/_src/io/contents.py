"""The bytes of a file: reading them a piece at a time, and replacing them safely."""

import mmap
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any, BinaryIO

import numpy as np

from pyweb_tensor._src.backends import browser
from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.errors import CannotBlockError, FormatError
from pyweb_tensor._src.graph.sizes import MIB

CHUNK_BYTES = 4 * MIB


# Is told a file's name, the bytes done, and the bytes in all, or 0 while that is unknown.
Progress = Callable[[str, int, int], object]


class Contents(ABC):
    name: str
    size: int
    is_stream = False  # The caller's own open file, which may go on with anything.

    @property
    def mapped(self) -> Array | None:
        """All of the bytes, if they can be had with no memory and can never change."""
        return None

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

    def __init__(self, name: str, file: IO[bytes], is_stream: bool = False) -> None:
        self.name = name
        self.file = file
        self.is_stream = is_stream
        self.origin = file.tell()
        self.size = file.seek(0, os.SEEK_END) - self.origin

    def read(self, start: int, count: int) -> Steps[Array]:
        yield from ()
        self.file.seek(self.origin + start)
        data = np.frombuffer(self.file.read(count), np.uint8)
        if data.size < count:
            raise self.damaged(f"it is cut off after {start + data.size} bytes")
        return data


class MappedContents(FileContents):
    """A whole file on disk, whose tensors need no memory until they are used.

    A map changes with its file, so unless the file `is_private`, it is a map of a nameless copy.
    """

    def __init__(self, name: str, file: IO[bytes], is_private: bool = False) -> None:
        super().__init__(name, file)
        self._is_private = is_private

    @cached_property
    def mapped(self) -> Array | None:
        """It lasts as long as any array on it. None if the temporary folder has no room."""
        import tempfile

        if self._is_private:
            return self._map(self.file)
        with suppress(OSError), tempfile.TemporaryFile() as copy:
            self.file.seek(0)
            shutil.copyfileobj(self.file, copy)
            if copy.tell() != self.size:
                raise self.damaged("it changed while it was read; load it again")
            copy.flush()
            return self._map(copy)
        return None

    def _map(self, file: IO[bytes]) -> Array:
        return np.frombuffer(mmap.mmap(file.fileno(), self.size, access=mmap.ACCESS_READ), np.uint8)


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
            buffer = yield browser.Promised(piece.arrayBuffer)
        except CannotBlockError:
            if not hasattr(js, "FileReaderSync"):
                raise
            buffer = js.FileReaderSync.new().readAsArrayBuffer(piece)
        data: Array = browser.from_js(js.Uint8Array.new(buffer))
        return data


# Writing a file so that a failure at any moment leaves the old one whole.


class Draft:
    """A temporary file that can take the place of a path, or of what that path links to.

    It has the permissions of the file that it replaces, or else those of the file `like`.
    """

    def __init__(self, path: Any, like: Path | None = None) -> None:
        self._path = path = Path(path).expanduser().resolve()
        if not path.parent.is_dir():
            raise FileNotFoundError(f"save: there is no folder {path.parent}; make it first")
        if path.exists() and not path.is_file():
            raise FileExistsError(f"save: {path} is not a plain file; name one")
        self._like = path if path.exists() else like
        self._temporary = path.with_name(f"{path.name[:50]}.{os.urandom(4).hex()}.tmp")

    @contextmanager
    def writing(self) -> Iterator[BinaryIO]:
        mode = 0o600 if self._like else 0o666  # Nobody else opens it before it has its permissions.
        with open(self._temporary, "xb", opener=partial(os.open, mode=mode)) as file:
            if self._like:
                _copy_permissions(self._like, self._temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())

    def commit(self) -> None:
        self._temporary.replace(self._path)

    def close(self) -> None:
        """Remove it, unless it has been committed."""
        with suppress(OSError):
            self._temporary.unlink()


def _copy_permissions(old: Path, new: Path) -> None:
    """As far as this user and this file system can: group, owner, mode and access lists."""
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(new, -1, old.stat().st_gid)
            os.chown(new, old.stat().st_uid, -1)
    with suppress(OSError):
        shutil.copystat(old, new)


@contextmanager
def replacing(destination: Any, like: Path | None = None) -> Iterator[BinaryIO]:
    """A file that takes a path's place only once it is whole. An open file is used as it is."""
    if hasattr(destination, "write"):
        yield destination
        return
    with closing(Draft(destination, like)) as draft:
        with draft.writing() as file:
            yield file
        draft.commit()
