"""Accesses that the compiler takes to be apart share no element, at any run-time offsets."""

from itertools import product
from random import Random

from pyweb_tensor._src.compiler.ir import Access
from pyweb_tensor._src.compiler.memory import are_apart


def elements(access, shape, shifts):
    start = access.offset + shifts[access.shift]
    return {
        start + sum(at * stride for at, stride in zip(point, access.strides, strict=True)) + further
        for point in product(*map(range, shape))
        for further in range(access.extent)
    }


def test_accesses_that_are_apart_share_no_element():
    random, found = Random(0), 0
    for _ in range(5000):
        shape = tuple(random.randint(1, 4) for _ in range(random.randint(1, 3)))
        a, b = (
            Access(
                0,
                tuple(random.choice([0, 1, -1, 2, 6, -6, 12, 7]) for _ in shape),
                random.randrange(-9, 30),
                shift=random.choice([0, 0, 0, 1]),
                extent=random.choice([1, 1, 1, 3]),
            )
            for _ in range(2)
        )
        if are_apart(a, b, shape):
            found += 1
            shifts = 0, 4 * random.randint(-5, 5)
            assert elements(a, shape, shifts).isdisjoint(elements(b, shape, shifts))
    assert found > 1000
