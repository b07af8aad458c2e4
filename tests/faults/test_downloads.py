"""Loading weights in a browser, from the page's own server."""

import asyncio
import io
import json
import os
import tracemalloc
from unittest.mock import patch

import numpy as np
import pytest
from scenarios import MIB, PAGES, on, random_words


def packed(**arrays):
    """A safetensors file of 32-bit words."""
    header, end = {}, 0
    for name, array in arrays.items():
        header[name] = {"dtype": "U32", "shape": array.shape}
        header[name]["data_offsets"] = end, (end := end + array.nbytes)
    text = json.dumps(header).encode()
    return b"".join([len(text).to_bytes(8, "little"), text, *map(bytes, arrays.values())])


async def put(name, data):
    import js
    from pyodide.ffi import to_js

    url = f"{js.location.origin}/folders/{name}"
    body = js.Blob.new(to_js([np.frombuffer(data, "u1")]))
    assert (await js.fetch(url, method="PUT", body=body)).ok
    return url


async def is_cached(url):
    import js

    return bool(await js.caches.match(url))


def offline():
    import js

    return patch.object(js, "fetch", lambda *_, **__: js.Promise.reject(js.TypeError.new("no")))


@on(*PAGES)
async def test_a_large_tensor_passes_through_in_chunks(pw, gpu):
    await pw.init("webgpu")
    words = random_words(12 * MIB + 3)
    url = await put("large weights.safetensors", packed(w=words, b=words[:5]))
    await pw.load_async(await put("first.safetensors", packed(b=words[:5])))  # For the imports.
    reports = []
    tracemalloc.start()
    tensors = await pw.load_async(url, progress=lambda *report: reports.append(report))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < words.nbytes * 2 / 3
    assert pw.stats().peak_bytes < words.nbytes * 1.6
    np.testing.assert_array_equal(await tensors["w"].data(), words)
    np.testing.assert_array_equal(await tensors["b"].data(), words[:5])
    assert len(reports) > 1 and reports == sorted(reports)
    assert {report[::2] for report in reports} == {("large weights.safetensors", reports[-1][1])}


@on(*PAGES)
async def test_a_blocking_load_and_other_sources(pw, gpu):
    import js

    await pw.init("webgpu")
    words = random_words(100)
    np.savez_compressed(archive := io.BytesIO(), w=words)
    url = await put("w.safetensors", packed(w=words))
    blob = await (await js.fetch(url)).blob()
    for source in (url, await put("w.npz", archive.getvalue()), blob, js.URL.createObjectURL(blob)):
        np.testing.assert_array_equal(pw.load(source)["w"].numpy(), words)


@on("main-jspi")
async def test_the_cache_follows_the_server_and_stands_in_for_it(pw, gpu):
    import js

    await pw.init("webgpu")
    old, new = random_words(50), random_words(50, seed=1)
    index = json.dumps({"weight_map": {"w": "a.safetensors"}}).encode()
    await put("me/model/resolve/main/model.safetensors.index.json", index)
    await put("me/model/resolve/main/a.safetensors", packed(w=old))
    await asyncio.sleep(1.1)  # This server tells versions apart by the second.

    async def load():
        with patch.dict(os.environ, HF_ENDPOINT=f"{js.location.origin}/folders"):
            return (await pw.load_async("me/model"))["w"].tolist()

    assert await load() == old.tolist()
    with patch.object(js, "fetch", wraps=js.fetch) as fetch:
        assert await load() == old.tolist()
    assert [c.kwargs.get("method") for c in fetch.mock_calls if "a.safe" in c.args[0]] == ["HEAD"]
    for words in (new, old, new):
        await put("me/model/resolve/main/a.safetensors", packed(w=words))
        assert await load() == words.tolist()
    with offline():
        assert await load() == new.tolist()
        with pytest.raises(OSError, match="no connection"):
            await pw.load_async(f"{js.location.origin}/folders/never.safetensors")


@on("main-jspi")
async def test_a_bad_download_is_named_and_not_kept(pw, gpu):
    await pw.init("webgpu")
    good = packed(w=random_words(100))
    for name, data, message in [
        ("w.cut", good, "download was cut off"),
        ("short", good[:-1], "cut off"),
        ("empty", b"", "is empty"),
        ("page", b"\n<html>Sign in</html>", "HTML"),
        ("pointer", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ]:
        url = await put(name, data)
        with pytest.raises(pw.FormatError, match=message):
            await pw.load_async(url)
        assert not await is_cached(url)
    with pytest.raises(FileNotFoundError, match="404"):
        await pw.load_async(f"{url}-absent")


@on("main-jspi")
async def test_a_full_cache_costs_only_a_warning(pw, gpu):
    import js

    await pw.init("webgpu")
    words = random_words(100_000)
    url = await put("over-quota", packed(w=words))

    async def set_quota(size):
        js.console.log(f"set the quota to {size}")
        await asyncio.sleep(1)

    await set_quota(1)
    try:
        with pytest.warns(RuntimeWarning, match="QuotaExceededError"):
            tensors = await pw.load_async(url)
    finally:
        await set_quota(2**32)
    np.testing.assert_array_equal(tensors["w"].numpy(), words)
    assert not await is_cached(url)
