"""The ways of WebKit's shader compiler. tests/conftest.py looks for its faults in every shader."""

import math

import numpy as np
import pytest
from other_compilers import rewriting_shaders
from support.safari import faults_in, with_safari_builtins


@pytest.mark.parametrize(
    ("statement", "count"),
    [
        ("let a = Pair(x, x);", 1),
        ("let a = Twin (\n x, x);", 1),
        ("let a: Pair = array<f32, 2>(x, x);", 0),
        ("let a = Pair(); // Pair(x, x)", 0),
        ("let a = Quad(x);", 0),
    ],
)
def test_an_array_constructed_through_an_alias_is_found(statement, count):
    aliases = "alias Pair = array<f32, 2>; alias Twin = Pair; alias Quad = vec4f;"
    assert len(faults_in(f"{aliases} fn f(x: f32) {{ {statement}\n}}")) == count


def test_roots_and_logarithms_of_negative_numbers_are_nan():
    values = np.array([-4, -1e-30, -np.inf, -0.0, 0, 4, np.inf, np.nan], np.float32)
    with rewriting_shaders(with_safari_builtins) as pw, np.errstate(all="ignore"):
        x = pw.tensor(values)
        for compute, expected in (
            (lambda x: 1 / math.sqrt(x), 1 / np.sqrt(values)),
            (lambda x: 1 / math.sqrt(x * x - 1), 1 / np.sqrt(values * values - 1)),
            (lambda x: math.sqrt(x), np.sqrt(values)),
            (lambda x: math.log(x), np.log(values)),
        ):
            np.testing.assert_allclose(pw.vectorize(compute)(x).numpy(), expected, 1e-6)
        for name in ("sqrt", "log", "log2", "arccos", "arccosh", "arctanh"):
            np.testing.assert_allclose(
                getattr(pw, name)(x).numpy(), getattr(np, name)(values), 1e-6
            )
