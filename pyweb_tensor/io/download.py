"""Fetching an address. Nothing sees a download until all of it has arrived."""

import asyncio
import sys
import time
from collections.abc import Callable
from typing import IO, Any, NamedTuple, TypeVar
from urllib.parse import quote, unquote, urlsplit

from pyweb_tensor.backends import browser
from pyweb_tensor.backends.steps import Steps
from pyweb_tensor.core.errors import FormatError
from pyweb_tensor.core.sizes import MIB
from pyweb_tensor.io.contents import Contents, FileContents, MappedContents, Progress

T = TypeVar("T")
TIMEOUT_SECONDS = 60
QUIET_SECONDS = 2  # A download that nobody is watching shows its own progress after this long.


def is_url(source: object) -> bool:
    return isinstance(source, str) and source.startswith(("http://", "https://", "blob:"))


def file_name(url: str) -> str:
    return unquote(urlsplit(url).path.rpartition("/")[2])


def download(url: str, use: Callable[[Contents], Steps[T]], progress: Progress | None) -> Steps[T]:
    """What `use` makes of the file at `url`.

    Raises `FileNotFoundError` for status 404, `FormatError` if it breaks off, or else `OSError`.
    """
    transfer = Transfer(url, progress)
    if browser.IN_PYODIDE:
        from pyweb_tensor.io.fetching import fetch

        return (yield from fetch(transfer, use))
    import tempfile

    with tempfile.TemporaryFile() as file:
        yield from _receive(transfer, file)
        file.seek(0)
        return (yield from use((MappedContents if transfer.done else FileContents)(url, file)))


def download_bytes(url: str) -> Steps[bytes]:
    return download(url, lambda contents: contents.head(contents.size), None)


class Transfer:
    """One download's progress, and its errors."""

    def __init__(self, url: str, progress: Progress | None) -> None:
        self.url = url
        self.done = 0
        self.total = 0
        self._name = file_name(url)
        self._progress = progress or self._print
        self._next_print = time.monotonic() + QUIET_SECONDS
        self._has_printed = False

    def advance(self, count: int) -> None:
        self.done += count
        if self.done > self.total:  # The length was that of a compressed body.
            self.total = 0
        if self.done != self.total:
            self._progress(self._name, self.done, self.total)

    def finish(self, size: int) -> None:
        self._progress(self._name, size, size)
        if self._has_printed:
            print(f"\r{self._name}: {size / 1e6:.0f} of {size / 1e6:.0f} MB", file=sys.stderr)

    def failure(self, cause: object) -> OSError:
        kind = FileNotFoundError if cause == 404 else OSError
        return kind(f"cannot fetch {self.url}: {'status ' * isinstance(cause, int)}{cause}")

    def cut_off(self) -> FormatError:
        return FormatError(
            f"cannot load {self.url}: the download was cut off after {self.done} bytes; try again"
        )

    def _print(self, name: str, done: int, total: int) -> None:
        if time.monotonic() > self._next_print and done != total:
            self._next_print, self._has_printed = time.monotonic() + 1, True
            whole = f" of {total / 1e6:.0f}" if total else ""
            print(f"\r{name}: {done / 1e6:.0f}{whole} MB", end="", file=sys.stderr, flush=True)


class Threaded(NamedTuple):
    """A request for what a blocking function returns."""

    function: Callable[[], Any]

    def block(self) -> Any:
        return self.function()

    async def wait(self) -> Any:
        return await asyncio.to_thread(self.function)


def _receive(transfer: Transfer, file: IO[bytes]) -> Steps[None]:
    from http.client import HTTPException
    from string import punctuation
    from urllib.error import HTTPError
    from urllib.request import urlopen

    url = quote(transfer.url, punctuation)  # A browser takes spaces and accents as they are.
    try:
        response = yield Threaded(lambda: urlopen(url, timeout=TIMEOUT_SECONDS))
    except (OSError, HTTPException) as error:
        raise transfer.failure(error.code if isinstance(error, HTTPError) else error) from None
    with response:
        transfer.total = response.length or 0
        while True:
            try:
                piece = yield Threaded(lambda: response.read(MIB))
            except (OSError, HTTPException):
                raise transfer.cut_off() from None
            if not piece:
                break
            transfer.advance(file.write(piece))
    if transfer.done < transfer.total:
        raise transfer.cut_off()
    transfer.finish(transfer.done)
