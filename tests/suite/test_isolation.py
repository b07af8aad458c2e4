"""One task's `no_grad` block or `jit` recording is nothing to another."""

import asyncio
import copy
import pickle

import pytest

import pyweb_tensor as pw
import pyweb_tensor.torch as torch
from pyweb_tensor._src.transforms.effects import just_once

BLOCKS = [pw.no_grad, torch.no_grad, torch.inference_mode, lambda: torch.set_grad_enabled(False)]


def is_tracking():
    return (pw.ones(2).requires_grad_() * 2).requires_grad


@pytest.mark.parametrize("no_grad", BLOCKS)
def test_a_block_that_awaits_leaves_other_tasks_alone(no_grad):
    seen = []

    async def evaluate():
        with no_grad():
            await asyncio.sleep(0)
            await asyncio.sleep(0)
            seen.append(("evaluate", is_tracking()))

    async def train():
        await asyncio.sleep(0)
        seen.append(("train", is_tracking()))

    async def main():
        await asyncio.gather(evaluate(), train())

    asyncio.run(main())
    assert seen == [("train", True), ("evaluate", False)]
    assert is_tracking()


def test_a_block_that_reads_leaves_other_tasks_alone():
    """With JSPI, other tasks run during a blocking read."""

    async def evaluate():
        with pw.no_grad():
            for n in range(5):
                assert (pw.arange(3) + n).sum().item() == 3 + 3 * n

    async def train():
        seen = []
        for _ in range(20):
            seen.append(is_tracking())
            await asyncio.sleep(0)
        return seen

    async def main():
        return await asyncio.gather(train(), evaluate())

    assert all(asyncio.run(main())[0])


def test_tasks_may_share_one_block_and_leave_it_in_any_order():
    block = torch.no_grad()

    async def use(turns):
        with block:
            for _ in range(turns):
                await asyncio.sleep(0)
                assert not is_tracking()
        assert is_tracking()

    async def main():
        await asyncio.gather(use(1), use(3), use(2))

    asyncio.run(main())


def test_a_task_is_in_the_block_that_started_it_until_that_ends():
    async def look():
        during = is_tracking()
        await asyncio.sleep(0)
        await asyncio.sleep(0)
        return during, is_tracking()

    async def main():
        with pw.no_grad():
            task = asyncio.ensure_future(look())
            await asyncio.sleep(0)
        return await task

    assert asyncio.run(main()) == (False, True)


def test_switching_gradients_off_lasts_beyond_a_notebooks_cell():
    async def cell(enabled):
        torch.set_grad_enabled(enabled)

    asyncio.run(cell(False))
    is_still_off = not is_tracking()
    asyncio.run(cell(True))
    assert is_still_off
    assert is_tracking()


def test_a_task_that_runs_during_a_recording_is_not_in_it():
    w, other = pw.tensor([1.0, 2.0], requires_grad=True), pw.zeros(2)
    seen = []

    async def meanwhile():
        other[0] += 1
        seen.append((await (w.detach() + 1).tolist_async(), w.grad))

    def switch_tasks():
        asyncio.run(meanwhile())

    @pw.jit
    def step(x):
        w.grad = None
        (w * x).sum().backward()
        with pw.no_grad():
            w[...] -= w.grad
        just_once(switch_tasks)

    for _ in range(3):
        step(pw.ones(2))
    assert [values for values, _ in seen] == [[2, 3], [1, 2]]
    assert seen[0][1] is None
    assert other.tolist() == [2, 0]
    assert w.tolist() == [-2, -1]


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_devices_can_be_copied_and_pickled(duplicate, device):
    place = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
    ours, theirs = map(duplicate, (device, place))
    assert ours == device
    assert pw.ones(2, device=ours).device == device
    assert type(theirs) is torch.device
    assert repr(theirs) == repr(place)
    assert torch.ones(2).to(theirs).tolist() == [1, 1]
