"""`nn.utils`, packed sequences and `utils.checkpoint`, beside PyTorch's."""

import copy
import importlib
from operator import attrgetter

import pytest
from support.pytorch import agree, assert_alike, ours, outcome, same

import pyweb_tensor as pw

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


def grads(model):
    return {name: param.grad for name, param in model.named_parameters()}


def sequences(torch):
    return [torch.randn(length, 3, requires_grad=True) for length in (2, 6, 1, 6, 4)]


@same
def test_packing_and_padding(torch, nn):
    rnn, batch = nn.utils.rnn, sequences(torch)
    padded = rnn.pad_sequence(batch, True, -1.0)
    packed = rnn.pack_padded_sequence(padded, torch.tensor([2, 6, 1, 5, 4]), True, False)
    ordered = rnn.pack_sequence([batch[1], batch[4], batch[2]])
    return [
        (padded, rnn.pad_sequence(batch, padding_side="left"), packed, ordered, packed.double()),
        rnn.pad_sequence([torch.tensor([1]), torch.tensor([2, 3])], padding_value=9),
        rnn.pad_packed_sequence(packed, True, 7.0, total_length=8),
        rnn.unpack_sequence(ordered),
        outcome(lambda: rnn.pack_sequence(batch)),
        outcome(lambda: rnn.pad_packed_sequence(packed, total_length=2)),
    ]


@pytest.mark.parametrize("name", ["RNN", "GRU", "LSTM"])
def test_recurrent_layers_take_packed_sequences(name):
    def program(torch):
        torch.manual_seed(0)
        layer = getattr(torch.nn, name)(3, 2, 2, batch_first=True, bidirectional=True)
        batch, start = sequences(torch), torch.randn(4, 5, 2, requires_grad=True)
        packed = torch.nn.utils.rnn.pack_sequence(batch, enforce_sorted=False)
        output, state = layer(packed, (start, start * 2) if name == "LSTM" else start)
        (output.data.square().sum() + state[0].sum()).backward()
        members = layer._flat_weights_names, layer.all_weights, layer._flat_weights, layer.mode
        return output, state, start.grad, [x.grad for x in batch], grads(layer), members

    agree(program)


@same
def test_clipping_and_vectors(torch, nn):
    utils, model = nn.utils, nn.Linear(3, 2)
    params = list(model.parameters())
    found = [utils.clip_grad_norm_(params, 1.0)]
    utils.vector_to_parameters(utils.parameters_to_vector(params) * 3, params)
    model(torch.randn(4, 3)).square().sum().backward()
    found += [utils.clip_grad_norm_(params, 2.0, 1, foreach=False), copy.deepcopy(grads(model))]
    total = utils.get_total_norm([param.grad for param in params], "inf")
    utils.clip_grads_with_norm_(params, 0.3, total)
    utils.clip_grad_value_(params, 0.1)
    return found, total, params, grads(model)


@same
def test_skip_init_draws_nothing(torch, nn):
    layer = nn.utils.skip_init(nn.Conv1d, 2, 3, 1)
    return layer.weight.shape, layer.weight.requires_grad, layer.bias.is_meta, torch.rand(1)


@same
def test_fusing(torch, nn):
    norm = nn.BatchNorm1d(3)
    norm(torch.randn(5, 3))
    nn.init.normal_(norm.eval().weight)
    fused = [
        nn.utils.fuse_conv_bn_eval(nn.Conv1d(2, 3, 2).eval(), norm),
        nn.utils.fuse_conv_bn_eval(nn.ConvTranspose1d(2, 3, 2).eval(), norm, transpose=True),
        nn.utils.fuse_linear_bn_eval(nn.Linear(2, 3, bias=False).eval(), norm),
    ]
    return [layer.state_dict() for layer in fused]


@pytest.mark.parametrize("is_hook", [True, False])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("weight_norm", {}),
        ("weight_norm", {"dim": 2}),
        ("weight_norm", {"dim": None}),
        ("spectral_norm", {"n_power_iterations": 2}),
    ],
)
def test_norms_of_weights(is_hook, name, options):
    def program(torch):
        torch.manual_seed(0)
        utils, x = torch.nn.utils, torch.randn(2, 3, 5)
        apply = getattr(utils if is_hook else utils.parametrizations, name)
        layer = apply(torch.nn.ConvTranspose1d(3, 4, 2), **options)
        (layer(x) * layer(x)).sum().backward()
        found = [repr(layer), layer.eval()(x), grads(layer), copy.deepcopy(layer.state_dict())]
        remove = getattr(utils, f"remove_{name}")
        (remove if is_hook else utils.parametrize.remove_parametrizations)(layer, "weight")
        return found, repr(layer), layer.state_dict(keep_vars=True), layer(x)

    agree(program)


@pytest.mark.parametrize("name", ["weight_norm", "parametrizations.spectral_norm"])
def test_a_jitted_step_trains_a_normed_weight(name):
    def losses(wrap):
        ours.manual_seed(0)
        layer = attrgetter(name)(ours.nn.utils)(ours.nn.Linear(3, 2))
        optimizer = ours.optim.SGD(layer.parameters(), lr=0.1)

        def step(x):
            optimizer.zero_grad()
            (loss := layer(x).square().sum()).backward()
            optimizer.step()
            return loss.detach()

        run = wrap(step)
        return [run(ours.ones(3)).item() for _ in range(5)]

    assert_alike(losses(pw.jit), losses(lambda step: step))


@same
def test_weight_norm_loads_the_state_of_its_earlier_form(torch, nn):
    layer = nn.utils.parametrizations.weight_norm(nn.Linear(2, 3))
    layer.load_state_dict(nn.utils.weight_norm(nn.Linear(2, 3)).state_dict())
    return layer.weight


@pytest.mark.parametrize(
    ("sizes", "kind"), [((3, 3), None), ((2, 4), None), ((4, 2), "cayley"), ((2, 3), "matrix_exp")]
)
def test_orthogonal_weights_train(sizes, kind):
    def program(torch):
        torch.manual_seed(0)
        layer = torch.nn.utils.parametrizations.orthogonal(torch.nn.Linear(*sizes), "weight", kind)
        layer(torch.randn(5, sizes[0])).sin().sum().backward()
        torch.optim.SGD(layer.parameters(), lr=0.1).step()
        return layer.weight, layer.state_dict(), repr(layer)

    agree(program)


@same
def test_parametrize(torch, nn):
    class Double(nn.Module):
        def forward(self, x):
            calls.append(1)
            return x * 2

        def right_inverse(self, x):
            return x / 2

    parametrize, layer, calls = nn.utils.parametrize, nn.Linear(2, 2), []
    weight, register = layer.weight, parametrize.register_parametrization
    found = [outcome(lambda: register(nn.Linear(2, 2), "weight", nn.Flatten(0)))]
    register(layer, "weight", Double())
    register(layer, "bias", nn.Tanh())
    layer.weight = torch.eye(2)
    found += [outcome(lambda: setattr(layer, "bias", torch.ones(2))) is None]
    register(layer, "weight", nn.Sigmoid())
    calls.clear()
    with parametrize.cached():
        layer(layer(torch.ones(2))).sum().backward()
    found += [len(calls), repr(layer), grads(layer), copy.deepcopy(layer).weight]
    parametrize.remove_parametrizations(layer, "weight", leave_parametrized=False)
    return found, layer.weight is weight, weight, parametrize.is_parametrized(layer)


@same
def test_checkpoints_change_no_gradient(torch, nn):
    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            context.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(context, g):
            return g * context.saved_tensors[0]

    def block(x, mask, *, scale):
        y = model(x)
        if mask.all() or y.abs().max() > 0:
            y = Cube.apply(y)[mask]
        return {"y": y * scale, "count": 2}

    utils = importlib.import_module(f"{torch.__name__}.utils.checkpoint")
    model = nn.Sequential(*(layer for _ in range(3) for layer in (nn.Linear(3, 3), nn.Tanh())))
    x = utils.checkpoint_sequential(model, 4, torch.randn(2, 3), use_reentrant=False)
    found = utils.checkpoint(block, x, torch.tensor([True, False]), scale=2, use_reentrant=False)
    found["y"].sum().backward()
    return found, grads(model)


def test_a_checkpoint_keeps_its_dropout_mask():
    x = ours.ones(64, requires_grad=True)
    y = ours.utils.checkpoint.checkpoint(ours.nn.Dropout(), x)
    y.sum().backward()
    assert x.grad.tolist() == y.tolist()
    assert set(y.tolist()) == {0, 2}
