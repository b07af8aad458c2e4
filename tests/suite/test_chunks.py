"""Tensors past the binding size limit, and grids past 65,535 workgroups.

Most tests shrink the limits, so that small tensors take the same paths quickly.
"""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from support.compare import (
    assert_same,
    check,
    conv2d,
    counting,
    resident,
    sample,
    small_ints,
    softmax,
)
from support.programs import Program

import pyweb_tensor as pw
from pyweb_tensor._src.backends.webgpu.codegen import launch
from pyweb_tensor._src.graph import sizes
from pyweb_tensor._src.runtime.devices import devices

CHUNK = 4096


@pytest.fixture(scope="class")
def small_limits():
    backend, describe_chunk = devices.default, launch._chunk

    def checked_chunk(*arguments):
        chunk = describe_chunk(*arguments)
        assert chunk.size <= CHUNK
        return chunk

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backend, "target", backend.target._replace(max_chunk_bytes=CHUNK))
        patch.setattr(backend, "plans", {})
        patch.setattr(sizes, "PORTABLE_CHUNK_BYTES", CHUNK)
        patch.setattr(launch, "MAX_GRID", 3)
        patch.setattr(launch, "_chunk", checked_chunk)
        yield


def overlapping_write(_, a):
    a[1:, 2:] += a[:-1, :-2]
    return a


CASES = {
    "chain": lambda _, a: a * 2 + 1,
    "transpose": lambda _, a: a.T + a[::-1].T,
    "packed": lambda xp, a: (a > 0)[:, 1:] | (a.astype(xp.int32).astype(xp.uint8) > 254)[:, :-1],
    "sum": lambda _, a: a.sum(),
    "rows": lambda _, a: a.sum(1) * 2,
    "columns": lambda _, a: a.max(0) + a[5],
    "argmax": lambda _, a: a.argmax(),
    "argmin": lambda _, a: a.argmin(0),
    "matmul": lambda _, a: a @ a.T + 1,
    "matmul over rows": lambda _, a: a.T @ a[:, :20],
    "matrix and vector": lambda _, a: a[:, 0] @ a,
    "take": lambda xp, a: a.take(xp.arange(90, dtype=xp.int32) * 7 % 70, 0),
    "write": overlapping_write,
    "concatenate": lambda xp, a: xp.concatenate([a, a], 1),
}


@pytest.mark.usefixtures("small_limits")
class TestWithSmallLimits:
    @pytest.mark.parametrize("case", CASES.values(), ids=CASES)
    def test_ops(self, case):
        with counting() as work:
            check(case, small_ints((70, 76)))
        assert work.dispatches > 2

    def test_softmax_and_conv2d(self):
        x, weight = small_ints((2, 4, 30, 30)), small_ints((9, 4, 3, 3), 1)
        assert_same(pw.softmax(x.reshape(2, -1)), softmax(x.reshape(2, -1)), rtol=1e-5)
        assert_same(pw.conv2d(x, weight, padding=1), conv2d(x, weight, padding=(1, 1)))

    def test_slices_of_one_tensor_each_get_their_own_chunk(self):
        x = sample((40, 100))
        tensor = resident(x)
        for row in (0, 39, 17):
            assert_same(tensor[row] + 1, x[row] + 1)

    @settings(max_examples=settings().max_examples // 5)
    @given(st.integers(0, 2**32))
    def test_random_programs(self, seed):
        reference, program = Program(np, seed, 4), Program(pw, seed, 4)
        for _ in range(6):
            reference.step()
            program.step()
        assert_same(program.values[-1], reference.values[-1])


@pytest.mark.slow
@pytest.mark.large
def test_past_the_default_binding_limit():
    x = np.resize(small_ints(10_007), (8200, 4100))
    x[-1, -2] = 9
    tensor = pw.tensor(x)
    assert tensor.nbytes > 2**27
    assert_same(tensor * 2 + 1, x * 2 + 1)
    assert_same(tensor.sum(0), x.sum(0))
    assert_same(tensor.argmax(), x.size - 2)
    assert_same(tensor.take(resident(np.array([8199, 0, -2], np.int32)), 0), x[[8199, 0, -2]])
    assert_same(tensor @ x[0], np.einsum("ij,j", x, x[0]))
    picks = np.zeros((8, 8200), np.float32)
    rows = np.arange(8) * 1171 + 2
    picks[np.arange(8), rows] = 1
    assert_same(pw.tensor(picks) @ tensor[:, -40:], x[rows, -40:])


@pytest.mark.large
def test_past_65535_workgroups():
    x = np.resize(sample(10_007, "uint8"), 65536 * 1024 + 5)
    assert_same(pw.tensor(x) + 1, x + 1)
    rows = x[: 66_000 * 516].reshape(-1, 516)
    assert_same(pw.tensor(rows).max(1), rows.max(1))


def test_only_a_tensor_past_the_largest_buffer_is_refused(device):
    limit = device.limits["maxBufferSize"]
    side = int((limit / 4) ** 0.5) + 1
    column = pw.tensor(sample((side, 1)))
    for make in (lambda: pw.zeros((side, side)), (column * column.T).numpy):
        with pytest.raises(pw.OutOfMemoryError, match=f"{4 * side * side} bytes .* {limit} bytes"):
            make()
    assert_same(column, sample((side, 1)))
