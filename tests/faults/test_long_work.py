"""A command list that is cut into several submits, any of which may fail."""

import importlib

import numpy as np
import pytest
from scenarios import EVERYWHERE, PAGES, on, on_gpu, random_words, start_burst


def shorten():
    """Each dispatch is then eight workgroups, in a submit of its own."""
    importlib.import_module("pyweb_tensor._src.compiler.work").MAX_WORK = 1


@on(*EVERYWHERE)
async def test_a_failure_in_any_one_submit_reaches_the_result(pw, gpu):
    await pw.init()
    words = random_words(24 * 1024)
    x = on_gpu(pw, words)
    shorten()
    driver = importlib.import_module("pyweb_tensor._src.runtime.devices").devices.default.driver
    dispatch, calls = driver.dispatch, []

    def failing(*arguments):
        driver.hurry()
        gpu.failNextSubmit = len(calls) == victim
        calls.append(arguments)
        return dispatch(*arguments)

    for victim in range(3):  # noqa: B007
        np.testing.assert_array_equal((x + 1).numpy(), words + 1)
        driver.dispatch, calls = failing, []
        result = x + 2
        pw.eval(result)
        driver.dispatch = dispatch
        assert len(calls) == 3
        with pytest.raises(pw.DeviceError, match="rejected"):
            result.numpy()
    np.testing.assert_array_equal((x + 2).numpy(), words + 2)


@on(*PAGES)
async def test_the_pieces_of_long_work_are_not_joined_again_in_a_burst(pw, gpu):
    await pw.init()
    words = random_words(80 * 1024)
    x = on_gpu(pw, words)
    shorten()
    pw.eval(x + 1)
    start_burst(pw, pw.zeros(4, dtype=pw.int32))
    before = gpu.submitsInFlight
    result = x + 2
    pw.eval(result)
    assert gpu.submitsInFlight - before >= 9
    np.testing.assert_array_equal(result.numpy(), words + 2)
