"""Generated programs give what plain Python gives, as kernels and as vectorized functions."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import pyweb_tensor as pw

NAMES = ("a", "b", "loop", "var")
PAIRS = list(itertools.product((-7, -2, 0, 1, 3, 12), repeat=2))
TABLE = (5, -3, 0, 8, 2)
# Each keeps its result small, and has no zero divisor.
FORMS = [
    "({} + {})",
    "({} - {})",
    "({} * {} % 23 - 11)",
    "({} // ({} or -3))",
    "({} % ({} or 5))",
    "({} >> {} % 3)",
    "({} & {})",
    "(-{} ^ ~(0 + {}))",
    "({} < {})",
    "({} <= {} != {})",
    "({} > {} >= {})",
    "({} and {})",
    "({} or not {})",
    "({} if {} else {})",
    "min({}, {})",
    "max({}, abs({}), {})",
    "TABLE[{} % 10 - 5]",
    "({}, {})[{} % 2]",
    "int({} / 4 + {} * 0.5)",
    "helper({}, {})",
]


def helper(x, y):
    for k in range(x % 4, y % 7):
        while k > 2:
            if k == x:
                return k + y
            k -= 2
        if k == y:
            return -k
    return x


@st.composite
def expressions(draw, depth=2):
    if not depth or draw(st.integers(0, 3)) == 0:
        return draw(st.sampled_from(NAMES + NAMES + ("0", "1", "2", "(-3)", "True")))
    form = draw(st.sampled_from(FORMS))
    return form.format(*(draw(expressions(depth - 1)) for _ in range(form.count("{}"))))


@st.composite
def blocks(draw, depth, in_loop, finish):
    def inner(is_loop=in_loop):
        return ["    " + line for line in draw(blocks(depth - 1, is_loop, finish))]

    lines = []
    for _ in range(draw(st.integers(1, 3))):
        kinds = ["set", "swap", "leave", "count"] + ["if", "for", "while"] * 2 * (depth > 0)
        kind, name = draw(st.sampled_from(kinds)), draw(st.sampled_from(NAMES))
        x, y = draw(expressions()), draw(expressions(1))
        if kind == "set":
            lines += [f"{name} = {x} % 61 - 30"]
        elif kind == "count":
            lines += [f"{name} {draw(st.sampled_from('+-'))}= {y} % 7 - 2"]
        elif kind == "swap":
            lines += [f"a, {name} = {name}, {y} % 61 - 30"]
        elif kind == "leave":
            jump = draw(st.sampled_from([finish] + ["break", "continue"] * in_loop))
            lines += [f"if {x}:", f"    {jump}"]
        elif kind == "if":
            lines += [f"if {x}:", *inner()]
        elif kind == "for":
            step = draw(st.sampled_from(["1", "2", "-1", "-3", "(b % 5 - 2 or 1)"]))
            lines += [f"for {name} in range({x} % 7 - 3, {y} % 7 - 2, {step}):", *inner(True)]
        else:
            lines += [
                f"n{depth} = 0",
                f"while (n{depth} := n{depth} + 1) < 4 and {x}:",
                *inner(True),
            ]
        if kind in ("if", "for", "while") and draw(st.booleans()):
            lines += ["else:", *inner()]
    return lines


def define(header, lines):
    source = "\n    ".join([header, *lines])
    space = {"TABLE": TABLE, "helper": helper, "pw": pw}
    exec(source, space)
    return space["f"], source


RESULT = "a + 3 * b + 5 * loop + 7 * var"


def check_vectorized(lines):
    f, source = define("def f(a, b):", ["loop, var = 1, b", *lines, f"return {RESULT}"])
    found = pw.vectorize(f)(*np.array(PAIRS, np.int32).T)
    assert found.tolist() == [f(a, b) for a, b in PAIRS], source


def check_kernel(lines):
    start = ["i = pw.global_id(0) if thread is None else thread", "a, b = x[i]", "loop, var = 1, b"]
    f, source = define("def f(out, x, thread):", [*start, *lines, f"out[i] = {RESULT}"])
    found, wanted = pw.zeros(len(PAIRS), pw.int32), [0] * len(PAIRS)
    pw.kernel(f)(found, pw.tensor(PAIRS), None, grid=len(PAIRS))
    for thread in range(len(PAIRS)):
        f(wanted, PAIRS, thread)
    assert found.tolist() == wanted, source


FUNCTIONS, KERNELS = blocks(2, False, "return a - b"), blocks(2, False, "out[i] = a; return")


def test_a_maximum_keeps_the_sign_of_a_negated_operand():
    """NVIDIA's compiler can lose it: see `opaque_i32`."""
    check_kernel(
        [
            "n = 0",
            "while (n := n + 1) < 4 and loop:",
            "    b = max(0, abs(loop), var) % 61 - 30",
            "    m = 0",
            "    while (m := m + 1) < 4 and max(-2 ^ ~var, abs(a), loop + b):",
            "        a, loop = loop, ~a % 61 - 30",
        ]
    )
    check_vectorized(["a, b = max(b, abs(a), b), min(a, -b, -abs(a))"])


@settings(max_examples=2)
@given(FUNCTIONS, KERNELS)
def test_a_few_programs(function, kernel):
    check_vectorized(function)
    check_kernel(kernel)


@pytest.mark.slow
@settings(max_examples=settings().max_examples // 2)
@given(FUNCTIONS, KERNELS)
def test_many_programs(function, kernel):
    check_vectorized(function)
    check_kernel(kernel)
