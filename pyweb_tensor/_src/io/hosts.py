"""Telling a missing file from a failure, on hosts that have no plain 404.

Some answer with their index.html, some with 403, and some with a 404 that lacks CORS headers. A
sign-in page, an expired link and an outage look the same, and a model that did without one of its
optional files would silently give other answers. So such an answer counts as "missing" only if a
made-up name gets it too, a file that is known to be there does not, and it comes a second time.
"""

import os
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import TypeVar
from urllib.parse import urlsplit

from pyweb_tensor._src.backends import browser
from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.graph.errors import FormatError
from pyweb_tensor._src.io.contents import Contents, Progress
from pyweb_tensor._src.io.download import download, sample
from pyweb_tensor._src.io.files import WEB_PAGE, MissingPartError, is_web_page
from pyweb_tensor._src.io.statuses import SAMPLE_BYTES, UnclearError, file_name

T = TypeVar("T")
FILE, NO_FILE, PAGE = "a file", "no file", "a web page"  # Answers, besides the unclear ones.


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
            size, result = yield from download(url, unless_page, progress)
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
    try:
        return PAGE if is_web_page((yield from sample(url))) else FILE
    except FileNotFoundError:
        return NO_FILE
    except UnclearError as error:
        return error.answer
