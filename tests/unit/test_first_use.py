import subprocess
import sys

import pytest

SCRIPT = """
import pyweb_tensor as pw

pw.set_default_device("cpu")
noisy = pw.jit(lambda x: x + pw.random.rand())
noisy(pw.zeros(1))
for _ in range(2):
    pw.random.seed(0)
    print(noisy(pw.zeros(1)).item())
"""


def test_random_can_be_seeded_after_a_first_use_inside_jit():
    first, second = subprocess.check_output([sys.executable, "-c", SCRIPT]).split()
    assert first == second


@pytest.mark.parametrize("missing", ["wgpu", "platformdirs"])
def test_a_first_result_needs_no_extra(missing):
    script = f"""
import sys
sys.modules[{missing!r}] = None
import pyweb_tensor as pw
print((pw.ones(4) + 1).sum().item())
"""
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"8.0"]
