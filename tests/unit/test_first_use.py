import subprocess
import sys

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
