"""Python is the slow part in a browser, so each common op has a budget of calls.

They are counted in a new process, since exported arrays and other state add to every op.
"""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.calls import python_calls

import pyweb_tensor as pw

SPELLINGS = ("pw", "numpy", "torch")
# `a`, `b` and `c` are float32 matrices, `d` is float64, `m` is a mask and `i` has integers.
BUDGETS = {
    "a + b": (7, 6, 7),
    "a * 2.0": (9, 7, 8),
    "2.0 * a": (9, 7, 12),
    "a > 0": (12, 13, 14),
    "a ** 2": (9, 15, 8),
    "i + 1": (22, 22, 22),
    "d + d": (7, 6, 14),
    "d * 2.0": (9, 7, 15),
    "-a": (6, 7, 8),
    "xp.exp(a)": (10, 15, 8),
    "xp.add(a, b)": (10, 15, 12),
    "xp.maximum(a, b)": (10, 15, 17),
    "xp.where(m, a, b)": (15, 20, 20),
    "a[1:]": (6, 5, 6),
    "a[1:-1, 1:-1]": (6, 5, 6),
    "a[1:] + b[1:]": (26, 26, 26),
    "a[1:-1, 2:] + b[1:-1, :-2]": (26, 26, 26),
    "a[3, 4]": (13, 13, 6),
    "a[3]": (6, 5, 6),
    "c[1:-1, 1:-1] = 1.0": (19, 20, 22),
    "c[1:] = b[1:]": (23, 25, 26),
    "c[3, 4] = 2.0": (18, 19, 21),
    "c += b": (16, 17, 19),
    "c[1:] += b[1:]": (43, 43, 52),
    "a.sum()": (12, 16, 16),
    "a.sum(0)": (10, 14, 17),
    "a.mean()": (16, 20, 22),
    "a.max()": (13, 17, 17),
    "a.std(0)": (31, 34, 65),
    "a.argmax(0)": (23, 27, 30),
    "xp.sum(a)": (22, 26, 16),
    "a @ b": (14, 15, 10),
    "a.T": (4, 5, 5),
    "a.reshape(-1)": (8, 12, 10),
    "xp.concatenate([a, b])": (45, 42, 28),
    "xp.stack([a, b])": (55, 52, 37),
    "xp.zeros_like(a)": (26, 32, 31),
    "xp.zeros((3, 3))": (26, 28, 20),
    "a[i]": (67, 70, 80),
}
STEP_BUDGETS = {
    "mlp": 1100,
    "mlp_transform": 5600,
    "resnet": 9800,
    "gpt": 15600,
    "mlp, compiled": 380,
}


def calls_of_op(source, xp):
    values = np.ones((8, 8), np.float32)
    arrays = dict.fromkeys("abc", values)
    arrays |= {"d": values.astype(np.float64), "m": values > 0, "i": np.arange(4)}
    make = xp.array if xp.__name__.endswith("numpy") else xp.tensor
    names = {name: make(array) for name, array in arrays.items()}
    code, scope = compile(source, "op", "exec"), {**names, "xp": xp}
    exec(code, scope)
    pw.eval([*names.values()])
    return python_calls(lambda: exec(code, scope)) - 2


def calls_of_step(name):
    """Without those that run the kernels, which NumPy does here."""
    from benchmarks.programs.training import PROGRAMS, unchanged
    from pyweb_tensor import torch

    program, _, is_compiled = name.partition(", ")
    step = PROGRAMS[program](torch, True, torch.compile if is_compiled else unchanged)
    backend = pw.default_device()._backend
    for _ in range(5):
        step()
    run = backend.run

    def uncounted(*args):
        profile = sys.getprofile()
        sys.setprofile(None)
        try:
            return run(*args)
        finally:
            sys.setprofile(profile)

    backend.run = uncounted
    calls = python_calls(step)
    del backend.run
    return calls


def count_all():
    from pyweb_tensor import numpy, torch

    asyncio.run(pw.init("cpu"))
    found = {op: [calls_of_op(op, xp) for xp in (pw, numpy, torch)] for op in BUDGETS}
    return found | {name: calls_of_step(name) for name in STEP_BUDGETS}


@pytest.fixture(scope="module")
def counts():
    tests = Path(__file__).parent.parent
    paths = [str(tests), str(tests.parent), os.environ.get("PYTHONPATH", "")]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    return json.loads(subprocess.check_output([sys.executable, __file__], env=env))


@pytest.mark.parametrize("op", BUDGETS)
def test_an_op_keeps_to_its_budget(op, counts):
    rows = zip(SPELLINGS, counts[op], BUDGETS[op], strict=True)
    assert not {name: calls for name, calls, budget in rows if not 0 < calls <= budget}


@pytest.mark.parametrize("name", STEP_BUDGETS)
def test_a_training_step_keeps_to_its_budget(name, counts):
    assert 0 < counts[name] <= STEP_BUDGETS[name]


if __name__ == "__main__":
    print(json.dumps(count_all()))
