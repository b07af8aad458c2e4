"""`np.asarray(t)` shares the tensor's elements, as it would an array's."""

import gc
import weakref

import numpy as np
import pytest
from hypothesis import given, strategies as st

import pyweb_tensor as pw
from pyweb_tensor._src.tensor.handle import exports


def with_nditer(a):
    for element in np.nditer(a, op_flags=["readwrite"]):
        element[...] += 1


def despite_the_flag(a):
    """As a C routine does that never looks."""
    array = np.asarray(a)
    array.flags.writeable = False
    np.ctypeslib.ctypes.memset(array.ctypes.data, 0, array.nbytes)


def with_a_later_read(a):
    array = np.asarray(a)
    array[0] = 7
    a += a
    array[1] += array[0]


def through_two_parts(a):
    row, column = np.asarray(a[0]), np.asarray(a[:, 1])
    row[0], column[1] = -1, -2
    a[0, 2] = a.sum()
    row *= 2


def through_many_rows(a):
    rows = [np.asarray(row) for row in a.reshape(6, 2)]
    for at, row in enumerate(rows):
        row[at % 2] = -at


WRITES = [
    with_nditer,
    despite_the_flag,
    with_a_later_read,
    through_two_parts,
    through_many_rows,
    lambda a: np.asarray(a).fill(3),
    lambda a: np.asarray(a.T[::-2]).fill(3),
    lambda a: np.asarray(a, copy=False)[1:].T.fill(3),
    lambda a: np.asarray(a.view("int32")).fill(1 << 30),
    lambda a: np.array(a).fill(3),
    lambda a: np.asarray(a, "float64").fill(3),
    lambda a: np.asarray(a[0, 0]).fill(3),
    lambda a: memoryview(np.asarray(a)).__setitem__((1, 1), 3.0),
    lambda a: a.view([("u", "f4"), ("v", "f4")])["v"].fill(3),
    lambda a: np.random.default_rng(0).shuffle(np.asarray(a)),
    lambda a: np.random.default_rng(0).permutation(a[0]),
]


@pytest.mark.parametrize("write", WRITES)
def test_a_write_has_the_effect_that_it_has_on_an_array(write):
    expected = np.arange(12, dtype="float32").reshape(3, 4)
    tensor = pw.tensor(expected) + 0
    write(expected), write(tensor)
    assert tensor.tolist() == expected.tolist()


KEYS = st.sampled_from(
    [np.s_[...], np.s_[1], np.s_[1:], np.s_[:, 2], np.s_[::-1, ::2], np.s_[2, 1:]]
)


@given(st.lists(st.tuples(st.sampled_from(["share", "host", "device", "drop"]), KEYS), max_size=14))
def test_any_order_of_writes_ends_as_numpys_does(steps):
    expected, tensor, pairs = np.zeros((3, 4), "int32"), pw.zeros((3, 4), "int32"), []
    for number, (action, key) in enumerate(steps, 1):
        if action == "share":
            pairs.append((expected[key], np.asarray(tensor[key])))
        elif action == "device":
            expected[key] += number
            tensor[key] += number
        elif pairs and action == "host":
            for array in pairs[number % len(pairs)]:
                array[-1] = -number
        elif pairs:
            del pairs[number % len(pairs)]
        assert tensor.tolist() == expected.tolist()
        assert all(np.array_equal(*pair) for pair in pairs)


def test_an_earlier_result_keeps_its_values():
    x = pw.ones(2)
    array, doubled = np.asarray(x), x * 2
    array[0] = 5
    assert (doubled.tolist(), (x * 2).tolist()) == ([2, 2], [10, 2])


def test_the_parts_of_a_complex_tensor_are_shared():
    z = pw.zeros(2, "complex64")
    parts = np.asarray(z.imag)
    parts[0] = 1
    z[1] = 2j
    assert (z.tolist(), parts.tolist()) == ([1j, 2j], [1, 2])


def test_a_replay_sees_the_array_and_the_array_sees_the_replay():
    @pw.jit
    def double(x):
        x *= 2

    x = pw.ones(2)
    array = np.asarray(x)
    for step in range(1, 4):
        array[0] = step
        double(x)
        assert array.tolist() == [2 * step, 2**step]


def test_a_kernel_sees_the_array_and_the_array_sees_the_kernel():
    @pw.kernel
    def double(x):
        i = pw.global_id(0)
        x[i] *= 2

    x = pw.ones(2)
    array = np.asarray(x)
    for step in range(1, 5):
        array[0] = step
        double(x, grid=2)
        assert array.tolist() == [2 * step, 2**step]


def test_a_parameter_stays_a_leaf():
    w = pw.ones(2).requires_grad_()
    np.asarray(w)[0] = 3
    (w * w).sum().backward()
    assert w.grad.tolist() == [6, 2]


def test_what_cannot_be_written_is_read_only():
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(pw.broadcast_to(pw.ones(2), (2, 2)))[0] = 2


def test_numpy_gives_a_copy():
    x = pw.ones(2)
    x.numpy()[0] = 2
    assert x.tolist() == [1, 1]


@pytest.mark.filterwarnings("ignore:you are shuffling")
def test_numpys_shuffle_loses_no_row():
    rows, numbers = pw.arange(12).reshape(6, 2), pw.arange(6)
    np.random.default_rng(0).shuffle(numbers)
    with pytest.raises(TypeError, match=r"pw\.random\.shuffle"):
        np.random.default_rng(0).shuffle(rows)
    assert sorted(numbers.tolist()) == [*range(6)] != numbers.tolist()
    assert rows.ravel().tolist() == [*range(12)]


def test_reading_leaves_nothing_behind():
    x = pw.arange(4.0) + 1
    gc.disable()
    try:
        array = np.asarray(x)
        node, memory = x._node, weakref.ref(exports[id(x)].mirrors[0].values)
        del array
        assert (x._node, memory(), id(x) in exports) == (node, None, False)
    finally:
        gc.enable()


def test_a_write_elsewhere_in_the_tensor_reads_nothing():
    x = pw.zeros((2, 4))
    row, before = np.asarray(x[0]), pw.stats().readbacks
    x[1] += 1
    assert (pw.stats().readbacks, row.any()) == (before, False)


def test_a_tensor_is_a_buffer():
    x = pw.zeros((2, 2), "int32")
    with memoryview(x) as memory:
        memory[1, 0] = 7
        x[0, 1] = 3
        assert memory.tolist() == [[0, 3], [7, 0]]
    assert bytes(x) == np.array([0, 3, 7, 0], "int32").tobytes()


def test_an_interrupt_during_the_read_is_not_swallowed(monkeypatch):
    x, interrupts, shared = pw.ones(2), [KeyboardInterrupt()], pw.Tensor._shared

    def interrupted_once(self):
        if interrupts:
            raise interrupts.pop()
        return shared(self)

    monkeypatch.setattr(pw.Tensor, "_shared", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        np.asarray(x)


@pytest.mark.parametrize(
    "wrap", [lambda x: np.frombuffer(x, "float32"), lambda x: np.ndarray(2, "float32", buffer=x)]
)
def test_an_array_made_on_the_buffer_stays_shared(wrap):
    """Left to themselves, both give the buffer back at once and keep its address."""
    x = pw.ones(2)
    array = wrap(x)
    assert id(x) in exports
    array[0] = 5
    x[1] = 6
    assert x.tolist() == array.tolist() == [5, 6]
