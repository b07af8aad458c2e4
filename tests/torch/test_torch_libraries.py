"""transformers and timm, unmodified, give the same on our `torch` as on the real one."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.pytorch import agree, ours, run_installed

pytestmark = pytest.mark.cpu_only

TUNED = ["gpt2", "smollm2", "mixtral", "bert"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")
    code = (
        f"import sys; sys.path.insert(0, {str(Path(__file__).parents[1])!r})\n"
        f"from support.library_programs import main; main({str(folder)!r})"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    run_installed(code)
    return folder


def assert_same_arrays(found, expected):
    assert not isinstance(expected, str), expected
    assert not isinstance(found, str), found
    assert list(found) == list(expected) != []
    for name, array in expected.items():
        np.testing.assert_allclose(found[name], array, 1e-4, 1e-4, err_msg=name, strict=True)


@pytest.mark.parametrize("name", [*TUNED, "trainer", "t5", "vit", "resnet18"])
def test_a_program_gives_what_it_does_in_pytorch(folder, name):
    results = (pickle.loads((folder / side).read_bytes()) for side in ("ours", "real"))
    assert_same_arrays(*(each[name] for each in results))


@pytest.mark.parametrize("name", TUNED)
def test_save_pretrained_writes_the_same_weights(folder, name):
    files = (folder / name / side / "model.safetensors" for side in ("ours", "real"))
    assert_same_arrays(*map(load_file, files))


@pytest.mark.parametrize("length", [1, 2, 7])
@pytest.mark.parametrize("reverse", [False, True])
def test_mamba_s_scan_equals_its_recurrence(length, reverse):
    def combine(early, late):
        return early[0] * late[0], late[0] * early[1] + late[1]

    gates, inputs = np.random.default_rng(0).normal(size=(2, 3, length))
    expected, state = np.empty_like(inputs), 0
    for at in range(length)[:: -1 if reverse else 1]:
        expected[:, at] = state = gates[:, at] * state + inputs[:, at]
    xs = ours.tensor(gates), ours.tensor(inputs)
    for mode in ("pointwise", "generic"):
        _, states = ours._higher_order_ops.associative_scan(combine, xs, 1, reverse, mode)
        np.testing.assert_allclose(states.numpy(), expected)


def test_the_softmax_gradient_that_sew_d_calls():
    def program(torch):
        x = torch.arange(6.0).view(2, 3)
        return torch._softmax_backward_data(x.cos(), x.softmax(0), 0, x.dtype)

    agree(program)


def test_the_device_modules_that_accelerate_and_the_trainer_ask_for():
    agree(lambda torch: [torch.get_device_module(x).device_count() for x in (None, "cpu")])
    assert ours.get_device_module(ours.device("cuda:0")) is ours.cuda
    assert ours.cuda.random.get_rng_state is ours.cuda.get_rng_state
