import numpy as np
import pytest
from support.calls import agree, dtypes_or, exact_sample
from support.compare import counting, sample

import pyweb_tensor as pw


def test_the_parts_of_complex_numbers_are_views():
    def written(xp, z):
        real, imag = z.real, z[::-1].imag
        z *= 2
        real[0, 1:] = 7
        imag[imag < 0] = 0
        z[1].real += 1
        z[:, 0].imag = [3, 4]
        total = z.sum().real
        return z, real, imag, total

    for dtype in {"complex64", "complex128"} & set(dtypes_or("complex64")):
        agree(written, exact_sample((2, 3), dtype))


def test_a_long_run_of_writes_to_a_part():
    z = pw.zeros(4, pw.complex64)
    for _ in range(300):
        z.imag += 1
    assert z.tolist() == [300j] * 4


def test_the_parts_of_real_numbers():
    agree(lambda xp, x: (x.real, x.imag), sample(3, "float32"))
    with pytest.raises(TypeError, match="no imaginary part"):
        pw.ones(2).imag = 1


def test_which_parts_share_memory():
    def answers(xp):
        z = xp.zeros(3, "complex64")
        views = [z, z.real, z.imag[1:], xp.broadcast_to(z.imag[:1], 2)]
        return [xp.shares_memory(a, b) for a in views for b in views]

    assert answers(pw) == answers(np)


def test_flat():
    def written(xp, x):
        before = x.flat[::2]
        x.flat[::4] += 1
        x.T.flat[[1, 2]] = 7, 8
        x[2].flat = 5
        return x, before, x.T.flat[-2], xp.asarray(list(x.T.flat)), xp.asarray(x.flat)

    agree(written, exact_sample((3, 3), "float32"))


@pytest.mark.parametrize("order", "CF")
def test_orders_of_methods(order):
    def laid_out(xp, x):
        return x.ravel(order), x.flatten(order), x.reshape(3, 2, order=order), x.copy(order)

    x = sample((2, 3), "int32")
    agree(laid_out, x)
    assert pw.tensor(x).tobytes(order) == x.tobytes(order)


def test_ndarray():
    assert isinstance(pw.ones(2), pw.ndarray)
    assert not isinstance([1], pw.ndarray)
    assert pw.ndarray((2, 3), pw.bool_).shape == (2, 3)


def test_other_names_are_numpys():
    with counting() as change:
        assert pw.issubdtype(pw.float32, pw.floating)
        assert pw.arange(4)[pw.s_[1:3]].tolist() == [1, 2]
    assert change.host_fallbacks == 0
    with pytest.warns(match="numpy.poly has no GPU version"), counting() as change:
        assert pw.poly(pw.tensor([1.0, 2.0])).tolist() == [1, -3, 2]
    assert change.host_fallbacks == 1
    with pytest.raises(AttributeError, match="'pyweb_tensor' has no attribute 'zeroes'"):
        _ = pw.zeroes


def test_an_integer_scalar_repeats_a_sequence():
    def uses(xp):
        count = xp.asarray([1, 3]).max()
        return [0.5] * count, count * (1, 2), "#" * count, (xp.asarray(3) * [1, 2]).tolist()

    assert uses(pw) == uses(np)


def test_a_list_keeps_its_digits_in_a_float64_product():
    x = pw.tensor(np.array([1.0, 0.0]))
    assert (x @ [0.1, 0.2]).item() == ([0.1, 0.2] @ x).item() == 0.1


def test_strides_are_those_of_a_read():
    x = pw.tensor(np.arange(24, dtype=np.int16).reshape(4, 6)).T[::2]
    assert x.strides == x.numpy().strides


def test_flat_compares_by_element():
    a = np.array([[1, 2], [1, 3]], np.int32)
    x = pw.tensor(a).T
    assert (x.flat == 1).tolist() == (a.T.flat == 1).tolist()
    assert (x.flat != a.ravel()).tolist() == (a.T.flat != a.ravel()).tolist()
