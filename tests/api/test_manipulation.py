import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from support.calls import agree, any_dtype, dtypes_or
from support.compare import counting, resident, sample

import pyweb_tensor as pw

VIEWS = [
    lambda xp, x: xp.reshape(x, (4, -1)),
    lambda xp, x: xp.reshape(x, (4, -1), copy=True),
    lambda xp, x: xp.reshape(x, (6, 4), order="F"),
    lambda xp, x: xp.reshape(x.T, (6, 4), order="A"),
    lambda xp, x: xp.ravel(x),
    lambda xp, x: xp.ravel(x[..., ::2]),
    lambda xp, x: xp.ravel(x, "F"),
    lambda xp, x: xp.ravel(x.mT, "K"),
    lambda xp, x: xp.transpose(x),
    lambda xp, x: xp.permute_dims(x, (1, -1, 0)),
    lambda xp, x: xp.matrix_transpose(x),
    lambda xp, x: xp.swapaxes(x, 0, -1),
    lambda xp, x: xp.moveaxis(x, (0, 1), (-1, 0)),
    lambda xp, x: xp.squeeze(x[:1, :, 2:3]),
    lambda xp, x: xp.squeeze(x[:1, :, 2:3], -1),
    lambda xp, x: xp.expand_dims(x[:, ::2], (0, -1, 2)),
    lambda xp, x: xp.flip(x),
    lambda xp, x: xp.fliplr(xp.flipud(x[:, 1:])),
    lambda xp, x: xp.rot90(x),
    lambda xp, x: xp.rot90(x, 2, (2, 1)),
    lambda xp, x: xp.rot90(x, -1, (-1, 0)),
    lambda xp, x: xp.atleast_1d(x[0, 1, 2, ...]),
    lambda xp, x: xp.atleast_2d(x, x[1, 1])[1],
    lambda xp, x: xp.atleast_3d(x[1, 1]),
    lambda xp, x: xp.unstack(x, axis=-1)[2],
    lambda xp, x: xp.split(x, 2)[1],
    lambda xp, x: xp.array_split(x, 3, -1)[1],
    lambda xp, x: xp.hsplit(x, xp.asarray([1, -1]))[2],
    lambda xp, x: xp.vsplit(x, [5])[1],
    lambda xp, x: xp.dsplit(x, [1, 3])[1],
    lambda xp, x: xp.einsum("ijj->ji", x[..., 1:]),
    lambda xp, x: xp.roll(x, 0),
    lambda xp, x: xp.tile(x, 1),
    lambda xp, x: xp.pad(x, 0),
    lambda xp, x: xp.concat([x]),
]


@pytest.mark.parametrize("rearrange", VIEWS)
def test_writes_go_through_exactly_where_they_do_in_numpy(rearrange):
    def written(xp, x):
        result = rearrange(xp, x)
        before = result.copy()
        result[...] = 5
        return before, x

    agree(written, sample((2, 3, 4)))


@given(st.integers(-4, 5), st.permutations([0, 1, -1]), any_dtype("float32"))
def test_diagonal(offset, axes, dtype):
    agree(lambda xp, x: xp.diagonal(x[::-1], offset, *axes[:2]), sample((2, 3, 4), dtype))


def test_a_write_goes_through_a_diagonal():
    x = pw.zeros((2, 3))
    pw.diagonal(x, 1)[:] = [1, 2]
    assert x.tolist() == [[0, 1, 0], [0, 0, 2]]


def test_a_broadcast_view_sees_writes_but_takes_none():
    x = pw.zeros(2)
    wide, _ = pw.broadcast_arrays(x, pw.ones((3, 1)))
    x[1] = 4
    for view in (wide, wide[0], wide.T, pw.broadcast_to(wide, (1, 3, 2))):
        with pytest.raises(ValueError, match="read-only"):
            view[0] = 1
        with pytest.raises(ValueError, match="read-only"):
            view += 1
    copied = wide.copy()
    copied[0] = 1
    assert (wide.tolist(), copied.tolist()) == ([[0, 4]] * 3, [[1, 1], [0, 4], [0, 4]])


def test_shapes():
    assert (pw.shape([[1, 2]]), pw.ndim(3), pw.size(pw.ones((2, 3)), -1)) == ((1, 2), 0, 3)
    assert (pw.broadcast_shapes(), pw.broadcast_shapes((2, 1), 0)) == ((), (2, 0))


@pytest.mark.parametrize(
    "join",
    [
        lambda xp, x: xp.concatenate([x, x[:, :0], x[:, ::-2]], -1),
        lambda xp, x: xp.concat([x.T, x[0]], axis=None),
        lambda xp, x: xp.stack([x, x[::-1]], -1),
        lambda xp, x: xp.stack(x, 1, out=xp.zeros_like(x).T),
        lambda xp, x: (xp.hstack([x, x]), xp.hstack([x[0], x[0, 0]])),
        lambda xp, x: (xp.vstack([x, x[0]]), xp.dstack([x[0], x[1]])),
        lambda xp, x: xp.column_stack([x, x[:, 0]]),
        lambda xp, x: (xp.append(x, x[0]), xp.append(x, x[:1], 0)),
        lambda xp, x: xp.block([[x, x[:, :1]], [x[0], x[1, 1]]]),
        lambda xp, x: (xp.tile(x, 2), xp.tile(x.T, (2, 1, 3)), xp.tile(x, (0, 1))),
        lambda xp, x: (xp.resize(x, (4, 4)), xp.resize(x.T, 4), xp.resize(x[:0], 2)),
    ],
)
def test_joining(join):
    for dtype in dtypes_or("uint8"):
        agree(join, sample((2, 3), dtype))


def test_joining_promotes_without_rounding_python_numbers():
    agree(lambda xp, x: (xp.append(x, [0.1]), xp.hstack([0.1, x])), sample(2, "float64"))
    agree(lambda xp, x: xp.vstack([x, [0.1, 2]], dtype="complex128"), sample(2, "int8"))


@given(
    st.lists(st.tuples(st.integers(-9, 9), st.integers(-3, 2)), min_size=1, max_size=3),
    any_dtype("float32"),
)
@settings(max_examples=8)
def test_roll(moves, dtype):
    shifts, axes = zip(*moves, strict=True)
    x = sample((3, 4, 5), dtype)
    agree(lambda xp, x: (xp.roll(x[1:, ::-1], shifts, axes), xp.roll(x.T, shifts[0])), x)


def test_rolls_of_nothing_and_onto_their_source():
    def shifted(xp, x):
        x[1] = xp.roll(x[1], 1)
        x += xp.roll(x, (1, 2), 1)
        return x, xp.roll(x[:0], 1, 0), xp.roll(x[0, 0], 1)

    agree(shifted, sample((2, 3000), "int32"))


def test_a_stencil_of_rolls_is_one_kernel():
    x = sample((300, 300), "int32")

    def laplacian(xp, u):
        return sum(xp.roll(u, by, axis) for by in (1, -1) for axis in (0, 1)) - 4 * u

    result = laplacian(pw, resident(x))
    with counting() as change:
        pw.eval(result)
    assert change.dispatches <= 1
    assert np.array_equal(result.numpy(), laplacian(np, x))


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric", "wrap"])
def test_pad(mode):
    for dtype in dtypes_or("int16", "complex128"):
        x = sample((3, 5), dtype)
        agree(lambda xp, x: xp.pad(x[:, ::-2], ((8, 1), (0, 7)), mode), x)
    agree(lambda xp, x: (xp.pad(x[:1], 2, mode), xp.pad(x[:0], [[0], [1]], mode)), sample((3, 5)))


@pytest.mark.parametrize("constants", [2.5, np.nan, (1, 2), ((1, 2), (3, 4))])
def test_pad_with_constants(constants):
    x = sample((2, 3))
    agree(lambda xp, x: xp.pad(x, (1, 2), constant_values=constants), x)
    agree(lambda xp, x: xp.pad(x[:0], 1, constant_values=constants), x)


@pytest.mark.parametrize("mode", ["maximum", "minimum", "mean"])
def test_pad_with_statistics(mode):
    agree(lambda xp, x: xp.pad(x, (1, 2), mode), sample((3, 3), "int16"))


def test_pad_by_axis():
    assert pw.pad([[1]], {-1: (1, 2)}).tolist() == [[0, 1, 0, 0]]


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda x: pw.reshape(x.T, -1, copy=False), ValueError, "copy=False"),
        (lambda x: pw.reshape(x, -1, order="K"), ValueError, "order"),
        (lambda x: pw.squeeze(x, 0), pw.ShapeError, "not of size 1"),
        (lambda x: pw.expand_dims(x, 3), IndexError, "axis 3"),
        (lambda x: pw.moveaxis(x, (0, 1), 0), pw.ShapeError, "pair"),
        (lambda x: pw.diagonal(x[0]), pw.ShapeError, "two axes"),
        (lambda x: pw.broadcast_to(x, (1, 3)), pw.ShapeError, "does not broadcast"),
        (lambda x: pw.concat([x], dtype=int), pw.DTypeError, "float32 as int64"),
        (lambda x: pw.block([[x], x]), pw.ShapeError, "equally deep"),
        (lambda x: pw.split(x, 2, 1), pw.ShapeError, "equal division"),
        (lambda x: pw.array_split(x, 0), ValueError, "at least one"),
        (lambda x: pw.roll(x, (1, 2, 3), (0, 1)), pw.ShapeError, "pair"),
        (lambda x: pw.pad(x, -1), ValueError, "negative"),
        (lambda x: pw.pad(x, 1.5), TypeError, "ints"),
        (lambda x: pw.pad(x, (1, 2, 3)), pw.ShapeError, "pad_width"),
        (lambda x: pw.pad(x, 1, "mirror"), ValueError, "not supported"),
        (lambda x: pw.pad(x, 1, "edge", constant_values=1), ValueError, "constant_values"),
        (lambda x: pw.pad(x[:0], 1, "wrap"), pw.ShapeError, "empty axis"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(pw.ones((2, 3)))
