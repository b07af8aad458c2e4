"""Standing in for PyTorch, and what programs ask and set before they start."""

import subprocess
import sys

import pytest
from support.pytorch import agree, ours, run_installed

import pyweb_tensor as pw


@pytest.mark.cpu_only
def test_after_install_every_path_is_ours_and_libraries_see_a_release():
    printed = run_installed("""
        import importlib.metadata, importlib.util, sys
        print(importlib.util.find_spec("torch") is not None, importlib.metadata.version("torch"))
        print(importlib.metadata.packages_distributions()["torch"][0])
        import torch, torch.backends.cudnn, torch.cuda.amp, torch.nn.functional, torch.version
        from torch.autograd.function import once_differentiable
        from torch.mps import is_available
        names = [name for name in sys.modules if name.split(".")[0] == "torch"]
        print(all(sys.modules[name] is sys.modules["pyweb_tensor." + name] for name in names))
        print(importlib.util.find_spec("torch.no_such_part"), hasattr(torch, "no_such_name"))
    """)
    assert printed.split() == ["True", "2.13.0", "torch", "True", "None", "False"]


@pytest.mark.cpu_only
def test_importing_the_package_replaces_nothing_and_loads_little():
    code = "import sys, pyweb_tensor.torch; print([m for m in sys.modules if 'torch' in m])"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "'pyweb_tensor.torch'" in printed
    assert not any(name in printed for name in ("'torch", ".nn", ".optim", ".autograd", ".cuda"))


def test_install_refuses_to_replace_the_real_one():
    with pytest.raises(RuntimeError, match="real torch is already imported"):
        ours.install()


def test_the_version_compares_by_its_numbers():
    agree(
        lambda torch: [
            (torch.__version__ >= other, torch.__version__ < other)
            for other in ("2.2", "2.13", "2.100.0", (2, 9), (3,), "1.13.1+cpu")
        ]
    )


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (lambda x: x + 1e-7, {}),
        (lambda x: x + 1e-3, {}),
        (lambda x: x + 1e-3, {"rtol": 0, "atol": 0.01}),
        (lambda x: x.double(), {}),
        (lambda x: x.double(), {"check_dtype": False}),
        (lambda x: x[None], {}),
        (lambda x: x * float("nan"), {"equal_nan": True}),
    ],
)
def test_assert_close_passes_what_pytorchs_does(change, options):
    def passes(torch):
        x = torch.ones(2)
        try:
            torch.testing.assert_close({"a": [change(x), 1.0]}, {"a": [x, 1.0]}, **options)
        except AssertionError:
            return False
        return True

    agree(passes)


def test_synchronize_finishes_the_work_and_still_fuses_it():
    x = ours.ones(64).cumsum(0)
    for _ in range(2):  # The first call searches, and later ones have a list.
        x.tolist()
        ours.cuda.synchronize()
        before = pw.stats().dispatches
        y = (x * 2).sin() + 1
        ours.cuda.synchronize()
        assert pw.stats().dispatches == before + 1
        y.tolist()
        assert pw.stats().dispatches == before + 1
    pw._src.runtime.backlog.backlog.unread = None


def test_compile_replays_a_module_with_its_own_parameters():
    model, x = ours.nn.Linear(2, 2), ours.ones(1, 2)
    fast = ours.compile(model, mode="max-autotune", fullgraph=True)
    for _ in range(4):
        model.weight.data += 1
        ours.testing.assert_close(fast(x), model(x))
    assert fast._jitted.replays and fast._orig_mod is model
    assert ours.compile(disable=True)(model) is model is ours.jit.script(model)


def test_distributed_is_unavailable():
    assert not ours.distributed.is_available()
    with pytest.raises(RuntimeError, match="unavailable"):
        ours.distributed.init_process_group("gloo")
