"""Every call of the table runs, and gives what NumPy or PyTorch gives."""

import dataclasses

import numpy as np
import pytest
import scipy
import torch

from benchmarks.calls import table, timing


@pytest.mark.parametrize("code", table.CALLS)
def test_call_agrees_with_its_peer(code):
    call = dataclasses.replace(table.CALLS[code], code=code.replace("'cuda'", "'cpu'"))
    ours = timing.ours(call.library)
    peer = timing.Library(
        scipy if call.library == "scipy" else np, np.array, np.asarray, lambda: None
    )
    if call.library == "torch":
        ours = dataclasses.replace(ours, upload=ours.module.tensor)
        peer = dataclasses.replace(peer, module=torch, upload=torch.tensor)
    got, expected = (
        timing.sample_of(call, [*map(side.download, timing.prepare(call, "small", side)())])
        for side in (ours, peer)
    )
    assert timing.agree(call, got, expected)
    assert not timing.agree(call, [[row[0], *np.add(row[1:], 1e6)] for row in got], expected)
