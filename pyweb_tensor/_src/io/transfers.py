"""What every download shares: its progress, what a server's answer means, and when to ask again."""

import asyncio
import re
import sys
import time
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.graph.errors import FormatError
from pyweb_tensor._src.io.contents import Progress

SAMPLE_BYTES = 1024
QUIET_SECONDS = 2  # A download that nobody is watching shows its own progress after this long.

# These are the figures of `huggingface_hub`.
RETRIES = 5
MAX_BACKOFF_SECONDS = 8

MAX_WAIT_SECONDS = 600  # A server that asks for longer is not waited for.
MISSING = (404, 410)
HUB_ERRORS = {  # By the header X-Error-Code.
    "GatedRepo": "the model is gated, so it needs a login that its owner has accepted",
    "RevisionNotFound": "the model has no such revision on the Hub",
    "RepoNotFound": "the Hub has no public model of that name; check the spelling",
    "EntryNotFound": "the model has no such file on the Hub",
    "EgressLimitReached": "the account has used up its allowance of downloads from the Hub",
}


class UnclearError(OSError):
    """An answer that is a failure from most hosts, but by which some say that a file is missing."""

    def __init__(self, message: str, answer: str = "") -> None:
        super().__init__(message)
        self.answer = answer


def is_transient(status: int) -> bool:
    """501 is what a server that lacks a method always says."""
    return status in (408, 429) or (status >= 500 and status != 501)


def status_error(url: str, status: int, headers: Any) -> OSError:
    code = headers.get("x-error-code")
    message = f"cannot fetch {url}: status {status}"
    if code and code in HUB_ERRORS:
        kind = FileNotFoundError if code == "EntryNotFound" else OSError
        return kind(f"{message}; {HUB_ERRORS[code]}")
    if status in MISSING:
        return FileNotFoundError(message)
    if is_transient(status):
        state = "limits requests from this address" if status == 429 else "is failing"
        return OSError(f"{message}; the server {state}, so try again later")
    return UnclearError(message, f"status {status}")


def retry_delay(status: int, headers: Any, retries: int) -> float | None:
    """The seconds to wait after so many retries, or None to give up."""
    if not is_transient(status) or retries >= RETRIES:
        return None
    spent = re.search(r";\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d+)", headers.get("ratelimit") or "")
    asked = spent[1] if spent and status == 429 else (headers.get("retry-after") or "").strip()
    if not asked.isdecimal():
        return float(min(2**retries, MAX_BACKOFF_SECONDS))
    return float(asked) + 1 if float(asked) <= MAX_WAIT_SECONDS else None  # It is rounded down.


def file_name(url: str) -> str:
    return unquote(urlsplit(url).path.rpartition("/")[2])


class Transfer:
    """One download's progress, retries and errors."""

    def __init__(self, url: str, progress: Progress | None, is_sample: bool = False) -> None:
        self.url = url
        self.is_sample = is_sample
        self._retries = 0
        self.done = 0
        self.total = 0
        self._name = file_name(url)
        self._progress = progress or self._print
        self._next_print = time.monotonic() + QUIET_SECONDS
        self._has_printed = False

    @property
    def has_enough(self) -> bool:
        return self.is_sample and self.done >= SAMPLE_BYTES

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

    def wait_to_retry(self, status: int, headers: Any) -> Steps[None]:
        """After an answer that is not the file. Raises unless a later one may be."""
        seconds = retry_delay(status, headers, self._retries)
        if seconds is None:
            raise status_error(self.url, status, headers)
        self._retries += 1
        print(f"{self._name}: status {status}; trying again in {seconds:.0f} s", file=sys.stderr)
        yield Pause(seconds)

    def failure(self, cause: object) -> OSError:
        return OSError(f"cannot fetch {self.url}: {cause}")

    def cut_off(self) -> FormatError:
        return FormatError(
            f"cannot load {self.url}: the download was cut off after {self.done} bytes; try again"
        )

    def _print(self, name: str, done: int, total: int) -> None:
        if time.monotonic() > self._next_print and done != total:
            self._next_print, self._has_printed = time.monotonic() + 1, True
            whole = f" of {total / 1e6:.0f}" if total else ""
            print(f"\r{name}: {done / 1e6:.0f}{whole} MB", end="", file=sys.stderr, flush=True)


class Pause(NamedTuple):
    """A request to let time pass."""

    seconds: float

    def block(self) -> None:
        time.sleep(self.seconds)

    async def wait(self) -> None:
        await asyncio.sleep(self.seconds)
