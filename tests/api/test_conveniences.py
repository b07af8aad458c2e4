import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from support.calls import agree, dtypes_or, exact_sample
from support.compare import sample

import pyweb_tensor as pw


@pytest.mark.parametrize(
    "call",
    [
        lambda xp, p: (xp.polyadd(p, p[:2]), xp.polysub(p[:1], p)),
        lambda xp, p: (xp.polymul(xp.pad(p, 1), p), xp.polymul(p * 0, p)),
        lambda xp, p: (xp.ediff1d(p[:, None]), xp.ediff1d(p, p[:2], p[0]), xp.ediff1d(p[:0])),
        lambda xp, p: (xp.trim_zeros(xp.pad(p, 2)), xp.trim_zeros(p * 0, "b")),
        lambda xp, p: xp.trim_zeros(xp.pad(p[None], 1), "f", axis=-1),
        lambda xp, p: [xp.rollaxis(p.reshape(1, 2, 3), 1, start) for start in range(-3, 4)],
        lambda xp, p: xp.apply_along_axis(lambda v: xp.outer(v, v[:1]), 0, p.reshape(2, 3)),
        lambda xp, p: xp.apply_along_axis(lambda v, at: v[at], -1, p.reshape(2, 3), 1),
    ],
)
def test_short_vectors(call):
    for dtype in {"int32", "float32", "float64", "complex64"} & set(dtypes_or("float32")):
        agree(call, exact_sample(6, dtype))


@pytest.mark.parametrize("m", [0, 1, 3])
def test_derivatives_and_antiderivatives_of_polynomials(m):
    def both(xp):
        return xp.polyder([3, 0, 2], m), xp.polyint([3, 0, 2], m), xp.polyint([1.5], m, [4, 5, 6])

    agree(both, rtol=1e-6, narrowed=True)


def test_unwrap():
    phases = np.angle(np.exp(1j * np.cumsum(sample((2, 300), "float64") % 3, 1))).astype("f4")
    expected = np.unwrap(phases.astype("f8"))
    np.testing.assert_allclose(pw.unwrap(phases).numpy(), expected, rtol=1e-6, atol=1e-6)
    steps = np.float32([[0, 2, 8, 5, -5, 2, np.nan, 1]]).T
    agree(lambda xp, x: (xp.unwrap(x, axis=0, period=4), xp.unwrap(x, 7, 0, period=4)), steps)
    for period in (4, 5):
        whole = steps[:6, 0].astype("i4")
        agree(lambda xp, x, period=period: xp.unwrap(x, period=period), whole, narrowed=True)


def test_piecewise():
    x = np.float32([-2, -1, 0, 1, 2])
    agree(lambda xp, x: xp.piecewise(x, [x < 0, x < -1], [lambda v: v - v.min(), 7, abs]), x)
    agree(lambda xp, x: xp.piecewise(x, x > 0, [lambda v, by: v * by], 3), x)


@pytest.mark.parametrize("axis, order", [(None, "big"), (0, "little")])
def test_bits(axis, order):
    x = sample((3, 11), "uint8")
    agree(lambda xp, x: xp.packbits(x & 4, axis, order), x)
    for count in (None, -3, 300):
        agree(lambda xp, x, count=count: xp.unpackbits(x, axis, count, order), x)


def test_tensors_from_iterables_and_buffers():
    data = bytes(range(16))
    agree(lambda xp: xp.fromiter((n * n for n in range(9)), xp.int16, 4))
    agree(lambda xp: (xp.frombuffer(data), xp.frombuffer(data, xp.uint16, 3, 2)))
    assert pw.frombuffer(data, ">u2").tolist() == np.frombuffer(data, ">u2").tolist()
    agree(lambda xp: xp.kaiser(9, 5), rtol=1e-6, narrowed=True)


@given(st.tuples(st.slices(4), st.slices(6)), st.tuples(st.slices(6), st.slices(4)))
@settings(max_examples=100)
def test_shared_memory(first, second):
    def answers(xp):
        x = xp.zeros((4, 6))
        a = xp.broadcast_to(x, (2, 4, 6))[(0, *first)]
        others = x.T[second], x.copy(), np.zeros(3)
        return [(xp.shares_memory(a, b), xp.may_share_memory(a, b)) for b in others]

    assert answers(pw) == answers(np)


@pytest.mark.parametrize("window, axis", [((2, 3), None), (4, -1), ((2, 2), (1, 1))])
def test_sliding_windows(window, axis):
    def windows(xp, x):
        view = xp.lib.stride_tricks.sliding_window_view(x[::-1, 1:], window, axis)
        x[1] = 9
        with pytest.raises(ValueError, match="read-only"):
            view[0] = 1
        return view, view.sum(-1)

    agree(windows, exact_sample((3, 6), "float32"))


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda x: pw.polyadd(x, x[None]), pw.ShapeError, "vector"),
        (lambda x: pw.polyder(x, -1), ValueError, "0 or more"),
        (lambda x: pw.polyint(x, 3, x), ValueError, "constant"),
        (lambda x: pw.ediff1d([1, 2], x), pw.DTypeError, "cannot join"),
        (lambda x: pw.trim_zeros(x, "all"), ValueError, "trim"),
        (lambda x: pw.piecewise(x, [x > 0], [1, 2, 3]), ValueError, "3 functions"),
        (lambda x: pw.packbits(x), pw.DTypeError, "integers"),
        (lambda x: pw.unpackbits(x), pw.DTypeError, "uint8"),
        (lambda x: pw.lib.stride_tricks.sliding_window_view(x, 3), pw.ShapeError, "does not fit"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(pw.ones(2))
