"""Stride algebra against NumPy's own."""

import numpy as np
from hypothesis import given, settings, strategies as st
from hypothesis.extra.numpy import array_shapes, basic_indices

from pyweb_tensor._src.graph.view import compose, dense
from pyweb_tensor._src.tensor.indexing import apply_index

shapes = array_shapes(max_dims=4, max_side=6)
many = settings(max_examples=300)


def elements(view):
    """The flat index of each element of a view."""
    grids = np.indices(view.shape)
    return view.offset + np.tensordot(np.array(view.strides, int), grids, 1)


def some_view(data, shape):
    view = dense(shape).permute(data.draw(st.permutations(range(len(shape)))))
    keys = basic_indices(view.shape, allow_newaxis=True)
    return data.draw(keys.map(lambda key: apply_index(view, key)[0]).filter(lambda v: all(v.shape)))


def some_reshape(data, size):
    first = data.draw(st.sampled_from([n for n in range(1, size + 1) if size % n == 0]))
    return first, size // first


@many
@given(st.data(), shapes)
def test_a_composed_view_visits_the_same_elements(data, shape):
    inner = some_view(data, shape)
    visited = elements(inner).ravel()
    outer = some_view(
        data, data.draw(st.sampled_from([inner.shape, some_reshape(data, visited.size)]))
    )
    composed = compose(outer, inner)
    if composed is not None:
        np.testing.assert_array_equal(elements(composed), visited[elements(outer)])


@many
@given(st.data(), shapes)
def test_a_reshape_is_a_view_just_when_numpys_is(data, shape):
    view = some_view(data, shape)
    base = np.arange(np.prod(shape))
    strides = [stride * base.itemsize for stride in view.strides]
    array = np.ndarray(view.shape, base.dtype, base, view.offset * base.itemsize, strides)
    new = some_reshape(data, array.size)
    assert (view.reshape(new) is not None) == np.shares_memory(array.reshape(new), base)


@many
@given(st.data(), shapes)
def test_span_density_and_coverage(data, shape):
    view = some_view(data, shape)
    visited = elements(view).ravel()
    assert view.span() == (visited.min(), visited.max())
    assert view.is_dense == bool((np.diff(visited) == 1).all())
    size = int(np.prod(shape))
    assert view.covers(size) == (sorted(visited) == list(range(size)))


def test_overlapping_windows_are_not_dense():
    assert not dense((3, 2))._replace(strides=(1, 1)).is_dense
