"""Tests whose bodies run elsewhere. Both pytest and Pyodide import this and the test modules.

A scenario is `async def test(pw, gpu)`: `pw` is the package, just imported, and `gpu` is the probe
of web/probe.js or desktop_probe.py. With `start=False` it gets the function that imports `pw`.
"""

import contextlib
import importlib
import math
import sys
import traceback
import warnings

import numpy as np
import pytest

MIB = 2**20

# The hosts are set up in conftest.py.
PAGES = ("main-jspi", "worker-canvas")
EVERYWHERE = (*PAGES, "desktop")


def on(*hosts, start=True):
    def decorate(scenario):
        @pytest.mark.parametrize("host", hosts, indirect=True)
        def test(host):
            if problem := host.run(scenario.__module__, scenario.__name__):
                pytest.fail(problem, pytrace=False)

        test.scenario, test.start = scenario, start
        return test

    return decorate


async def run_by_name(module, name, gpu):
    """The traceback of the scenario's failure, or an empty string."""
    test = getattr(importlib.import_module(module), name)
    before = _forget_package()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            await test.scenario(_import_package() if test.start else _import_package, gpu)
    except BaseException:
        return f"{traceback.format_exc()}\N{MIDDLE DOT}"  # Above 2 GiB, Pyodide garbles ASCII.
    finally:
        _forget_package()
        sys.modules.update(before)
    return ""


def _forget_package():
    names = [name for name in sys.modules if name.partition(".")[0] == "pyweb_tensor"]
    return {name: sys.modules.pop(name) for name in names}


def _import_package():
    _forget_package()
    package = importlib.import_module("pyweb_tensor")
    # Whichever device a scenario gets, its tiny tensors have to reach it.
    runtime = importlib.import_module("pyweb_tensor._src.runtime.devices")
    runtime.devices.named.update(runtime.KINDS)
    return package


@contextlib.contextmanager
def hidden(owner, name):
    """Takes a property away from a JS object for a while."""
    import js

    descriptor = js.Object.getOwnPropertyDescriptor(owner, name)
    js.Reflect.deleteProperty(owner, name)
    try:
        yield
    finally:
        js.Object.defineProperty(owner, name, descriptor)


def in_callback(gpu, function):
    """Calls `function` as a widget or a timer would: from JS, with no way to suspend."""
    outcome = {}

    def callback():
        try:
            outcome["value"] = function()
        except Exception as error:
            outcome["error"] = error

    gpu.call(callback)
    if "error" in outcome:
        raise outcome["error"]
    return outcome["value"]


def random_words(count, seed=0):
    return np.random.default_rng(seed).integers(0, 2**32, count, dtype=np.uint32)


def on_gpu(pw, words):
    """A tensor equal to `words` that has no copy on the host."""
    tensor = ~pw.tensor(~words)
    pw.eval(tensor)
    return tensor


def start_burst(pw, total):
    """Adds 1 to `total` in each of 40 flushes, after which further ones are held back."""
    from pyweb_tensor._src.backends.webgpu import bridge as bursts

    bursts.MAX_GAP_SECONDS = bursts.MAX_HELD_SECONDS = math.inf  # However slow the machine is.
    for _ in range(40):
        total += 1
        pw.eval(total)
    pw.synchronize()
