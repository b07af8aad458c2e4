"""The programs in examples/torch, which give the same losses here as in PyTorch."""

import json

import numpy as np
from support.pytorch import run_installed
from support.torch_script import BRIEF, example_call


def pytest_generate_tests(metafunc):
    """A software adapter takes long to compile the transformer, so it runs on the CPU."""
    is_cpu = metafunc.config.getoption("--device") == "cpu"
    metafunc.parametrize("name", [name for name in BRIEF if is_cpu or name != "transformer"])


def test_the_losses_are_pytorchs(name, capsys):
    exec(example_call(name), {})
    expected = json.loads(capsys.readouterr().out.splitlines()[-1])
    actual = json.loads(run_installed(example_call(name)).splitlines()[-1])
    np.testing.assert_allclose(actual, expected, rtol=1e-3)
    assert actual[-1] < actual[0]
