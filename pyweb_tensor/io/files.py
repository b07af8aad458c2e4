"""Opening what a caller names as a source or a destination."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from pyweb_tensor.backends import browser
from pyweb_tensor.backends.steps import Steps
from pyweb_tensor.core.sizes import MIB
from pyweb_tensor.io.contents import (
    BlobContents,
    Contents,
    FileContents,
    MappedContents,
    Progress,
)
from pyweb_tensor.io.download import download, is_url

T = TypeVar("T")
MIN_MAPPED_BYTES = MIB


def with_contents(
    source: Any,
    use: Callable[[Contents], Steps[T]],
    progress: Progress | None = None,
    mapped: bool = True,
) -> Steps[T]:
    """What `use` makes of a path, a URL, bytes, a JS Blob, or a binary file, which is left open."""
    name = name_of(source)
    if is_url(source):
        return (yield from download(source, use, progress))
    if browser.is_js(source):
        import js

        return (yield from use(BlobContents(name, js.Blob.new(js.Array.of(source)))))
    if isinstance(source, (bytes, bytearray, memoryview)):
        source = BytesIO(source)
    if hasattr(source, "read"):
        return (yield from use(FileContents(name, source)))
    path = Path(source).expanduser()
    with path.open("rb") as file:
        # Pyodide's mmap would copy the whole file into the wasm heap.
        if mapped and not browser.IN_PYODIDE and path.stat().st_size >= MIN_MAPPED_BYTES:
            return (yield from use(MappedContents(name, file, str(path))))
        return (yield from use(FileContents(name, file)))


def whole(contents: Contents) -> Steps[memoryview]:
    yield from refuse_impostor(contents)
    return (yield from contents.read(0, contents.size)).data


def refuse_impostor(contents: Contents) -> Steps[None]:
    if what := impostor((yield from contents.head(1024))):
        raise contents.damaged(f"it is {what}")


def impostor(head: bytes) -> str | None:
    """What often arrives in a file's place, if these bytes start one."""
    if head.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer, and not the file itself; run `git lfs pull`"
    if re.match(rb"(\xef\xbb\xbf)?\s*<(!doctype|!--|\?xml|html|head|body|title|h1)", head, re.I):
        return "an HTML web page, such as a server's error page; check the address it came from"
    return None


@contextmanager
def replacing(destination: Any) -> Iterator[BinaryIO]:
    """A file that takes a path's place only once it is whole. An open file is used as it is."""
    if hasattr(destination, "write"):
        yield destination
        return
    path = Path(destination).expanduser().resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"save: there is no folder {path.parent}; make it first")
    if path.exists() and not path.is_file():
        raise FileExistsError(f"save: {path} is not a plain file; name one")
    temporary = path.with_name(f"{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        with temporary.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        with suppress(OSError):
            temporary.unlink()


def name_of(source: Any) -> str:
    """What an error calls it."""
    is_path = isinstance(source, (str, os.PathLike))
    return str(source if is_path else getattr(source, "name", "the data"))
