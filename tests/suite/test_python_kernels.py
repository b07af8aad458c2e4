"""Kernels written in Python, against NumPy."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pyweb_tensor as pw

RANDOM = np.random.default_rng(0)
TILE = 4


@pw.kernel
def saxpy(out, x, y, a):
    i = pw.global_id(0)
    if i < out.shape[0]:
        out[i] = a * x[i] + y[i]


@pw.kernel
def gather(out, table, where):
    i = pw.global_id(0)
    out[i] = table[where[i]]


def test_launches_repeat_without_compiling(monkeypatch):
    # Earlier tests may have brought the cache of shaders to where it starts afresh.
    monkeypatch.setattr("pyweb_tensor._src.backends.webgpu.queue.MAX_PIPELINES", 2**20)
    x, out = pw.arange(70.0), pw.zeros(70)
    saxpy(out, x, out, 1.0, grid=70)
    before, early = pw.stats(), out.copy()
    for step in range(100):
        saxpy(out, x, y=out, a=float(step), grid=100)
    assert_array_equal(out.numpy(), np.arange(70) * 4951)
    assert_array_equal(early.numpy(), np.arange(70))
    assert pw.stats().compiles - before.compiles <= 1  # The copy, which `early` needs.
    assert pw.stats().dispatches - before.dispatches < 110
    assert pw.stats().readbacks - before.readbacks < 10
    saxpy(out, x, x, 1.0, grid=0)
    saxpy(out[:0], x, x, 1.0, grid=3)
    assert out[1].item() == 4951


def test_views_are_read_and_written_in_place():
    @pw.kernel
    def mix(out, x):
        i, j, k = pw.global_id()
        out[i, j][k] = x[-1 - i, k] * 10 + j + out.shape[-1] * len(x)

    base, x = np.zeros((6, 4, 10), np.int32), np.arange(15, dtype=np.int32).reshape(5, 3)
    tensor = pw.tensor(base)
    mix(tensor[::-2, 1:, 1::2], pw.tensor(x).T, grid=(3, 3, 5))
    base[::-2, 1:, 1::2] = x.T[::-1, None] * 10 + np.arange(3)[:, None] + 15
    assert_array_equal(tensor.numpy(), base)


def test_a_tensor_passed_twice_is_one_array():
    @pw.kernel
    def twice(a, b):
        i = pw.global_id(0)
        a[i] += 1
        b[i] *= 2

    x = pw.arange(4)
    twice(x, x, grid=4)
    twice(x[:2], x[2:], grid=2)
    y = x.copy()
    twice(x, y, grid=4)
    assert (x.tolist(), y.tolist()) == ([4, 6, 13, 17], [6, 10, 24, 32])


@pytest.mark.parametrize(
    "dtype",
    [
        "bool",
        "float16",
        "float64",
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in ("int8", "uint16", "int64", "bfloat16", "complex64")
        ),
    ],
)
def test_every_layout_is_stored_and_shared(dtype):
    @pw.kernel(workgroup=8)
    def reverse(out, x):
        tile, i = pw.shared_array(8, x.dtype), pw.local_id(0)
        tile[i] = x[pw.global_id(0)]
        pw.barrier()
        out[pw.global_id(0)] = tile[~i]

    x = pw.tensor(np.arange(16) % 3 * -7.25).astype(pw.int8 if "int" in dtype else dtype)
    x, out = x.astype(dtype), pw.zeros(18, dtype=dtype)
    reverse(out[1:], x, grid=16)
    assert_array_equal(out.numpy(), np.pad(x.numpy().reshape(2, 8)[:, ::-1].ravel(), 1))


def test_a_tiled_matmul_on_a_ragged_grid():
    @pw.kernel(workgroup=(TILE, TILE))
    def matmul(c, a, b):
        (row, column), (y, x) = pw.global_id(), pw.local_id()
        left, right = pw.shared_array((TILE, TILE)), pw.shared_array((TILE, TILE))
        total = 0.0
        for start in range(0, a.shape[1], TILE):
            inside = row < a.shape[0] and start + x < a.shape[1]
            left[y, x] = a[row, start + x] if inside else 0
            inside = start + y < b.shape[0] and column < b.shape[1]
            right[y, x] = b[start + y, column] if inside else 0
            pw.barrier()
            for k in range(TILE):
                total += left[y, k] * right[k, x]
            pw.barrier()
        if row < c.shape[0] and column < c.shape[1]:
            c[row, column] = total

    a, b = RANDOM.random((7, 9), np.float32), RANDOM.random((9, 6), np.float32)
    c = pw.empty((7, 6))
    matmul(c, a, b, grid=c.shape)
    assert_allclose(c.numpy(), a @ b, rtol=1e-6)


def test_loops_of_every_length():
    @pw.kernel
    def tails(out, x):
        i = pw.global_id(0)
        total = 0
        for j in range(i - 2, len(x)):
            total += x[j].w * j + x[j, 0]
        out[i] = total

    x, out = RANDOM.integers(99, size=(19, 4), dtype=np.int32), pw.zeros(23, pw.int32)
    tails(out, x, grid=23)
    assert out.tolist() == [sum(x[j, 3] * j + x[j, 0] for j in range(i, 19)) for i in range(-2, 21)]


def test_a_tree_sum_in_workgroup_memory():
    @pw.kernel
    def total(out, x):
        part, i = pw.shared_array(pw.workgroup_size(0), pw.int32), pw.local_id(0)
        if pw.global_id(0) < pw.grid_size(0):
            part[i] += x[pw.global_id(0)]
        step = len(part) // 2
        while step:
            pw.barrier()
            if i < step:
                part[i] += part[i + step]
            step //= 2
        if i == 0:
            pw.atomic_add(out, (), part[0])

    out = pw.tensor(0)
    total(out, pw.arange(100), grid=100, workgroup=32)
    assert out.item() == 4950


def test_atomics():
    @pw.kernel
    def tally(sums, small, wide, counts, order, x):
        i = pw.global_id(0)
        pw.atomic_add(sums, (0, i % 2), x[i])
        pw.atomic_min(sums, (1, i % 2), -x[i])
        pw.atomic_max(small, i % 3, i)
        pw.atomic_add(wide, 0, 2**31 + i)
        order[pw.atomic_add(counts, 0, 1)] = i
        if pw.atomic_compare_exchange(counts, 1, 0, 7) == 0:
            pw.atomic_add(counts, 2, 1)
        pw.atomic_or(counts, 3, 1 << i % 5)

    x = np.arange(100, dtype=np.float32) / 4
    sums, small, wide = pw.zeros((2, 2)), pw.zeros(3, pw.uint8), pw.zeros(1, pw.int64)
    counts, order = pw.zeros(4, pw.int32), pw.zeros(100, pw.int32)
    tally(sums, small, wide, counts, order, x, grid=100)
    assert sums.tolist() == [[x[::2].sum(), x[1::2].sum()], [-24.5, -24.75]]
    assert (small.tolist(), wide.tolist()) == ([99, 97, 98], [100 * 2**31 + 4950])
    assert (counts.tolist(), sorted(order.tolist())) == ([100, 7, 1, 31], list(range(100)))


def test_vectors_and_matrices():
    array = RANDOM.random((4, 4)).astype(np.float32) + 1
    captured = pw.mat4(array)

    @pw.kernel
    def move(out, points, matrix, shift):
        i = pw.global_id(0)
        point = pw.vec3(points[i])
        out[0, i] = matrix.transform_point(point + shift)
        out[1, i] = (captured @ matrix).transform_direction(points[i])
        out[2, i] = pw.cross(point, shift).normalize() * pw.sqrt(point).zyx
        out[2, i] += point.dot(shift) + point.length()

    points, shift, out = (
        RANDOM.random((5, 3), np.float32),
        np.array([1, 2, 3.0]),
        pw.zeros((3, 5, 3)),
    )
    move(out, points, captured, pw.vec3(shift), grid=5)
    moved, crossed = np.c_[points + shift, np.ones(5)] @ array.T, np.cross(points, shift)
    crossed *= np.sqrt(points)[:, ::-1] / np.linalg.norm(crossed, axis=1, keepdims=True)
    crossed += (points @ shift + np.linalg.norm(points, axis=1))[:, None]
    wanted = [moved[:, :3] / moved[:, 3:], points @ (array @ array)[:3, :3].T, crossed]
    assert_allclose(out.numpy(), wanted, rtol=1e-5)


@pytest.mark.parametrize("bad", [5, -6, 2**31 - 1])
def test_an_index_out_of_bounds_spoils_only_what_depends_on_it(bad):
    table, out = pw.arange(5.0), pw.zeros(2)
    good, wrong = pw.tensor([-5, 4]), pw.tensor([0, bad])
    pw.eval(wrong)
    for _ in range(3):
        gather(out, table, good, grid=2)
    early = out + 1
    pw.eval(early)
    gather(out, table, wrong, grid=2)
    gather(out, table, good, grid=2)
    assert (early.tolist(), table.tolist()) == ([1, 5], [0, 1, 2, 3, 4])
    with pytest.raises(IndexError, match=r"(?s)axis 0 of table.*table\[where\[i\]\].*\^"):
        (out * 2).numpy()


def test_a_store_out_of_bounds_is_reported_and_a_runaway_loop_ends():
    @pw.kernel
    def run_off(x):
        i = 0
        while True:
            if x[i] < 0:
                return
            x[i] = 1
            i += 1

    x = pw.zeros(8)
    run_off(x[2:4], grid=1)
    with pytest.raises(IndexError):
        x.numpy()


def test_launches_replay_under_jit():
    state, table = pw.zeros(4), pw.arange(12.0).reshape(3, 4)

    @pw.jit
    def step(row, a, where):
        saxpy(state, table[row], state, a, grid=4)
        picked = pw.empty(2)
        gather(picked, state, where, grid=2)
        return picked

    wanted = np.zeros(4)
    for row in range(3):
        wanted += (row + 0.5) * table.numpy()[row]
        assert step(row, row + 0.5, pw.tensor([0, 3])).tolist() == wanted[[0, 3]].tolist()
    assert step.replays == 1
    with pytest.raises(IndexError):
        step(0, 1.0, pw.tensor([0, 4])).numpy()


def test_a_grid_past_65535_workgroups():
    @pw.kernel(workgroup=1)
    def number(out):
        out[pw.global_id(0)] += pw.workgroup_id(0)

    out = pw.zeros(65_539, pw.int32)
    number(out, grid=65_537)
    assert_array_equal(out.numpy(), np.r_[np.arange(65_537), 0, 0])


def test_a_launch_that_cannot_work_is_named():
    x = pw.zeros(4)
    with pytest.raises(pw.ShapeError, match="limit of 256"):
        saxpy(x, x, x, 1.0, grid=4, workgroup=512)
    with pytest.raises(pw.ShapeError, match="1 to 3 integers"):
        saxpy(x, x, x, 1.0, grid=2.5)
    with pytest.raises(TypeError, match="'a'"):
        saxpy(x, x, x, grid=4)
    for lost in (np.zeros(4, np.float32), pw.broadcast_to(x[:1], 4)):
        with pytest.raises(TypeError, match="would be lost"):
            saxpy(lost, x, x, 1.0, grid=4)
    weights = pw.tensor([1.0] * 4, requires_grad=True)
    with pytest.raises(pw.GradientError, match="custom_gradient"):
        saxpy(x, weights, x, 1.0, grid=4)
    with pw.no_grad():
        saxpy(weights, weights, weights, 2.0, grid=4)
    saxpy(x, weights.detach(), x, 1.0, grid=4)
    assert (x.tolist(), weights.requires_grad) == ([3] * 4, True)


def test_filling_a_tensor_ends_its_error():
    out, table = pw.zeros(2), pw.arange(5.0)
    gather(out, table, pw.tensor([0, 5]), grid=2)
    out[:1] = 0
    with pytest.raises(IndexError):
        out.numpy()
    out.fill(7)
    gather(out, table, pw.tensor([4, 0]), grid=1)
    assert out.tolist() == [4, 7]


def test_a_method_sees_its_object_as_it_is_now():
    @dataclasses.dataclass
    class Brush:
        colour: tuple

        @pw.kernel
        def paint(self, image, boost):
            tile = pw.shared_array((2, 2), pw.int32)
            tile[()] = self.colour  # Along the last axis, as in NumPy.
            image[0] = int(tile[0, 1]) + boost

    image, brush = pw.zeros(1, pw.uint8), Brush((1, 2))
    for brush.colour in [(1, 2), (3, 4)]:
        brush.paint(image, 10, grid=np.array([1]), workgroup=1)
        assert image.item() == brush.colour[1] + 10
    brush.paint(image, 252, grid=1, workgroup=1)
    with pytest.raises(OverflowError, match="uint8"):
        image.item()
