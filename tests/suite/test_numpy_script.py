"""`pyweb_tensor.numpy` gives a 64-bit desktop's answers on every device and host."""

import pyweb_tensor.numpy as np


def test_integers_have_64_bits():
    assert repr(np.arange(100_000).sum()) == "np.int64(4999950000)"
    draws = np.random.RandomState(0).randint(10**6, size=2)
    assert (draws * draws).tolist() == [985772**2, 305711**2]
    assert np.random.RandomState(0).randint(9, size=2, dtype="int32").dtype == np.int32


def test_floats_have_64_bits():
    days = np.array([2460000.51, 2460000.52])
    assert abs(float(np.diff(days)[0]) - (2460000.52 - 2460000.51)) < 1e-15
    assert [bool(day > 2460000.515) for day in (days[0], (days + 0)[1])] == [False, True]
