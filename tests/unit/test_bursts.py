import asyncio
from array import array

import pytest

from pyweb_tensor._src.backends.webgpu import bridge, driver
from pyweb_tensor._src.compiler.work import MAX_WORK

STAMP = driver.stamp_commands(0)


@pytest.mark.parametrize("gap, submits", [(0.00001, 8 + 3), (0.0003, 8 + 7), (0.01, 36)])
def test_only_flushes_in_quick_succession_share_submits(gap, submits, monkeypatch):
    sent, now = [], [1.0]
    monkeypatch.setattr(bridge, "perf_counter", lambda: now[0])

    async def main():
        queue = bridge.Bursts(lambda words: sent.append(words) or True)
        for number in range(1, 37):
            now[0] += gap
            queue.add([], array("I", [1000 + number]), STAMP, number, 1.0)
        await asyncio.sleep(0)  # The rest goes as soon as the event loop turns.

    asyncio.run(main())
    assert len(sent) == submits
    assert [word for words in sent for word in words[: -len(STAMP)]] == list(range(1001, 1037))
    stamped = 0
    for words in sent:
        assert stamped + words[driver.MERGED_WORD] + 1 == words[driver.NUMBER_WORD]
        stamped = words[driver.NUMBER_WORD]


def test_a_shared_submit_stays_within_the_limit_of_work(monkeypatch):
    sent = []
    monkeypatch.setattr(bridge, "perf_counter", lambda: 1.0)
    percents = [1] * 40 + [30, 30, 30, 30, 100, 5, 60, 60] * 3

    async def main():
        queue = bridge.Bursts(lambda words: sent.append(words) or True)
        for number, percent in enumerate(percents, 1):
            queue.add([], array("I", [percent]), STAMP, number, MAX_WORK * percent / 100)
        queue.release()

    asyncio.run(main())
    shares = [list(words[: -len(STAMP)]) for words in sent]
    assert [percent for share in shares for percent in share] == percents
    assert max(map(sum, shares)) == 100
    assert [5, 60] in shares
