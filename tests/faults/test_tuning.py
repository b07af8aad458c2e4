"""Choosing kernels by timing them. These adapters are software, which the tests have to hide."""

import json
import sys

import numpy as np
from scenarios import on

A, B = np.random.default_rng(0).integers(-4, 5, (2, 8, 8)).astype(np.float32)
KIND = "mnk 1+ 8 8 8 float32/k float32"


async def open_as_hardware(pw):
    await pw.init("webgpu")
    backend = sys.modules["pyweb_tensor._src.runtime.devices"].devices.default
    backend.is_software = False
    return backend


async def shader_after(pw, backend, runs):
    a, b = pw.tensor(A), pw.tensor(B)
    for _ in range(runs):
        np.testing.assert_array_equal(await (a @ b).data(), A @ B)
    await pw.init(tune=backend.tunes)
    async with pw.profile() as profile:
        np.testing.assert_array_equal(await (a @ b).data(), A @ B)
    [kernel] = profile.kernels
    return kernel.source


def favour_the_last(races):
    """Run every race in earnest, and then report that its last variant won."""
    from pyweb_tensor._src.backends.webgpu import tuning

    race, variants = tuning.Tuner._race, tuning.variants

    def two_small_variants(*args):  # Tiles take seconds to compile here.
        [default] = variants(*args)
        return [default, default._replace(steps=2)]

    async def rigged(self, launches, repeats):
        races.append(repeats)
        times = await race(self, launches, repeats)
        assert len(times) == len(launches)
        assert not repeats or min(times) >= 0
        return [3.0 if one.source == launches[-1].source else 9.0 for one in launches]

    tuning.Tuner._race, tuning.variants = rigged, two_small_variants


@on("worker-canvas", "desktop", start=False)
async def test_the_winner_is_used_and_remembered(start, gpu):
    pw, races = start(), []
    backend = await open_as_hardware(pw)
    favour_the_last(races)
    default = await shader_after(pw, backend, 2)
    assert backend.tuner is None
    before = pw.stats()
    winner = await shader_after(pw, backend, 8)
    assert winner != default
    assert pw.stats().dispatches - before.dispatches == 9

    await pw.init(tune=False)
    assert await shader_after(pw, backend, 9) == default

    pw, races = start(), []
    backend = await open_as_hardware(pw)
    favour_the_last(races)
    assert await shader_after(pw, backend, 9) == winner
    assert races == [0]


@on("desktop", start=False)
async def test_a_damaged_note_is_ignored(start, gpu):
    pw = start()
    backend = await open_as_hardware(pw)
    from pyweb_tensor._src.backends.webgpu.tuning import Tuner

    favour_the_last([])
    tuner = Tuner(backend, backend.driver.stopwatch())
    for note in ['{"mnk', "[1]", json.dumps({KIND: "Tiles(0)"})]:
        await backend.driver.stopwatch().keep(tuner._name, note)
        backend.tuner = None
        backend.plans.clear()
        await shader_after(pw, backend, 9)
    assert list(backend.tuner.choices) == [KIND]


@on("desktop")
async def test_nothing_is_timed_on_a_software_adapter(pw, gpu):
    backend = await open_as_hardware(pw)
    backend.is_software = True
    await shader_after(pw, backend, 9)
    assert backend.tuner is None
