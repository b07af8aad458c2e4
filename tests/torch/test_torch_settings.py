"""Standing in for PyTorch, and what programs ask and set before they start."""

import subprocess
import sys

import pytest
from safetensors.torch import load_file
from support.pytorch import agree, ours, real, run_installed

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


@pytest.mark.cpu_only
def test_safetensors_writes_and_reads_our_tensors(tmp_path):
    path = tmp_path / "weights.safetensors"
    printed = run_installed(f"""
        import torch
        from safetensors.torch import load_file, save_file
        x = torch.arange(6.0).view(2, 3) * 2
        save_file({{"a": x, "b": x.T.contiguous().bfloat16()}}, {str(path)!r})
        found = sorted(load_file({str(path)!r}).items())
        print({{name: (x.dtype, x.tolist()) for name, x in found}})
    """)
    found = {name: (x.dtype, x.tolist()) for name, x in sorted(load_file(path).items())}
    assert found["a"] == (real.float32, [[0, 2, 4], [6, 8, 10]])
    assert printed.strip() == str(found)


def test_a_library_registers_its_ops_and_containers():
    from pyweb_tensor.torch.utils import _pytree

    class Box:
        def __init__(self, items, labels):
            self.items, self.labels = items, labels

    _pytree.register_pytree_node(Box, lambda box: (box.items, box.labels), Box)
    ours.library.custom_op("lesson::rounded", lambda x: x.round(), mutates_args=())
    ours.library.register_autograd("lesson::rounded", lambda ctx, g: g * 3)
    found = ours.func.grad(lambda box: ours.ops.lesson.rounded(box.items[0]).sum())(
        Box([ours.ones(1)], ["a"])
    )
    assert (found.items[0].tolist(), found.labels) == ([3], ["a"])
    with pytest.raises(TypeError, match="float8_e5m2 is not supported"):
        ours.ones(1).to(ours.float8_e5m2)
    agree(lambda torch: [repr(torch.finfo(d)) for d in (torch.float8_e4m3fn, torch.float8_e5m2)])
