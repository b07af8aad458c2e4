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

    async def rigged(self, launch, repeats):
        races.append(launch.source)
        [time] = await race(self, launch, repeats)
        assert time >= 0
        return [9.0 if launch.source == races[0] else 3.0]

    tuning.Tuner._race, tuning.variants = rigged, two_small_variants


@on("worker-canvas", "desktop", start=False)
async def test_the_winner_is_used_and_remembered(start, gpu):
    pw, races = start(), []
    backend = await open_as_hardware(pw)
    favour_the_last(races)
    default = await shader_after(pw, backend, 2)
    assert backend.tuner is None
    before = pw.stats()
    plans = list(backend.plans.values())
    winner = await shader_after(pw, backend, 8)
    assert list(map(id, backend.plans.values())) == list(map(id, plans))  # None is made again.
    assert winner != default
    assert pw.stats().dispatches - before.dispatches == 9

    await pw.init(tune=False)
    assert await shader_after(pw, backend, 9) == default

    pw, races = start(), []
    backend = await open_as_hardware(pw)
    favour_the_last(races)
    assert await shader_after(pw, backend, 9) == winner
    assert races == []


@on("desktop", start=False)
async def test_a_rising_clock_does_not_make_the_last_variant_win(start, gpu):
    pw, races = start(), []
    backend = await open_as_hardware(pw)
    favour_the_last(races)
    from pyweb_tensor._src.backends.webgpu import tuning

    async def under_a_rising_clock(self, launch, repeats):
        races.append(launch.source)
        slowdown = 4 if len(races) < 5 else 1
        return [slowdown * (3.0 if launch.source == races[0] else 4.0)]

    tuning.Tuner._race = under_a_rising_clock
    default = await shader_after(pw, backend, 2)
    assert await shader_after(pw, backend, 8) == default
    assert list(backend.tuner.choices.values()) == [""]


@on("desktop", start=False)
async def test_a_damaged_note_is_ignored(start, gpu):
    pw = start()
    backend = await open_as_hardware(pw)
    from pyweb_tensor._src.backends.webgpu.tuning import Tuner

    favour_the_last([])
    tuner = Tuner(backend.reviser)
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


def products(pw, backend):
    """Two that have different shaders, and whether the last plan that ran had drafts."""
    x = pw.tensor(np.arange(256, dtype=np.float32).reshape(16, 16) / 7)
    step, send, sent = pw.jit(lambda x: (x @ x).relu() @ x), backend.queue.send, []
    backend.queue.send = lambda executable, *rest: (
        sent.append(executable) or send(executable, *rest)
    )
    return lambda: step(x), lambda: any("share_bits" in source for source in sent[-1].sources)


@on("main-jspi", start=False)
async def test_drafts_are_replaced(start, gpu):
    pw = start()
    backend = await open_as_hardware(pw)
    await pw.init(tune=False)
    step, has_drafts = products(pw, backend)
    first = await step().data()
    assert has_drafts()
    for _ in range(4):
        await step().data()
    await backend.drafts._task
    np.testing.assert_array_equal(await step().data(), first)
    assert not has_drafts()

    del backend.drafts
    step, has_drafts = products(pw, backend)
    step().numpy()
    assert has_drafts()
    for _ in range(20):  # With no turn of the event loop.
        pw.eval(step())
    assert not has_drafts()
    np.testing.assert_array_equal(step().numpy(), first)


@on("desktop")
async def test_shaders_compile_while_others_are_written(pw, gpu):
    backend = await open_as_hardware(pw)
    from pyweb_tensor._src.backends.webgpu.codegen import launch

    write, play, events = launch.write_shader, backend.driver.play, []
    launch.write_shader = lambda signature: events.append("write") or write(signature)
    backend.driver.play = lambda *commands: events.append("play") or play(*commands)
    x = pw.tensor(A)
    pw.eval(x.sum(0), x[1:].max(1), x[2:] + 1)
    assert events[:4] == ["write", "write", "play", "write"]
