"""Python's memory moves when it grows, and its upper half has addresses past the signed range.

This file's name sorts last, since pages keep that memory, and Pyodide then garbles long strings.
"""

import numpy as np
from scenarios import MIB, PAGES, in_callback, on, on_gpu, random_words


def heap_bytes():
    import pyodide_js

    return pyodide_js._module.HEAPU8.length


@on(*PAGES)
async def test_the_heap_grows_during_a_transfer(pw, gpu):
    from pyodide.ffi import create_once_callable

    device = await pw.init()
    words, ballast = random_words(100_000), []

    def grow():
        ballast.append(np.empty(heap_bytes(), np.uint8))

    for blocking in {False, device.blocking_reads == "jspi"}:
        tensor = on_gpu(pw, words)
        before = heap_bytes()
        gpu.atNextRead(create_once_callable(grow))
        np.testing.assert_array_equal(tensor.numpy() if blocking else await tensor.data(), words)
        assert heap_bytes() > before
        ballast.clear()

    # Between taking an upload's snapshot and sending it, while its buffer is being checked.
    tensor, before = ~pw.tensor(words[:70_000]), heap_bytes()
    gpu.atNextRead(create_once_callable(grow))
    np.testing.assert_array_equal(await tensor.data(), ~words[:70_000])
    assert heap_bytes() > before


@on(*PAGES)
async def test_arrays_above_two_gibibytes(pw, gpu):
    import js

    ballast = []  # Never touched, so it takes addresses but no memory.
    for size in (64 * MIB, MIB, 2**15):
        while not ballast or ballast[-1].ctypes.data < 2**31 or ballast[-1].size != size:
            ballast.append(np.empty(size, np.uint8))

    await pw.init()
    words = random_words(300_000)
    found = await on_gpu(pw, words).data()
    assert min(words.ctypes.data, found.ctypes.data) > 2**31
    np.testing.assert_array_equal(found, words)
    np.testing.assert_array_equal(on_gpu(pw, words).numpy(), words)
    np.testing.assert_array_equal(in_callback(gpu, on_gpu(pw, words).numpy), words)
    assert int(pw.tensor(js.Int32Array.new(300_000).fill(3)).sum()) == 900_000

    pixels = words.astype(np.uint8).reshape(200, 500, 3)
    for kind in ("webgpu", "webgl", "wasm", "cpu"):
        canvas = js.OffscreenCanvas.new(1, 1)
        pw.draw(pw.tensor(pixels, device=kind), canvas)
        np.testing.assert_array_equal(pw.from_image(canvas).numpy()[..., :3], pixels)

    from pyweb_tensor._src.backends.browser import call, from_js, js_bytes

    data = words.tobytes()  # As the file of a picture goes to the browser's decoder.
    assert (id(data) > 2**31, from_js(js_bytes(data)).tobytes() == data) == (True, True)
    text = "ab" * MIB  # As a shader or a prompt goes.
    assert (id(text) > 2**31, call(js, "String", text) == text) == (True, True)
