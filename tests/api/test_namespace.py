"""The package's names, NumPy's protocols, and what falls back to NumPy."""

import ast
import traceback
import warnings
from inspect import signature
from pathlib import Path

import numpy as np
import pytest
from support.compare import assert_equal, sample

import pyweb_tensor as pw

# The methods whose docstrings leave it to the function to say what they do.
FORWARDED = [
    name for name, method in vars(pw.Tensor).items() if f"`pw.{name}`" in str(method.__doc__)
]


def test_every_name_in_the_stub_loads():
    stub = ast.parse(Path(pw.__file__).with_suffix(".pyi").read_text("utf-8"))
    names = {node.name for node in ast.walk(stub) if isinstance(node, ast.alias)}
    assert names == set(dir(pw)) - {"__version__"}
    assert [name for name in sorted(names) if not hasattr(pw, name)] == []


@pytest.mark.parametrize("name", FORWARDED)
def test_a_method_has_the_optional_parameters_of_its_function(name):
    def parameters(function):
        found = signature(function).parameters.values()
        return [(each.name, each.default) for each in found if each.default is not each.empty]

    assert parameters(getattr(pw.Tensor, name)) == parameters(getattr(pw, name))


def test_an_unknown_name_raises():
    with pytest.raises(AttributeError, match="no attribute 'sofmax'"):
        _ = pw.sofmax


def test_numpy_functions_stay_on_the_device():
    a = sample((4, 3))
    before = pw.stats()
    x = pw.tensor(a)
    result = np.linalg.norm(np.concatenate([np.sin(x), a + x]), axis=0) + np.mean(x)
    after = pw.stats()
    assert (after.host_fallbacks, after.readbacks) == (before.host_fallbacks, before.readbacks)
    expected = np.linalg.norm(np.concatenate([np.sin(a), a + a]), axis=0) + a.mean()
    assert_equal(result, expected, rtol=1e-5)


@pytest.mark.parametrize(("module", "name"), [(np, "i0"), (pw, "real_if_close")])
def test_a_missing_function_runs_in_numpy_warns_once_and_counts(module, name):
    a = np.array([0.5, 1, 2], np.float32)
    before = pw.stats().host_fallbacks
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = [getattr(module, name)(pw.tensor(a) * 1) for _ in range(2)]
    assert [name in str(warning.message) for warning in caught] == [True]
    assert pw.stats().host_fallbacks == before + 2
    assert_equal(results[1], getattr(np, name)(a))


def test_methods_take_the_rarer_arguments_of_the_functions():
    a = np.arange(6, dtype=np.int32).reshape(2, 3)
    x = pw.tensor(a)
    assert_equal(x.max(1, where=x < 2, initial=-5), a.max(1, where=a < 2, initial=-5))
    assert_equal(x.take([7, -1], mode="wrap"), a.take([7, -1], mode="wrap"))
    with pytest.raises(TypeError, match="axes"):
        x.sum(axes=1)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "complex64"])
def test_dlpack_goes_both_ways(dtype):
    a = sample((2, 3), dtype)
    np.testing.assert_array_equal(np.from_dlpack(pw.tensor(a).T), a.T, strict=True)
    assert_equal(pw.from_dlpack(a), a)


def test_dlpack_with_the_signature_of_numpy_2_0(monkeypatch):
    class Older(np.ndarray):
        def __dlpack__(self, *, stream=None):
            return super().__dlpack__(stream=stream)

    class Consumer:
        def __dlpack__(self, **_):
            return tensor.__dlpack__()

    tensor, read = pw.arange(3), pw.Tensor.numpy
    monkeypatch.setattr(pw.Tensor, "numpy", lambda self: read(self).view(Older))
    assert np.from_dlpack(Consumer()).tolist() == [0, 1, 2]


def test_dtypes_are_callable_and_python_float_is_float64():
    assert_equal(pw.float16(pw.tensor(1.5)), np.float16(1.5))
    assert pw.zeros(1, dtype=float).dtype == np.float64


def test_the_default_dtype_can_be_changed():
    pw.set_default_dtype(pw.float64)
    try:
        assert_equal(pw.arange(3) / 3 + pw.tensor(0.1), np.arange(3) / 3 + 0.1)
    finally:
        pw.set_default_dtype(pw.float32)
    assert pw.tensor(0.1).dtype == np.float32


def test_astype_moves_to_a_device():
    moved = pw.astype(pw.arange(3), pw.float32, device="cpu")
    assert (moved.device.kind, moved.tolist()) == ("cpu", [0, 1, 2])


def test_a_traceback_names_an_error_as_users_catch_it():
    errors = [getattr(pw, name) for name in pw.__all__ if name.endswith("Error")]
    assert len(errors) > 5
    for error in errors:
        assert traceback.format_exception_only(error("x")) == [
            f"pyweb_tensor.{error.__name__}: x\n"
        ]
