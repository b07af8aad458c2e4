"""Loops on the device, where a submit fails, work is cut short, or Python cannot wait."""

import asyncio
import importlib

import numpy as np
import pytest
from scenarios import EVERYWHERE, PAGES, hidden, in_callback, on


def shorten():
    """A submit then has about ten small dispatches."""
    work = importlib.import_module("pyweb_tensor._src.compiler.work")
    work.MAX_WORK = work.MILLISECOND // 20


def count_up(pw, start, end):
    return pw.while_loop(lambda x: x[0] < end, lambda x: x[::-1] + 1, start)


@on(*EVERYWHERE)
async def test_a_failure_in_the_middle_of_a_loop_is_never_a_result(pw, gpu):
    await pw.init()
    shorten()
    driver = importlib.import_module("pyweb_tensor._src.runtime.devices").devices.default.driver
    dispatch, calls = driver.dispatch, []

    def failing(*arguments):
        driver.hurry()
        gpu.failNextSubmit = len(calls) == 3
        calls.append(arguments)
        return dispatch(*arguments)

    loops = [
        lambda x: pw.fori_loop(0, 60, lambda _, x: x[::-1] + 1, x),
        lambda x: pw.fori_loop(0, 400, lambda i, x: x[::-1] + (i < 60), x),
        lambda x: count_up(pw, x, 60),
    ]
    for loop in loops:
        assert loop(pw.zeros(2, pw.int32)).tolist() == [60, 60]
        driver.dispatch, calls = failing, []
        with pytest.raises(pw.DeviceError, match="rejected"):
            loop(pw.zeros(2, pw.int32)).tolist()
        driver.dispatch = dispatch
        assert len(calls) > 3
        assert loop(pw.zeros(2, pw.int32)).tolist() == [60, 60]


@on(*PAGES)
async def test_other_tasks_go_on_during_a_while_loop(pw, gpu):
    await pw.init()
    start = pw.zeros(2, pw.int32) + 0
    pw.eval(start)

    async def meanwhile():
        for _ in range(3):
            start[0] += 100
            await start.data()
        return start.tolist()

    reads = count_up(pw, start, 300).tolist_async(), meanwhile()
    assert await asyncio.gather(*reads) == [[300, 300], [300, 0]]


@on("worker-canvas")
async def test_where_python_cannot_block_an_awaited_read_runs_a_while_loop(pw, gpu):
    import js

    with hidden(js, "OffscreenCanvas"):
        assert (await pw.init()).blocking_reads == "none"
        x = count_up(pw, pw.zeros(2, pw.int32), 50)
        for _ in range(300):  # Past the depth at which a flush is tried.
            x = x + 1
        with pytest.raises(pw.DeviceError, match="await"):
            in_callback(gpu, x.tolist)
        assert await x.tolist_async() == [350, 350]
        shorten()
        y = pw.fori_loop(0, 400, lambda _, y: pw.cond(y[0] < 9, np.negative, np.square, y), x * 0)
        pw.eval(y)
        assert await y.tolist_async() == [0, 0]
