"""Advanced indexing, for reads and writes, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra import numpy as arrays
from support.compare import ALL_DTYPES, assert_equal, counting, resident, sample

import pyweb_tensor as pw


@st.composite
def keys(draw, shape):
    """A mixed key for `shape`, which now and then is invalid."""
    items, axis, has_ellipsis = [], 0, False
    while axis < len(shape) and draw(st.integers(0, 5)):
        size = shape[axis]
        kind = draw(st.sampled_from(["array", "mask", "slice", "int", "new", "bool", "..."]))
        numbers = st.integers(-size, max(size - 1, 0))
        if kind == "array":
            picked = st.sampled_from([(2,), (3, 1), (1,), (), (1, 2), (0,)])
            items.append(draw(arrays.arrays(np.int32, picked, elements=numbers)))
        elif kind == "mask":
            rank = draw(st.integers(1, len(shape) - axis))
            items.append(sample(shape[axis : axis + rank], "bool", draw(st.integers(0, 9))))
            axis += rank - 1
        elif kind in ("slice", "int"):
            items.append(draw(st.slices(size) if kind == "slice" else numbers))
        elif kind == "..." and not has_ellipsis:
            items.append(...)
            has_ellipsis, axis = True, draw(st.integers(axis, len(shape) - 1))
        else:
            items.append(None if kind == "new" else draw(st.booleans()))
        axis += kind in ("array", "mask", "slice", "int")
    return tuple(items)


VIEWS = [lambda a: a, lambda a: a.T, lambda a: a[::-1], lambda a: a[..., 1:]]


def placed(key, place):
    return tuple(place(item) if isinstance(item, np.ndarray) else item for item in key)


def test_any_key_reads_and_writes_as_in_numpy():
    @settings(max_examples=400 if pw.default_device().kind == "cpu" else 20)
    @given(st.data(), arrays.array_shapes(max_dims=4, max_side=4), st.sampled_from(VIEWS))
    def run(data, shape, view):
        x = sample(shape, "int32")
        key = data.draw(keys(view(x).shape))
        ours = placed(key, data.draw(st.sampled_from([np.asarray, pw.tensor, resident])))
        tensor = pw.tensor(x)
        try:
            expected = view(x)[key]
        except IndexError:
            with pytest.raises(IndexError):
                view(tensor)[ours].numpy()
            return
        assert_equal(view(tensor)[ours], expected)
        tail = expected.shape[data.draw(st.integers(0, expected.ndim)) :]
        values = sample(tail, "int32", 1)
        view(x)[key], view(tensor)[ours] = values, pw.tensor(values)
        assert_equal(tensor, x)

    run()


@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_the_last_write_to_an_index_stays(dtype):
    x, values = sample(37, dtype), sample(700, dtype, 1)
    indices = np.random.default_rng(0).integers(-30, 30, 700).astype(np.int32)
    tensor = pw.tensor(x)
    x[indices], tensor[indices] = values, values
    assert_equal(tensor, x)
    assert_equal(tensor[indices], x[indices])


def test_bfloat16_is_written_whole():
    tensor = pw.zeros(5, pw.bfloat16)
    tensor[[4, 1, 4]] = [1.5, -2.0, 3.0]
    tensor[[0, 0]] = 7
    assert tensor[[0, 1, 2, 4]].tolist() == [7, -2, 0, 3]


@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64", "uint64"])
def test_indices_of_any_integer_dtype(dtype):
    x = pw.arange(200)
    assert x[resident(np.array([3, 127], dtype))].tolist() == [3, 127]
    with pytest.raises(IndexError, match="out of range"):
        x[:100][resident(np.array([0, np.iinfo(dtype).max], dtype))].numpy()


def test_a_mask_takes_one_value_without_a_read():
    x = sample((6, 5))
    tensor = resident(x)
    with counting() as change:
        for a in (x, tensor):
            a[a < 0] = 0
            a[a[:, 0] > 0] = a[1].copy()
            a.T[:, a[:, 1] > 0] = a[2, :, None].copy()
    assert change.readbacks == 0
    assert_equal(tensor, x)


def test_a_selection_is_a_copy_and_updates_in_place_count_once():
    tensor = pw.arange(5)
    chosen = tensor[[0, 1]]
    chosen[0] = 9
    tensor[[1, 1, 2]] += 10
    tensor[tensor > 11] *= 2
    tensor[[0, 4]] = tensor[[4, 0]]
    assert (tensor.tolist(), chosen.tolist()) == ([4, 11, 24, 3, 0], [9, 1])


def test_a_tensor_can_index_itself():
    x = np.array([2, 0, 3, 1], np.int32)
    tensor = resident(x)
    x[x.copy()], tensor[tensor] = x.copy(), tensor
    assert_equal(tensor, x)


def test_a_computed_scalar_selects_a_view_or_an_element():
    matrix, position = pw.zeros((3, 2)), resident(np.array([0, 5, 1], np.int32)).argmax()
    with counting() as change:
        matrix[position, 0] = 4
        element = matrix[position, position - 1]
    assert change.readbacks == 0
    matrix[position][1] = 7
    assert (matrix.tolist(), element.item()) == ([[0, 0], [4, 7], [0, 0]], 4)
    assert matrix[[position, position - 1], np.int64(1)].tolist() == [7, 0]


@pytest.mark.parametrize(
    "key, values, error",
    [
        ([0, 2], 5, IndexError),
        (np.array([2**32], np.int64), 5, IndexError),
        (([0, 1], [0, 1, 2]), 5, IndexError),
        ([True, False, True], 5, IndexError),
        (np.array([0.0]), 5, IndexError),
        ("name", 5, IndexError),
        (([0], 0, 0), 5, IndexError),
        ([0, 1], [1, 2], pw.ShapeError),
        ([True, False], [1, 2], pw.ShapeError),
        (np.eye(2, 3, dtype=bool), [1, 2, 3], pw.ShapeError),
    ],
)
def test_a_failed_write_loses_nothing(key, values, error):
    tensor = pw.ones((2, 3))
    with pytest.raises(error):
        tensor[key] = values
    assert tensor.tolist() == [[1] * 3] * 2


def test_a_bad_index_on_the_device_raises_at_the_read():
    tensor, bad = pw.ones(3), resident(np.array([0, 3], np.int32))
    taken = tensor[bad]
    tensor[bad] = 2
    for result in (taken, tensor):
        with pytest.raises(IndexError, match="index 3 is out of range"):
            result.numpy()


@pytest.mark.parametrize(
    "text", ["pw.arange(6)", "pw.arange(3, -7, -3)[1:]", "i + 1", "i[1] * 2", "(i[:, None] - 7).T"]
)
def test_an_index_that_the_host_can_work_out_raises_at_the_call(text):
    x, bad = pw.zeros(5), eval(text, {"pw": pw, "i": pw.tensor([1, 4])})
    with pytest.raises(IndexError, match="out of range"):
        x[bad]
    with pytest.raises(IndexError, match="out of range"):
        x[bad] = 1
    assert x[bad % 5].sum() == 0
