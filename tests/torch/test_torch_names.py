"""How much of `dir(torch)` is here, and the names there that programs seldom use."""

import numpy as np
import pytest
from support.pytorch import agree, assert_alike, ours, real

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")


def test_the_share_of_all_public_names():
    names = [name for name in dir(real) if not name.startswith("_")]
    callables = [name for name in names if callable(getattr(real, name))]
    for wanted, share in (callables, 0.8), (names, 0.75):
        absent = [name for name in wanted if not hasattr(ours, name)]
        assert len(absent) <= (1 - share) * len(wanted), absent


def tracked(torch, *shapes):
    rng = np.random.default_rng(0)
    return [torch.tensor(np.float32(rng.normal(size=s)), requires_grad=True) for s in shapes]


def with_gradients(result, leaves):
    parts = [*result] if isinstance(result, tuple) else [result]
    terms = [y.flatten().float().nan_to_num(0, 0, 0) for y in parts if y.requires_grad]
    if terms:
        sum((y * y.new_ones(len(y)).cumsum(0).sin()).sum() for y in terms).backward()
    return parts, [x.grad for x in leaves]


CASES = """
torch.native_layer_norm(x, [3], w, b, 0.1)
torch.native_layer_norm(x.detach().half(), [4, 3], None, None, 0.1)
torch.native_group_norm(x, v, None, 2, 4, 3, 2, 0.1)
(*torch.native_batch_norm(x.mT, w, b, mean, var, True, 0.3, 0.1), mean, var)
torch.native_batch_norm(x.mT, None, b, mean, var, False, 0.3, 0.1)
(*torch.batch_norm_update_stats(x.mT.detach(), mean, var, 0.3), mean, var)
torch.native_dropout(x, 0.4, True)
torch.native_dropout(x, 0.4, False)
torch.native_dropout(x, 1.0, None)
torch.ctc_loss(x.log_softmax(2), i.view(4, 1) % 2 + 1, [2] * 4, [1] * 4)
torch.ctc_loss(x.log_softmax(2), i.view(4, 1) % 2, i * 0 + 2, i * 0 + 1, 2, 1)
torch.embedding_renorm_(x[0].detach(), i - 1, 0.5, 1)
torch.segment_reduce(x[0], "sum", lengths=i)
torch.segment_reduce(x[0], "mean", lengths=i)
torch.segment_reduce(v, "mean", lengths=i, initial=2)
torch.segment_reduce(v, "prod", lengths=i)
torch.segment_reduce(v, "min", offsets=torch.tensor([1, 1, 3]))
torch.segment_reduce(x, "max", lengths=torch.stack([i, i.flip(0)]), axis=1, initial=0.5)
torch.cond(x.sum() > 0, lambda a: a.sin(), lambda a: a.cos(), (x,))
torch.cond(False, lambda a: a.sin(), lambda a: a.cos(), (x,))
torch.embedding_bag(x[0], i, torch.tensor([0, 3, 3]))[0]
torch.embedding_bag(x[0], i, torch.tensor([0, 1, 4]), False, 0, False, v, True)[0]
torch.embedding_bag(x[0], i, torch.tensor([0, 3, 3]), False, 1)[:3]
torch.embedding_bag(x[0], i, torch.tensor([0, 3, 3]), False, 2)
torch.embedding_bag(x[0], i, torch.tensor([0, 2]), False, 2, False, None, False, 2)
torch.dsmm(sparse, x[0].T)
torch.smm(sparse, x[0].T.detach()).coalesce().indices()
torch.sspaddmm(sparse, sparse, x[0, :3].detach(), beta=2, alpha=3).to_dense()
torch.saddmm(sparse, sparse, x[0, :3].detach()).to_dense()
torch.native_norm(sparse + sparse, 3)
(torch.as_strided_(mean, (2, 2), (1, 1)), mean)
(torch.resize_as_(var, i[:2]), var)
(torch.detach_(y := x * 2), y)
"""


@pytest.mark.parametrize("case", CASES.strip().splitlines())
def test_values_and_gradients(case):
    def program(torch):
        leaves = tracked(torch, (2, 4, 3), 3, 3, 4)
        names = dict(zip("xwbv", leaves, strict=True), torch=torch, i=torch.tensor([2, 0, 1, 1]))
        names |= {"mean": torch.arange(3.0), "var": torch.arange(1.0, 4)}
        names["sparse"] = torch.tensor([[0.0, 1, 0], [0, 0, 0], [2, 0, 3]]).to_sparse()
        torch.manual_seed(0)
        return with_gradients(eval(case, names), leaves)

    agree(program, 2e-3, 1e-3 if "half" in case else 1e-4)


MODES = {"rnn_tanh": 1, "rnn_relu": 1, "gru": 3, "lstm": 4}


@pytest.mark.parametrize("name", MODES)
def test_cells(name):
    def program(torch):
        rows = 3 * MODES[name]
        leaves = x, h, c, *weights = tracked(
            torch, (2, 4), (2, 3), (2, 3), (rows, 4), (rows, 3), rows
        )
        cell = getattr(torch, f"{name}_cell")
        return with_gradients(cell(x, (h, c) if name == "lstm" else h, *weights), leaves)

    agree(program, 1e-3, 1e-4)


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize("name", MODES)
def test_layers(name, is_packed):
    """Padded input has two layers with biases, and packed input two directions and a projection."""

    def program(torch):
        rows, width = 3 * MODES[name], 2 if is_packed and name == "lstm" else 3
        shapes = [(rows, 3), (rows, width), *([(2, 3)] * (width == 2) if is_packed else [rows] * 2)]
        leaves = x, h, c, *params = tracked(torch, (2, 5, 3), (2, 2, width), (2, 2, 3), *shapes * 2)
        run, hx = getattr(torch, name), (h, c) if name == "lstm" else h
        if is_packed:
            sizes = torch.tensor([2, 2, 1])
            return with_gradients(run(x[0], sizes, hx, params, False, 1, 0.0, True, True), leaves)
        return with_gradients(run(x, hx, params, True, 2, 0.5, False, False, True), leaves)

    agree(program, 1e-3, 1e-4)


@pytest.mark.parametrize(
    "case",
    [
        "torch.while_loop(lambda a: a.sum() < 19, lambda a: (a * 2,), (x,))",
        "[torch.typename(a) for a in (x, x.long(), 1, None, len, np.ndarray, np.poly1d(1))]",
        "torch.sym_sqrt(2), torch.sym_fresh_size(3)",
        "torch.is_distributed(x), torch.is_vulkan_available(), torch.thread_safe_generator()",
        "torch.wait(torch.fork(torch.add, x, other=2))",
        "torch.FloatTensor(torch.FloatStorage([1, 2])), len(torch.IntStorage(3))",
        "torch.ShortStorage.from_buffer(b'abcd', 'big').tolist()",
        "torch.ByteTensor(torch.ByteStorage.from_buffer(b'abc'))",
        "x[1].storage().fill_(2)[4], x, x.storage().element_size(), [*x.storage()]",
        "[torch.sym_constrain_range(3, min=3, max=3), torch.sym_constrain_range_for_size(0)]",
    ],
)
def test_answers(case):
    agree(lambda torch: eval(case, {"torch": torch, "np": np, "x": torch.ones(3, 3)}))


@pytest.mark.parametrize(
    "case",
    [
        "torch.sym_constrain_range(5, max=3)",
        "torch.sym_constrain_range_for_size(-1)",
        "torch.set_deterministic_debug_mode(3)",
        "torch.segment_reduce(x[0], 'sum', lengths=torch.tensor([1, 1]))",
        "torch.gru_cell(x, x, x, x)",
        "torch.rnn_tanh(x[None], x[None], [x, x], True, 1, 0.0, False, False, False)",
        "torch.cond(x.sum() > 0, lambda a: a.sin(), lambda a: a.cos(), x)",
    ],
)
def test_errors(case):
    for torch in real, ours:
        with pytest.raises(RuntimeError):
            eval(case, {"torch": torch, "x": torch.ones(3, 3)})


def test_settings():
    def program(torch):
        found = [torch.is_autocast_cpu_enabled()]
        with torch.autocast("cpu"):
            found.append(torch.is_autocast_cpu_enabled())
        for mode in "warn", 2, "default":
            torch.set_deterministic_debug_mode(mode)
            torch.set_anomaly_enabled(mode == 2)
            found += [torch.get_deterministic_debug_mode(), torch.is_anomaly_enabled()]
            with torch.autograd.set_detect_anomaly(True, check_nan=mode == 2):
                found += [torch.is_anomaly_enabled(), torch.is_anomaly_check_nan_enabled()]
            found.append(torch.are_deterministic_algorithms_enabled())
        return found

    agree(program)


def test_from_file(tmp_path):
    np.arange(6, dtype="f4").tofile(path := str(tmp_path / "values"))
    agree(lambda torch: torch.from_file(path, size=5))
    agree(lambda torch: torch.from_file(path, False, 12, dtype=torch.int16))


def test_each_storage_class_has_its_dtype():
    names = [name for name in dir(ours) if name.endswith("Storage") and "yped" not in name]

    def program(torch):
        made = [getattr(torch, name)([1, 0]) for name in names]
        kinds = [[isinstance(x, getattr(torch, name)) for name in names] for x in made]
        return kinds, [(str(x.dtype), x.tolist(), x.nbytes()) for x in made]

    agree(program)


def test_autocast_by_its_setters():
    def program(torch):
        def state():
            return torch.is_autocast_enabled("cpu"), str(torch.get_autocast_dtype("cpu")), x @ x

        x = torch.ones(2, 2)
        torch.set_autocast_cpu_enabled(True)
        found = [state()]
        with torch.autocast("cpu"):
            torch.set_autocast_cpu_dtype(torch.float16)
            found.append(state())
            torch.set_autocast_enabled("cpu", False)
            found.append(state())
        found.append(state())
        torch.set_autocast_enabled("cpu", False)
        with torch.autocast("cpu", enabled=False):
            torch.set_autocast_gpu_dtype(torch.bfloat16)
            found += [state(), str(torch.get_autocast_gpu_dtype())]
        torch.set_autocast_dtype("cuda", torch.float16)
        return found, state()

    agree(program)


def test_futures():
    def program(torch):
        first = torch.futures.Future()
        second, failed = first.then(lambda f: f.value() + 1), first.then(lambda f: 1 / 0)
        before = second.done()
        first.set_result(torch.ones(2))
        for call in failed.wait, lambda: first.set_result(0):
            with pytest.raises(RuntimeError):
                call()
        return before, torch.futures.wait_all([first, second]), isinstance(first, torch.Future)

    agree(program)


@pytest.mark.parametrize("case", ["a, 2", "a, 2, largest=False", "a, 1, b"])
def test_lobpcg(case):
    def program(torch):
        (x,) = tracked(torch, (9, 9))
        names = {"a": x @ x.T + torch.eye(9), "b": torch.diag(torch.arange(1.0, 10))}
        names = {name: m.double() for name, m in names.items()}
        if "b" in case:  # PyTorch has no gradient for it.
            names["a"] = names["a"].detach()
        torch.manual_seed(0)
        values, vectors = eval(f"torch.lobpcg({case}, tol=1e-12)", names | {"torch": torch})
        return with_gradients(values, [x]), vectors.detach().abs()

    agree(program, 1e-3, 1e-3)


@pytest.mark.parametrize("sizes", [(3, 3), (2, 4)])
def test_the_steps_of_batch_norm_add_up_to_pytorchs(sizes):
    """PyTorch has the steps only on CUDA, so the reference is its batch norm of the union."""
    x, w, b, grad = tracked(real, (6, 3, 4), 3, 3, (6, 3, 4))
    running = real.zeros(3), real.ones(3)
    y = real.batch_norm(x, w, b, *running, True, 0.3, 0.1, False)
    expected = [y.detach(), *real.autograd.grad(y, (x, w, b), grad), *running]

    x, w, b, grad = (a.detach() for a in tracked(ours, (6, 3, 4), 3, 3, (6, 3, 4)))
    running, counts = (ours.zeros(3), ours.ones(3)), ours.tensor(sizes) * 4
    rows = zip(*(ours.batch_norm_stats(part, 0.1) for part in x.split(sizes)), strict=True)
    given = x, *map(ours.stack, rows), *running, 0.3, 0.1
    if sizes[0] == sizes[1]:
        stats = ours.batch_norm_gather_stats(*given, 12)
    else:
        stats = ours.batch_norm_gather_stats_with_counts(*given, counts)
    *sums, dw, db = ours.batch_norm_backward_reduce(grad, x, *stats, w, True, True, True)
    dx = ours.batch_norm_backward_elemt(grad, x, *stats, w, *sums, counts)
    assert_alike([ours.batch_norm_elemt(x, w, b, *stats, 0.1), dx, dw, db, *running], expected)


def test_inference_mode_can_be_told_from_no_grad():
    def program(torch):
        is_on = torch.is_inference_mode_enabled
        found = [is_on(), torch.no_grad()(is_on)(), torch.inference_mode(is_on)()]
        with torch.inference_mode():
            found += [is_on(), torch.no_grad()(is_on)(), torch.inference_mode(False)(is_on)()]
        return found, is_on()

    agree(program)
