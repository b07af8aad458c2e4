"""What a first result has to load, which in Pyodide is most of the time that it takes."""

import subprocess
import sys
from pathlib import Path

from pyweb_tensor._src.backends.shader_lib import text

PROGRAM = """
import sys, numpy
before = set(sys.modules)
import pyweb_tensor as pw
pw.set_default_device("cpu")
a = pw.tensor(numpy.ones((2, 2), "float32"))
(a @ a).numpy()
print(*set(sys.modules) - before)
"""


def test_a_first_product_loads_no_more_of_numpy_no_other_back_end_and_no_training_code():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, check=True)
    unwanted = (
        "numpy.",
        "pyweb_tensor._src.autograd",
        "pyweb_tensor._src.backends.webgpu",
        "pyweb_tensor.nn",
        "pyweb_tensor.torch",
        "pyweb_tensor._src.transforms",
    )
    assert [name for name in done.stdout.decode().split() if name.startswith(unwanted)] == []


def test_a_first_torch_layer_loads_no_other_topic():
    program = "import sys, pyweb_tensor.torch as torch; torch.nn.Linear(2, 2); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    topics = ("autograd", "distributions", "fx", "linalg", "nn.modules.conv", "optim", "utils")
    unwanted = (
        "pyweb_tensor._src.io",
        "pyweb_tensor._src.transforms.jit",
        "pyweb_tensor.optim",
        *(f"pyweb_tensor.torch.{topic}" for topic in topics),
    )
    assert [name for name in done.stdout.decode().split() if name.startswith(unwanted)] == []


def test_the_shader_library_lists_every_file():
    folder = Path(text.__file__).with_name("lib")
    assert text.FILES.split() == sorted(path.stem for path in folder.iterdir())
