"""The table of ops against PyTorch: values, dtypes, gradients, errors and the forms of each op."""

import inspect
import math
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as arrays
from support.pytorch import agree, assert_alike, ours, real

import pyweb_tensor as pw
from pyweb_tensor.torch import _creation, _matrices, _ops

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

DTYPES = ("float32", "float16", "int64", "uint8", "bool")


def section(name):
    text = Path(__file__).with_name("op_cases.txt").read_text()
    lines = text.split(f"[{name}]\n")[1].split("\n\n")[0].splitlines()
    return [case for line in lines for case in line.split(" ; ")]


UNARY, BINARY = section("unary"), section("binary")


def scope(torch, tracked=False):
    """`x`, `m`, `v` and `s` have 3 to 0 dimensions; `a` is square, `p` definite and `z` complex."""
    rng = np.random.default_rng(0)
    shapes = {"x": (2, 3, 4), "m": (3, 4), "v": (4,), "s": (), "a": (2, 3, 3)}
    data = {name: np.float32(rng.normal(size=shape)) for name, shape in shapes.items()}
    data["p"] = data["a"] @ data["a"].mT + np.eye(3, dtype="f4")
    data["z"] = data["m"] + 1j * data["x"][0]
    data["h"] = np.float32([[1, math.nan, 3, 1], [2, -5, math.inf, 0]])
    names = {name: torch.tensor(x, requires_grad=tracked) for name, x in data.items()}
    names |= {"n": torch.tensor([[2, 0, 1, 2], [1, 1, 0, 2]]), "i": torch.tensor([2, 0])}
    names |= {"b": names["m"] > 0, "e": torch.zeros(0, 3), "np": np, "inf": math.inf}
    return names | {"torch": torch, "linalg": torch.linalg, "fft": torch.fft}


def find(torch, name):
    return eval(f"torch.{name}")


def with_gradients(result, leaves):
    """The results, and the gradients of a weighted sum of them."""
    parts = [*result] if isinstance(result, (tuple, list)) else [result]
    tracked = [y for y in parts if getattr(y, "requires_grad", False)]
    if not tracked:
        return parts
    reals = [(y.real + 2 * y.imag if y.is_complex() else y).flatten() for y in tracked]
    sum((y * y.new_ones(len(y)).cumsum(0).sin()).sum() for y in reals).backward()
    return [*parts, *(x.grad if x.grad is not None else x.detach() * 0 for x in leaves)]


@pytest.mark.slow
@pytest.mark.parametrize("case", section("values"))
def test_values_and_gradients(case):
    def program(torch):
        names = scope(torch, tracked=True)
        return with_gradients(eval(case, names), [names[name] for name in "xmvsapz"])

    agree(program, rtol=2e-3 if "half" in case else 1e-3, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("case", section("untracked"))
def test_values(case):
    agree(lambda torch: eval(case, scope(torch)), rtol=2e-3 if "half" in case else 1e-4)


@pytest.mark.parametrize("case", section("views"))
def test_a_write_reaches_the_tensor_only_through_a_view(case):
    def program(torch):
        names = scope(torch)
        eval(case, names).mul_(0).add_(7)
        return [names[name] for name in "xmvsz"]

    agree(program)


@pytest.mark.parametrize("case", section("errors"))
def test_errors_have_pytorchs_class(case):
    with pytest.raises((RuntimeError, IndexError, TypeError, ValueError)) as expected:
        eval(case, scope(real))
    builtin = next(kind for kind in expected.type.__mro__ if kind.__module__ == "builtins")
    with pytest.raises(RuntimeError if builtin is NotImplementedError else builtin):
        repr(eval(case, scope(ours)))


def agree_where_defined(name, make_operands, tolerance):
    """Returns whether PyTorch has the op for these operands."""

    def program(torch):
        operands = make_operands(torch)
        return find(torch, name)(*operands), operands

    try:
        expected, theirs = program(real)
    except (RuntimeError, TypeError):
        return False
    found, mine = program(ours)
    if expected.requires_grad and name not in ("heaviside", "floor_divide", "sgn"):
        assert_alike(with_gradients(found, mine), with_gradients(expected, theirs), 1e-3, 1e-4)
    else:
        assert_alike(found.detach(), expected.detach(), tolerance, tolerance)
    return True


def column(torch, values, dtype):
    made = torch.tensor(values).to(getattr(torch, dtype))
    return made.requires_grad_(dtype == "float32")


@pytest.mark.slow
@pytest.mark.parametrize("name", UNARY)
def test_functions_of_one_number(name):
    def operands(dtype):
        values = [0.3, 0.9, 1.7, 2.5, 6.2] + [-0.6] * (dtype != "uint8" and name != "acosh")
        return lambda torch: [column(torch, values, dtype)]

    assert sum(agree_where_defined(name, operands(dtype), 2e-3) for dtype in DTYPES)


@pytest.mark.slow
@pytest.mark.parametrize("name", BINARY)
def test_functions_of_two_numbers(name):
    def operands(first, second):
        return lambda torch: [
            column(torch, [[0.4], [1.5], [3.7]], first),
            column(torch, [1.2, 2.0, 3.1], second) if isinstance(second, str) else second,
        ]

    pairs = [(dtype, dtype) for dtype in DTYPES] + [("int64", "float16"), ("uint8", "int64")]
    pairs += [("float16", 2.7), ("uint8", 2), ("int64", 1.5), ("bool", 2)]
    assert sum(agree_where_defined(name, operands(*pair), 2e-3) for pair in pairs)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in UNARY + BINARY if "." not in name])
def test_the_forms_of_an_op_agree(name):
    is_for_integers = "bitwise" in name or name in ("gcd", "lcm")
    x = ours.tensor([3, 4] if is_for_integers else [0.25, 1.5])
    others = [x.flip(0)] * (name in BINARY)
    expected, out = find(ours, name)(x, *others), ours.empty(0)
    assert find(ours, name)(x, *others, out=out) is out
    forms = [out, getattr(x, name)(*others)] if hasattr(real.Tensor, name) else [out]
    if hasattr(real.Tensor, f"{name}_") and name != "float_power":
        assert getattr(x, f"{name}_")(*others) is x
        forms.append(x)
    for form in forms:
        np.testing.assert_allclose(form.tolist(), expected.tolist(), 1e-6)


REDUCTIONS = "sum prod mean amax amin argmax argmin max min var logsumexp all any median nansum"
SCANS = "cumsum cumprod cummax cummin softmax argsort flip"


@given(
    st.sampled_from(f"{REDUCTIONS} {SCANS}".split()),
    arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3),
    st.sampled_from(DTYPES),
    st.integers(-3, 2),
    st.booleans(),
)
def test_any_dimension_of_any_shape(name, shape, dtype, dim, keepdim):
    options = {"keepdim": keepdim} if name in REDUCTIONS.split() else {}
    options |= {"stable": True} if name == "argsort" else {}
    values = np.random.default_rng(1).permutation(math.prod(shape)).reshape(shape) / 8

    def program(torch):
        found = getattr(torch.tensor(values).to(getattr(torch, dtype)), name)(dim, **options)
        return found[:1] if name == "median" else found  # Its place among ties is not defined.

    try:
        expected = program(real)
    except IndexError:
        with pytest.raises((IndexError, pw.DTypeError)):  # A call may have both faults.
            program(ours)
    except (RuntimeError, TypeError):
        return
    else:
        assert_alike(program(ours), expected, 1e-2, 1e-3)


@given(st.data())
def test_any_key(data):
    shape = (3, 2, 4)
    places = st.lists(st.integers(-2, 1), min_size=2, max_size=2)
    item = st.integers(-2, 1) | places | st.sampled_from([slice(None), slice(1, None, 2), None])
    key = tuple(data.draw(st.lists(item, max_size=3)))

    def program(torch):
        x = torch.arange(24.0).view(shape)
        found = x[key].clone()
        x[key] = -1
        return found, x

    agree(program)


def ops_of(module):
    return {name: getattr(module, name) for name in module.__all__ if not name.endswith("_")}


def test_every_op_has_a_case():
    """An op counts under any of its names."""
    text = Path(__file__).with_name("op_cases.txt").read_text()
    words = set(re.findall(r"\w+", text))
    topics = [module for module in vars(_ops).values() if hasattr(module, "__all__")]
    modules = [*topics, _creation, _matrices, ours.linalg, ours.fft, ours.special]
    named = [pair for module in modules for pair in ops_of(module).items()]
    tested = {function for name, function in named if name in words}
    assert [name for name, function in named if function not in tested] == []


def public(owner):
    return [name for name in dir(owner) if not name.startswith("_")]


def test_most_of_pytorchs_names_are_here():
    """Of `torch`, the functions that have documentation. Of the others, every public name."""
    functions = [name for name in public(real) if inspect.isroutine(getattr(real, name))]
    wanted = {ours: [name for name in functions if getattr(real, name).__doc__]}
    wanted[ours.Tensor] = public(real.Tensor)
    for name in ("linalg", "fft", "special"):
        module = getattr(real, name)
        wanted[getattr(ours, name)] = [x for x in public(module) if callable(getattr(module, x))]
    for owner, names in wanted.items():
        absent = [name for name in names if not hasattr(owner, name)]
        assert len(absent) <= 0.15 * len(names), absent


def test_results_have_names():
    found = ours.tensor([[1.0, 3.0]]).max(1)
    assert isinstance(found, ours.return_types.max)
    assert repr(found) == repr(real.tensor([[1.0, 3.0]]).max(1))


@pytest.mark.parametrize(
    ("case", "most"),
    [
        ("m + m", 6),
        ("2 * m", 9),
        ("m.exp()", 10),
        ("m.view(12)", 12),
        ("m[0]", 12),
        ("m.transpose(0, 1)", 16),
        ("m.sum(1)", 20),
        ("torch.cat([m, m])", 70),
    ],
)
def test_common_ops_take_few_python_calls(case, most, monkeypatch):
    monkeypatch.setattr(ours.device, "_is_cuda_used", False)  # After that, ops pass the name on.
    names, calls = scope(ours), []
    code = compile(case, "<case>", "eval")
    eval(code, names)
    sys.setprofile(lambda frame, event, _: calls.append(event))
    eval(code, names)
    sys.setprofile(None)
    assert calls.count("call") - 1 <= most


@pytest.mark.parametrize(
    "case",
    [
        "m.max(1).values",
        "m.gather(1, m.argmax(1, True))",
        "m.topk(2).values",
        "(m > 0).sum() / 3",
        "m * torch.arange(1, 5)",
    ],
)
def test_floats_need_no_emulated_dtype(case):
    assert not re.search(r"(int|float)64", pw.explain(eval(case, scope(ours))))


@pytest.mark.skipif(
    not real.backends.cpu.get_cpu_capability().startswith("AVX"),
    reason="other vectors round otherwise",
)
@pytest.mark.parametrize(
    "bounds", [(-8, 8, 0.1), (-3, 3, 0.1), (-1, 1, 0.01), (5, -5, -0.01), (-0.5, 0.3, 0.1)]
)
def test_a_fractional_range_has_pytorchs_rounding(bounds):
    agree(lambda torch: torch.arange(*bounds), rtol=0, atol=0)
    agree(lambda torch: torch.arange(*bounds, dtype=torch.float64), rtol=1e-15, atol=0)


@pytest.mark.filterwarnings("ignore:.*eig")
@pytest.mark.parametrize("seed", range(6))
def test_small_eigenvectors_have_pytorchs_signs(seed):
    matrix = np.random.default_rng(seed).normal(size=(4, 4)).astype("f4")
    agree(lambda torch: torch.linalg.eig(torch.tensor(matrix + matrix.T)), 1e-3, 1e-4)
