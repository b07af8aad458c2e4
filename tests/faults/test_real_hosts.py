"""Hosts with no plain 404, that always compress, or that are unwell.

The loads block, so they go through `fetch` on the page, XHR in the worker and urllib elsewhere.
"""

import contextlib
import gzip
import io
import json
import os
import sys
from types import SimpleNamespace
from unittest.mock import patch
from urllib.parse import quote

import numpy as np
import pytest
from scenarios import EVERYWHERE, PAGES, on, random_words
from test_downloads import packed

IN_BROWSER = sys.platform == "emscripten"
WORDS = random_words(1000).repeat(700)  # Over a MiB, and far less when compressed.
HABITS = [404, 403, "page", "no CORS"]
FILES = {
    "config.json": b"{}",
    "optional.json": b"[]",
    "model.safetensors.index.json": json.dumps({"weight_map": {"w": "a.safetensors"}}).encode(),
    "a.safetensors": packed(w=WORDS[:3]),
    "large.safetensors": packed(w=WORDS),
    "digits.csv.gz": gzip.compress(b"".join(b"%d" % n + b",0" * 784 + b"\n" for n in range(5))),
}


@pytest.fixture
def host(host, monkeypatch):
    """Tells the scenario where the server is. A page and its worker share their Cache storage."""
    from support.mock_host import mock_host

    with mock_host(FILES) as server:
        monkeypatch.setenv("MOCK_HOST", server.origin)
        if hasattr(host, "page"):
            note = "async (x) => (await caches.open('test')).put('/mock-host', new Response(x))"
            host.page.evaluate(note, server.origin)
        yield host


@contextlib.asynccontextmanager
async def remote(pw):
    """The server, on which each `folder` is new to the cache. Pauses are noted, and not made."""
    from pyweb_tensor._src.backends.steps import run_async, run_blocking
    from pyweb_tensor._src.io.files import download, whole
    from pyweb_tensor._src.io.sources import ModelSource
    from pyweb_tensor._src.io.transfers import Pause, Transfer

    await pw.init("cpu")
    origin = os.environ.get("MOCK_HOST")
    if IN_BROWSER:
        import js

        origin = await (await js.caches.match("/mock-host")).text()

    async def obey(**rules):
        pauses.clear()
        url = f"{origin}/rules?{quote(json.dumps(rules))}"
        answer = download(Transfer(url, lambda *_: None, is_sample=True), whole)
        return json.loads(bytes(await run_async(answer)))

    def read(folder, *names):
        source = ModelSource(folder)
        return [run_blocking(source.read(name)) for name in names]

    def folder():
        return f"{origin}/{os.urandom(4).hex()}/"

    pauses = []
    with (
        patch.object(Pause, "block", lambda pause: pauses.append(pause.seconds)),
        patch.dict(os.environ, HF_ENDPOINT=folder()),
    ):
        yield SimpleNamespace(obey=obey, read=read, folder=folder, pauses=pauses)


@on(*EVERYWHERE)
async def test_each_way_to_say_missing(pw, gpu):
    async with remote(pw) as server:
        for habit in HABITS:
            await server.obey(missing=habit)
            assert pw.load(server.folder())["w"].tolist() == WORDS[:3].tolist()
            names = "absent.json", "config.json", "absent.jinja", "optional.json"
            assert server.read(server.folder(), *names) == [None, b"{}", None, b"[]"]
            with pytest.raises(FileNotFoundError):
                pw.datasets.mnist(f"{server.folder()}absent.csv")


@on(*EVERYWHERE)
async def test_a_failure_is_not_taken_for_a_missing_file(pw, gpu):
    async with remote(pw) as server:
        for habit, faults in [
            (404, {"optional.json": [403] * 9}),
            (404, {"optional.json": ["page"] * 9}),
            (403, {"optional.json": [500] * 9}),
            (403, {"optional.json": [403]}),  # Just once.
            ("page", {"optional.json": ["page"]}),
            (403, {"*": [None] + [403] * 9}),  # A login or a link expires.
            ("page", {"*": [None] + ["page"] * 9}),
            (404, {"*": [None] + ["hang up"] * 20}),
        ]:
            await server.obey(missing=habit, faults=faults)
            with pytest.raises((OSError, pw.FormatError)) as caught:
                server.read(server.folder(), "config.json", "optional.json")
            assert not isinstance(caught.value, FileNotFoundError)
        await server.obey(faults={"*": [403, 403]})  # It passes before any file is known.
        with pytest.raises(OSError, match=r"optional\.json: status 403"):
            server.read(server.folder(), "optional.json", "config.json")
        await server.obey(faults={"*": [403] * 9})
        with pytest.raises(OSError, match=r"neither.*status 403"):
            pw.load(server.folder())


@on("main-jspi")
async def test_a_dropped_connection_is_not_a_404_without_cors(pw, gpu):
    async with remote(pw) as server:
        await server.obey(missing="no CORS", faults={"optional.json": ["hang up"] * 20})
        with pytest.raises(OSError, match="no connection"):
            server.read(server.folder(), "config.json", "optional.json")


@on(*EVERYWHERE)
async def test_a_host_that_always_compresses(pw, gpu):
    async with remote(pw) as server:
        for encoding in ("gzip", "deflate"):
            await server.obey(encoding=encoding, missing="page")
            found = pw.load(f"{server.folder()}large.safetensors")["w"]
            np.testing.assert_array_equal(found.numpy(), WORDS)
            assert server.read(server.folder(), "config.json", "absent.json") == [b"{}", None]
            assert len(pw.datasets.mnist(f"{server.folder()}digits.csv.gz").train_labels) == 4
            await server.obey(encoding=encoding, faults={"*": ["cut"]})
            with pytest.raises(pw.FormatError, match="cut off"):
                pw.load(f"{server.folder()}large.safetensors")
        if not IN_BROWSER:
            await server.obey(encoding="br")
            with pytest.raises(OSError, match="compresses it with br"):
                server.read(server.folder(), "config.json")


@on(*EVERYWHERE)
async def test_retries_wait_as_long_as_they_are_told(pw, gpu):
    spent, unspent = ({"RateLimit": f'"resolvers";r={left};t=55'} for left in (0, 10))
    async with remote(pw) as server:
        for answers, pauses in [
            ([408, 500, 502, 503, 504], [1, 2, 4, 8, 8]),
            ([[429, spent], [429, unspent], [503, {"Retry-After": 20}]], [56, 2, 21]),
        ]:
            await server.obey(faults={"*": answers})
            assert server.read(server.folder(), "config.json") == [b"{}"]
            assert server.pauses == pauses
        for answers, count in [([429] * 6, 5), ([[429, {"Retry-After": 86400}]], 0)]:
            await server.obey(faults={"*": answers})
            with pytest.raises(OSError, match=r"429.*try again later"):
                server.read(server.folder(), "config.json")
            assert len(server.pauses) == count


@on(*PAGES)
async def test_the_hub_s_errors_are_named(pw, gpu):
    async with remote(pw) as server:
        for status, code, words in [
            (401, "GatedRepo", "gated"),
            (404, "RevisionNotFound", "no such revision"),
            (401, "RepoNotFound", "no public model"),
            (404, "RepoNotFound", "no public model"),
        ]:
            await server.obey(faults={"*": [[status, {"X-Error-Code": code}]]})
            with pytest.raises(OSError, match=words):
                server.read("me/model", "config.json")
        await server.obey(missing=[404, {"X-Error-Code": "EntryNotFound"}])
        assert server.read("me/model", "absent.json") == [None]
        with pytest.raises(FileNotFoundError, match="no such file"):
            pw.load(f"{server.folder()}absent.safetensors")


@on("main-jspi")
async def test_the_cache_stands_in_for_an_unwell_host_which_gets_no_referer(pw, gpu):
    async with remote(pw) as server:
        for habit in HABITS:
            folder = "me/model" if habit == 404 else server.folder()
            await server.obey(missing=habit)
            assert server.read(folder, "config.json", "absent.json") == [b"{}", None]
            for fault in (408, 429, 503, "hang up"):
                assert not (await server.obey(faults={"*": [fault] * 9}))["referers"]
                assert server.read(folder, "config.json", "absent.json") == [b"{}", None]
                assert not server.pauses


@on("main-jspi")
async def test_a_host_without_head_is_not_taken_for_unwell(pw, gpu):
    async with remote(pw) as server:
        server.read(folder := server.folder(), "config.json")
        await server.obey(faults={"*": [501, 404]})
        assert server.read(folder, "config.json") == [None]


@on("main-jspi")
async def test_damage_is_noticed_with_pyodide_s_zipfile(pw, gpu):
    """Since Python 3.12, a seek in a stored member turns the check of its CRC off."""
    await pw.init("cpu")
    np.savez(file := io.BytesIO(), w=WORDS[:20_000])
    data = bytearray(file.getvalue())
    data[50_000] ^= 1
    with pytest.raises(pw.FormatError, match="CRC"):
        pw.load(data)
