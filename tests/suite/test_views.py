import copy

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import array_shapes, basic_indices
from support.compare import DTYPES, assert_same, check, counting, resident, sample

import pyweb_tensor as pw

shapes = array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=8)


@given(st.data(), shapes)
def test_reading_through_basic_indices(data, shape):
    key = data.draw(basic_indices(shape, allow_newaxis=True))
    x = sample(shape)
    assert_same(pw.tensor(x)[key], x[key])
    assert_same(resident(x)[key] + 1, x[key] + 1)


@given(st.data(), shapes, st.sampled_from(["float32", "uint8"]))
def test_writing_through_basic_indices(data, shape, dtype):
    key = data.draw(basic_indices(shape, allow_newaxis=True))
    x = sample(shape, dtype)
    values = sample(np.shape(x[key]), dtype, 1)
    tensor = pw.tensor(x)
    tensor[key] = x[key] = values
    assert_same(tensor, x)


def test_views_write_through_and_see_later_writes():
    def program(xp, m):
        row, flat, transposed = m[1], m.reshape(-1), m.T
        m[0][1] = 5
        row += 1
        flat[::5] *= 2
        transposed[2, 1:] = xp.asarray([7.0, 8.0], dtype=xp.float32)
        m[...] = m - 1
        return xp.concatenate([m.reshape(-1), row, flat, transposed.reshape(-1)])

    check(program, sample((3, 4)))


def test_results_and_copies_do_not_see_later_writes():
    def program(xp, m):
        kept = [
            m + 0,
            m.copy(),
            m.T.reshape(-1),
            m.flatten(),
            m[::2, 0].ravel(),
            m[1, 1],
            m.astype(xp.float32),
        ]
        m *= 0
        return xp.concatenate([part.reshape(-1) for part in kept])

    check(program, sample((3, 4)))


def test_elements_behave_as_numpy_scalars():
    def program(xp, a):
        a[0], a[1] = a[1], a[0]
        total = a.sum()
        before = total
        total += 1
        first = a[0]
        first += 10
        a[2] += 100
        return xp.concatenate([a, xp.stack([before, total, first])])

    check(program, np.arange(3, dtype=np.float32))
    made = alias = pw.tensor(1.0)
    made += 1
    assert alias.item() == 2


OVERLAPS = [
    (np.s_[1:], np.s_[:-1]),
    (np.s_[:-1], np.s_[1:]),
    (np.s_[4:], np.s_[:-4]),
    (np.s_[:], np.s_[::-1]),
    (np.s_[:1500], np.s_[::2]),
    (np.s_[8:], np.s_[8:]),
]


@pytest.mark.parametrize("target, source", OVERLAPS)
@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_overlapping_writes(target, source, dtype):
    def program(_, a):
        a[target] = a[source]
        a[target] += a[source]
        return a

    check(program, sample(3000, dtype))


def test_in_place_with_a_transpose_or_a_reduction_of_itself():
    def program(_, a):
        a += a.T
        a[1:] -= a[1:].max(1, keepdims=True)
        a[0] = a.min(0)
        a[:, 1:] -= a[:, :1]
        return a

    check(program, sample((50, 50)))


def test_a_loop_over_rows_plans_once_and_writes_in_place():
    x = sample((64, 1000))
    tensor = resident(x)
    pw.reset_peak_bytes()
    before = pw.stats().live_bytes
    for row in range(1, 64):
        with counting() as work:
            tensor[row] += 1
            pw.eval(tensor)
        assert work.dispatches <= 1
        assert work.compiles == 0 or row == 1
    assert pw.stats().peak_bytes == before
    x[1:] += 1
    assert_same(tensor, x)


def test_assignment_converts_as_numpy_does():
    def program(_, a):
        a[0] = 2.9
        a[1] = [1.5, -2.5]
        a[2] = np.array([[3.7, 4.2]])
        return a

    check(program, np.zeros((3, 2), np.int32))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("axis", [0, 1, -1, None])
def test_concatenate_and_stack(dtype, axis):
    a, b = sample((3, 3, 3), dtype), sample((3, 3, 3), "bool")
    check(lambda xp, a, b: xp.concatenate([a, b, a.T], axis), a, b)
    check(lambda xp, a, b: xp.stack([a, b], axis or 0), a, b)


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
@pytest.mark.parametrize("axis", [0, 1, -1, None])
def test_take(dtype, axis):
    x, indices = sample((5, 6, 7), dtype), np.array([[4, -5], [0, -1]], np.int32)
    for given_as in (
        indices.tolist(),
        indices.astype(np.int64),
        pw.tensor(indices),
        resident(indices),
    ):
        assert_same(pw.take(x, given_as, axis), x.take(indices, axis))
    check(lambda xp, a: xp.take(a[::-1, 1:].T, [2, 0], axis), x)
    check(lambda xp, a: xp.take(a, 3, axis), x)
    assert_same(pw.take(x, [], axis), x.take(np.array([], int), axis))


def test_an_index_known_at_the_call_raises_there():
    for indices in ([0, 3], [-4], pw.tensor([3]), np.array([2**32], np.int64)):
        with pytest.raises(IndexError, match=r"take: index -?\d+ .* shape \(3,\)"):
            pw.take(pw.ones(3), indices)


def test_an_index_on_the_device_raises_at_each_read_that_depends_on_it():
    table = pw.arange(3) * 10
    bad = table.take(resident(np.array([1, -7], np.int32)))
    good = table.take(resident(np.array([1, -1], np.int32)))
    pw.eval(bad, good, table)
    later = bad.sum() + 1
    for tensor in (later, bad, bad[:1], later * 2):
        with pytest.raises(IndexError, match="index -7 is out of range"):
            tensor.numpy()
    assert (good.tolist(), table.tolist()) == ([10, 20], [0, 10, 20])


def test_a_bad_index_is_not_forgotten_in_a_long_loop():
    table, index, total = pw.ones(3), resident(np.array([0], np.int32)), pw.zeros(1)
    for step in range(100):
        total = total + table.take(index + (5 if step == 2 else 0))
        pw.eval(total)
    with pytest.raises(IndexError, match="index 5"):
        total.numpy()


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda t: t[2], IndexError, r"index 2 .* axis 0 of shape \(2, 3\)"),
        (lambda t: t[0, 0, 0], IndexError, "too many indices"),
        (lambda t: t[t.T > 0], IndexError, r"mask of shape \(3, 2\)"),
        (lambda t: t[0.5], IndexError, "cannot index with a float"),
        (lambda t: t.reshape(4, -1), pw.ShapeError, r"\(2, 3\).*\(4, -1\)"),
        (lambda t: t.transpose(0, 0), pw.ShapeError, "repeat"),
        (lambda t: t.transpose(0), pw.ShapeError, "every axis"),
        (lambda t: t.__setitem__(0, pw.ones(2)), pw.ShapeError, r"\(2,\).*\(3,\)"),
        (lambda t: pw.concatenate([t, t.T]), pw.ShapeError, r"\(2, 3\).*\(3, 2\)"),
        (lambda t: pw.stack([t, t[0]]), pw.ShapeError, r"stack: .*\(2, 3\).*\(3,\)"),
        (lambda t: pw.stack([]), pw.ShapeError, "at least one"),
        (lambda t: t.take([0.5]), pw.DTypeError, "integers"),
    ],
)
def test_errors_leave_the_tensor_as_it_was(call, error, message):
    tensor = pw.ones((2, 3))
    with pytest.raises(error, match=message):
        call(tensor)
    assert_same(tensor, np.ones((2, 3)))


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((260, 256), "float32"),
        pytest.param((3, 131, 169), "float32", marks=pytest.mark.slow),
        pytest.param((2, 132, 257), "uint8", marks=pytest.mark.slow),
        pytest.param((256, 264), "int16", marks=pytest.mark.slow),
    ],
)
def test_a_large_transpose_with_other_operands(shape, dtype):
    a, b = sample(shape, dtype), sample(shape, dtype, 1).mT.copy()
    check(lambda _, x, y: x.mT - y + y[..., :1], a, b)


@pytest.mark.parametrize("copied", [copy.copy, copy.deepcopy, lambda x: x.astype("int32")])
def test_the_copy_of_a_0d_array_changes_in_place_and_that_of_a_scalar_does_not(copied):
    def run(xp):
        found = [copied(xp.zeros(())), copied(xp.zeros(1).sum())]
        for x in found:
            x += 1
        return [x.item() for x in found]

    assert run(pw) == run(np)
