"""Opening what a caller names as a source."""

import os
import re
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import Any, TypeVar

from pyweb_tensor._src.backends import browser
from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.graph.errors import FormatError
from pyweb_tensor._src.graph.sizes import MIB
from pyweb_tensor._src.io.contents import (
    BlobContents,
    Contents,
    FileContents,
    MappedContents,
    Progress,
)
from pyweb_tensor._src.io.download import download, is_url

T = TypeVar("T")
MIN_MAPPED_BYTES = MIB
WEB_PAGE = "an HTML web page, such as a server's error page; check the address it came from"


class MissingPartError(FormatError, FileNotFoundError):
    """A file is missing, and what stands for it or names it is not as it should be."""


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
        return (yield from use(FileContents(name, BytesIO(source))))
    if hasattr(source, "read"):
        return (yield from use(FileContents(name, source, is_stream=True)))
    path = Path(source).expanduser()
    with path.open("rb") as file:
        # Pyodide's mmap would copy the whole file into the wasm heap.
        if mapped and not browser.IN_PYODIDE and path.stat().st_size >= MIN_MAPPED_BYTES:
            return (yield from use(MappedContents(name, file)))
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
    if is_web_page(head):
        return WEB_PAGE
    return None


def is_web_page(head: bytes) -> bool:
    starts = rb"!doctype|!--|\?xml|html|head|body|title|h1|meta|link|script|style|div"
    return bool(re.match(rb"(\xef\xbb\xbf)?\s*<(%b)" % starts, head, re.I))


def name_of(source: Any) -> str:
    """What an error calls it."""
    is_path = isinstance(source, (str, os.PathLike))
    return str(source if is_path else getattr(source, "name", "the data"))
