"""Downloads in a browser: into a Blob, by way of the origin's Cache storage."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import js
from pyodide.ffi import JsException, to_js

from pyweb_tensor._src.backends.browser import Promised
from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.graph.errors import CannotBlockError, FormatError, warn
from pyweb_tensor._src.graph.sizes import MIB
from pyweb_tensor._src.io.contents import BlobContents, Contents
from pyweb_tensor._src.io.transfers import Transfer, UnclearError, is_transient

T = TypeVar("T")
CACHE = "pyweb-tensor"
VERSION = "x-pyweb-tensor-version"  # The header that holds a cached file's `_version`.
PART_BYTES = 4 * MIB  # At most so much of a download waits in JS memory to join the Blob.
CAUSES = "no connection, or no CORS header"
CHECK_MILLISECONDS = 10_000  # A server that is silent for so long counts as out of reach.


def fetch(transfer: Transfer, use: Callable[[Contents], Steps[T]]) -> Steps[T]:
    url = transfer.url
    cache = None
    try:
        cache = None if transfer.is_sample else (yield from _open_cache(url))
        blob = yield from _cached_or_fresh(cache, transfer)
    except CannotBlockError:
        blob = yield from _through_xhr(transfer)
    transfer.finish(blob.size)
    try:
        return (yield from use(BlobContents(url, blob)))
    except FormatError:
        if cache:
            yield Promised(lambda: cache.delete(url))
        raise


def keep_absence(url: str) -> Steps[None]:
    """A model that lacks an optional file then loads offline too."""
    with suppress(CannotBlockError):
        yield from _keep((yield from _open_cache(url)), url, js.Response.new("", status=404))


def _request(url: str, **options: Any) -> Promised:
    """The Hub refuses some sites by their Referer, and no host needs the page's address."""
    return Promised(
        lambda: js.fetch(url, cache="no-store", referrerPolicy="no-referrer", **options)
    )


def _ask_for_headers(url: str) -> Steps[Any]:
    """The response, or None if there is none that the page may see."""
    with suppress(JsException):
        limit = js.AbortSignal.timeout(CHECK_MILLISECONDS)
        return (yield _request(url, method="HEAD", signal=limit))
    return None


def _open_cache(url: str) -> Steps[Any]:
    """None in Node, on an insecure page, and where the browser denies storage."""
    with suppress(JsException):
        if hasattr(js, "caches") and not url.startswith("blob:"):
            return (yield Promised(lambda: js.caches.open(CACHE)))
    return None


def _cached_or_fresh(cache: Any, transfer: Transfer) -> Steps[Any]:
    """The cached Blob serves if the server still has that version, or is unwell or out of reach."""
    url, kept = transfer.url, None
    with suppress(JsException):
        kept = cache and (yield Promised(lambda: cache.match(url)))
    if kept:
        check = yield from _ask_for_headers(url)
        is_unwell = not check or is_transient(check.status)
        version = not is_unwell and check.ok and _version(check.headers)
        if is_unwell or (version and version == kept.headers.get(VERSION)):
            if not kept.ok:
                raise FileNotFoundError(f"cannot fetch {url}: it was missing when last asked for")
            with suppress(JsException):
                return (yield Promised(kept.blob))
    return (yield from _fresh(cache, transfer))


def _version(headers: Any) -> str:
    """What tells one content of an address from another; empty if nothing does."""
    if tag := headers.get("etag"):
        return str(tag)
    modified = headers.get("last-modified")
    if not modified or modified == headers.get("date"):  # It can change again within the second.
        return ""
    return f"{modified}, {headers.get('content-length')}"


def _respond(transfer: Transfer) -> Steps[Any]:
    while True:
        try:
            response = yield _request(transfer.url)
        except JsException as error:
            if not (yield from _may_have_answered(transfer.url)):
                raise transfer.failure(f"{error.message} ({CAUSES})") from None
            raise _unreadable(transfer, error) from None
        if response.ok:
            return response
        yield from transfer.wait_to_retry(response.status, response.headers)


def _may_have_answered(url: str) -> Steps[bool]:
    """Without CORS a page can learn only that there was an answer, and an isolated one not that."""
    if getattr(js, "crossOriginIsolated", False):
        return True
    stop = js.AbortController.new()
    try:
        yield _request(url, mode="no-cors", signal=stop.signal)
    except JsException:
        return False
    stop.abort()
    return True


def _unreadable(transfer: Transfer, error: Any) -> UnclearError:
    message = f"cannot fetch {transfer.url}: {error.message} ({CAUSES})"
    return UnclearError(message, "no answer that the page may read")


def _fresh(cache: Any, transfer: Transfer) -> Steps[Any]:
    try:
        response = yield from _respond(transfer)
    except FileNotFoundError:
        if cache:
            yield from keep_absence(transfer.url)
        raise
    transfer.total = int(response.headers.get("content-length") or 0)
    blob = yield from _body(response, transfer)
    headers = to_js([[VERSION, _version(response.headers)]])
    yield from _keep(cache, transfer.url, js.Response.new(blob, headers=headers))
    return blob


def _body(response: Any, transfer: Transfer) -> Steps[Any]:
    if not response.body:
        return js.Blob.new()
    reader = response.body.getReader()
    parts, pieces, joined = js.Array.new(), js.Array.new(), 0
    try:
        while not (piece := (yield Promised(reader.read))).done:
            pieces.push(piece.value)
            transfer.advance(piece.value.length)
            if transfer.has_enough:
                reader.cancel()
                break
            if transfer.done - joined >= PART_BYTES:
                parts.push(js.Blob.new(pieces.splice(0)))
                joined = transfer.done
    except JsException:
        raise transfer.cut_off() from None
    except BaseException:
        reader.cancel()
        raise
    return js.Blob.new(parts.concat(pieces))


def _keep(cache: Any, url: str, response: Any) -> Steps[None]:
    """The cache stores all of a response or none of it."""
    try:
        if cache:
            yield Promised(lambda: cache.delete(url))
            yield Promised(lambda: cache.put(url, response))
    except JsException as error:
        warn(
            f"the browser's cache did not take {url} ({error.name}), so the next load fetches it "
            f"again; to make room, run `await js.caches.delete({CACHE!r})`"
        )


def _through_xhr(transfer: Transfer) -> Steps[Any]:
    """A worker can block without JSPI, but cannot reach the cache or see progress meanwhile."""
    if hasattr(js, "document") or not hasattr(js, "XMLHttpRequest"):
        raise CannotBlockError(f"only a worker can wait for {transfer.url}; await the _async form")
    while True:
        request = js.XMLHttpRequest.new()
        try:
            request.open("GET", transfer.url, False)
            request.responseType = "blob"
            request.send()
        except JsException as error:
            raise _unreadable(transfer, error) from None
        if request.status == 200:
            return request.response
        lines = request.getAllResponseHeaders().splitlines()
        headers = dict(line.partition(": ")[::2] for line in lines)
        yield from transfer.wait_to_retry(request.status, headers)
