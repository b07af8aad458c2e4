import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from support.calls import agree, any_dtype, dtypes_or, exact_sample
from support.compare import counting, resident, small_ints

import pyweb_tensor as pw


@pytest.mark.parametrize(
    "product",
    [
        lambda xp, a, b: xp.matmul(a, b.mT),
        lambda xp, a, b: (xp.dot(a, b.mT), xp.dot(a, b[0, 0]), xp.dot(a[0, 0, 0], b)),
        lambda xp, a, b: (xp.inner(a, b[0]), xp.vdot(a, b), xp.outer(a[0], b[:, 0])),
        lambda xp, a, b: (xp.vecdot(a, b[0]), xp.vecdot(a, b[0, :, :1], axis=-2)),
        lambda xp, a, b: (xp.matvec(a, b[:, 0]), xp.vecmat(a[0, :, 0], b)),
        lambda xp, a, b: (xp.tensordot(a, b[0]), xp.tensordot(a, b, ([2, 0], [-1, 0]))),
        lambda xp, a, b: (xp.tensordot(a, b, 0), xp.tensordot(a[:0], b[:0], (0, 0))),
        lambda xp, a, b: (xp.kron(a, b[0]), xp.trace(a, 1, 2, 1, dtype=a.dtype)),
    ],
)
def test_products(product):
    for dtype in dtypes_or("complex64"):
        agree(product, exact_sample((2, 3, 4), dtype), exact_sample((2, 3, 4), dtype, 1))


def test_dot_in_every_kind_of_register():
    for dtype in dtypes_or("bool", "int8", "uint64", "float16", "complex128"):
        agree(lambda xp, a: xp.dot(a, a.T), exact_sample((9, 5), dtype))


def test_trace_widens_small_integers():
    assert pw.trace(pw.full((3, 3), 100, pw.int8)).item() == 300


@pytest.mark.filterwarnings("ignore:Arrays of 2-dimensional vectors")
def test_cross():
    for dtype in set(dtypes_or("float32")) - {"bool"}:
        a, b = exact_sample((3, 3), dtype), exact_sample((2, 3, 3), dtype, 1)
        agree(lambda xp, a, b: (xp.cross(a, b), xp.cross(a, b, 0, 1, 0)), a, b)
        if np.__version__ < "2.5":  # Later ones take no 2-vectors.
            agree(
                lambda xp, a, b: (xp.cross(a[:, :2], b), xp.cross(a[:2], b[..., 0], axis=0)), a, b
            )


@given(
    st.lists(st.text("ijkl", max_size=3), min_size=1, max_size=4),
    st.lists(st.integers(0, 4), min_size=4, max_size=4),
    any_dtype("int32"),
    st.data(),
)
@settings(max_examples=25)
def test_einsum_of_any_labels(terms, sizes, dtype, data):
    letters = data.draw(st.permutations(sorted(set("".join(terms)))))
    subscripts = ",".join(terms)
    if data.draw(st.booleans()):
        subscripts += "->" + "".join(letters[: data.draw(st.integers(0, len(letters)))])
    shapes = [[sizes["ijkl".index(letter)] for letter in term] for term in terms]
    operands = [exact_sample(shape, dtype, seed) for seed, shape in enumerate(shapes)]
    agree(lambda xp, *xs: xp.einsum(subscripts, *xs), *operands)


@pytest.mark.parametrize(
    "subscripts, shapes",
    [
        ("...ij, ...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("i...i,B...->...B", [(3, 2, 3), (4, 1)]),
        ("ij,ij->j", [(1, 4), (3, 4)]),
        ("bhqd,bhkd->bhqk", [(2, 3, 20, 8), (2, 3, 17, 8)]),
        ("ia,ja,ka->ijk", [(3, 5), (4, 5), (2, 5)]),
    ],
)
def test_einsum(subscripts, shapes):
    operands = [small_ints(shape, seed) for seed, shape in enumerate(shapes)]
    agree(lambda xp, *xs: xp.einsum(subscripts, *xs, optimize=True), *operands)


def test_einsum_with_lists_of_labels_and_options():
    a, b = exact_sample((3, 4), "int8"), exact_sample((4, 2), "int8")
    agree(lambda xp, a, b: xp.einsum(a, [..., 1], b, [1, 30], [30, ...]), a, b)
    agree(lambda xp, a, b: xp.einsum(a, [27, 1], b, [1, 2], dtype="int32"), a, b)
    agree(lambda xp, a, b: xp.einsum("ij,jk,->", a, b, xp.ones((), "int32")), a, b)
    agree(lambda xp, a: xp.einsum("ij->j", a, out=xp.zeros(4, "int8")), a)


def test_a_chain_is_multiplied_in_an_order_with_small_intermediates():
    tall = small_ints((4000, 4))
    x = resident(tall)
    with counting() as change:
        result = pw.einsum("ij,kj,kl->il", x, x, x).numpy()
    assert change.peak_bytes < 2**20
    assert np.array_equal(result, tall @ (tall.T @ tall))


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda x: pw.dot(x, x), pw.ShapeError, r"dot: shapes \(2, 3\) and \(2, 3\)"),
        (lambda x: pw.vecdot(x, x[:, :1]), pw.ShapeError, "differ along"),
        (lambda x: pw.matvec(x, x.T), pw.ShapeError, "do not fit"),
        (lambda x: pw.tensordot(x, x, -1), pw.ShapeError, "count"),
        (lambda x: pw.cross(x[:, :1], x), pw.ShapeError, "2 or 3"),
        (lambda x: pw.einsum("ij,jk", x, x), pw.ShapeError, "sizes 3 and 2"),
        (lambda x: pw.einsum("ii", x[:1]), pw.ShapeError, "do not match"),
        (lambda x: pw.einsum("i", x), pw.ShapeError, "does not fit"),
        (lambda x: pw.einsum("...j->j", x), pw.ShapeError, "does not fit"),
        (lambda x: pw.einsum("ij,jk", x), ValueError, "2 operands"),
        (lambda x: pw.einsum("i1", x), ValueError, "letters"),
        (lambda x: pw.einsum("ij->k", x), ValueError, "unknown"),
        (lambda x: pw.einsum("ij->ii", x), ValueError, "repeated"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(pw.ones((2, 3)))
