"""Fetching an address. Nothing sees a download until all of it has arrived."""

import asyncio
import zlib
from collections.abc import Callable
from typing import IO, Any, NamedTuple, TypeVar
from urllib.parse import quote

from pyweb_tensor._src.backends import browser
from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.graph.errors import FormatError
from pyweb_tensor._src.graph.sizes import MIB
from pyweb_tensor._src.io.contents import Contents, MappedContents, Progress
from pyweb_tensor._src.io.statuses import SAMPLE_BYTES, Transfer

T = TypeVar("T")
TIMEOUT_SECONDS = 60


def is_url(source: object) -> bool:
    return isinstance(source, str) and source.startswith(("http://", "https://", "blob:"))


def download(url: str, use: Callable[[Contents], Steps[T]], progress: Progress | None) -> Steps[T]:
    """What `use` makes of the file at `url`.

    Raises `FormatError` if it breaks off, or else the `OSError` that `status_error` makes.
    """
    return _download(Transfer(url, progress), use)


def sample(url: str) -> Steps[bytes]:
    """The first bytes of what the server answers now, with the errors of `download`."""
    transfer = Transfer(url, lambda *_: None, is_sample=True)
    return _download(transfer, lambda contents: contents.head(SAMPLE_BYTES))


def _download(transfer: Transfer, use: Callable[[Contents], Steps[T]]) -> Steps[T]:
    if browser.IN_PYODIDE:
        from pyweb_tensor._src.io.fetching import fetch

        return (yield from fetch(transfer, use))
    import tempfile

    with tempfile.TemporaryFile() as file:
        yield from _receive(transfer, file)
        file.seek(0)
        return (yield from use(MappedContents(transfer.url, file, is_private=True)))


class Threaded(NamedTuple):
    """A request for what a blocking function returns."""

    function: Callable[[], Any]

    def block(self) -> Any:
        return self.function()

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
