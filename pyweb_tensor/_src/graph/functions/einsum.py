"""Sums of products over labelled axes, as a sequence of matrix products over views."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache
from heapq import heappop, heappush
from itertools import islice
from math import prod
from typing import Any, NamedTuple, TypeAlias

from pyweb_tensor._src.graph.dtypes import DType, bool_, real_dtype, working
from pyweb_tensor._src.graph.errors import ShapeError
from pyweb_tensor._src.graph.functions.products import contract
from pyweb_tensor._src.graph.functions.reductions import reduce_views, reduction_space
from pyweb_tensor._src.graph.functions.views import view_of
from pyweb_tensor._src.graph.node import (
    Composite,
    Node,
    apply,
    binary,
    cast,
    constant,
    regardless_of,
    result_dtype,
)
from pyweb_tensor._src.graph.notes import note_summary
from pyweb_tensor._src.graph.primitives.elementwise import MULTIPLY
from pyweb_tensor._src.graph.primitives.reductions import MAX, SUM
from pyweb_tensor._src.graph.shapes import Shape
from pyweb_tensor._src.graph.view import View, dense

Labels: TypeAlias = tuple[Hashable, ...]
Sizes: TypeAlias = dict[Hashable, int]

MAX_PARTNERS = 8  # Among more operands than this, not every pair is considered.


class _Term(NamedTuple):
    value: Node
    strides: dict[Hashable, int]  # By label, for those that it varies along.

    def along(self, labels: Labels) -> tuple[int, ...]:
        return tuple(self.strides.get(label, 0) for label in labels)


def label_strides(view: View, labels: Labels) -> dict[Hashable, int]:
    """The stride of each label. A repeated label walks a diagonal, and an axis of 1 broadcasts."""
    strides: dict[Hashable, int] = {}
    for label, size, stride in zip(labels, view.shape, view.strides, strict=True):
        if size != 1:
            strides[label] = strides.get(label, 0) + stride
    return strides


@lru_cache(maxsize=256)
def label_sizes(name: str, shapes: tuple[Shape, ...], inputs: tuple[Labels, ...]) -> Sizes:
    sizes: Sizes = {}
    for shape, labels in zip(shapes, inputs, strict=True):
        own: Sizes = {}
        for label, size in zip(labels, shape, strict=True):
            known = sizes.get(label, 1)
            if own.setdefault(label, size) != size or (size not in (1, known) and known != 1):
                raise ShapeError(
                    f"{name}: shapes {' and '.join(map(str, shapes))} do not match: "
                    f"axes of sizes {known} and {size} are paired"
                )
            sizes[label] = size if known == 1 else known
    return sizes


def einsum(name: str, operands: Sequence[Node], inputs: tuple[Labels, ...], output: Labels) -> Node:
    """The product of operands whose axes have labels, summed over those that `output` lacks."""
    sizes = label_sizes(name, tuple([x.shape for x in operands]), inputs)
    shape = tuple([sizes[label] for label in output])
    dtype = result_dtype(*operands)
    result = apply(EINSUM, operands, shape, dtype, (inputs, output, dtype))
    if 0 in sizes.values():
        return regardless_of(constant(0, dtype, shape, result.device), *operands)
    return note_summary(result, max(operands, key=lambda x: x.size))


def _define(*arguments: Any) -> Node:
    *operands, (inputs, output, dtype) = arguments
    sizes = label_sizes("einsum", tuple(x.shape for x in operands), inputs)
    inside = dtype if len(operands) == 2 else working(dtype)
    terms = [
        _Term(
            cast(x, inside if x.dtype.kind == "c" else real_dtype(inside)),
            label_strides(dense(x.shape), labels),
        )
        for x, labels in zip(operands, inputs, strict=True)
    ]
    last = _Network(terms, output, sizes).contract()
    return cast(view_of(last.value, View(_shape(output, sizes), last.along(output))), dtype)


EINSUM = Composite("einsum", _define)


def _shape(labels: Labels, sizes: Sizes) -> Shape:
    return tuple(sizes[label] for label in labels)


class _Network:
    """Terms by number, which are multiplied in pairs, each time the cheapest.

    A product leaves the cost of every pair of other terms as it is, so each is worked out once.
    """

    def __init__(self, terms: list[_Term], output: Labels, sizes: Sizes) -> None:
        self._output, self._sizes = output, sizes
        self._terms: dict[int, _Term] = {}
        self._holders: dict[Hashable, dict[int, None]] = defaultdict(dict)  # By label, in order.
        self._pairs: list[tuple[int, int, int, int]] = []  # A heap: size, work, the two numbers.
        for number, term in enumerate(terms):
            self._add(number, term)
        for number, term in enumerate(terms):
            self._terms[number] = _summed(term, self._kept(number), sizes)
        for number in range(len(terms)):
            self._offer(number, range(max(number - MAX_PARTNERS, 0), number))

    def contract(self) -> _Term:
        for number in range(len(self._terms), 2 * len(self._terms) - 1):
            _, _, first, second = heappop(self._pairs)
            while first not in self._terms or second not in self._terms:
                _, _, first, second = heappop(self._pairs)
            kept = self._kept(first, second)
            product = _product(self._remove(first), self._remove(second), kept, self._sizes)
            latest = [*islice(reversed(self._terms), MAX_PARTNERS)]
            self._add(number, product)
            self._offer(number, latest)
        [last] = self._terms.values()
        return last

    def _add(self, number: int, term: _Term) -> None:
        self._terms[number] = term
        for label in term.strides:
            self._holders[label][number] = None

    def _remove(self, number: int) -> _Term:
        term = self._terms.pop(number)
        for label in term.strides:
            del self._holders[label][number]
        return term

    def _offer(self, number: int, latest: Iterable[int]) -> None:
        """Consider a term's products with the `latest`, and with others that have its labels."""
        term, partners = self._terms[number], set(latest)
        for label in term.strides:
            partners.update(islice(reversed(self._holders[label]), MAX_PARTNERS))
        for other in partners - {number}:
            size = prod(_shape(self._kept(other, number), self._sizes))
            work = prod(_shape(tuple(self._terms[other].strides | term.strides), self._sizes))
            heappush(self._pairs, (size, work, min(other, number), max(other, number)))

    def _kept(self, *chosen: int) -> Labels:
        """The labels of the chosen terms that the output or another term needs, in their order."""
        places = {}
        for label in {label for number in chosen for label in self._terms[number].strides}:
            other = next((number for number in self._holders[label] if number not in chosen), None)
            if label in self._output:
                places[label] = -1, self._output.index(label)
            elif other is not None:
                places[label] = other, [*self._terms[other].strides].index(label)
        return tuple(sorted(places, key=places.__getitem__))


def _dense_term(value: Node, labels: Labels) -> _Term:
    return _Term(value, label_strides(dense(value.shape), labels))


def _summed(term: _Term, kept: Labels, sizes: Sizes) -> _Term:
    """The term, summed over the labels that only it has."""
    summed = tuple(label for label in term.strides if label not in kept)
    if not summed:
        return term
    shape = _shape(kept, sizes)
    arg = reduction_space(shape, _shape(summed, sizes), (term.along(kept + summed), 0))
    dtype: DType = working(term.value.dtype)
    total = reduce_views(
        MAX if dtype is bool_ else SUM, (cast(term.value, dtype),), arg, shape, dtype
    )
    return _dense_term(total, kept)


def _product(a: _Term, b: _Term, kept: Labels, sizes: Sizes) -> _Term:
    summed = tuple(label for label in a.strides if label not in kept)
    shape = _shape(kept, sizes)
    if not summed:
        factors = (view_of(term.value, View(shape, term.along(kept))) for term in (a, b))
        return _dense_term(binary(MULTIPLY, *factors), kept)
    every = kept + summed
    arg = reduction_space(shape, _shape(summed, sizes), (a.along(every), 0), (b.along(every), 0))
    return _dense_term(contract(a.value, b.value, arg, shape), kept)
