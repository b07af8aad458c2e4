"""Arrays that outlive their tensors keep their values, and nothing on the device."""

import numpy as np
import pytest

import pyweb_tensor as pw


@pytest.mark.parametrize("key", [..., slice(1, None)], ids=["whole", "view"])
def test_a_list_of_frames_does_not_keep_their_tensors(key):
    state, frames = pw.arange(4096.0), []
    kept = state * 1
    shared = np.asarray(kept)
    before = pw.stats().live_bytes
    for _ in range(30):
        state = state + 1
        frames.append(np.asarray(state[key]))
    shared[0] = 7
    assert pw.stats().live_bytes - before <= 5 * state.nbytes
    assert [frame[-1] for frame in frames] == [*range(4096, 4126)]
    assert kept[0] == 7


def test_a_tensor_that_is_still_held_keeps_its_values():
    x = pw.arange(4.0) + 1
    by_name = x.__buffer__(0)
    view = (pw.arange(4.0) + 1)[1:]
    arrays = [np.asarray(each) for each in (view, view, *map(pw.ones, range(1, 9)))]
    assert (x.tolist(), view.tolist()) == (by_name.tolist(), arrays[0].tolist())
