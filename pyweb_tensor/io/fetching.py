"""Downloads in a browser: into a Blob, by way of the origin's Cache storage."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import js
from pyodide.ffi import JsException, to_js

from pyweb_tensor.backends.steps import Steps
from pyweb_tensor.core.errors import CannotBlockError, FormatError, warn
from pyweb_tensor.core.sizes import MIB
from pyweb_tensor.io.contents import BlobContents, Contents, Promised
from pyweb_tensor.io.download import Transfer

T = TypeVar("T")
CACHE = "pyweb-tensor"
VERSION = "x-pyweb-tensor-version"  # The header that holds a cached file's `_version`.
PART_BYTES = 4 * MIB  # At most so much of a download waits in JS memory to join the Blob.
CHECK_MILLISECONDS = 10_000  # A server that is silent for so long counts as out of reach.


def fetch(transfer: Transfer, use: Callable[[Contents], Steps[T]]) -> Steps[T]:
    url = transfer.url
    cache = None
    try:
        cache = yield from _open_cache(url)
        blob = (yield from _cached(cache, transfer)) or (yield from _fresh(cache, transfer))
    except CannotBlockError:
        blob = _through_xhr(transfer)
    transfer.finish(blob.size)
    try:
        return (yield from use(BlobContents(url, blob)))
    except FormatError:
        if cache:
            yield Promised(lambda: cache.delete(url))
        raise


def _open_cache(url: str) -> Steps[Any]:
    """None in Node, on an insecure page, and where the browser denies storage."""
    with suppress(JsException):
        if hasattr(js, "caches") and not url.startswith("blob:"):
            return (yield Promised(lambda: js.caches.open(CACHE)))
    return None


def _cached(cache: Any, transfer: Transfer) -> Steps[Any]:
    """The cached Blob, if the server still has that version or is out of reach."""
    with suppress(JsException):
        if not cache or not (kept := (yield Promised(lambda: cache.match(transfer.url)))):
            return None
        try:
            limit = js.AbortSignal.timeout(CHECK_MILLISECONDS)
            check = yield Promised(
                lambda: js.fetch(transfer.url, method="HEAD", cache="no-store", signal=limit)
            )
        except JsException:
            check = None
        if check and check.status < 500:
            version = check.ok and _version(check.headers)
            if not version or version != kept.headers.get(VERSION):
                return None
        if not kept.ok:
            raise transfer.failure(kept.status)
        return (yield Promised(kept.blob))
    return None


def _version(headers: Any) -> str:
    """What tells one content of an address from another; empty if nothing does."""
    if tag := headers.get("etag"):
        return str(tag)
    modified = headers.get("last-modified")
    if not modified or modified == headers.get("date"):  # It can change again within the second.
        return ""
    return f"{modified}, {headers.get('content-length')}"


def _fresh(cache: Any, transfer: Transfer) -> Steps[Any]:
    try:
        response = yield Promised(lambda: js.fetch(transfer.url, cache="no-store"))
    except JsException as error:
        raise transfer.failure(f"{error.message} (no connection, or no CORS header)") from None
    if response.status == 404:  # A model that lacks an optional file then loads offline too.
        yield from _keep(cache, transfer.url, js.Response.new("", status=404))
    if not response.ok:
        raise transfer.failure(response.status)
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


def _through_xhr(transfer: Transfer) -> Any:
    """A worker can block without JSPI, but cannot reach the cache or see progress meanwhile."""
    if hasattr(js, "document") or not hasattr(js, "XMLHttpRequest"):
        raise CannotBlockError(f"only a worker can wait for {transfer.url}; await the _async form")
    request = js.XMLHttpRequest.new()
    try:
        request.open("GET", transfer.url, False)
        request.responseType = "blob"
        request.send()
    except JsException as error:
        raise transfer.failure(error) from None
    if request.status != 200:
        raise transfer.failure(request.status)
    return request.response
