"""Opening what a caller names as a source: a path, bytes, an open file or an address."""

import asyncio
import os
import re
import zlib
from collections.abc import Callable
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import IO, Any, TypeVar
from urllib.parse import quote, urlsplit

from pyweb_tensor._src.backends import browser
from pyweb_tensor._src.backends.steps import Blocking, Steps
from pyweb_tensor._src.graph.errors import FormatError
from pyweb_tensor._src.graph.sizes import MIB
from pyweb_tensor._src.io.contents import (
    BlobContents,
    Contents,
    FileContents,
    MappedContents,
    Progress,
)
from pyweb_tensor._src.io.transfers import SAMPLE_BYTES, Transfer, UnclearError, file_name

T = TypeVar("T")
TIMEOUT_SECONDS = 60
MIN_MAPPED_BYTES = MIB
WEB_PAGE = "an HTML web page, such as a server's error page; check the address it came from"
FILE, NO_FILE, PAGE = "a file", "no file", "a web page"  # Answers, besides the unclear ones.


# Fetching an address. Nothing sees a download until all of it has arrived.


def is_url(source: object) -> bool:
    return isinstance(source, str) and source.startswith(("http://", "https://", "blob:"))


def download(transfer: Transfer, use: Callable[[Contents], Steps[T]]) -> Steps[T]:
    """What `use` makes of the file that `transfer` fetches.

    Raises `FormatError` if it breaks off, or else the `OSError` that `status_error` makes.
    """
    if browser.IN_PYODIDE:
        from pyweb_tensor._src.io.fetching import fetch

        return (yield from fetch(transfer, use))
    import tempfile

    with tempfile.TemporaryFile() as file:
        yield from _receive(transfer, file)
        file.seek(0)
        return (yield from use(MappedContents(transfer.url, file, is_private=True)))


class Threaded(Blocking):
    """A request that another thread carries out when it is awaited."""

    async def wait(self) -> Any:
        return await asyncio.to_thread(self.function)


def _respond(transfer: Transfer) -> Steps[Any]:
    from http.client import HTTPException
    from string import punctuation
    from urllib.error import HTTPError
    from urllib.request import urlopen

    url = quote(transfer.url, punctuation)  # A browser takes spaces and accents as they are.
    while True:
        try:
            return (yield Threaded(lambda: urlopen(url, timeout=TIMEOUT_SECONDS)))
        except HTTPError as error:
            with error:
                status, headers = error.code, error.headers
        except (OSError, HTTPException) as error:
            raise transfer.failure(error) from None
        yield from transfer.wait_to_retry(status, headers)


def _receive(transfer: Transfer, file: IO[bytes]) -> Steps[None]:
    from http.client import HTTPException

    with (yield from _respond(transfer)) as response:
        transfer.total = response.length or 0
        decoder = _Decoder(transfer, response.headers.get("content-encoding", ""), file)
        while not transfer.has_enough:
            try:
                piece = yield Threaded(lambda: response.read(MIB))
            except (OSError, HTTPException):
                raise transfer.cut_off() from None
            if not piece:
                if transfer.done < transfer.total or not decoder.is_complete:
                    raise transfer.cut_off()
                break
            decoder.write(piece)
            transfer.advance(len(piece))
    transfer.finish(transfer.done)


class _Decoder:
    """Undoes a Content-Encoding, which some hosts apply though they were asked for none."""

    def __init__(self, transfer: Transfer, encoding: str, file: IO[bytes]) -> None:
        encoding = encoding.strip().lower()
        if encoding in ("br", "zstd"):
            raise transfer.failure(
                f"the server compresses it with {encoding} unasked, which only a browser can undo; "
                "download it in one, or have it served plain or with gzip"
            )
        self._url, self._file = transfer.url, file
        self._stream = self._start() if encoding in ("gzip", "x-gzip", "deflate") else None

    @property
    def is_complete(self) -> bool:
        return self._stream is None or self._stream.eof

    def write(self, data: bytes) -> None:
        if self._stream is None:
            self._file.write(data)
            return
        while data:
            if self._stream.eof:  # A gzip file may have several members.
                self._stream = self._start()
            try:
                self._file.write(self._stream.decompress(data, MIB))
            except zlib.error as error:
                raise FormatError(
                    f"cannot load {self._url}: the download is damaged ({error}); try again"
                ) from None
            data = self._stream.unused_data if self._stream.eof else self._stream.unconsumed_tail

    @staticmethod
    def _start() -> Any:
        return zlib.decompressobj(32 + zlib.MAX_WBITS)  # With either a gzip or a zlib header.


# Sources of any kind.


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
        return (yield from download(Transfer(source, progress), use))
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


# Telling a missing file from a failure, on hosts that have no plain 404.
#
# Some answer with their index.html, some with 403, and some with a 404 that lacks CORS headers. A
# sign-in page, an expired link and an outage look the same, and a model that did without one of its
# optional files would silently give other answers. So such an answer counts as "missing" only if a
# made-up name gets it too, a file that is known to be there does not, and it comes a second time.


class _WebPageError(FormatError):
    answer = PAGE


class Host:
    """A server, as far as the files of one model have shown it."""

    def __init__(self) -> None:
        self._known: tuple[int, str] | None = None  # The size and URL of its smallest file so far.
        self._doubted: dict[str, UnclearError | _WebPageError] = {}  # Missed before any was known.
        self.doubt = ""  # To follow a message that the last file asked for is missing.

    def with_file(
        self, url: str, use: Callable[[Contents], Steps[T]], progress: Progress | None = None
    ) -> Steps[T]:
        """What `use` makes of a file. Raises `FileNotFoundError` if the host has none."""

        def unless_page(contents: Contents) -> Steps[tuple[int, T]]:
            head = yield from contents.head(SAMPLE_BYTES)
            if is_web_page(head) and not file_name(url).endswith(".html"):
                raise _WebPageError(*contents.damaged(f"it is {WEB_PAGE}").args)
            return contents.size, (yield from use(contents))

        self.doubt = ""
        try:
            size, result = yield from download(Transfer(url, progress), unless_page)
        except (UnclearError, _WebPageError) as error:
            if (yield from _answer(_made_up(url))) != error.answer:
                raise
            if self._known:
                yield from self._confirm(url, error)
            else:
                self._doubted[url] = error
            self.doubt = f", or does not give it ({error})"
            kind = MissingPartError if error.answer == PAGE else FileNotFoundError
            raise kind(str(error)) from None
        self._known = min(self._known or (size, url), (size, url))
        while self._doubted:
            yield from self._confirm(*self._doubted.popitem())
        return result

    def _confirm(self, url: str, error: UnclearError | _WebPageError) -> Steps[None]:
        """Raise the error, unless it does mean that the file is missing."""
        assert self._known
        is_well = (yield from _answer(self._known[1])) == FILE
        if not is_well or (yield from _answer(url)) != error.answer:
            raise error
        if browser.IN_PYODIDE:
            from pyweb_tensor._src.io.fetching import keep_absence

            yield from keep_absence(url)


def _made_up(url: str) -> str:
    """In the same folder and with the same suffix, since hosts have rules for both."""
    parts = urlsplit(url)
    folder, _, name = parts.path.rpartition("/")
    path = f"{folder}/absent-{os.urandom(4).hex()}{PurePosixPath(name).suffix}"
    return parts._replace(path=path).geturl()


def _answer(url: str) -> Steps[str]:
    """What the server answers now, going by its first bytes."""
    sample = Transfer(url, lambda *_: None, is_sample=True)
    try:
        head = yield from download(sample, lambda contents: contents.head(SAMPLE_BYTES))
        return PAGE if is_web_page(head) else FILE
    except FileNotFoundError:
        return NO_FILE
    except UnclearError as error:
        return error.answer
