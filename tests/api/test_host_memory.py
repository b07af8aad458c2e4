"""A call that promises no copy of the caller's memory passes writes on, or raises."""

import array

import numpy as np
import pytest

import pyweb_tensor as pw
import pyweb_tensor.numpy as pwnp

both = pytest.mark.parametrize("xp", [pw, pwnp], ids=["pw", "numpy"])


@both
@pytest.mark.parametrize(
    "call",
    [
        "xp.asarray(a, copy=False)",
        "xp.array(a[:, ::2], copy=False)",
        "xp.asarray(a.T, order='F', copy=False).T",
        "xp.reshape(a, -1, copy=False)",
        "xp.astype(a, a.dtype, copy=False)",
        "xp.frombuffer(a, 'float32')",
    ],
)
def test_writes_go_both_ways(xp, call):
    a = np.zeros((2, 4), "float32")
    shared = eval(call, {"xp": xp, "a": a})
    shared.flat[0] = 3
    a[1, 2] = 4
    assert (a[0, 0], float(shared.sum())) == (3, 7)


@both
@pytest.mark.parametrize("options", [{"dtype": "float32"}, {"order": "F"}])
def test_a_conversion_is_refused(xp, options):
    with pytest.raises(ValueError, match="copy"):
        xp.asarray(np.zeros((2, 2)), copy=False, **options)


@both
def test_a_read_only_array_stays_so(xp):
    with pytest.raises(ValueError, match="read-only"):
        xp.asarray(np.broadcast_to(1.0, 3), copy=False)[0] = 2


@both
def test_nan_to_num_in_place(xp):
    a = np.array([1, np.nan])
    xp.nan_to_num(a, copy=False)
    assert a.tolist() == [1, 0]


@both
def test_the_buffer_of_a_bytearray_or_a_tensor(xp):
    data, t = bytearray(3), xp.zeros(2, "int32")
    xp.frombuffer(data, "uint8", offset=1)[...] += 5
    xp.frombuffer(t, "uint8")[4] = 7
    assert (list(data), t.tolist()) == ([0, 5, 5], [0, 7])


@pytest.mark.parametrize("dtype", [">i2", "bfloat16"])
def test_a_buffer_that_was_converted_refuses_writes(dtype):
    with pytest.raises(ValueError, match="read-only"):
        pw.frombuffer(bytearray(4), dtype)[0] = 1


def test_the_namespace_shares_any_buffer_as_numpy_does():
    numbers = array.array("d", [1, 2])
    pwnp.asarray(numbers)[...] *= 2
    pwnp.asarray(memoryview(numbers), copy=False)[0] = 9
    assert list(numbers) == [9, 4]
    with pytest.raises(ValueError, match="read-only"):
        pwnp.frombuffer(bytes(8))[0] = 1
