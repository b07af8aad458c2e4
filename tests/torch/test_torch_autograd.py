"""`torch.autograd`, `torch.func` and mixed precision, against PyTorch's."""

import pytest
from support.pytorch import agree, ours


def point(torch, *values, **options):
    return torch.tensor(values or (0.5, -1.0, 2.0), requires_grad=True, **options)


def cube(torch, is_right=True):
    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(x, label):
            return x**3, label, x > 0, x * 2

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(inputs[0])
            ctx.mark_non_differentiable(output[3])

        @staticmethod
        def backward(ctx, g, *others):
            [x] = ctx.saved_tensors
            return g * x**2 * (3 if is_right else 2), None

    return Cube.apply


def function_with_setup_context(torch):
    x = point(torch)
    y, *others = cube(torch)(x, "a")
    [first] = torch.autograd.grad(y.sum(), x, create_graph=True)
    return y, others, type(y.grad_fn).__name__, first, torch.autograd.grad(first.sum(), x)


def function_in_place_and_without_zeros(torch):
    seen = []

    class Doubled(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.set_materialize_grads(False)
            ctx.mark_dirty(x)
            return x.mul_(2), x + 1

        @staticmethod
        @torch.autograd.function.once_differentiable
        def backward(ctx, g, unused):
            seen.append(unused)
            return g * 5

    x = point(torch)
    middle = x + 0
    result, _ = Doubled.apply(middle)
    middle.sum().backward()
    return result is middle, middle, x.grad, seen


def options_of_grad(torch):
    x, unused = point(torch), point(torch)
    zeros = torch.autograd.grad((x * x).sum(), [x, unused], materialize_grads=True)
    rows = torch.autograd.grad(x * x, x, torch.eye(3), is_grads_batched=True)
    old = torch.autograd.Variable(torch.ones(2), requires_grad=True)
    return zeros, rows, old, isinstance(x, torch.autograd.Variable)


def functional(torch):
    A, x, v = torch.autograd.functional, point(torch).detach(), torch.tensor([1.0, 2, 3])

    def both(a, b):
        return a * b.sum(), (a * a * b).sum()

    def number(a):
        return (a.sin() * a.sum()).sum()

    return (
        A.jacobian(both, (x, v)), A.jacobian(torch.exp, x), A.hessian(number, x),
        A.hessian(lambda a, b: both(a, b)[1], (x, v)), A.vjp(torch.exp, x, v), A.vjp(number, x),
        A.jvp(both, (x, v), (v, x)), A.hvp(number, x, v), A.vhp(number, x, v),
        A.jacobian(number, point(torch), create_graph=True),
    )  # fmt: skip


def transforms(torch):
    T, x = torch.func, torch.arange(6.0).reshape(2, 3)

    def scaled(a, b, by=1):
        return (a * b).sum() * by

    z = torch.tensor([1 + 2j])
    return (
        torch.vmap(scaled, (1, None))(x, x[:, 0], by=3), T.vmap(T.grad(scaled))(x, x),
        T.grad_and_value(scaled, (0, 1))(x, x), T.jacrev(torch.sin)(x[0]),
        T.jacfwd(torch.sin)(x[0]),
        T.hessian(lambda a: (a**3).sum())(x[1]), T.jvp(torch.sin, (x,), (x,)),
        T.vjp(lambda a: a * a, z)[1](z * 1j),
    )  # fmt: skip


def calls_with_other_weights(torch):
    layers = [torch.nn.Linear(2, 1) for _ in range(2)]
    for at, layer in enumerate(layers):
        torch.nn.init.constant_(layer.weight, at + 1)
        torch.nn.init.zeros_(layer.bias)
    x, stacked = torch.ones(3, 2), torch.func.stack_module_state(layers)[0]

    def loss(weights):
        return torch.func.functional_call(layers[0], weights, x).pow(2).sum()

    return torch.vmap(torch.func.grad(loss))(stacked), layers[0].weight


def autocast(torch):
    F, x = torch.nn.functional, point(torch)[None]
    w = torch.eye(3, requires_grad=True)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        y = F.linear(x, w)
        with torch.autocast("cpu", enabled=False):
            plain = F.linear(x, w)
        found = y, F.linear(y, w).relu(), x @ w, torch.is_autocast_enabled("cpu")
        loss = F.mse_loss(y, x * 2)
    loss.backward()
    return found, plain, loss, w.grad, torch.is_autocast_enabled("cpu")


def scaler_skips_overflows(torch):
    w, found = point(torch), []
    optimizer = torch.optim.SGD([w], lr=0.1)
    scaler = torch.amp.GradScaler("cpu", init_scale=4.0, growth_interval=2)
    for factor in (1, 1, float("inf"), 1):
        optimizer.zero_grad()
        scaler.scale((w * w).sum() * factor).backward()
        scaler.step(optimizer)
        scaler.update()
        found += [w.detach().clone(), scaler.get_scale()]
    return found, scaler.state_dict()


@pytest.mark.parametrize(
    "program",
    [
        function_with_setup_context,
        function_in_place_and_without_zeros,
        options_of_grad,
        functional,
        transforms,
        calls_with_other_weights,
        autocast,
        scaler_skips_overflows,
    ],
)
def test_as_in_pytorch(program):
    agree(program)


@pytest.mark.cpu_only
def test_gradcheck_tells_right_from_wrong():
    x, A = point(ours, dtype=ours.float64), ours.autograd
    assert A.gradcheck(cube(ours), (x, "a")) and A.gradgradcheck(cube(ours), (x, "a"))
    assert A.gradcheck(lambda z: z * z.conj().exp(), point(ours, 1 + 1j, dtype=ours.cdouble))
    assert not A.gradcheck(cube(ours, False), (x, "a"), raise_exception=False)
    with pytest.raises(RuntimeError, match="Jacobian mismatch"):
        A.gradcheck(cube(ours, False), (x, "a"))
    assert x.tolist() == [0.5, -1, 2]


def test_anomaly_detection_names_the_op():
    with ours.autograd.detect_anomaly(), pytest.raises(RuntimeError, match="'sqrt' returned nan"):
        point(ours).sqrt().sum().backward()
    point(ours).sqrt().sum().backward()
