"""PyTorch's object model: each program gives the same in both libraries."""

import collections
import copy
import gc
import pickle
import weakref

import numpy as np
import pytest
from support.pytorch import agree, ours

import pyweb_tensor as pw

PROGRAMS = []


def program(function):
    PROGRAMS.append(function)
    return function


def weights(torch, *shape):
    return torch.arange(1.0, 1 + np.prod(shape)).reshape(shape).clone().requires_grad_()


@program
def a_parameter_shares_the_array_of_its_tensor(torch):
    array = np.zeros((2, 3), np.float32)
    whole = torch.nn.Parameter(torch.from_numpy(array))
    column = torch.nn.Parameter(torch.from_numpy(array)[:, 1])
    array[0] = 1
    seen = whole.tolist(), column.tolist()
    column.sum().backward()
    torch.optim.SGD([column], lr=0.5).step()
    return seen, array, whole


@program
def sharing_outlasts_the_first_tensor(torch):
    y, w = weights(torch, 2) * 2, torch.zeros(2)
    a, b, p, q = y.detach(), y.detach(), torch.nn.Parameter(w), torch.nn.Parameter(w)
    del y, w
    a += 1
    p.data += 1
    return b, q


@program
def a_view_keeps_its_gradient_through_a_compiled_function(torch):
    x, found = weights(torch, 4), []
    square = torch.compile(lambda v: (v * v).sum()) if torch is ours else lambda v: (v * v).sum()
    for start in (0, 1, 2):
        part = x[start : start + 2]
        part.retain_grad()
        square(part).backward()
        found.append(part.grad)
    return found, x.grad


@program
def a_detached_tensor_is_tracked_after_a_write(torch):
    table, plain, w = weights(torch, 2), torch.ones(2), weights(torch, 2)
    sums, seen = [table.detach(), plain.detach(), (table * 2).detach()], table.detach()
    sums[0] += w
    sums[1][0] = w[1]
    sums[2].mul_(w)
    sum(sums).sum().backward()
    table.data -= 0.5 * table
    table.data += 1
    return w.grad, table.grad, table, seen, plain.tolist()


@program
def results_name_their_grad_fn(torch):
    x = weights(torch, 2, 2)
    found = x.max(1).values, x.min(0).values, x.std(), x.var(0), x.norm(), x.masked_fill(x > 1, 0)
    norms = torch.nn.LayerNorm(2)(x), torch.nn.BatchNorm1d(2)(x)
    return [y.grad_fn.name() for y in (*found, *norms, torch.bmm(x[None], x[None]))]


@program
def mistakes_raise_runtime_errors(torch):
    x, nn = weights(torch, 2, 4), torch.nn
    mistakes = [
        lambda: nn.Linear(3, 2)(x),
        lambda: nn.Linear(4, 2)(x.double()),
        lambda: nn.Conv2d(3, 2, 3)(x),
        lambda: nn.LSTM(3, 2)(x),
        lambda: nn.Embedding(3, 2)(x),
        lambda: nn.functional.cross_entropy(x, torch.ones(2)),
        lambda: (x * 2).backward(),
        lambda: x + x.T,
    ]
    return [*map(raised, mistakes)]


def raised(function):
    try:
        function()
    except (RuntimeError, TypeError) as error:
        return isinstance(error, RuntimeError)
    return None


@program
def dtypes(torch):
    kinds = [torch.half, torch.bfloat16, torch.long, torch.bool, torch.uint8, torch.cfloat]
    facts = [(str(d), d.is_floating_point, d.is_complex, d.is_signed, d.itemsize) for d in kinds]
    limits = [repr(torch.finfo(d)) for d in (torch.half, torch.bfloat16, torch.float, torch.double)]
    same = pickle.loads(pickle.dumps(torch.half)) is copy.deepcopy(torch.float16)
    return facts, limits, repr(torch.iinfo(torch.int8)), same, torch.half == "float16"


@program
def zero_d_tensors_only_raise_the_kind(torch):
    kinds = [torch.bool, torch.uint8, torch.int64, torch.half, torch.double, torch.cdouble]
    pairs = [(a, b) for a in [*kinds, torch.float] for b in kinds]
    pairs.remove((torch.half, torch.cdouble))  # There is no complex32.
    return [str((torch.ones(1, dtype=a) * torch.ones((), dtype=b)).dtype) for a, b in pairs]


@program
def halves_keep_the_digits_of_numbers(torch):
    x = torch.tensor([20000.0, 0.001]).half()
    return x / 90000, x * 1e-9 * 1e5, x * torch.tensor(70000.0)


@program
def typed_constructors(torch):
    x = torch.LongTensor([1, 2])
    checks = [isinstance(x, kind) for kind in (torch.LongTensor, torch.FloatTensor, torch.Tensor)]
    casts = [x.type(kind) for kind in (torch.FloatTensor, "torch.ByteTensor", torch.half)]
    names = x.type(), repr(type(x)), repr(torch.FloatTensor), repr(torch.nn.Parameter)
    return x, checks, casts, names, torch.Tensor(2, 3).shape, torch.Tensor([[1, 2]]), torch.Tensor()


@program
def data_of_every_kind(torch):
    one = torch.tensor([2.0])
    given = [
        collections.deque([0.5, 1.5]), range(3), [one, one], [[one, 1], [3, 4]], [np.float64(0.1)],
        [np.float32(1), 2.5], [np.int32(1), np.int32(2)], [np.int64(1), 0.5], [True, 2], [], [[]],
        [np.ones(2, "float32")] * 2, np.int16(3), 2**40, 1j, (collections.deque([1]), [2]),
    ]  # fmt: skip
    return [torch.tensor(data) for data in given]


@program
def attributes_and_subclasses(torch):
    class Tagged(torch.Tensor):
        def __new__(cls, data, tag):
            return super().__new__(cls, data)

        def __init__(self, data, tag):
            self.tag = tag

    class Gain(torch.nn.Parameter):
        pass

    x, gain = Tagged([1.0, 2.0], "a"), Gain(torch.ones(2))
    gain.note = [1]
    twin = copy.deepcopy(torch.ones(1).as_subclass(torch.Tensor))
    names = [type(y).__name__ for y in (x + 1, x[0], gain, copy.deepcopy(gain), twin)]
    return x.tag, names, repr(x), isinstance(gain, torch.nn.Parameter), gain.note, vars(twin)


@program
def devices(torch):
    with torch.device("meta"):
        x = torch.ones(2, 3)
        inside = str(torch.get_default_device())
    for _ in range(300):
        x = x * 2
    names = [repr(torch.device(*name)) for name in (["cuda"], ["cuda:1"], ["cuda", 0], ["cpu"])]
    here = torch.ones(1)
    facts = x.is_meta, (x @ x.T).shape, x.data_ptr(), here.device == torch.device("cpu")
    return inside, names, facts, repr(x), repr(here.long().to("meta")), raised(x.tolist)


@program
def strides_and_formats(torch):
    x = torch.arange(48.0).reshape(2, 3, 2, 4)
    last = x.contiguous(memory_format=torch.channels_last)
    is_last = [y.is_contiguous(memory_format=torch.channels_last) for y in (x, last)]
    part = x[1, :, 1]
    return last, last.stride(), is_last, last.is_contiguous(), part.stride(), part.storage_offset()


@program
def addresses_tell_sharing(torch):
    x = torch.arange(6.0)
    others = x[2:], x.detach(), x.clone(), torch.nn.Parameter(x), x.view(2, 3).T.contiguous()
    start = x.untyped_storage().data_ptr()
    shares = [y.untyped_storage().data_ptr() == start for y in others]
    return shares, x[2:].data_ptr() - x.data_ptr(), x[2:].untyped_storage().nbytes()


@program
def parameters_share(torch):
    first = torch.nn.Parameter(torch.ones(2, 3))
    second = torch.nn.Parameter(first.t())
    first.data[0].fill_(2)
    (second * second).sum().backward()
    torch.optim.SGD([second], lr=0.1).step()
    return first, second, first.grad, second.is_leaf


@program
def a_tracked_row_writes_to_its_base(torch):
    table = torch.zeros(2, 2)
    row = table[1].requires_grad_()
    row.sum().backward()
    torch.optim.SGD([row], lr=1.0).step()
    table[:, 0] += 5
    return table, row


@program
def detached_results_share(torch):
    x = weights(torch, 3)
    y = x + 1
    loss = (y + y).sum()
    cut = y.detach().requires_grad_()
    found = torch.autograd.grad(loss, y)
    cut.data[0] = 9
    y.data[1] = 7
    return y, cut, found


@program
def assigning_data(torch):
    p, other = torch.nn.Parameter(torch.ones(2)), torch.zeros(2)
    before, loss = p.detach(), (p + 1).sum()
    p.data = other
    other += 3
    loss.backward()
    wide = torch.nn.Parameter(torch.ones(2))
    wide.data = wide.data.double()
    wide.sum().backward()
    table, flat = torch.zeros(2, 2), torch.zeros(4)
    row, table.data = table[0], table.T[:1] + 1
    p.grad = flat[:2]
    p.sum().backward()
    return p, before, p.grad, wide, wide.grad, row, table, flat


@program
def resizing_and_setting(torch):
    x, y = torch.arange(6.0), torch.zeros(1)
    y.set_(x.untyped_storage(), 1, (2,), (2,))
    y += 10
    return x.clone(), y, torch.arange(6.0).resize_(2, 2), torch.ones(2).resize_(3).shape


@program
def copies_keep_views_with_their_bases(torch):
    found = []
    for duplicate in (copy.deepcopy, lambda x: x):
        flat = torch.zeros(3)
        flat.tag = "a"
        whole, part = duplicate([flat, flat[:2]])
        part += 1
        found += [whole, whole.tag]
    return found, pickle.loads(pickle.dumps([weights(torch, 2), torch.ones(1).bfloat16()]))


@program
def used_views_retain_their_gradients(torch):
    base = weights(torch, 2, 2, 2) * 3
    flat, same, row = base.view(4, 2), base.view(2, 2, 2), base[0]
    inner = flat[1:]
    loss = (flat.view(2, 2, 2) @ base[1]).sum() + (inner * inner).sum() + (same * same).sum()
    loss = loss + row[torch.tensor([0, 0])].sum() + torch.nn.functional.pad(row, (1, 1)).sum()
    kept = base, flat, same, row, inner
    for x in kept * 2:
        x.retain_grad()
    (loss + row.sum()).backward()
    return [x.grad for x in kept], row.retains_grad, base[1].retains_grad


@program
def gradients_by_views(torch):
    x = weights(torch, 4).view(-1, 1)
    [first] = torch.autograd.grad((x**3).sum(), x, create_graph=True)
    return first, torch.autograd.grad(first.sum(), x)


@program
def hooks(torch):
    seen, x = [], weights(torch, 2, 2)
    middle = x * 2
    row = middle[0]
    handle = x.register_hook(lambda g: g * 10)
    middle.register_hook(lambda g: seen.append(g.clone()))
    row.register_hook(lambda g: g * g)
    loss = (row * 2).sum() + (row * 3).sum() + middle.sum()
    loss.backward(retain_graph=True)
    handle.remove()
    loss.backward()
    return seen, x.grad, raised(lambda: torch.ones(1).register_hook(print))


@program
def hooks_after_accumulation(torch):
    x, seen = weights(torch, 2), []
    x.register_post_accumulate_grad_hook(lambda leaf: seen.append(leaf.grad.clone()))
    for _ in range(2):
        (x * x).sum().backward()
    return seen


@program
def generators_without_gradients(torch):
    @torch.no_grad()
    def doubled(x):
        while True:
            x = yield x * 2

    steps = doubled(x := weights(torch, 2))
    return next(steps), x * 2, steps.send(x), steps.close()


@program
def shapes_change_in_place(torch):
    x, y = torch.arange(6.0).reshape(2, 3).clone(), weights(torch, 2, 2) * 2
    row = x[0]
    x.t_().unsqueeze_(0)
    row += 10
    y.t_()
    return x, x.stride()[1:], row, y, x.new(2).shape, x.long().new([1.5])


@program
def backward_to_some_inputs(torch):
    a, b = weights(torch, 2), weights(torch, 2)
    middle = a * b
    (middle * middle).sum().backward(inputs=[a, middle])
    return a.grad, b.grad, middle.grad


@program
def names_of_grad_fn(torch):
    F, x, i = torch.nn.functional, weights(torch, 2, 2), torch.tensor([0, 1])
    results = [
        x + 1, x - x, x * 2, x / 2, x**2, x @ x, x @ x + x[0], x.sum(), x.mean(),
        x.sum(0), x @ x[0], x.sum() / 2,
        x.relu(), x.tanh(), x.softmax(0), x.clone(), x.double(), x[0], x[:1], x.view(4), x[i],
        x.unsqueeze(0), torch.cat([x, x]), F.linear(x, x, x[0]), F.mse_loss(x, x * 2),
        F.cross_entropy(x, i),
    ]  # fmt: skip
    for loss in results[-2:]:  # A loss is mostly printed after this, which frees its graph.
        loss.backward()
    leaf = (x * 2).grad_fn.next_functions[0][0]
    return [type(y.grad_fn).__name__ for y in results], x.grad_fn, leaf.variable is x


@program
def arrays_share_with_tensors(torch):
    array = np.zeros((3, 2))
    whole, column = torch.from_numpy(array), torch.as_tensor(array[:, 1])
    array[0] = 7
    column += 1
    x = torch.ones(2)
    tail, shared = x[1:].numpy(), x.numpy()
    tail[0] = 3
    seen = shared.copy()
    x += 1
    shared[0] = 5
    return seen, array, whole, column, x, shared, torch.tensor(array), np.array(x.tolist())


@program
def the_last_writes_to_an_array_count(torch):
    array = np.zeros(3)
    x = torch.from_numpy(array)
    array[1] = 4
    del array
    return x + 1, x.numpy()


@program
def the_array_of_a_detached_result_outlives_the_detached_tensor(torch):
    y = torch.arange(6.0, requires_grad=True).view(2, 3) * 2
    row, column = y[0].detach().numpy(), y[:, 2].detach().numpy()
    row *= 10
    seen = y.clone(), column.copy()
    y.add_(1)
    column -= 5
    after = y.clone(), row.copy()
    del row, column
    return seen, after, y


@program
def numpys_functions(torch):
    x = torch.arange(6.0).reshape(2, 3)
    joined = np.concatenate([x, x]), np.stack([x]), np.where(x > 1, x, 0), np.unique(x)
    return joined, np.transpose(x, (1, 0)), np.argmax(x, 1), np.sin(x), tuple(np.shape(x))


@program
def single_numbers(torch):
    pair = torch.ones(2)
    texts = f"{torch.tensor(1.5):.2f} {torch.tensor(2)} {pair}"
    return raised(pair.item), raised(lambda: bool(pair)), "abc"[torch.tensor([1])], texts


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
@pytest.mark.parametrize("case", PROGRAMS)
def test_as_in_pytorch(case):
    agree(case, rtol=2e-3 if case is halves_keep_the_digits_of_numbers else 1e-5, atol=1e-7)


@pytest.mark.parametrize("shape", [(9,), (9, 2)])
@pytest.mark.filterwarnings("ignore:you are shuffling")
def test_numpys_shuffle_moves_rows_as_in_an_array(shape):
    array = np.arange(float(np.prod(shape))).reshape(shape)
    x = ours.tensor(array)
    for each in (array, x):
        np.random.RandomState(0).shuffle(each)
    assert x.tolist() == array.tolist()


def test_pickles_keep_views_with_their_bases():
    flat = ours.zeros(3)
    whole, part = pickle.loads(pickle.dumps([flat, flat[:2]]))
    part += 1
    assert whole.tolist() == [1, 1, 0]


def test_a_detached_result_does_not_keep_the_tape():
    y = weights(ours, 2) * 2
    kept, owner = y.detach(), weakref.ref(y)
    del y
    assert owner() is None and kept.tolist() == [2, 4]


def test_a_hook_reaches_a_function_that_was_already_replayed():
    w = weights(ours, 2)
    step = pw.jit(lambda: (w * w).sum().backward())
    for _ in range(5):
        w.grad = None
        step()
    w.register_hook(lambda g: g * 0)
    w.grad = None
    with pytest.warns(RuntimeWarning, match="hook has to run"):
        step()
    assert w.grad.tolist() == [0, 0]


@pytest.mark.parametrize("is_held", [False, True])
def test_a_loop_over_an_array_uploads_it_once_and_compares_only_its_batches(is_held, monkeypatch):
    from pyweb_tensor._src.tensor.exporting import Mirror

    array = np.ones((4096, 128), "float32")
    x = ours.from_numpy(array).view(-1, 8, 16)[1:]
    if not is_held:
        del array
        gc.collect()
    (x + 1).sum().item()
    whole, has_changed = [], Mirror.has_changed
    monkeypatch.setattr(
        Mirror,
        "has_changed",
        lambda m, used=None: whole.append(used is None) or has_changed(m, used),
    )
    backend, uploaded = pw.default_device()._backend, []
    run = backend.run

    def counted(executable, buffers, values, uploads):
        uploaded.extend(data.nbytes for _, data in uploads)
        return run(executable, buffers, values, uploads)

    monkeypatch.setattr(backend, "run", counted)
    for at in range(4):
        assert (x[at : at + 2] + x[ours.tensor([at, 99])]).sum().item() == 512
    assert 0 < sum(uploaded) < 4096
    assert not any(whole) and bool(whole) == is_held
    if is_held:
        array[100], array[201] = 2, 3
        assert (x[ours.tensor([99])].sum().item(), x[200].sum().item()) == (256, 384)


@pytest.mark.usefixtures("cuda")
def test_tensors_remember_the_name_of_their_device():
    x = ours.ones(2, requires_grad=True)
    there = x.to("cuda")
    found = [str(y.device) for y in (x, x[0], there, there * 2, (there * 2).cpu(), there.long())]
    assert found == ["cpu", "cpu", "cuda:0", "cuda:0", "cpu", "cuda:0"]
    assert there.cuda() is there and x.cpu() is x
    there.sum().backward()
    assert x.grad.tolist() == [1, 1]
    assert repr(there.detach()) == "tensor([1., 1.], device='cuda:0')"


@pytest.mark.usefixtures("cuda")
@pytest.mark.parametrize("name", ["cpu", "cuda"])
def test_a_model_stays_on_the_device_of_its_inputs(name):
    earlier, nn = ours.ones(2) * 2, ours.nn
    ours.ones(1, device="cuda")
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.GRU(4, 2)).to(name)
    x, half = ours.ones(2, 3, device="cuda").to(name), ours.tensor(0.5)
    compiled = ours.compile(lambda x: x * 2)
    compiled(x.cpu()), compiled(x.cuda())
    y, state = model(x)
    y.sum().backward()
    optimizer = ours.optim.Adam(model.parameters())
    optimizer.step()
    weight = model[0].weight
    found = [y, state, weight, weight.grad, optimizer.state[weight]["exp_avg"], x * 2, 2 - x]
    found += [half * x, ours.add(half, x), ours.cat([x, x]), x.max(1).indices, x[x > 0]]
    found += [compiled(x), compiled(x), ours.func.grad(ours.sum)(x), ours.vmap(ours.sum)(x)]
    assert [each.device.type for each in found] == [name] * len(found)
    assert earlier.is_cpu and half.is_cpu


def test_a_tensor_that_links_two_others_is_freed_with_either():
    w = ours.zeros(2)
    weak, twins = weakref.ref(w), [ours.nn.Parameter(w), ours.nn.Parameter(w)]
    del w, twins[0]
    assert weak() is None


def test_a_parameter_is_not_read_back_once_its_array_is_dropped():
    array = np.zeros(2, np.float32)
    weak, source = weakref.ref(array), ours.from_numpy(array)
    parameter = ours.nn.Parameter(source)
    del array
    assert (parameter + source).tolist() == [0, 0]
    assert weak() is None
