"""The functions that find, take, write, repeat, delete and insert, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra import numpy as arrays
from support.compare import assert_same, counting, resident, sample, small_ints

import pyweb_tensor as pw


def mask_of(draw, shape):
    return draw(arrays.arrays(bool, shape))


def indices_of(draw, size, shape=None):
    """Now and then out of range."""
    shape = st.sampled_from([(), (1,), (3,), (0,)]) if shape is None else shape
    return draw(arrays.arrays(np.int32, shape, elements=st.integers(-size, size)))


def places_of(draw, size):
    choices = [
        lambda: draw(st.integers(-size - 1, size + 1)),
        lambda: draw(st.slices(size)),
        lambda: mask_of(draw, size),
        lambda: draw(arrays.arrays(np.int32, st.integers(0, 4), elements=st.integers(-size, size))),
    ]
    return draw(st.sampled_from(choices))()


def mode_of(draw):
    return draw(st.sampled_from(["raise", "wrap", "clip"]))


def along(x, axis):
    return tuple(2 if other == axis % x.ndim else size for other, size in enumerate(x.shape))


# Each gives the arguments of a call, from `draw`, an array, an axis and that axis's size.
ARGUMENTS = {
    "nonzero": lambda d, x, axis, n: (x,),
    "flatnonzero": lambda d, x, axis, n: (x,),
    "argwhere": lambda d, x, axis, n: (x,),
    "where": lambda d, x, axis, n: (x > 0,),
    "count_nonzero": lambda d, x, axis, n: (x, axis),
    "take": lambda d, x, axis, n: (x, indices_of(d, n), axis, None, mode_of(d)),
    "take_along_axis": lambda d, x, axis, n: (x, indices_of(d, n, along(x, axis)), axis),
    "compress": lambda d, x, axis, n: (mask_of(d, d(st.integers(0, n + 1))), x, axis),
    "extract": lambda d, x, axis, n: (mask_of(d, x.shape), x),
    "select": lambda d, x, axis, n: ([x > 1, x < 0], [x, x[0] * 2], 7),
    "choose": lambda d, x, axis, n: (indices_of(d, 2, x.shape), [x, 5, -x], None, mode_of(d)),
    "repeat": lambda d, x, axis, n: (x, abs(indices_of(d, 3, d(st.sampled_from([(), n])))), axis),
    "delete": lambda d, x, axis, n: (x, places_of(d, n), axis),
    "insert": lambda d, x, axis, n: (
        x,
        places_of(d, n),
        sample(d(st.sampled_from([(), (1,), (2,), (2, 1), x.shape[1:]]))),
        axis,
    ),
    "ix_": lambda d, x, axis, n: (mask_of(d, 3), indices_of(d, n, 2)),
    "unravel_index": lambda d, x, axis, n: (
        abs(indices_of(d, x.size, 3)),
        x.shape,
        d(st.sampled_from("CF")),
    ),
    "ravel_multi_index": lambda d, x, axis, n: (
        [indices_of(d, size, 2) for size in x.shape],
        x.shape,
        mode_of(d),
        d(st.sampled_from("CF")),
    ),
}
WRITES = {
    "put": lambda d, x, axis, n: (x, indices_of(d, x.size), sample(2), mode_of(d)),
    "put_along_axis": lambda d, x, axis, n: (x, indices_of(d, n, along(x, axis)), 9, axis),
    "putmask": lambda d, x, axis, n: (x, mask_of(d, x.shape), sample(3)),
    "place": lambda d, x, axis, n: (x, mask_of(d, x.shape), sample(3)),
    "copyto": lambda d, x, axis, n: (x, sample(x.shape[-1]), "safe", mask_of(d, x.shape[1:])),
    "fill_diagonal": lambda d, x, axis, n: (x, sample(2), d(st.booleans())),
}


def placed(argument, place):
    if isinstance(argument, list):
        return [placed(item, place) for item in argument]
    return place(argument) if isinstance(argument, np.ndarray) else argument


def call(xp, name, arguments):
    result = getattr(xp, name)(*arguments)
    result = arguments[0] if name in WRITES else result
    return result if isinstance(result, tuple) else (result,)


@pytest.mark.parametrize("name", ARGUMENTS | WRITES)
def test_results_and_errors_are_numpys(name):
    @settings(max_examples=60 if pw.default_device().kind == "cpu" else 3)
    @given(st.data(), arrays.array_shapes(max_dims=3, max_side=4))
    def run(data, shape):
        axis = data.draw(st.integers(-len(shape), len(shape) - 1))
        arguments = (ARGUMENTS | WRITES)[name](data.draw, small_ints(shape), axis, shape[axis])
        ours = placed(list(arguments), data.draw(st.sampled_from([pw.tensor, resident])))
        try:
            expected = call(np, name, arguments)
        except (IndexError, ValueError):
            with pytest.raises((IndexError, ValueError)):
                call(pw, name, ours)[0].numpy()
            return
        for result, wanted in zip(call(pw, name, ours), expected, strict=True):
            assert_same(result, wanted)

    run()


def test_edits_of_the_flattened_tensor_need_no_read():
    x = small_ints((3, 4))
    tensor = resident(x).T
    edits = [("repeat", 2), ("repeat", range(12)), ("delete", [1, -11, 5]), ("insert", [9, 2], 8)]
    with counting() as change:
        results = [getattr(pw, name)(tensor, *arguments) for name, *arguments in edits]
    assert change.readbacks == 0
    for result, (name, *arguments) in zip(results, edits, strict=True):
        assert_same(result, getattr(np, name)(x.T, *arguments))


def test_numpys_other_spellings():
    x = pw.arange(4)
    assert x.take([1, 50], mode="clip").tolist() == pw.take(x, indices=[1, 3]).tolist() == [1, 3]
    assert pw.delete(x, pw.s_[::2]).tolist() == [1, 3]


@pytest.mark.parametrize(
    "function, error, words",
    [
        (lambda x: pw.repeat(x, -1), ValueError, "negative"),
        (lambda x: pw.repeat(x, 1.5), pw.DTypeError, "integers"),
        (lambda x: pw.repeat(x, [1, 2]), pw.ShapeError, "one count or 3"),
        (lambda x: pw.delete(x, 3), IndexError, "index 3"),
        (lambda x: pw.delete(x, [0.5]), IndexError, "float"),
        (lambda x: pw.insert(x, 4, 0), IndexError, "index 4"),
        (lambda x: pw.insert(x, [[0]], 0), pw.ShapeError, "1-D"),
    ],
)
def test_bad_edits(function, error, words):
    with pytest.raises(error, match=words):
        function(pw.ones(3))
