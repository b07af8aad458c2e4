"""Random graphs, fused and unfused, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from support.compare import assert_same, sample
from support.programs import Program

import pyweb_tensor as pw

seeds = st.integers(0, 2**32)
fewer = settings(max_examples=settings().max_examples // 2)


@pytest.mark.parametrize("fused", [True, False], ids=["fused", "unfused"])
@fewer
@given(seed=seeds)
def test_programs_with_views_and_writes(fused, seed):
    reference, program = Program(np, seed), Program(pw, seed)
    for _ in range(12):
        reference.step()
        program.step()
        if not fused:
            pw.eval(program.values)
    for tensor, expected in zip(program.values[::-1], reference.values[::-1], strict=True):
        assert_same(tensor, expected)


# Each has a slope of at most 1 and a bounded result, so that rounding errors cannot grow.
STEPS = [
    lambda xp, a, b: xp.tanh(a + b),
    lambda xp, a, b: xp.sin(a) * xp.cos(b),
    lambda xp, a, b: xp.exp(-abs(a)) - b / 4,
    lambda xp, a, b: xp.log(1 + abs(a)) / (2 + b * b),
    lambda xp, a, b: xp.sqrt(1 + a * a) - xp.maximum(b, 1),
    lambda xp, a, b: (a - b.mean(1, keepdims=True)) * 0.5,
]


@fewer
@given(st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 9)), min_size=1, max_size=6))
def test_real_functions_agree_fused_and_unfused(steps):
    def run(xp, start, after_each=lambda _: None):
        values = list(start)
        for step, other in steps:
            values.append(step(xp, values[-1], values[other % len(values)]))
            after_each(values[-1])
        return values[-1]

    start = sample((2, 5, 12))
    expected = run(np, start.astype(np.float64))
    assert_same(run(pw, pw.tensor(start)), expected, atol=1e-5)
    assert_same(run(pw, pw.tensor(start), pw.eval), expected, atol=1e-5)
