import asyncio
from array import array

import pytest

from pyweb_tensor.backends.webgpu import bursts, status

STAMP = status.stamp_commands(0)


@pytest.mark.parametrize("gap, submits", [(0.00001, 8 + 3), (0.0003, 8 + 7), (0.01, 36)])
def test_only_flushes_in_quick_succession_share_submits(gap, submits, monkeypatch):
    sent, now = [], [1.0]
    monkeypatch.setattr(bursts, "perf_counter", lambda: now[0])

    async def main():
        queue = bursts.Bursts(lambda words: sent.append(words) or True)
        for number in range(1, 37):
            now[0] += gap
            queue.add([], array("I", [1000 + number]), STAMP, number)
        await asyncio.sleep(0)  # The rest goes as soon as the event loop turns.

    asyncio.run(main())
    assert len(sent) == submits
    assert [word for words in sent for word in words[: -len(STAMP)]] == list(range(1001, 1037))
    stamped = 0
    for words in sent:
        assert stamped + words[status.MERGED_WORD] + 1 == words[status.NUMBER_WORD]
        stamped = words[status.NUMBER_WORD]
