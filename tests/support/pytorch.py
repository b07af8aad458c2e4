"""Calls that are made twice, in PyTorch and in `pyweb_tensor.torch`, and compared."""

import os
import subprocess
import sys
import textwrap

import numpy as np
import torch as real

import pyweb_tensor as pw
import pyweb_tensor.torch as ours


def assert_alike(found, expected, rtol=1e-4, atol=1e-5):
    """Tensors agree in class, dtype, shape, tracking and values, and all else is equal."""
    if isinstance(expected, real.Tensor):
        assert isinstance(found, ours.Tensor)
        assert (str(found.dtype), found.shape) == (str(expected.dtype), expected.shape)
        assert found.requires_grad == expected.requires_grad
        values, wanted = np.array(found.tolist()), np.array(expected.tolist())
        if expected.is_floating_point() or expected.is_complex():
            np.testing.assert_allclose(values, wanted, rtol, atol)
        else:
            np.testing.assert_array_equal(values, wanted)
    elif isinstance(expected, dict):
        assert list(found) == list(expected)
        assert_alike(list(found.values()), list(expected.values()), rtol, atol)
    elif isinstance(expected, (list, tuple)):
        assert isinstance(found, list if isinstance(expected, list) else tuple)
        for pair in zip(found, expected, strict=True):
            assert_alike(*pair, rtol, atol)
    elif isinstance(expected, np.ndarray):
        assert type(found) is np.ndarray
        np.testing.assert_allclose(found, expected, rtol, atol, strict=True)
    elif isinstance(expected, float):
        np.testing.assert_allclose(found, expected, rtol, atol)
    else:
        assert found == expected


def agree(program, rtol=1e-4, atol=1e-5):
    """`program(torch)` gives the same in both libraries."""
    assert_alike(program(ours), program(real), rtol, atol)


def run_installed(code):
    """What a program prints, in a new process where `import torch` gives ours."""
    program = f"import pyweb_tensor.torch\npyweb_tensor.torch.install()\n{textwrap.dedent(code)}"
    environment = os.environ | {"PYWEB_TENSOR_DEVICE": pw.default_device().kind}
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, env=environment
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def same(program):
    """Makes a test of `program(torch, nn)`, which gives the same in both after one seed."""

    def test():
        agree(lambda torch: (torch.manual_seed(0), program(torch, torch.nn))[1])

    return test


def outcome(call):
    """What a call gives, or else the name of the built-in error that it raises."""
    try:
        return call()
    except Exception as error:
        return next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins").__name__
