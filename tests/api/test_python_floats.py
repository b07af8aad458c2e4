"""Python's floats are float32, but keep every digit where the result is a float64."""

import numpy as np
import pytest
from support.host import using_cpu

import pyweb_tensor as pw

CALLS = (
    """
xp.where(b, d, L); xp.where(b, L, d); xp.select([b], [L], d); xp.select([b, ~b], [d, L])
xp.choose([0, 1, 1], [d, L]); (xp.copyto(d, L), d)[1]; xp.clip(L, d, None); xp.clip(L, None, -d)
xp.linalg.multi_dot([L, xp.diag(d), xp.diag(d)]); xp.trace([L, L], dtype=float)
xp.cov(L, dtype=float); xp.corrcoef(L, [0.7, 0.1, 0.3], dtype=float); xp.sqrt(L, dtype=float)
xp.add(L, L, dtype=float); xp.add.outer(L, L, dtype=float); xp.add.reduce(L, dtype=float)
xp.add.accumulate(L, dtype=float); xp.sum(0.1, dtype=float); xp.divmod(L, 0.07, dtype=float)[1]
""".strip()
    .replace("\n", "; ")
    .split("; ")
)
CALLS += [
    f"xp.{prefix}{name}(L, dtype=float)"
    for prefix in ("", "nan")
    for name in ("sum", "prod", "mean", "var", "std", "cumsum", "cumprod")
]


@pytest.mark.parametrize("call", CALLS)
def test_a_list_is_not_rounded_on_its_way_to_float64(call):
    def result(xp):
        d = xp.array([0.01, -0.5, 0.02], float)
        return eval(call, {"xp": xp, "d": d, "b": d > 0, "L": [0.1, 0.2, 0.3]})

    with using_cpu():
        np.testing.assert_allclose(np.asarray(result(pw)), result(np), 1e-13, strict=True)


def test_a_chained_method_keeps_them_too():
    assert (
        pw.zeros(1, float).maximum([0.1]).item() == pw.ones(1, float).minimum([0.1]).item() == 0.1
    )
